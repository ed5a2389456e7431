/* Comparing rows, for tests and fuzz targets. */
#ifndef TESTS_DWARF_ROWS_EQUAL_H
#define TESTS_DWARF_ROWS_EQUAL_H

#include <jitunwind/decode.h>

#include <string.h>

/* For rows of one FDE. Operands count only where the rule has one. */
static inline bool rows_equal(const ju_row *a, const ju_row *b) {
    if (a->start != b->start || a->end != b->end || a->args_size != b->args_size ||
        a->cfa_kind != b->cfa_kind || a->cfa_register != b->cfa_register ||
        a->cfa_offset != b->cfa_offset || a->cfa_operand != b->cfa_operand ||
        a->return_address_signed != b->return_address_signed ||
        memcmp(a->specified, b->specified, sizeof a->specified) != 0 ||
        memcmp(a->kind, b->kind, sizeof a->kind) != 0)
        return false;
    for (ju_reg word = 0; word < JU_MAX_REGISTERS / 64; word++) {
        for (uint64_t bits = a->specified[word]; bits; bits &= bits - 1) {
            ju_reg reg = 64 * word + (ju_reg)__builtin_ctzll(bits);
            if (a->kind[reg] >= JU_RULE_OFFSET && a->operand[reg] != b->operand[reg])
                return false;
        }
    }
    return true;
}

typedef struct row_comparison {
    const ju_fde *fde;
    size_t rows;
    bool differs;
} row_comparison;

/* A visitor for ju_each_row, with a row_comparison as its context. */
static inline bool compare_with_row_at(void *context, const ju_row *row) {
    row_comparison *comparison = context;
    ju_row found;
    comparison->differs =
        ju_row_at(comparison->fde, row->start, &found, NULL) || !rows_equal(row, &found) ||
        ju_row_at(comparison->fde, row->end - 1, &found, NULL) || !rows_equal(row, &found);
    comparison->rows += !comparison->differs;
    return !comparison->differs;
}

#endif
