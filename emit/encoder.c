/* A growing .eh_frame section, in which FDEs share identical CIEs. */
#include "emit/encoder.h"

#include "base/dwarf_constants.h"
#include "base/hash.h"
#include "base/memory.h"
#include "emit/builder.h"

enum { TERMINATOR_SIZE = 4 };

ju_encoder *ju_encoder_new(void) {
    ju_encoder *encoder = ju_allocate_zeroed(sizeof *encoder);
    if (!encoder)
        ju_fail_memory();
    return encoder;
}

void ju_encoder_clear(ju_encoder *encoder) {
    ju_writer_free(&encoder->bytes);
    ju_map_free(&encoder->cies);
}

void ju_encoder_free(ju_encoder *encoder) {
    if (encoder)
        ju_encoder_clear(encoder);
    ju_free(encoder, sizeof *encoder);
}

static size_t share_cie(ju_encoder *encoder, const ju_fde *frame) {
    ju_writer *out = &encoder->bytes;
    size_t start = out->size;
    ju_put_cie(out, frame, DW_EH_PE_absptr);
    if (out->failed)
        return start;
    size_t size = out->size - start;
    uintptr_t hash = ju_hash_bytes(out->bytes + start, size);
    size_t probes = 0;
    for (uintptr_t known; (known = ju_map_next(&encoder->cies, hash, &probes));) {
        if (!memcmp(out->bytes + known - 1, out->bytes + start, size)) {
            out->size = start;
            return known - 1;
        }
    }
    out->failed = !ju_map_add(&encoder->cies, hash, start + 1);
    return start;
}

size_t ju_encoder_add(ju_encoder *encoder, const ju_fde *frame) {
    size_t cie = share_cie(encoder, frame);
    size_t fde = encoder->bytes.size;
    ju_put_fde(&encoder->bytes, frame, cie, DW_EH_PE_absptr, 0);
    return fde;
}

static ju_status encode_fragments(ju_encoder *encoder, ju_builder *builder) {
    ju_writer *out = &encoder->bytes;
    size_t start = out->size;
    if (start && encoder->arch != builder->cpu->arch)
        return ju_fail(JU_ERR_ARGUMENT, "the section is for another CPU than %s",
                       builder->cpu->name);
    encoder->arch = builder->cpu->arch;
    for (size_t i = 0; i < ju_fragment_count(builder); i++)
        ju_encoder_add(encoder, ju_builder_frame(builder, ju_fragment_at(builder, i)));
    ju_put_uint(out, 0, TERMINATOR_SIZE);
    if (!out->failed && out->size <= INT32_MAX) {
        out->size -= TERMINATOR_SIZE;
        return JU_OK;
    }
    ju_status status =
        out->failed ? ju_fail_memory() : ju_fail(JU_ERR_LIMIT, "the section would pass 2 GiB");
    ju_map_free(&encoder->cies); /* it may name a CIE that is being dropped */
    out->size = start;
    out->failed = false;
    if (start)
        memset(out->bytes + start, 0, TERMINATOR_SIZE);
    return status;
}

ju_status ju_encode(ju_encoder *encoder, ju_builder *builder, uint64_t code, uint64_t size) {
    ju_status status = ju_builder_finish(builder, code, size);
    if (status == JU_OK)
        status = encoder ? encode_fragments(encoder, builder)
                         : ju_fail(JU_ERR_MEMORY, "the encoder is NULL: ju_encoder_new failed");
    ju_builder_reset(builder);
    return status;
}

ju_section ju_encoder_section(const ju_encoder *encoder) {
    static const uint8_t empty[TERMINATOR_SIZE] = {0};
    if (!encoder || !encoder->bytes.size)
        return (ju_section){.bytes = empty, .size = sizeof empty};
    return (ju_section){.bytes = encoder->bytes.bytes,
                        .size = encoder->bytes.size + TERMINATOR_SIZE,
                        .arch = encoder->arch};
}
