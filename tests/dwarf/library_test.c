/* A real library's unwind data, beside libdw's and readelf's reading of it.
 * usage: <path> <pattern of the tests to leave out> */
#include "tests/dwarf/elf_file.h"
#include "tests/dwarf/readelf.h"
#include "tests/dwarf/samples.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *path;
static Elf *elf;
static ju_section eh_frame;

static size_t sum_over_fdes(size_t (*check)(const ju_fde *fde)) {
    size_t sum = 0;
    ju_fde fde;
    ju_status status;
    for (size_t offset = 0; !(status = ju_next_fde(&eh_frame, &offset, &fde, NULL));)
        sum += check(&fde);
    assert_int_equal(status, JU_END);
    return sum;
}

static Dwarf_CFI *cfi;

/* libdw gives operations with their offsets, after a DW_OP_call_frame_cfa of its own. */
static bool same_expression(const ju_fde *fde, int32_t operand, const Dwarf_Op *ops, size_t count) {
    ju_section expression = ju_row_expression(fde, operand);
    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom != DW_OP_call_frame_cfa && ops[i].atom != DW_OP_stack_value &&
            (ops[i].offset >= expression.size ||
             ((const uint8_t *)expression.bytes)[ops[i].offset] != ops[i].atom))
            return false;
    }
    return count > 0;
}

static bool same_rule(const ju_fde *fde, const ju_row *row, ju_reg reg, Dwarf_Frame *frame) {
    Dwarf_Op space[3];
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    assert_int_equal(dwarf_frame_register(frame, (int)reg, space, &ops, &count), 0);
    ju_rule_kind kind = row->kind[reg];
    bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;
    switch (kind) {
    case JU_RULE_UNSPECIFIED: /* libdw fills in the ABI's rules, such as sp = CFA */
        return count == 0 || (is_value && count == 2) ||
               (reg == fde->cie.return_column && ops[0].atom == DW_OP_regx);
    case JU_RULE_UNDEFINED:
        return count == 0 && ops;
    case JU_RULE_SAME_VALUE:
        return count == 0 && !ops;
    case JU_RULE_REGISTER:
        return count == 1 && ops[0].atom == DW_OP_regx &&
               ops[0].number == (ju_reg)row->operand[reg];
    case JU_RULE_OFFSET:
    case JU_RULE_VAL_OFFSET:
        return count && ops == space && is_value == (kind == JU_RULE_VAL_OFFSET) &&
               (count - is_value == 2 ? (int64_t)ops[1].number : 0) == row->operand[reg];
    default:
        return ops != space && is_value == (kind == JU_RULE_VAL_EXPRESSION) &&
               same_expression(fde, row->operand[reg], ops, count);
    }
}

typedef struct libdw_check {
    const ju_fde *fde;
    size_t rows;
} libdw_check;

static bool check_row_with_libdw(void *context, const ju_row *row) {
    libdw_check *check = context;
    const ju_fde *fde = check->fde;
    Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(cfi, row->start, &frame))
        fail_msg("libdw at %#" PRIx64 ": %s", row->start, dwarf_errmsg(-1));
    Dwarf_Addr end = 0;
    bool signal_frame = false;
    assert_int_equal(dwarf_frame_info(frame, NULL, &end, &signal_frame), fde->cie.return_column);
    assert_int_equal(end < fde->start + fde->size ? end : fde->start + fde->size, row->end);
    assert_int_equal(signal_frame, fde->cie.signal_frame);
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    if (row->cfa_kind == JU_RULE_REGISTER) {
        assert_true(count == 1 && ops->atom == DW_OP_bregx);
        assert_int_equal(ops->number, row->cfa_register);
        assert_int_equal(ops->number2, row->cfa_offset);
    } else {
        assert_true(same_expression(fde, row->cfa_operand, ops, count));
    }
    ju_reg registers = fde->section.arch == JU_ARCH_X86_64 ? JU_X64_XMM0 + 16 : JU_MAX_REGISTERS;
    for (ju_reg reg = 0; reg < registers; reg++) {
        if (!same_rule(fde, row, reg, frame))
            fail_msg("libdw differs at %#" PRIx64 " in register %u: %s", row->start, reg,
                     rules_of(fde));
    }
    free(frame);
    check->rows++;
    return true;
}

static size_t check_fde_with_libdw(const ju_fde *fde) {
    libdw_check check = {fde, 0};
    assert_int_equal(ju_each_row(fde, check_row_with_libdw, &check, NULL), JU_OK);
    return check.rows;
}

static void report(size_t count, const char *what) {
    print_message("%zu %s\n", count, what);
    assert_true(count > 0);
}

static void rows_equal_libdws(void **state) {
    (void)state;
    cfi = dwarf_getcfi_elf(elf);
    report(sum_over_fdes(check_fde_with_libdw), "rows");
    dwarf_cfi_end(cfi);
}

static void rows_equal_readelfs(void **state) {
    (void)state;
    report(check_rows_with_readelf(path, &eh_frame), "rows");
}

static void a_single_row_equals_that_of_the_whole_table(void **state) {
    (void)state;
    report(sum_over_fdes(check_row_at), "rows");
}

static ju_eh_frame_hdr hdr;

static size_t check_search(const ju_fde *fde) {
    for (int end = 0; end < 2 && fde->size; end++) {
        uint64_t address = 0;
        uint64_t pc = end ? fde->start + fde->size - 1 : fde->start;
        assert_int_equal(ju_search_eh_frame_hdr(&hdr, pc, &address), JU_OK);
        assert_int_equal(address, eh_frame.address + fde->record.offset);
    }
    return 1;
}

static void the_header_finds_every_fde(void **state) {
    (void)state;
    ju_section section = section_of_elf(elf, ".eh_frame_hdr");
    assert_int_equal(ju_decode_eh_frame_hdr(&section, &hdr, NULL), JU_OK);
    assert_int_equal(hdr.eh_frame_address, eh_frame.address);
    assert_int_equal(sum_over_fdes(check_search), hdr.count);
}

static ju_section except_table;

/* Compilers reach a type through a word of the library's own writable data. */
static void check_type(ju_encoded_pointer type) {
    if (!type.value)
        return;
    assert_true(type.indirect);
    size_t count = 0;
    elf_getphdrnum(elf, &count);
    for (int i = 0; i < (int)count; i++) {
        GElf_Phdr segment;
        gelf_getphdr(elf, i, &segment);
        if (segment.p_flags & PF_W && type.value - segment.p_vaddr < segment.p_memsz)
            return;
    }
    fail_msg("a type at %#" PRIx64 " is outside the data", type.value);
}

static size_t check_lsda(const ju_fde *fde) {
    if (!fde->lsda.value)
        return 0;
    ju_section section = except_table;
    size_t skipped = fde->lsda.value - section.address;
    assert_true(skipped < section.size);
    section.bytes = (const char *)section.bytes + skipped;
    section.address += skipped;
    section.size -= skipped;
    ju_lsda lsda;
    assert_int_equal(ju_decode_lsda(&section, fde->start, JU_LSDA_DETECT, &lsda, NULL), JU_OK);
    assert_int_equal(lsda.format, JU_LSDA_ITANIUM);
    ju_call_site site;
    ju_status status;
    uint64_t covered = 0;
    for (size_t cursor = 0; !(status = ju_next_call_site(&lsda, &cursor, &site, NULL));) {
        assert_true(covered <= site.start && site.end <= fde->size);
        assert_true(!site.pad || site.pad - fde->start < fde->size);
        covered = site.end;
        ju_action action;
        while (!(status = ju_next_action(&lsda, &site, &action, NULL))) {
            check_type(action.type);
            ju_encoded_pointer type;
            while (!(status = ju_next_listed_type(&lsda, &action, &type, NULL)))
                check_type(type);
            assert_int_equal(status, JU_END);
        }
        assert_int_equal(status, JU_END);
    }
    assert_int_equal(status, JU_END);
    return 1;
}

static void every_lsda_decodes(void **state) {
    (void)state;
    except_table = section_of_elf(elf, ".gcc_except_table");
    report(sum_over_fdes(check_lsda), "LSDAs");
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    path = argv[1];
    elf = open_elf(path);
    if (!elf) {
        printf("skipped: %s is not installed\n", path);
        return 77;
    }
    eh_frame = section_of_elf(elf, ".eh_frame");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_equal_libdws),
        cmocka_unit_test(rows_equal_readelfs),
        cmocka_unit_test(a_single_row_equals_that_of_the_whole_table),
        cmocka_unit_test(the_header_finds_every_fde),
        cmocka_unit_test(every_lsda_decodes),
    };
    cmocka_set_skip_filter(argv[2]);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    elf_end(elf);
    return failures;
}
