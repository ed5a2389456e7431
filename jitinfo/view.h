/* What debuggers and profilers are shown of a live record. Callers hold the library's lock. */
#ifndef JU_JITINFO_VIEW_H
#define JU_JITINFO_VIEW_H

#include "jitinfo/detail.h"

/* Appends the record's name, without a terminator. The name is never empty and stays on one line.
 * Each fragment but the first gets a suffix, so that a breakpoint on the plain name means the
 * function's entry. */
void ju_put_label(ju_writer *out, const ju_record *record);
void ju_put_label_of(ju_writer *out, const char *name, uint64_t start, unsigned fragment);

/* Appends text with each control character as \xNN. */
void ju_put_one_line(ju_writer *out, const char *text);

/* Gives the record's unwind rules, without personality and LSDA, ready for ju_put_fde. They are
 * valid until `programs` is next used. It fails if they do not decode, or leave some instruction
 * without a CFA. Tools must not be given such rules. */
ju_status ju_view_frame(const ju_record *record, ju_writer *programs, ju_fde *frame);

/* Goes through the source locations that apply to one fragment, by ascending offset. */
typedef struct ju_location_view {
    ju_source_table table;
    uint32_t offset; /* of the current location, from the fragment's start */
    ju_source_place place;

    uint32_t first; /* the offsets in the function of the fragment's first and last bytes */
    uint32_t last;
    uint32_t block;
    ju_row_decoder decoder;
    bool is_pending; /* the decoder is at a location that has not been given yet */
} ju_location_view;

/* The view is before the first location, which may have begun in an earlier fragment. */
ju_location_view ju_view_locations(const ju_record *record);

/* Moves on to the next location. False after the last. */
bool ju_next_location(ju_location_view *view);

/* The name that tools are given for a file. It is never empty, and one file has one address. */
const char *ju_view_file(const ju_source_table *table, uint32_t number);

#endif
