/* find=api is ju_lookup, find=fde is _Unwind_Find_FDE and find=search is a binary search. */
#include "bench/lookup/finder.h"

static uintptr_t *starts;
static uint32_t *sizes;
static size_t start_count;

static void load_arrays(const bench_population *population) {
    start_count = population->count;
    starts = bench_allocate(start_count, sizeof *starts);
    sizes = bench_allocate(start_count, sizeof *sizes);
    for (size_t i = 0; i < start_count; i++) {
        starts[i] = population->functions[i].start;
        sizes[i] = population->functions[i].size;
        BENCH_CHECK(i == 0 || starts[i] > starts[i - 1]);
    }
}

/* Inlined, unsynchronised and without a branch that depends on the data. */
static inline __attribute__((always_inline)) uintptr_t search(uintptr_t pc) {
    const uintptr_t *low = starts;
    for (size_t left = start_count; left > 1; left -= left / 2)
        low = low[left / 2] <= pc ? low + left / 2 : low;
    return pc - *low < sizes[low - starts] ? *low : 0;
}

/* Leaves the table as a long run would: every address has had another function before. */
static void load_reused(const bench_population *population) {
    bench_population earlier = bench_resplit(population);
    bench_add_all(&earlier);
    const uint32_t *pairs = bench_shuffled(population->count / 2);
    for (size_t i = 0; i < population->count / 2; i++) {
        size_t low = 2 * (size_t)pairs[i];
        bench_remove(&earlier, low);
        bench_remove(&earlier, low + 1);
        bench_add(population, low);
        bench_add(population, low + 1);
    }
}

static void load_registered(const bench_population *population) {
    if (bench_number("reused", 0))
        load_reused(population);
    else
        bench_add_all(population);
}

BENCH_FINDER(by_api, load_registered, bench_lookup);
BENCH_FINDER(by_fde, load_registered, bench_find_fde);
BENCH_FINDER(by_search, load_arrays, search);

const bench_finder *bench_chosen_finder(void) {
    if (bench_option_is("find", "search"))
        return &by_search;
    return bench_option_is("find", "fde") ? &by_fde : &by_api;
}
