/* DWARF 4 for functions that have lines: a unit for each run of neighbours from one file. */
#ifndef JU_GDBJIT_DEBUG_INFO_H
#define JU_GDBJIT_DEBUG_INFO_H

#include "jitinfo/view.h"

/* The caller supplies the sections, in which failure shows, and zeroes the rest. */
typedef struct ju_debug_info {
    ju_writer *abbrev;
    ju_writer *info;
    ju_writer *line;
    const char *file; /* of the open unit, or NULL */
    size_t unit_in_info;
    size_t unit_in_line;
} ju_debug_info;

/* Where a function's parts are in their sections. */
typedef struct ju_debug_place {
    uint32_t info;
    uint32_t line;
    uint32_t line_size; /* 0 if it has no parts */
} ju_debug_place;

/* Returns the offset in `info` of two words, for the caller to set: its address and its size. */
size_t ju_open_unit(ju_debug_info *dwarf, const char *file);

/* Does nothing if none is open. */
void ju_close_unit(ju_debug_info *dwarf);

ju_debug_place ju_put_subprogram(ju_debug_info *dwarf, const ju_record *record,
                                 const ju_line_view *lines);

/* Turns a function's parts into filler of the same size. */
void ju_erase_subprogram(uint8_t *info, uint8_t *line, ju_debug_place place);

#endif
