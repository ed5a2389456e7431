/* Implements readelf.h. */
#include "tests/dwarf/readelf.h"

#include "tests/dwarf/samples.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 4096 };

/* The columns come in the order of their numbers, but under names of readelf's own. */
typedef struct name_run {
    ju_arch arch;
    const char *prefix;
    unsigned first_suffix;
    unsigned last_suffix;
    ju_reg first;
} name_run;

static ju_reg register_named(const ju_fde *fde, const char *name) {
    static const name_run runs[] = {
        {JU_ARCH_AARCH64, "x", 0, 30, 0},   {JU_ARCH_AARCH64, "v", 0, 31, 64},
        {JU_ARCH_RISCV64, "s", 0, 1, 8},    {JU_ARCH_RISCV64, "s", 2, 11, 18},
        {JU_ARCH_RISCV64, "t", 0, 2, 5},    {JU_ARCH_RISCV64, "t", 3, 6, 28},
        {JU_ARCH_RISCV64, "a", 0, 7, 10},   {JU_ARCH_RISCV64, "fs", 0, 1, 40},
        {JU_ARCH_RISCV64, "fs", 2, 11, 50}, {JU_ARCH_HOST, "r", 0, JU_MAX_REGISTERS - 1, 0},
    };
    if (!strcmp(name, "ra"))
        return fde->cie.return_column;
    size_t letters = strcspn(name, "0123456789");
    unsigned long suffix = strtoul(name + letters, NULL, 10);
    for (const name_run *run = runs; name[letters] && run < runs + SAMPLE_COUNT(runs); run++) {
        if ((!run->arch || run->arch == fde->section.arch) && strlen(run->prefix) == letters &&
            !strncmp(name, run->prefix, letters) && suffix >= run->first_suffix &&
            suffix <= run->last_suffix)
            return run->first + (ju_reg)suffix - run->first_suffix;
    }
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++) {
        const char *ours = ju_register_name(fde->section.arch, reg);
        if (ours && !strcmp(ours, name))
            return reg;
    }
    fail_msg("readelf names a register %s", name);
    return 0;
}

/* One FDE as readelf has printed it so far. */
typedef struct listing {
    ju_fde fde;
    ju_reg columns[JU_MAX_REGISTERS];
    size_t column_count;
    char pending[LINE_SIZE]; /* a row, which counts only if the next has another location */
    size_t rows;
} listing;

static void check_cell(const ju_row *row, ju_reg reg, const char *cell) {
    static const char *const words[] = {[JU_RULE_UNSPECIFIED] = "u",
                                        [JU_RULE_UNDEFINED] = "u",
                                        [JU_RULE_SAME_VALUE] = "s",
                                        [JU_RULE_EXPRESSION] = "exp",
                                        [JU_RULE_VAL_EXPRESSION] = "vexp"};
    char ours[32];
    ju_rule_kind kind = row->kind[reg];
    if (words[kind])
        snprintf(ours, sizeof ours, "%s", words[kind]);
    else if (kind == JU_RULE_REGISTER)
        snprintf(ours, sizeof ours, "r%" PRId32, row->operand[reg]);
    else
        snprintf(ours, sizeof ours, "%c%+" PRId32, kind == JU_RULE_OFFSET ? 'c' : 'v',
                 row->operand[reg]);
    if (!cell || strcmp(ours, cell) != 0)
        fail_msg("at %#" PRIx64 " register %u is %s, but %s for readelf", row->start, reg, ours,
                 cell ? cell : "missing");
}

/* Skips the name in "r3 (rbx)". */
static char *next_cell(char **rest) {
    char *cell = strtok_r(NULL, " \n", rest);
    return cell && *cell == '(' ? strtok_r(NULL, " \n", rest) : cell;
}

static void check_pending_row(listing *list, uint64_t end) {
    const ju_fde *fde = &list->fde;
    char *rest = NULL;
    uint64_t start = strtoull(list->pending, &rest, 16);
    end = end < fde->start + fde->size ? end : fde->start + fde->size;
    if (!list->pending[0] || start >= end)
        return;
    ju_row row;
    assert_int_equal(ju_row_at(fde, start, &row, NULL), JU_OK);
    assert_int_equal(row.start, start);
    assert_int_equal(row.end, end);
    char *cfa = next_cell(&rest);
    char *sign = strpbrk(cfa, "+-");
    assert_int_equal(row.cfa_kind, sign ? JU_RULE_REGISTER : JU_RULE_VAL_EXPRESSION);
    if (sign) {
        assert_int_equal(row.cfa_offset, strtoll(sign, NULL, 10));
        *sign = 0;
        assert_int_equal(row.cfa_register, register_named(fde, cfa));
    }
    for (size_t i = 0; i < list->column_count; i++) {
        ju_reg reg = list->columns[i];
        check_cell(&row, reg, next_cell(&rest));
        row.specified[reg / 64] &= ~((uint64_t)1 << reg % 64);
    }
    assert_int_equal(row.specified[0] | row.specified[1], 0);
    list->rows++;
}

static void read_columns(listing *list, char *rest) {
    list->column_count = 0;
    for (const char *name; (name = next_cell(&rest));)
        list->columns[list->column_count++] = register_named(&list->fde, name);
}

size_t check_rows_with_readelf(const char *path, const ju_section *eh_frame) {
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "readelf -W --debug-dump=no-follow-links,frames-interp '%s' 2>&1",
             path);
    FILE *output = popen(line, "r");
    if (!output)
        abort();
    listing list = {0};
    size_t offset = 0;
    bool in_fde = false;
    while (fgets(line, sizeof line, output)) {
        char *range = strstr(line, " pc=");
        if (!strncmp(line, "readelf:", 8)) {
            fail_msg("%s", line);
        } else if (range) {
            assert_int_equal(ju_next_fde(eh_frame, &offset, &list.fde, NULL), JU_OK);
            assert_int_equal(list.fde.record.offset, strtoull(line, NULL, 16));
            assert_int_equal(list.fde.start, strtoull(range + 4, &range, 16));
            assert_int_equal(list.fde.start + list.fde.size, strtoull(range + 2, NULL, 16));
            in_fde = true;
        } else if (in_fde && line[0] == ' ') {
            read_columns(&list, strstr(line, "CFA") + 3);
        } else if (in_fde) {
            in_fde = line[0] != '\n';
            check_pending_row(&list, in_fde ? strtoull(line, NULL, 16) : UINT64_MAX);
            snprintf(list.pending, sizeof list.pending, "%s", in_fde ? line : "");
        }
    }
    assert_int_equal(pclose(output), 0);
    assert_false(in_fde);
    assert_int_equal(ju_next_fde(eh_frame, &offset, &list.fde, NULL), JU_END);
    return list.rows;
}
