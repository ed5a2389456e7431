#include "jitinfo/shape.h"

#include "base/dwarf_constants.h"
#include "base/map.h"
#include "base/pool.h"

typedef struct frame_shape {
    uint32_t references;
    uint32_t size;
    uint8_t bytes[];
} frame_shape;

static ju_map shapes_by_hash;
static ju_writer encoded_shape;

static frame_shape *find_shape(uintptr_t hash) {
    size_t probes = 0;
    for (frame_shape *shape; (shape = ju_pointer(ju_map_next(&shapes_by_hash, hash, &probes)));)
        if (shape->size == encoded_shape.size &&
            !memcmp(shape->bytes, encoded_shape.bytes, shape->size))
            return shape;
    return NULL;
}

static frame_shape *add_shape(uintptr_t hash) {
    frame_shape *shape = ju_pool_allocate(sizeof *shape + encoded_shape.size);
    if (!shape)
        return NULL;
    if (!ju_map_add(&shapes_by_hash, hash, (uintptr_t)shape)) {
        ju_pool_free(shape, sizeof *shape + encoded_shape.size);
        return NULL;
    }
    shape->references = 0;
    shape->size = (uint32_t)encoded_shape.size;
    memcpy(shape->bytes, encoded_shape.bytes, shape->size);
    return shape;
}

const uint8_t *ju_intern_shape(ju_fde *frame) {
    frame->start = 0;
    frame->size = UINTPTR_MAX;
    ju_writer_clear(&encoded_shape);
    ju_put_cie(&encoded_shape, frame, DW_EH_PE_absptr);
    size_t cie_size = encoded_shape.size;
    ju_put_fde(&encoded_shape, frame, 0, DW_EH_PE_absptr, 0);
    if (encoded_shape.failed)
        return NULL;
    uintptr_t hash = ju_hash_bytes(encoded_shape.bytes, encoded_shape.size);
    frame_shape *shape = find_shape(hash);
    if (!shape)
        shape = add_shape(hash);
    if (!shape)
        return NULL;
    shape->references++;
    return shape->bytes + cie_size;
}

void ju_release_shape(const uint8_t *fde) {
    frame_shape *shape = ju_pointer((uintptr_t)ju_cie_of(fde) - sizeof *shape);
    if (--shape->references)
        return;
    ju_map_remove(&shapes_by_hash, ju_hash_bytes(shape->bytes, shape->size), (uintptr_t)shape);
    ju_pool_free(shape, sizeof *shape + shape->size);
}

void ju_forget_shapes(void) {
    ju_map_free(&shapes_by_hash);
    ju_writer_free(&encoded_shape);
}
