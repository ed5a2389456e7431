/* Mono's table, its rows and their import. lsda.c has Mono's LSDAs. */
#include "tests/fuzz/fde.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_section section = fuzz_section(data, size);
    ju_decode_error error = {0};
    ju_mono_eh_frame table;
    if (!fuzz_decoded(ju_decode_mono_eh_frame(&section, &table, &error), &error, &section))
        return 0;
    FUZZ_CHECK(ju_mono_method_index(&table, table.count) == -1);
    for (size_t entry = 0; entry <= table.count && entry < 16; entry++) {
        ju_fde fde;
        ju_status status =
            ju_decode_mono_fde(&table, entry, 0x40000000, table.last_code_size, &fde, &error);
        if (!fuzz_decoded(status, &error, &section))
            continue;
        FUZZ_CHECK(!fde.lsda.value || fde.lsda.value - section.address < section.size);
        fuzz_fde(&fde);
    }
    return 0;
}
