/* The public calls that find a function and copy out its name and clauses. The function may be
 * removed at any moment, so each answer is checked afterwards, as record.h R4 describes. */
#include "jitinfo/lookup.h"

#include "jitinfo/clause_index.h"
#include "jitinfo/series.h"
#include "jitunwind/source.h"

bool ju_lookup(ju_pc pc, ju_function *function) {
    return ju_find_function((uintptr_t)ju_instruction_of(pc.address, pc.is_return), function);
}

/* Tries again if the function has moved between the two reads of its start. */
static bool read_record_start(const ju_record *record, uint64_t id, ju_function *function) {
    while (ju_id_is_live(id) && JU_ACQUIRE(record->id) == id) {
        uintptr_t start = JU_LOAD(record->start);
        if (ju_read_record(record, start, function) && function->start == start)
            return function->id == id;
    }
    return false;
}

bool ju_lookup_id(ju_function_id id, ju_function *function) {
    const ju_record *record = ju_record_of(id);
    uintptr_t start;
    if (record && JU_UNLIKELY(JU_LOAD(record->flags) & JU_RECORD_SERIES))
        return ju_find_start_of_member(record, id, &start) &&
               ju_read_record(record, start, function) && function->id == id;
    return record && read_record_start(record, id, function);
}

typedef struct next_function_search {
    bool found;
    ju_function *lowest;
} next_function_search;

/* Reads the first function of a record that begins at or above `low`, or else one below that. */
static bool read_first_from(const ju_record *record, uintptr_t low, ju_function *function) {
    if (!read_record_start(record, JU_ACQUIRE(record->id), function))
        return false;
    while (function->start < low && (JU_LOAD(record->flags) & JU_RECORD_SERIES)) {
        uintptr_t end = function->start + function->size;
        uintptr_t address = end > low ? end : low;
        uint64_t id;
        uint32_t flags;
        if (!ju_copy_record(record, address, function, &id, &flags) ||
            !(flags & JU_RECORD_SERIES) || !ju_narrow_to_member(function, address) ||
            !ju_record_still_is(record, id))
            return false;
        function->offset = 0;
    }
    return true;
}

static bool starts_in_range(void *context, const ju_record *record, uintptr_t low, uintptr_t high,
                            uintptr_t *start) {
    next_function_search *search = context;
    ju_function function;
    if (!read_first_from(record, low, &function) || function.start < low || function.start > high)
        return false;
    *start = function.start;
    if (!search->found || function.start < search->lowest->start)
        *search->lowest = function;
    search->found = true;
    return true;
}

bool ju_lookup_next(uintptr_t address, ju_function *function) {
    next_function_search search = {.lowest = function};
    ju_table_first(address, UINTPTR_MAX, starts_in_range, &search);
    return search.found;
}

static bool function_is_live(const ju_function *function) {
    return ju_record_still_is(function->internal, function->id);
}

JU_UNCHECKED_READS ju_status ju_copy_source_text(const ju_function *function, const char *text,
                                                 char *buffer, size_t size) {
    if (!size)
        return JU_ERR_ARGUMENT;
    if (!function->internal) {
        *buffer = '\0';
        return JU_NOT_FOUND;
    }
    const volatile char *name = text;
    size_t length = ((const volatile uint32_t *)ju_pointer((uintptr_t)name))[-1];
    length = !function_is_live(function) ? 0 : length < size ? length : size - 1;
    for (size_t i = 0; i < length; i++)
        buffer[i] = name[i];
    bool live = function_is_live(function);
    buffer[live ? length : 0] = '\0';
    return live ? JU_OK : JU_ERR_STALE;
}

ju_status ju_copy_name(const ju_function *function, char *buffer, size_t size) {
    return ju_copy_source_text(function, function->name, buffer, size);
}

JU_UNCHECKED_READS ju_function_id ju_function_parent(const ju_function *function) {
    ju_detail head;
    if (function->kind != JU_FUNCTION_FUNCLET ||
        !ju_peek_detail(function->internal, function->id, &head))
        return 0;
    bool own_fragment = ju_fragment_number(function->internal) && !head.parent;
    return own_fragment && function_is_live(function) ? function->id : head.parent;
}

/* Copies the clauses of the search's current group, after the `count` so far, and returns the new
 * count. A branch on their number would be mispredicted, so where there is room it always copies as
 * many as are usually nested, and counts only the real ones.
 */
JU_INLINE size_t copy_clause_group(const ju_clause_search *search, ju_clause *clauses, size_t max,
                                   size_t count) {
    enum { USUAL_DEPTH = 3 };
    size_t first = (size_t)search->leaf * JU_GROUP_SIZE;
    if (first >= search->clauses.count)
        return count;
    const ju_clause *group = JU_SPAN_ITEMS(search->detail, search->clauses, ju_clause) + first;
    size_t rest = search->clauses.count - first;
    uint64_t last = (uint64_t)1 << ((rest < JU_GROUP_SIZE ? rest : JU_GROUP_SIZE) - 1);
    uint64_t mask = search->masks[0];
    if (JU_LIKELY(count + USUAL_DEPTH <= max)) {
#pragma GCC unroll 3
        for (size_t i = 0, next = count; i < USUAL_DEPTH; i++, mask &= mask - 1) {
            clauses[next + i] = group[__builtin_ctzll(mask | last)];
            count += mask != 0;
        }
    }
    for (; JU_UNLIKELY(mask); mask &= mask - 1, count++)
        if (count < max)
            clauses[count] = group[__builtin_ctzll(mask | last)];
    return count;
}

/* This is compiled twice, so that the usual case of one group of clauses keeps its state in
 * registers. With `one_group` it returns SIZE_MAX for a function that has more groups. */
JU_INLINE size_t find_clauses(const ju_function *function, ju_clause *clauses, size_t max,
                              bool one_group) {
    ju_detail head;
    const ju_detail *detail = ju_peek_detail(function->internal, function->id, &head);
    if (!detail || (head.lists[JU_LIST_CLAUSES].count <= JU_GROUP_SIZE) != one_group)
        return detail && one_group ? SIZE_MAX : 0;
    ju_clause_search search;
    ju_begin_clause_search(&search, detail, &head, function->offset);
    size_t count = one_group ? copy_clause_group(&search, clauses, max, 0) : 0;
    while (!one_group && ju_next_clause_group(&search))
        count = copy_clause_group(&search, clauses, max, count);
    return function_is_live(function) ? count : 0;
}

static JU_NOINLINE JU_UNCHECKED_READS size_t find_among_many_clauses(const ju_function *function,
                                                                     ju_clause *clauses,
                                                                     size_t max) {
    return find_clauses(function, clauses, max, false);
}

JU_UNCHECKED_READS size_t ju_find_clauses(const ju_function *function, ju_clause *clauses,
                                          size_t max) {
    size_t count = find_clauses(function, clauses, max, true);
    return count == SIZE_MAX ? find_among_many_clauses(function, clauses, max) : count;
}

JU_UNCHECKED_READS ju_status ju_get_clause(const ju_function *function, ju_clause_id id,
                                           ju_clause *clause) {
    ju_detail head;
    const ju_detail *detail = ju_peek_detail(function->internal, function->id, &head);
    if (!function->internal)
        return JU_END;
    bool exists = detail && id < head.lists[JU_LIST_CLAUSES].count;
    if (exists)
        *clause = JU_SPAN_ITEMS(detail, head.lists[JU_LIST_CLAUSES], ju_clause)[id];
    return !function_is_live(function) ? JU_ERR_STALE : exists ? JU_OK : JU_END;
}
