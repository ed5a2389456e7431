#include "jitinfo/shape.h"

#include "base/dwarf_constants.h"
#include "base/map.h"
#include "base/pool.h"

/* All that decides a shape's bytes, but for its two programs. It has no padding. */
typedef struct shape_traits {
    uint64_t personality;
    uint64_t lsda;
    uint64_t code_align;
    int64_t data_align;
    uint32_t cie_program_size;
    uint32_t program_size;
    uint32_t return_column;
    uint32_t flags;
} shape_traits;

/* Keeping the traits spares a function whose shape is known the work of encoding it. */
typedef struct frame_shape {
    shape_traits traits;
    uintptr_t hash;
    uint32_t references;
    uint32_t size;
    uint32_t cie_program; /* offsets in `bytes` */
    uint32_t program;
    uint8_t bytes[];
} frame_shape;

static ju_map shapes_by_hash;
static ju_writer encoded_shape;

static shape_traits traits_of_frame(const ju_fde *frame) {
    const ju_cie *cie = &frame->cie;
    unsigned flags = cie->personality.indirect | frame->lsda.indirect << 1 |
                     cie->signal_frame << 2 | cie->key_b << 3 | cie->tagged_stack << 4;
    return (shape_traits){cie->personality.value,
                          frame->lsda.value,
                          cie->code_align,
                          cie->data_align,
                          (uint32_t)cie->program.size,
                          (uint32_t)frame->program.size,
                          cie->return_column,
                          flags};
}

static bool shape_fits(const frame_shape *shape, const shape_traits *traits, const ju_fde *frame) {
    const uint8_t *bytes = frame->section.bytes;
    return !memcmp(&shape->traits, traits, sizeof *traits) &&
           !memcmp(shape->bytes + shape->program, bytes + frame->program.offset,
                   traits->program_size) &&
           !memcmp(shape->bytes + shape->cie_program, bytes + frame->cie.program.offset,
                   traits->cie_program_size);
}

static JU_NOINLINE frame_shape *add_shape(const shape_traits *traits, ju_fde *frame,
                                          uintptr_t hash) {
    frame->start = 0;
    frame->size = UINTPTR_MAX;
    ju_writer_clear(&encoded_shape);
    size_t cie_program = ju_put_cie(&encoded_shape, frame, DW_EH_PE_absptr);
    size_t program = ju_put_fde(&encoded_shape, frame, 0, DW_EH_PE_absptr, 0);
    size_t size = encoded_shape.size;
    frame_shape *shape = encoded_shape.failed ? NULL : ju_pool_allocate(sizeof *shape + size);
    if (!shape)
        return NULL;
    if (!ju_map_add(&shapes_by_hash, hash, (uintptr_t)shape)) {
        ju_pool_free(shape, sizeof *shape + size);
        return NULL;
    }
    *shape =
        (frame_shape){*traits, hash, 0, (uint32_t)size, (uint32_t)cie_program, (uint32_t)program};
    memcpy(shape->bytes, encoded_shape.bytes, size);
    return shape;
}

const uint8_t *ju_intern_shape(ju_fde *frame) {
    const uint8_t *bytes = frame->section.bytes;
    shape_traits traits = traits_of_frame(frame);
    uintptr_t hash = ju_hash_bytes(bytes + frame->program.offset, frame->program.size) +
                     3 * ju_hash_bytes(bytes + frame->cie.program.offset, frame->cie.program.size) +
                     (uintptr_t)(5 * traits.personality + 7 * traits.lsda + 11 * traits.code_align +
                                 13 * (uint64_t)traits.data_align);
    size_t probes = 0;
    frame_shape *shape;
    while ((shape = ju_pointer(ju_map_next(&shapes_by_hash, hash, &probes))) &&
           !shape_fits(shape, &traits, frame))
        continue;
    if (!shape && !(shape = add_shape(&traits, frame, hash)))
        return NULL;
    shape->references++;
    return shape->bytes + ju_frame_record_size(shape->bytes);
}

void ju_release_shape(const uint8_t *fde) {
    frame_shape *shape = ju_pointer((uintptr_t)ju_cie_of(fde) - offsetof(frame_shape, bytes));
    if (--shape->references)
        return;
    ju_map_remove(&shapes_by_hash, shape->hash, (uintptr_t)shape);
    ju_pool_free(shape, sizeof *shape + shape->size);
}

void ju_forget_shapes(void) {
    ju_map_free(&shapes_by_hash);
    ju_writer_free(&encoded_shape);
}
