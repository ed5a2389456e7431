/* CIEs, FDEs, their rows and their import. */
#include "tests/fuzz/fde.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_section section = fuzz_section(data, size);
    ju_decode_error error = {0};
    ju_fde fde;
    ju_status status;
    for (size_t offset = 0;
         fuzz_decoded(status = ju_next_fde(&section, &offset, &fde, &error), &error, &section);)
        fuzz_fde(&fde);

    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_eh_frame(batch, &section, &(ju_import_options){.lsda_format = JU_LSDA_OPAQUE});
    ju_handle handle = 0;
    FUZZ_CHECK(ju_register_batch(batch, &handle) != JU_OK || status == JU_END);
    ju_batch_free(batch);
    FUZZ_CHECK(ju_deregister(handle) == JU_OK && !ju_lookup_next(0, &(ju_function){0}));
    return 0;
}
