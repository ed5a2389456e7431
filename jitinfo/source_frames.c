/* Finds the source frames in a function that may be removed at any moment (record.h R4). */
#include "jitinfo/source_frames.h"

/* The table's header bounds all later reads, so it is checked before it is used. */
JU_INLINE ju_source_table peek_source_table(const ju_function *function) {
    ju_detail head;
    const ju_detail *detail = ju_peek_detail(function->internal, function->id, &head);
    if (!detail || !head.source)
        return (ju_source_table){0};
    ju_source_table table = ju_source_table_at(ju_pointer((uintptr_t)detail + head.source));
    return ju_record_still_is(function->internal, function->id) ? table : (ju_source_table){0};
}

JU_UNCHECKED_READS size_t ju_find_source_frames(const ju_function *function,
                                                ju_source_frame *frames, size_t max) {
    if (!function->internal)
        return 0;
    ju_source_chain chain;
    ju_begin_source_chain(&chain, peek_source_table(function), function->offset);
    size_t count = ju_take_source_frames(&chain, function, frames, max);
    return ju_record_still_is(function->internal, function->id) ? count : 0;
}

JU_UNCHECKED_READS void ju_open_source_chain(ju_source_chain *chain, const ju_function *function) {
    ju_begin_source_chain(chain, peek_source_table(function), function->offset);
}

JU_UNCHECKED_READS bool ju_next_source_frame(ju_source_chain *chain, const ju_function *function,
                                             ju_source_frame *frame) {
    ju_take_source_frame(chain, function, frame);
    return ju_record_still_is(function->internal, function->id);
}
