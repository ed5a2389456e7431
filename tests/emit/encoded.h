/* What the emitter's tests share: a builder and an encoder, and reading back what they wrote. */
#ifndef TESTS_EMIT_ENCODED_H
#define TESTS_EMIT_ENCODED_H

#include "tests/dwarf/samples.h"

#include <jitunwind/emit.h>

enum { CODE = 0x400000, CODE_SIZE = 0x100000 };

static ju_builder *builder;
static ju_encoder *encoder;

/* Also a cmocka teardown. */
static inline int end_section(void **state) {
    (void)state;
    ju_builder_free(builder);
    ju_encoder_free(encoder);
    builder = NULL;
    encoder = NULL;
    return 0;
}

static inline void begin_section(ju_arch arch) {
    end_section(NULL);
    builder = ju_builder_new(arch);
    encoder = ju_encoder_new();
    assert_non_null(builder);
}

static inline void encode_at(uint64_t code, uint64_t size) {
    if (ju_encode(encoder, builder, code, size))
        fail_msg("%s", ju_error_message());
}

/* The section's FDE of that number, from 0. */
static inline ju_fde encoded_fde(size_t number) {
    ju_section section = ju_encoder_section(encoder);
    ju_fde fde;
    for (size_t offset = 0, i = 0; i <= number; i++)
        assert_int_equal(ju_next_fde(&section, &offset, &fde, NULL), JU_OK);
    return fde;
}

#endif
