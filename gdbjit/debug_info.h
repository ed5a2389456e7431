/* DWARF 4 for functions that have source lines. Each run of neighbouring functions from one source
 * file makes a compilation unit. */
#ifndef JU_GDBJIT_DEBUG_INFO_H
#define JU_GDBJIT_DEBUG_INFO_H

#include "jitinfo/view.h"

/* The caller supplies the three sections and zeroes the rest. Lack of memory shows in the sections'
 * `failed` flags. */
typedef struct ju_debug_info {
    ju_writer *abbrev;
    ju_writer *info;
    ju_writer *line;
    const char *file; /* of the open unit, or NULL */
    size_t unit_in_info;
    size_t unit_in_line;
} ju_debug_info;

/* The offsets of a function's entry in .debug_info and of its sequence in .debug_line. */
typedef struct ju_debug_place {
    uint32_t info;
    uint32_t line;
    uint32_t line_size; /* 0 if it has neither */
} ju_debug_place;

/* Starts a unit. Returns the offset in `info` of two words that the caller sets later: the address
 * and the size of the unit's code. */
size_t ju_open_unit(ju_debug_info *dwarf, const char *file);

/* Ends the open unit, if there is one. */
void ju_close_unit(ju_debug_info *dwarf);

ju_debug_place ju_put_subprogram(ju_debug_info *dwarf, const ju_record *record);

/* Turns a function's entry and line sequence into filler of the same size. */
void ju_erase_subprogram(uint8_t *info, uint8_t *line, ju_debug_place place);

#endif
