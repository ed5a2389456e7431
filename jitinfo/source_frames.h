/* Going through the source frames at one offset of a function, innermost first.
 *
 * The function may be removed meanwhile, and then the frames are garbage. So their strings are not
 * followed here, and a frame counts only if the record still has its id afterwards. */
#ifndef JU_JITINFO_SOURCE_FRAMES_H
#define JU_JITINFO_SOURCE_FRAMES_H

#include "jitinfo/detail.h"
#include "jitunwind/source.h"

typedef struct ju_source_chain {
    ju_source_table table;
    ju_source_place place; /* of the next frame */
    bool has_place;        /* false if no location covers the offset */
    unsigned inlined_count;
} ju_source_chain;

/* `table` is a checked one, or that of a function that cannot be removed. */
JU_INLINE void ju_begin_source_chain(ju_source_chain *chain, ju_source_table table, size_t offset) {
    *chain = (ju_source_chain){.table = table};
    if (!table.header.row_count)
        return;
    uint32_t limit = offset < UINT32_MAX ? (uint32_t)offset : UINT32_MAX;
    ju_row_decoder decoder = ju_open_source_block(&table, ju_find_source_block(&table, limit));
    while (ju_decode_source_row(&decoder, limit))
        chain->has_place = true;
    chain->place = decoder.place;
}

/* Gives the next frame, and returns whether it is inlined, in which case there are more. */
JU_INLINE bool ju_take_source_frame(ju_source_chain *chain, const ju_function *function,
                                    ju_source_frame *frame) {
    ju_source_place place = chain->place;
    frame->file = chain->has_place ? ju_source_text_at(&chain->table, place.file) : ju_no_name();
    frame->line = place.line;
    frame->column = place.column;
    frame->is_inlined = place.site && chain->inlined_count++ < JU_MAX_INLINE_DEPTH;
    if (!frame->is_inlined) {
        frame->name = function->name;
        frame->user_data = function->user_data;
        return false;
    }
    ju_stored_call call = ju_source_call_at(&chain->table, place.site, NULL);
    frame->name = ju_source_text_at(&chain->table, call.name);
    frame->user_data = ju_pointer(call.user_data);
    chain->place = call.place;
    return true;
}

/* Copies up to `max` frames, and returns how many there are. */
JU_INLINE size_t ju_take_source_frames(ju_source_chain *chain, const ju_function *function,
                                       ju_source_frame *frames, size_t max) {
    ju_source_frame unwanted;
    size_t count = 0;
    while (ju_take_source_frame(chain, function, count < max ? &frames[count] : &unwanted))
        count++;
    return count + 1;
}

/* For a function that a lookup found, and callers with no room for all frames at once. */
void ju_open_source_chain(ju_source_chain *chain, const ju_function *function);

/* False if the function is gone. The last frame is the one that is not inlined. */
bool ju_next_source_frame(ju_source_chain *chain, const ju_function *function,
                          ju_source_frame *frame);

#endif
