/* DWARF 4 for functions that have source locations. Each run of neighbouring functions that are
 * defined in one source file makes a compilation unit. */
#ifndef JU_GDBJIT_DEBUG_INFO_H
#define JU_GDBJIT_DEBUG_INFO_H

#include "gdbjit/inlined_calls.h"

/* The caller supplies the four sections and zeroes the rest. Lack of memory shows in the sections'
 * `failed` flags. */
typedef struct ju_debug_info {
    ju_writer *abbrev;
    ju_writer *info;
    ju_writer *line;
    ju_writer *ranges;

    /* These are of the open unit. Texts are shared, so their addresses serve as keys. */
    const char *file; /* NULL if no unit is open */
    size_t unit_in_info;
    ju_writer file_names;   /* its line table's list of files */
    ju_writer line_rows;    /* its line table's program */
    ju_map file_numbers;    /* from a file's name to its number in that list */
    ju_map inlined_origins; /* from an inlined function's name to the offset of its entry */

    ju_inlined_tree inlined;
} ju_debug_info;

/* Where a function's entries are in .debug_info, and its sequence in .debug_line. */
typedef struct ju_debug_place {
    uint32_t info;
    uint32_t info_size;
    uint32_t line;
    uint32_t line_size; /* 0 if it has neither */
} ju_debug_place;

/* The file that the function itself is in, or NULL if this fragment of it has no locations. */
const char *ju_file_of_unit(const ju_record *record);

/* Starts a unit. Returns the offset in `ranges` of two words that the caller sets later: the start
 * and the end of the unit's code. */
size_t ju_open_unit(ju_debug_info *dwarf, const char *file);

/* The result's `line` counts from the start of the unit's line program. */
ju_debug_place ju_put_subprogram(ju_debug_info *dwarf, const ju_record *record);

/* Ends the open unit, and returns the offset of its line program in .debug_line. */
uint32_t ju_close_unit(ju_debug_info *dwarf);

/* Frees all but the sections. No unit is open. */
void ju_free_debug_info(ju_debug_info *dwarf);

/* Turns a function's entries and line sequence into filler of the same size. */
void ju_erase_subprogram(uint8_t *info, uint8_t *line, ju_debug_place place);

#endif
