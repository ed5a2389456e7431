/* What debuggers and profilers are shown of a live record. Callers hold the lock. */
#ifndef JU_JITINFO_VIEW_H
#define JU_JITINFO_VIEW_H

#include "jitinfo/detail.h"

/* Appends its name, without a terminator: never empty, on one line, and with a suffix for each
 * fragment but the first, so that a breakpoint on the plain name means the entry. */
void ju_put_label(ju_writer *out, const ju_record *record);
void ju_put_label_of(ju_writer *out, const char *name, uint64_t start, unsigned fragment);

/* Appends text with each control character as \xNN. */
void ju_put_one_line(ju_writer *out, const char *text);

/* Its rules without personality and LSDA, ready for ju_put_fde until `programs` is next used. */
ju_status ju_view_frame(const ju_record *record, ju_writer *programs, ju_fde *frame);

/* The line entries that bear on one fragment. */
typedef struct ju_line_view {
    const char *file;
    const ju_line *lines;
    size_t count;
    uint32_t base; /* the fragment's offset */
} ju_line_view;

ju_line_view ju_view_lines(const ju_record *record);

/* From the fragment's start. The first entry may have begun in an earlier fragment. */
static inline uint32_t ju_line_offset(const ju_line_view *view, size_t index) {
    uint32_t offset = view->lines[index].offset;
    return offset > view->base ? offset - view->base : 0;
}

#endif
