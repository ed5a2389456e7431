/* Checking a description against its code, once the address and size are known. */
#include "base/memory.h"
#include "emit/builder.h"
#include "emit/opcodes.h"

#include <inttypes.h>

static ju_status check_placement(const ju_builder *builder, const ju_fragment *fragment) {
    if (!fragment->code || !fragment->size)
        return ju_fail(JU_ERR_ARGUMENT, "the code's %s is 0", fragment->code ? "size" : "address");
    uint64_t highest = ju_word_mask(builder->cpu);
    if (fragment->code > highest || fragment->size > highest - fragment->code)
        return ju_fail(JU_ERR_ARGUMENT,
                       "%" PRIu64 " bytes at %#" PRIx64 " run past the end of memory",
                       fragment->size, fragment->code);
    return JU_OK;
}

static ju_status locate_fragments(ju_builder *builder) {
    size_t count = ju_fragment_count(builder);
    for (size_t i = 0; i < count; i++) {
        ju_fragment *fragment = ju_fragment_at(builder, i);
        ju_fragment *next = i + 1 < count ? fragment + 1 : NULL;
        ju_status status = check_placement(builder, fragment);
        if (status)
            return status;
        uint64_t room = next ? next->offset - fragment->offset : UINT64_MAX;
        if (next && !next->is_placed) {
            if (fragment->size <= room)
                return ju_fail(JU_ERR_ARGUMENT,
                               "the fragment at offset %" PRIu32
                               " is past the code and was not placed",
                               next->offset);
            next->code = fragment->code + room;
            next->size = fragment->size - room;
            fragment->size = room;
        } else if (fragment->size > room) {
            return ju_fail(JU_ERR_ARGUMENT,
                           "%" PRIu64 " bytes of code run into the fragment at offset %" PRIu32,
                           fragment->size, fragment[1].offset);
        }
        if (fragment->last_rule - fragment->offset > fragment->size)
            return ju_fail(JU_ERR_ARGUMENT,
                           "a rule at offset %" PRIu32 " is past the code, which ends at %" PRIu64,
                           fragment->last_rule, fragment->offset + fragment->size);
    }
    return JU_OK;
}

static bool is_in_code(const ju_builder *builder, uint32_t offset) {
    const ju_fragment *fragment = ju_fragment_holding(builder, offset);
    return offset - fragment->offset < fragment->size;
}

static ju_status past_the_code(const char *what, size_t position, uint32_t offset) {
    return ju_fail(JU_ERR_ARGUMENT, "%s %zu has offset %" PRIu32 ", which is past the code", what,
                   position, offset);
}

static ju_status check_clause_offsets(const ju_builder *builder, const ju_clause *clause,
                                      uint64_t end) {
    if (clause->try_end > end || clause->handler_end > end)
        return past_the_code("clause", clause->id,
                             clause->try_end > end ? clause->try_end : clause->handler_end);
    /* We never enter the landing pads of another personality, and they can be in another FDE. */
    if (builder->function.has_own_personality)
        return JU_OK;
    if (clause->kind == JU_CLAUSE_SPECIFICATION)
        return ju_fail(JU_ERR_ARGUMENT,
                       "clause %" PRIu32 " is a specification, which needs its own personality",
                       clause->id);
    if (!is_in_code(builder, clause->handler))
        return past_the_code("clause", clause->id, clause->handler);
    if (clause->kind == JU_CLAUSE_FILTER && !is_in_code(builder, clause->filter))
        return past_the_code("clause", clause->id, clause->filter);
    return JU_OK;
}

static int compare_holes(const void *left, const void *right) {
    const ju_hole *a = left;
    const ju_hole *b = right;
    if (a->clause != b->clause)
        return a->clause < b->clause ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static int compare_locations(const void *left, const void *right) {
    const ju_described_location *a = left;
    const ju_described_location *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static ju_status finish_locations(ju_writer *list, uint64_t end) {
    ju_described_location *locations = JU_ITEMS(*list, ju_described_location);
    size_t count = JU_ITEM_COUNT(*list, ju_described_location);
    bool is_sorted = true;
    for (size_t i = 0; i < count; i++) {
        if (locations[i].offset > end)
            return past_the_code("line entry", i, locations[i].offset);
        is_sorted &= !i || locations[i - 1].offset <= locations[i].offset;
    }
    if (!is_sorted)
        ju_sort(locations, count, sizeof *locations, compare_locations);
    return JU_OK;
}

static ju_status finish_lists(ju_builder *builder) {
    const ju_fragment *last = ju_last_fragment(builder);
    uint64_t end = last->size > UINT32_MAX ? UINT32_MAX : last->offset + last->size;
    ju_writer *lists = builder->lists;
    for (size_t i = 0; i < JU_ITEM_COUNT(lists[JU_LIST_CLAUSES], ju_clause); i++) {
        ju_status status =
            check_clause_offsets(builder, &JU_ITEMS(lists[JU_LIST_CLAUSES], ju_clause)[i], end);
        if (status)
            return status;
    }
    ju_hole *holes = JU_ITEMS(lists[JU_LIST_HOLES], ju_hole);
    for (size_t i = 0; i < JU_ITEM_COUNT(lists[JU_LIST_HOLES], ju_hole); i++)
        if (holes[i].end > end)
            return past_the_code("hole", i, holes[i].end);
    ju_sort(holes, JU_ITEM_COUNT(lists[JU_LIST_HOLES], ju_hole), sizeof *holes, compare_holes);
    return finish_locations(&builder->source.locations, end);
}

/* Other unwinders and debuggers have no way to be told that a frame is unknown, and guess if it has
 * no FDE. An undefined return address makes them stop. */
static ju_status end_walks_here(ju_builder *builder) {
    if (builder->program.size != ju_fragment_at(builder, 0)->program.offset ||
        builder->lists[JU_LIST_CLAUSES].size || builder->lists[JU_LIST_VALUES].size ||
        builder->function.has_own_personality)
        return ju_fail(JU_ERR_ARGUMENT, "after ju_set_no_rules a function cannot have rules, "
                                        "clauses, value locations or a personality");
    for (size_t i = 0; i < ju_fragment_count(builder); i++) {
        size_t start = builder->program.size;
        ju_put_rule(&builder->program, builder->cpu->return_column, JU_RULE_UNDEFINED, 0);
        ju_fragment_at(builder, i)->program = (ju_extent){start, builder->program.size - start};
    }
    return ju_builder_status(builder);
}

ju_status ju_builder_finish(ju_builder *builder, uint64_t code, uint64_t size) {
    ju_status status = ju_builder_status(builder);
    if (status)
        return status;
    if (!ju_close_fragment(builder))
        return builder->function.status;
    if (builder->function.has_no_rules && (status = end_walks_here(builder)))
        return status;
    ju_fragment_at(builder, 0)->code = code;
    ju_fragment_at(builder, 0)->size = size;
    status = locate_fragments(builder);
    bool has_offsets = builder->function.has_lists || builder->function.has_source;
    return status || !has_offsets ? status : finish_lists(builder);
}
