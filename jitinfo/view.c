/* Puts the name, the rules and the lines of a record in the form that tools are given. */
#include "jitinfo/view.h"

#include "base/text.h"
#include "jitunwind/decode.h"

#include <inttypes.h>
#include <stdio.h>

void ju_put_one_line(ju_writer *out, const char *text) {
    for (char escaped[JU_LONGEST_ESCAPE]; *text; text++)
        ju_put_bytes(out, escaped, ju_escape(*text, escaped));
}

void ju_put_label_of(ju_writer *out, const char *name, uint64_t start, unsigned fragment) {
    char text[32];
    if (!*name)
        ju_put_bytes(out, text, (size_t)snprintf(text, sizeof text, "jit_%" PRIx64, start));
    ju_put_one_line(out, name);
    if (fragment)
        ju_put_bytes(out, text, (size_t)snprintf(text, sizeof text, ".part%u", fragment));
}

void ju_put_label(ju_writer *out, const ju_record *record) {
    ju_put_label_of(out, JU_LOAD(record->name), JU_LOAD(record->start), ju_fragment_number(record));
}

static bool check_row_has_cfa(void *all_have_cfa, const ju_row *row) {
    return *(bool *)all_have_cfa = row->cfa_kind != JU_RULE_UNSPECIFIED;
}

/* LuaJIT registers an FDE that only names a personality routine. gdb 13 dies of an internal error
 * when it unwinds by such a one. */
static ju_status require_cfa(const ju_fde *frame) {
    bool all_have_cfa = true;
    ju_status status = ju_each_row(frame, check_row_has_cfa, &all_have_cfa, NULL);
    return status || all_have_cfa ? status : JU_ERR_NO_UNWIND_INFO;
}

ju_status ju_view_frame(const ju_record *record, ju_writer *programs, ju_fde *frame) {
    ju_writer_clear(programs);
    ju_status status = ju_decode_record(record, JU_LOAD(record->id), frame);
    if (status || (status = require_cfa(frame)) ||
        (status = ju_detach_programs(programs, frame, NULL)))
        return status;
    frame->cie.personality = frame->lsda = (ju_encoded_pointer){0};
    return programs->failed ? JU_ERR_MEMORY : JU_OK;
}

static size_t count_lines_up_to(const ju_line *lines, size_t count, uint64_t offset) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (lines[middle].offset <= offset)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

ju_line_view ju_view_lines(const ju_record *record) {
    const ju_detail *detail = JU_LOAD(record->detail);
    if (!detail)
        return (ju_line_view){0};
    ju_span file = detail->lists[JU_LIST_FILE];
    ju_span all = detail->lists[JU_LIST_LINES];
    const ju_line *lines = JU_SPAN_ITEMS(detail, all, ju_line);
    uint32_t base = ju_fragment_offset(detail, ju_fragment_number(record));
    size_t first = count_lines_up_to(lines, all.count, base);
    first -= first > 0;
    size_t end = count_lines_up_to(lines, all.count, (uint64_t)base + JU_LOAD(record->size) - 1);
    return (ju_line_view){.file = file.count ? JU_SPAN_ITEMS(detail, file, char) : "jit",
                          .lines = lines + first,
                          .count = end - first,
                          .base = base};
}
