/* Unwind rules that come without a search table: a bare .eh_frame, or a .debug_frame. */
#ifndef JU_TOOLS_STACK_FRAME_TABLE_H
#define JU_TOOLS_STACK_FRAME_TABLE_H

#include "jitunwind/decode.h"
#include "tools/stack/ranges.h"

/* Zero is a valid empty one. */
typedef struct frame_table {
    ju_writer bytes;    /* in the form of .eh_frame */
    ju_section section; /* of those bytes */
    ranges fdes;        /* each value is an offset in them */
} frame_table;

/* Both fill an empty table from a copy of the section. Records that are broken are left out. */
void frame_table_of_eh_frame(frame_table *table, const ju_section *eh_frame);
void frame_table_of_debug_frame(frame_table *table, const ju_section *debug_frame);

/* `bias` is what was added to the section's addresses when the code was loaded. */
bool frame_table_find(const frame_table *table, uint64_t address, uint64_t bias, ju_fde *fde);

void frame_table_free(frame_table *table);

#endif
