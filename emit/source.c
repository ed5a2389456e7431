/* The public calls that describe source files, locations and inlined calls. */
#include "jitunwind/source.h"
#include "base/hash.h"

#include "emit/builder.h"

#include <inttypes.h>

static bool append_source_item(ju_builder *builder, ju_writer *list, const void *item,
                               size_t size) {
    ju_put_bytes(list, item, size);
    return !list->failed || ju_builder_refuse(builder, ju_fail_memory());
}

/* Whether the builder can take more. Reserves text 0 on the first call for a function. */
static bool begin_source_call(ju_builder *builder) {
    if (!ju_builder_ok(builder))
        return false;
    if (builder->function.has_source)
        return true;
    builder->function.has_source = true;
    return append_source_item(builder, &builder->source.texts, &(ju_described_text){0},
                              sizeof(ju_described_text));
}

static bool measure_text(ju_builder *builder, const char *what, const char *text, size_t *length) {
    *length = strnlen(text, JU_MAX_NAME_LENGTH + 1);
    return *length <= JU_MAX_NAME_LENGTH ||
           JU_REFUSE(builder, JU_ERR_LIMIT, "%s is longer than JU_MAX_NAME_LENGTH", what);
}

static bool store_characters(ju_builder *builder, const char *text, size_t length,
                             ju_described_text *stored) {
    ju_writer *characters = &builder->source.characters;
    if (characters->size + length > JU_MAX_SOURCE_TEXT)
        return JU_REFUSE(builder, JU_ERR_LIMIT,
                         "the file names and inlined names are longer than JU_MAX_SOURCE_TEXT");
    *stored = (ju_described_text){(uint32_t)characters->size, (uint32_t)length};
    return append_source_item(builder, characters, text, length);
}

static bool text_equals(const ju_described_source *source, uintptr_t number, const char *text,
                        size_t length) {
    ju_described_text known = JU_ITEMS(source->texts, ju_described_text)[number];
    return known.length == length && !memcmp(ju_described_characters(source, known), text, length);
}

/* Finds the number of a text, adding it if it is new. `what` names it in errors. */
static bool number_text(ju_builder *builder, const char *what, const char *text, uint32_t *number) {
    ju_described_source *source = &builder->source;
    size_t length;
    if (!measure_text(builder, what, text, &length))
        return false;
    *number = 0;
    /* An empty text 0 may still become a file's name, so it does not stand for an empty text. */
    if (length && text_equals(source, 0, text, length))
        return true;
    uintptr_t hash = ju_hash_bytes(text, length);
    for (size_t probes = 0;
         (*number = (uint32_t)ju_map_next(&source->texts_by_hash, hash, &probes));)
        if (text_equals(source, *number, text, length))
            return true;
    *number = (uint32_t)JU_ITEM_COUNT(source->texts, ju_described_text);
    ju_described_text stored;
    return store_characters(builder, text, length, &stored) &&
           append_source_item(builder, &source->texts, &stored, sizeof stored) &&
           (ju_map_add(&source->texts_by_hash, hash, *number) ||
            ju_builder_refuse(builder, ju_fail_memory()));
}

void ju_set_source_file(ju_builder *builder, const char *path) {
    if (!begin_source_call(builder))
        return;
    ju_described_source *source = &builder->source;
    ju_described_text *first = JU_ITEMS(source->texts, ju_described_text);
    size_t length;
    if (first->length)
        number_text(builder, "the file name", path ? path : "", &source->file_in_force);
    else if (path && measure_text(builder, "the file name", path, &length))
        store_characters(builder, path, length, first);
}

static bool resolve_place(ju_builder *builder, const ju_source_location *location,
                          ju_source_place *place) {
    if (!location)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "the source location is NULL");
    if (location->site > JU_ITEM_COUNT(builder->source.calls, ju_described_call))
        return JU_REFUSE(builder, JU_ERR_ARGUMENT,
                         "a location names inline site %" PRIu32 ", which was not added",
                         location->site);
    *place = (ju_source_place){builder->source.file_in_force, location->line, location->column,
                               location->site};
    return !location->file || number_text(builder, "the file name", location->file, &place->file);
}

ju_inline_site ju_add_inlined_call(ju_builder *builder, const char *name, void *user_data,
                                   const ju_source_location *call) {
    ju_described_call added = {.depth = 1, .user_data = (uintptr_t)user_data};
    if (!begin_source_call(builder) || !resolve_place(builder, call, &added.place))
        return 0;
    ju_writer *calls = &builder->source.calls;
    if (JU_ITEM_COUNT(*calls, ju_described_call) == JU_MAX_INLINED_CALLS)
        return JU_REFUSE(builder, JU_ERR_LIMIT, "more than JU_MAX_INLINED_CALLS inlined calls");
    if (call->site)
        added.depth += JU_ITEMS(*calls, ju_described_call)[call->site - 1].depth;
    if (added.depth > JU_MAX_INLINE_DEPTH)
        return JU_REFUSE(builder, JU_ERR_LIMIT,
                         "calls are inlined deeper than JU_MAX_INLINE_DEPTH");
    if (!number_text(builder, "an inlined function's name", name ? name : "", &added.name) ||
        !append_source_item(builder, calls, &added, sizeof added))
        return 0;
    return (ju_inline_site)JU_ITEM_COUNT(*calls, ju_described_call);
}

void ju_add_location(ju_builder *builder, size_t offset, const ju_source_location *location) {
    ju_described_location added = {.offset = (uint32_t)offset};
    if (!begin_source_call(builder) || !ju_check_offset(builder, offset) ||
        !resolve_place(builder, location, &added.place))
        return;
    added.order = (uint32_t)JU_ITEM_COUNT(builder->source.locations, ju_described_location);
    if (added.order == JU_MAX_LOCATIONS)
        JU_REFUSE(builder, JU_ERR_LIMIT, "a function has more than JU_MAX_LOCATIONS lines");
    else
        append_source_item(builder, &builder->source.locations, &added, sizeof added);
}

void ju_add_line(ju_builder *builder, size_t offset, uint32_t line) {
    ju_add_location(builder, offset, &(ju_source_location){.line = line});
}
