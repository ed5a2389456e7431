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

/* Decodes the next row, in this block or the next, unless it begins after the offset `limit`. */
static bool decode_next_location(ju_location_view *view, uint32_t limit) {
    if (ju_decode_source_row(&view->decoder, limit))
        return true;
    uint32_t next = view->block + 1;
    if (next >= ju_source_block_count(&view->table.header) ||
        ju_source_block_offset(&view->table, next) > limit)
        return false;
    view->decoder = ju_open_source_block(&view->table, ++view->block);
    return ju_decode_source_row(&view->decoder, limit);
}

ju_location_view ju_view_locations(const ju_record *record) {
    const ju_detail *detail = JU_LOAD(record->detail);
    ju_location_view view = {.table = ju_source_table_of(detail)};
    if (!view.table.header.row_count)
        return view;
    view.first = ju_fragment_offset(detail, ju_fragment_number(record));
    uint64_t last = (uint64_t)view.first + JU_LOAD(record->size) - 1;
    view.last = last < UINT32_MAX ? (uint32_t)last : UINT32_MAX;
    view.block = ju_find_source_block(&view.table, view.first);
    view.decoder = ju_open_source_block(&view.table, view.block);
    while (decode_next_location(&view, view.first))
        view.is_pending = true;
    return view;
}

bool ju_next_location(ju_location_view *view) {
    if (!view->is_pending && !decode_next_location(view, view->last))
        return false;
    view->is_pending = false;
    view->offset = view->decoder.offset > view->first ? view->decoder.offset - view->first : 0;
    view->place = view->decoder.place;
    return true;
}

const char *ju_view_file(const ju_source_table *table, uint32_t number) {
    const char *file = ju_source_text_at(table, number);
    return *file ? file : "jit";
}
