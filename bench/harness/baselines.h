/* Yardsticks that are called as we are, in a shared library. */
#ifndef BENCH_HARNESS_BASELINES_H
#define BENCH_HARNESS_BASELINES_H

#include <jitunwind/function.h>

/* Returns its argument. */
uintptr_t bench_empty_call(uintptr_t value);

typedef struct bench_range {
    uint32_t start, end;
} bench_range;

/* Laid out for scanning: try ranges are packed, and a clause knows its own holes. */
typedef struct bench_clause_list {
    size_t count;
    bench_range *tries;
    uint32_t *first_hole; /* count + 1 of them */
    bench_range *holes;
    ju_clause *clauses;
} bench_clause_list;

/* What ju_find_clauses does, by trying each clause. */
size_t bench_scan_clauses(const bench_clause_list *list, size_t offset, ju_clause *clauses,
                          size_t max);

#endif
