/* The public calls that describe all but unwind rules and source: clauses and their holes, value
 * locations, and the function's flags. */
#include "emit/builder.h"

#include <inttypes.h>

enum { MOST_VALUE_LOCATIONS = 1 << 20 };

/* Appends an item and returns its position. `what` names the items in the error at the limit. */
static uint32_t add_to_list(ju_builder *builder, ju_list list, const void *item, size_t size,
                            size_t limit, const char *what) {
    ju_writer *items = &builder->lists[list];
    size_t count = items->size / size;
    builder->function.has_lists = true;
    if (count == limit)
        return JU_REFUSE(builder, JU_ERR_LIMIT, "a function has more than %zu %s", limit, what);
    ju_put_bytes(items, item, size);
    if (items->failed)
        ju_builder_refuse(builder, ju_fail_memory());
    return (uint32_t)count;
}

static bool check_range(ju_builder *builder, const char *what, size_t start, size_t end) {
    return ju_check_offset(builder, start) && ju_check_offset(builder, end) &&
           (start <= end ||
            JU_REFUSE(builder, JU_ERR_ARGUMENT, "%s [%zu, %zu) runs backwards", what, start, end));
}

static bool check_clause(ju_builder *builder, const ju_clause *clause) {
    bool cleans_up = clause->kind == JU_CLAUSE_FINALLY || clause->kind == JU_CLAUSE_FAULT;
    if (!cleans_up && clause->kind > JU_CLAUSE_FILTER && clause->kind != JU_CLAUSE_SPECIFICATION)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "unknown clause kind %d", clause->kind);
    if (clause->flags & ~(cleans_up ? JU_CLAUSE_PAD | JU_CLAUSE_GUARDABLE : 0))
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "flags %#x do not suit a clause of kind %d",
                         clause->flags, clause->kind);
    if (clause->flags && clause->slot_register != builder->cpu->sp &&
        !ju_set_has(&builder->cpu->callee_saved, clause->slot_register))
        return JU_REFUSE(builder, JU_ERR_ARGUMENT,
                         "a slot's register must survive calls, and %d does not",
                         clause->slot_register);
    return check_range(builder, "the try range", clause->try_start, clause->try_end) &&
           (!clause->handler_end ||
            check_range(builder, "the handler", clause->handler, clause->handler_end));
}

ju_clause_id ju_add_clause(ju_builder *builder, const ju_clause *clause) {
    if (!ju_builder_ok(builder) || !check_clause(builder, clause))
        return 0;
    ju_clause stored = *clause;
    stored.id = (ju_clause_id)JU_ITEM_COUNT(builder->lists[JU_LIST_CLAUSES], ju_clause);
    if (builder->cpu->word_size == 4)
        stored.type_bits = (uint32_t)stored.type_bits;
    return add_to_list(builder, JU_LIST_CLAUSES, &stored, sizeof stored, JU_MAX_CLAUSES, "clauses");
}

/* `extra` is a filter's entry, or the end of a finally or fault. */
static ju_clause_id add_plain_clause(ju_builder *builder, ju_clause_kind kind, size_t try_start,
                                     size_t try_end, size_t handler, size_t extra,
                                     const void *type) {
    if (!ju_builder_ok(builder) || !check_range(builder, "the try range", try_start, try_end) ||
        !ju_check_offset(builder, handler) || !ju_check_offset(builder, extra))
        return 0;
    ju_clause clause = {.kind = (uint8_t)kind,
                        .try_start = (uint32_t)try_start,
                        .try_end = (uint32_t)try_end,
                        .handler = (uint32_t)handler,
                        .type_bits = (uintptr_t)type};
    *(kind == JU_CLAUSE_FILTER ? &clause.filter : &clause.handler_end) = (uint32_t)extra;
    return ju_add_clause(builder, &clause);
}

ju_clause_id ju_add_catch(ju_builder *builder, size_t try_start, size_t try_end, size_t handler,
                          const void *type) {
    return add_plain_clause(builder, JU_CLAUSE_CATCH, try_start, try_end, handler, 0, type);
}

ju_clause_id ju_add_filter(ju_builder *builder, size_t try_start, size_t try_end, size_t handler,
                           size_t filter) {
    return add_plain_clause(builder, JU_CLAUSE_FILTER, try_start, try_end, handler, filter, NULL);
}

ju_clause_id ju_add_finally(ju_builder *builder, size_t try_start, size_t try_end, size_t handler,
                            size_t handler_end) {
    return add_plain_clause(builder, JU_CLAUSE_FINALLY, try_start, try_end, handler, handler_end,
                            NULL);
}

ju_clause_id ju_add_fault(ju_builder *builder, size_t try_start, size_t try_end, size_t handler,
                          size_t handler_end) {
    return add_plain_clause(builder, JU_CLAUSE_FAULT, try_start, try_end, handler, handler_end,
                            NULL);
}

void ju_add_hole(ju_builder *builder, ju_clause_id clause, size_t start, size_t end) {
    if (!ju_builder_ok(builder) || !check_range(builder, "the hole", start, end))
        return;
    ju_hole hole = {clause, (uint32_t)start, (uint32_t)end};
    if (clause >= JU_ITEM_COUNT(builder->lists[JU_LIST_CLAUSES], ju_clause))
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "a hole names clause %" PRIu32 ", which was not added",
                  clause);
    else
        add_to_list(builder, JU_LIST_HOLES, &hole, sizeof hole, JU_MAX_HOLES, "holes");
}

void ju_add_value_location(ju_builder *builder, const ju_value_location *location) {
    if (ju_builder_ok(builder) && ju_check_register(builder, location->reg) &&
        check_range(builder, "the value's range", location->start, location->end))
        add_to_list(builder, JU_LIST_VALUES, location, sizeof *location, MOST_VALUE_LOCATIONS,
                    "value locations");
}

void ju_set_user_data(ju_builder *builder, void *user_data) {
    if (builder)
        builder->function.user_data = user_data;
}

void ju_set_kind(ju_builder *builder, ju_function_kind kind, ju_function_id parent) {
    if (!ju_builder_ok(builder))
        return;
    if ((unsigned)kind > JU_FUNCTION_FUNCLET)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "unknown function kind %d", (int)kind);
    else if (parent && kind != JU_FUNCTION_FUNCLET)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "only a funclet has a parent");
    builder->function.kind = kind;
    builder->function.parent = parent;
}

void ju_set_runtime(ju_builder *builder, const struct ju_runtime *runtime) {
    if (builder)
        builder->runtime = runtime;
}

void ju_set_personality(ju_builder *builder, uint64_t personality, uint64_t lsda) {
    if (!ju_builder_ok(builder))
        return;
    if ((personality | lsda) & ~ju_word_mask(builder->cpu))
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "the personality or LSDA is not an address on %s",
                  builder->cpu->name);
    builder->function.has_own_personality = true;
    builder->frame.cie.personality = (ju_encoded_pointer){.value = personality};
    builder->frame.lsda = (ju_encoded_pointer){.value = lsda};
}

void ju_set_no_rules(ju_builder *builder) {
    if (builder)
        builder->function.has_no_rules = true;
}

void ju_set_signal_frame(ju_builder *builder) {
    if (builder)
        builder->frame.cie.signal_frame = true;
}

void ju_set_pushes_transitions(ju_builder *builder) {
    if (builder)
        builder->function.pushes_transitions = true;
}
