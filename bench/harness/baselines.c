/* Implements baselines.h. */
#include "bench/harness/baselines.h"

uintptr_t bench_empty_call(uintptr_t value) {
    return value;
}

static bool holds(bench_range range, uint32_t offset) {
    return offset - range.start < range.end - range.start;
}

static bool in_hole(const bench_clause_list *list, size_t clause, uint32_t offset) {
    for (uint32_t i = list->first_hole[clause]; i < list->first_hole[clause + 1]; i++)
        if (holds(list->holes[i], offset))
            return true;
    return false;
}

size_t bench_scan_clauses(const bench_clause_list *list, size_t offset, ju_clause *clauses,
                          size_t max) {
    const bench_range *tries = list->tries;
    size_t found = 0;
    for (size_t i = 0, count = list->count; i < count; i++) {
        if (__builtin_expect(!holds(tries[i], (uint32_t)offset), 1) ||
            in_hole(list, i, (uint32_t)offset))
            continue;
        if (found < max)
            clauses[found] = list->clauses[i];
        found++;
    }
    return found;
}
