/* Writes all that is stored of a registered function as text, for ju_dump_function. */
#include "dwarf/dump.h"

#include "base/lock.h"
#include "jitinfo/detail.h"

#include <inttypes.h>

/* Whatever could end the name or the line is escaped. */
static void print_quoted_name(ju_text *text, const char *name) {
    ju_print(text, "\"");
    for (const unsigned char *next = (const unsigned char *)name; *next; next++) {
        if (*next < ' ' || *next == 0x7f || *next == '"' || *next == '\\')
            ju_print(text, "\\x%02x", *next);
        else
            ju_print(text, "%c", *next);
    }
    ju_print(text, "\"");
}

static void print_fragment(ju_text *text, const ju_record *record, ju_function_id id) {
    static const char *const kinds[] = {[JU_FUNCTION_METHOD] = "method",
                                        [JU_FUNCTION_TRAMPOLINE] = "trampoline",
                                        [JU_FUNCTION_FUNCLET] = "funclet"};
    ju_fde fde = {0};
    ju_status status = ju_decode_record(record, id, &fde);
    ju_print(text, "%s ", kinds[JU_LOAD(record->flags) & JU_RECORD_KIND_MASK]);
    print_quoted_name(text, JU_LOAD(record->name));
    ju_print(text, " 0x%" PRIx64 "..0x%" PRIx64 "\n", fde.start, fde.start + fde.size);
    if (status)
        ju_print(text, "  error: %s\n", ju_status_text(status));
    else
        ju_print_rules(text, &fde,
                       ju_fragment_offset(JU_LOAD(record->detail), ju_fragment_number(record)));
}

static void print_clause(ju_text *text, const ju_clause *clause) {
    static const char *const kinds[] = {[JU_CLAUSE_CATCH] = "catch",
                                        [JU_CLAUSE_FILTER] = "filter",
                                        [JU_CLAUSE_FINALLY] = "finally",
                                        [JU_CLAUSE_FAULT] = "fault",
                                        [JU_CLAUSE_SPECIFICATION] = "specification"};
    ju_print(text, "clause %" PRIu32 ": %s try=%" PRIu32 "..%" PRIu32 " handler=%" PRIu32,
             clause->id, kinds[clause->kind], clause->try_start, clause->try_end, clause->handler);
    if (clause->handler_end)
        ju_print(text, "..%" PRIu32, clause->handler_end);
    if (clause->kind == JU_CLAUSE_FILTER)
        ju_print(text, " filter=%" PRIu32, clause->filter);
    else if (clause->filter)
        ju_print(text, " selector=%" PRId32, (int32_t)clause->filter);
    if (clause->type_bits)
        ju_print(text, " type=0x%" PRIx64, clause->type_bits);
    if (clause->flags) {
        ju_print(text, "%s%s slot=[", clause->flags & JU_CLAUSE_PAD ? " pad" : "",
                 clause->flags & JU_CLAUSE_GUARDABLE ? " guardable" : "");
        ju_print_register(text, JU_ARCH_HOST, clause->slot_register);
        ju_print(text, "%+" PRId32 "]", clause->slot_offset);
    }
}

static void print_clauses(ju_text *text, const ju_detail *detail) {
    const ju_hole *holes = JU_SPAN_ITEMS(detail, detail->lists[JU_LIST_HOLES], ju_hole);
    uint32_t hole = 0;
    for (ju_clause_id id = 0; id < detail->lists[JU_LIST_CLAUSES].count; id++) {
        print_clause(text, &ju_detail_clauses(detail)[id]);
        for (; hole < detail->lists[JU_LIST_HOLES].count && holes[hole].clause == id; hole++)
            ju_print(text, " hole=%" PRIu32 "..%" PRIu32, holes[hole].start, holes[hole].end);
        ju_print(text, "\n");
    }
}

static void print_value_locations(ju_text *text, const ju_detail *detail) {
    ju_span values = detail->lists[JU_LIST_VALUES];
    for (uint32_t i = 0; i < values.count; i++) {
        const ju_value_location *value = &JU_SPAN_ITEMS(detail, values, ju_value_location)[i];
        ju_print(text, "value %" PRIu32 ": %" PRIu32 "..%" PRIu32 " %s", value->key, value->start,
                 value->end, value->in_memory ? "[" : "");
        ju_print_register(text, JU_ARCH_HOST, value->reg);
        if (value->in_memory)
            ju_print(text, "%+" PRId32 "]", value->offset);
        ju_print(text, "\n");
    }
}

static void print_dumped_place(ju_text *text, const ju_source_table *table, ju_source_place place) {
    print_quoted_name(text, ju_source_text_at(table, place.file));
    ju_print(text, ":%" PRIu32, place.line);
    if (place.column)
        ju_print(text, ":%" PRIu32, place.column);
    if (place.site)
        ju_print(text, " in @%" PRIu32, place.site);
    ju_print(text, "\n");
}

/* An inlined call goes by its position in the table, since its number is not stored. */
static void print_source_locations(ju_text *text, const ju_detail *detail) {
    ju_source_table table = ju_source_table_of(detail);
    for (uint32_t site = table.header.user_data_width; site < table.header.sites_size;) {
        ju_print(text, "inlined @%" PRIu32 ": ", site);
        ju_stored_call call = ju_source_call_at(&table, site, &site);
        print_quoted_name(text, ju_source_text_at(&table, call.name));
        ju_print(text, " called at ");
        print_dumped_place(text, &table, call.place);
    }
    for (uint32_t block = 0; block < ju_source_block_count(&table.header); block++) {
        ju_row_decoder decoder = ju_open_source_block(&table, block);
        while (ju_decode_source_row(&decoder, UINT32_MAX)) {
            ju_print(text, "location %" PRIu32 ": ", decoder.offset);
            print_dumped_place(text, &table, decoder.place);
        }
    }
}

size_t ju_dump_function(ju_function_id id, char *buffer, size_t size) {
    ju_text text = {buffer, size, 0};
    ju_lock();
    ju_function function;
    const ju_record *first = ju_lookup_id(id, &function) ? function.internal : NULL;
    const ju_detail *detail = first ? JU_LOAD(first->detail) : NULL;
    if (!first)
        ju_print(&text, "error: no function has the id 0x%" PRIx64 "\n", id);
    for (const ju_record *record = first; record && (record == first || JU_LOAD(record->id) == id);
         record = ju_record_at(record->next))
        print_fragment(&text, record, id);
    if (detail) {
        print_clauses(&text, detail);
        print_value_locations(&text, detail);
        print_source_locations(&text, detail);
    }
    ju_unlock();
    return text.length;
}
