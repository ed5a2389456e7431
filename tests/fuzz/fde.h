/* What must hold for any FDE that decodes. */
#ifndef TESTS_FUZZ_FDE_H
#define TESTS_FUZZ_FDE_H

#include "tests/dwarf/rows_equal.h"
#include "tests/fuzz/fuzz.h"

#include <jitunwind/dump.h>
#include <jitunwind/import.h>

/* Comparing a row takes as long as the whole program. */
static inline bool compare_first_rows(void *context, const ju_row *row) {
    return compare_with_row_at(context, row) && ((row_comparison *)context)->rows < 32;
}

/* Once it is registered, it has the same rules. */
static inline void fuzz_import(const ju_fde *fde) {
    static char before[4096];
    static char after[sizeof before];
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    /* The LSDA's address is any number. */
    ju_status status =
        ju_import_fde(batch, fde, &(ju_import_options){.lsda_format = JU_LSDA_OPAQUE});
    ju_handle handle = 0;
    FUZZ_CHECK(ju_register_batch(batch, &handle) == status);
    ju_batch_free(batch);
    if (!handle)
        return;
    ju_dump_fde(fde, before, sizeof before);
    ju_dump_function(handle, after, sizeof after);
    FUZZ_CHECK(strncmp(strchr(before, '\n'), strchr(after, '\n'), sizeof before - 100) == 0);
    FUZZ_CHECK(ju_deregister(handle) == JU_OK);
}

static inline void fuzz_fde(const ju_fde *fde) {
    ju_decode_error error = {0};
    row_comparison comparison = {.fde = fde};
    fuzz_decoded(ju_each_row(fde, compare_first_rows, &comparison, &error), &error, &fde->section);
    FUZZ_CHECK(!comparison.differs);
    ju_row row;
    fuzz_decoded(ju_row_at(fde, fde->start + fde->size - 1, &row, &error), &error, &fde->section);
    fuzz_import(fde);
}

#endif
