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

/* The line entries that apply to one fragment. */
typedef struct ju_line_view {
    const char *file;
    const ju_line *lines;
    size_t count;
    uint32_t base; /* the fragment's offset in its function */
} ju_line_view;

ju_line_view ju_view_lines(const ju_record *record);

/* An entry's offset from the fragment's start. The first may have begun in an earlier fragment. */
static inline uint32_t ju_line_offset(const ju_line_view *view, size_t index) {
    uint32_t offset = view->lines[index].offset;
    return offset > view->base ? offset - view->base : 0;
}

#endif
