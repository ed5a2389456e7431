/* The hash table in which functions with equal unwind rules share one CIE and FDE. */
#include "jitinfo/shape.h"

#include "base/dwarf_constants.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/pool.h"

typedef struct frame_shape {
    uint32_t references;
    uint32_t hash;
    uint8_t bytes[]; /* the CIE and then the FDE */
} frame_shape;

static ju_map shapes_by_hash;

/* Nearly every function has the same CIE as the one before it. Keeping that CIE encoded lets a
 * known shape be found without encoding anything. */
static struct {
    ju_fde frame;      /* what the CIE was made from; its program is now in `encoded` */
    ju_writer encoded; /* the CIE, and room for an FDE */
    size_t size;       /* 0 if there is none */
    uintptr_t hash;
} last_cie;

static bool pointers_match(ju_encoded_pointer a, ju_encoded_pointer b) {
    return a.value == b.value && a.indirect == b.indirect;
}

static bool has_last_cie(const ju_fde *frame) {
    const ju_cie *cie = &frame->cie;
    const ju_cie *last = &last_cie.frame.cie;
    return last_cie.size && pointers_match(cie->personality, last->personality) &&
           !frame->lsda.value == !last_cie.frame.lsda.value &&
           frame->lsda.indirect == last_cie.frame.lsda.indirect &&
           cie->code_align == last->code_align && cie->data_align == last->data_align &&
           cie->return_column == last->return_column && cie->signal_frame == last->signal_frame &&
           cie->key_b == last->key_b && cie->tagged_stack == last->tagged_stack &&
           cie->program.size == last->program.size &&
           !memcmp((const uint8_t *)frame->section.bytes + cie->program.offset,
                   last_cie.encoded.bytes + last->program.offset, cie->program.size);
}

static JU_NOINLINE bool encode_last_cie(const ju_fde *frame) {
    ju_writer_clear(&last_cie.encoded);
    last_cie.frame = *frame;
    last_cie.frame.cie.program.offset = ju_put_cie(&last_cie.encoded, frame, DW_EH_PE_absptr);
    last_cie.size = last_cie.encoded.failed ? 0 : last_cie.encoded.size;
    last_cie.hash = ju_hash_bytes(last_cie.encoded.bytes, last_cie.size);
    return last_cie.size;
}

/* Whether a stored shape has the rules of `frame`. An FDE is padded to a word with zeros, so one of
 * the right size may hold a slightly longer program. The check of its last word rules that out. */
static bool shape_fits(const frame_shape *shape, const ju_fde *frame) {
    size_t lsda_size = frame->lsda.value ? sizeof(uintptr_t) : 0;
    size_t program_at = JU_FDE_START + 2 * sizeof(uintptr_t) + 1 + lsda_size;
    size_t end = program_at + frame->program.size;
    const uint8_t *fde = shape->bytes + last_cie.size;
    if (ju_frame_record_size(shape->bytes) != last_cie.size ||
        ju_frame_record_size(fde) != ju_align_up(end, sizeof(uintptr_t)))
        return false;
    uintptr_t last_word;
    memcpy(&last_word, fde + ju_frame_record_size(fde) - sizeof last_word, sizeof last_word);
    return (end % sizeof last_word == 0 || last_word >> 8 * (end % sizeof last_word) == 0) &&
           !memcmp(fde + program_at, (const uint8_t *)frame->section.bytes + frame->program.offset,
                   frame->program.size) &&
           (!lsda_size ||
            !memcmp(fde + program_at - lsda_size, &frame->lsda.value, sizeof(uintptr_t))) &&
           !memcmp(shape->bytes, last_cie.encoded.bytes, last_cie.size);
}

static JU_NOINLINE frame_shape *add_shape(ju_fde *frame, uint32_t hash) {
    ju_writer *encoded = &last_cie.encoded;
    frame->start = 0;
    frame->size = UINTPTR_MAX;
    encoded->size = last_cie.size;
    encoded->failed = false;
    ju_put_fde(encoded, frame, 0, DW_EH_PE_absptr, 0);
    frame_shape *shape = encoded->failed ? NULL : ju_pool_allocate(sizeof *shape + encoded->size);
    if (!shape)
        return NULL;
    if (!ju_map_add(&shapes_by_hash, hash, (uintptr_t)shape)) {
        ju_pool_free(shape, sizeof *shape + encoded->size);
        return NULL;
    }
    *shape = (frame_shape){.hash = hash};
    memcpy(shape->bytes, encoded->bytes, encoded->size);
    return shape;
}

const uint8_t *ju_intern_shape(ju_fde *frame) {
    if (!has_last_cie(frame) && !encode_last_cie(frame))
        return NULL;
    const uint8_t *program = (const uint8_t *)frame->section.bytes + frame->program.offset;
    uint32_t hash =
        (uint32_t)(ju_hash_bytes(program, frame->program.size) + last_cie.hash + frame->lsda.value);
    size_t probes = 0;
    frame_shape *shape;
    while ((shape = ju_pointer(ju_map_next(&shapes_by_hash, hash, &probes))) &&
           !shape_fits(shape, frame))
        continue;
    if (!shape && !(shape = add_shape(frame, hash)))
        return NULL;
    shape->references++;
    return shape->bytes + last_cie.size;
}

void ju_release_shape(const uint8_t *fde) {
    frame_shape *shape = ju_pointer((uintptr_t)ju_cie_of(fde) - sizeof *shape);
    if (--shape->references)
        return;
    ju_map_remove(&shapes_by_hash, shape->hash, (uintptr_t)shape);
    ju_pool_free(shape, (size_t)(fde - (uint8_t *)shape) + ju_frame_record_size(fde));
}

void ju_forget_shapes(void) {
    ju_map_free(&shapes_by_hash);
    ju_writer_free(&last_cie.encoded);
    last_cie.size = 0;
}
