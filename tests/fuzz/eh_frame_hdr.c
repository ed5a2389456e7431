/* The linker's index. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_section section = fuzz_section(data, size);
    ju_decode_error error = {0};
    ju_eh_frame_hdr hdr;
    if (!fuzz_decoded(ju_decode_eh_frame_hdr(&section, &hdr, &error), &error, &section))
        return 0;
    FUZZ_CHECK(hdr.count <= section.size / 4);
    uint64_t address;
    for (uint64_t pc = 1; pc; pc <<= 4)
        ju_search_eh_frame_hdr(&hdr, pc, &address);
    FUZZ_CHECK((ju_search_eh_frame_hdr(&hdr, UINT64_MAX, &address) == JU_NOT_FOUND) == !hdr.count);
    return 0;
}
