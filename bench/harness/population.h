/* The functions that a case registers. They have addresses and unwind rules, but no code.
 *
 *     size=N     how many
 *     input=     lognormal (median 200 bytes, aligned to 16), touching (the same without padding),
 *                stubs, huge, real (sizes of libstdc++'s symbols), scattered (over a terabyte)
 *     order=     ascending, descending, shuffled
 *     shapes=N   distinct prologues
 *     with=      jitunwind, or bare for __register_frame and ready-made tables
 *     table=N    functions in each of those tables, which are added and removed with the first */
#ifndef BENCH_HARNESS_POPULATION_H
#define BENCH_HARNESS_POPULATION_H

#include "bench/harness/worker.h"

#include <jitunwind/register.h>

JU_BEGIN_DECLS

typedef struct bench_function {
    uintptr_t start;
    uint32_t size;
    uint32_t shape;
} bench_function;

typedef struct bench_population {
    size_t count;
    bench_function *functions; /* in the order of registration */
    size_t span;               /* as much address space again is free above them */
    uint8_t *above;            /* 64 KiB that are reserved above that */
    bool bare;
    ju_handle *handles; /* unless bare */
    void **tables;      /* if bare; NULL for a function that is in the table of an earlier one */
} bench_population;

/* Nothing is registered yet, and nothing is ever freed. */
bench_population bench_populate(void);

/* The same functions, `span` higher. */
bench_population bench_shifted(const bench_population *original);

/* The same addresses with another boundary between functions 2n and 2n + 1. Ascending only. */
bench_population bench_resplit(const bench_population *original);

/* A prologue, and an epilogue that ends with the function. */
void bench_describe(ju_builder *builder, const bench_function *function);

/* Registers the builder's function, for good, in the way that with= says. */
void bench_add_code(ju_builder *builder, const void *code, size_t size);

/* For setting up: one thread at a time. */
void bench_add(const bench_population *population, size_t index);
void bench_remove(const bench_population *population, size_t index);
void bench_add_all(const bench_population *population);

/* One sample of `run` while a second thread does nothing but ju_move these functions, which are
 * registered. The detail "alone" is the time without that thread. */
double bench_time_beside_moves(void (*run)(size_t rounds), const bench_population *population);

/* Fails if the accelerator is loaded and we do not use it. */
void bench_check_route(void);

/* A permutation of 0 to count - 1. */
uint32_t *bench_shuffled(size_t count);

/* libgcc installs no header for these. */
typedef struct bench_fde_bases {
    void *text, *data, *function;
} bench_fde_bases;
const void *_Unwind_Find_FDE(void *pc, bench_fde_bases *bases);
void __register_frame(void *table);
void __deregister_frame(void *table);

/* The start of the function that the system unwinder finds at `pc`, or 0. */
static inline uintptr_t bench_find_fde(uintptr_t pc) {
    bench_fde_bases bases;
    return _Unwind_Find_FDE((void *)pc, &bases) ? (uintptr_t)bases.function : 0;
}

/* The same from our table. */
static inline uintptr_t bench_lookup(uintptr_t pc) {
    ju_function function;
    return ju_lookup(ju_exact_pc((void *)pc), &function) ? function.start : 0;
}

JU_END_DECLS
#endif
