/* What fuzz targets share. cmake/Fuzz.cmake says how to add one. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <jitunwind/decode.h>

#include <stdio.h>
#include <stdlib.h>

JU_BEGIN_DECLS
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
JU_END_DECLS

#define FUZZ_CHECK(condition)                                                                      \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* The first byte chooses the CPU, 0 for the host's, and the others are the section. */
static inline ju_section fuzz_section(const uint8_t *data, size_t size) {
    return (ju_section){.bytes = size ? data + 1 : data,
                        .size = size ? size - 1 : 0,
                        .address = 0x10000,
                        .text_base = 0x200000,
                        .data_base = 0x300000,
                        .arch = (ju_arch)(size ? data[0] % (JU_ARCH_RISCV64 + 1) : 0)};
}

/* Whether a decoder succeeded. A failure must say what and where. */
static inline bool fuzz_decoded(ju_status status, const ju_decode_error *error,
                                const ju_section *section) {
    if (status > JU_NOT_FOUND)
        FUZZ_CHECK(error->status == status && error->reason && error->offset <= section->size);
    return status == JU_OK;
}

#endif
