/* Finding functions among those of harness/population.h. */
#include "bench/harness/baselines.h"
#include "bench/lookup/finder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 512, HOT_PCS = 64, FEWEST_PROBES = 1 << 16, CHURNED_SHARE = 8, TIMINGS = 20000 };

/* Probes are drawn beforehand and read in order, and checked a block at a time. There are too many
 * for a branch predictor to learn. */
typedef struct probe_list {
    _Alignas(128) size_t next_block;
    size_t blocks;
    uintptr_t *pcs;
    uintptr_t *sums; /* of the right answers in each block */
} probe_list;

/* Gives a pc and the start of its function. */
typedef uintptr_t probe_source(uintptr_t *start);

static bench_population population;
static const bench_finder *finder;
static gen_random seed = {3};

static const bench_function *any_function(void) {
    return &population.functions[gen_random_next(&seed) % population.count];
}

static uintptr_t pc_in(const bench_function *function, uintptr_t *start) {
    *start = function->start;
    return function->start + gen_random_next(&seed) % function->size;
}

static uintptr_t random_pc(uintptr_t *start) {
    return pc_in(any_function(), start);
}

static uintptr_t hot_pc(uintptr_t *start) {
    static uintptr_t pcs[HOT_PCS], starts[HOT_PCS];
    size_t i = gen_random_next(&seed) % HOT_PCS;
    if (!pcs[i])
        pcs[i] = random_pc(&starts[i]);
    *start = starts[i];
    return pcs[i];
}

static uintptr_t padding_pc(uintptr_t *start) {
    uintptr_t end;
    do {
        const bench_function *function = any_function();
        end = function->start + function->size;
    } while (end % 16 == 0);
    *start = 0;
    return end;
}

static uintptr_t native_pc(uintptr_t *start) {
    const uintptr_t natives[] = {(uintptr_t)qsort, (uintptr_t)puts, (uintptr_t)strtoul,
                                 (uintptr_t)bench_serve};
    return *start = natives[gen_random_next(&seed) % 4];
}

static uintptr_t unchurned_pc(uintptr_t *start) {
    const bench_function *function;
    do
        function = any_function();
    while ((function - population.functions) % CHURNED_SHARE == 0);
    return pc_in(function, start);
}

static uintptr_t random_id(uintptr_t *start) {
    const bench_function *function = any_function();
    *start = function->start;
    return population.handles[function - population.functions];
}

static uintptr_t own_answer(uintptr_t *start) {
    return *start = gen_random_next(&seed);
}

static probe_list *drawn(probe_list *list, probe_source *source) {
    if (list->pcs)
        return list;
    list->blocks = (FEWEST_PROBES + 2 * population.count) / BLOCK;
    list->pcs = bench_allocate(list->blocks * BLOCK, sizeof *list->pcs);
    list->sums = bench_allocate(list->blocks, sizeof *list->sums);
    for (size_t i = 0; i < list->blocks * BLOCK; i++) {
        uintptr_t start;
        list->pcs[i] = source(&start);
        list->sums[i / BLOCK] += start;
    }
    return list;
}

static probe_list random_probes, second_probes, *probes;
static bench_find_loop *loop;

static size_t take_block(probe_list *list) {
    return list->next_block++ % list->blocks;
}

static void find_blocks(probe_list *list, size_t rounds) {
    while (rounds--) {
        size_t block = take_block(list);
        BENCH_CHECK(loop(list->pcs + block * BLOCK, BLOCK) == list->sums[block]);
    }
}

static void first_reader(size_t rounds) {
    find_blocks(probes, rounds);
}

static void second_reader(size_t rounds) {
    find_blocks(&second_probes, rounds);
}

/* The other workers have had the caches since the last sample, and a large table takes longer than
 * a sample to come back. */
static void warm_up(void) {
    double began = bench_cpu_time();
    for (size_t done = 0; done < 3 * population.count; done += 8 * BLOCK) {
        first_reader(8);
        if (bench_cpu_since(began) > 3 * BENCH_SAMPLE_NS)
            break;
    }
}

static double time_probes(probe_list *list, probe_source *source, bench_find_loop *how) {
    probes = drawn(list, source);
    loop = how;
    warm_up();
    return bench_time(first_reader) / BLOCK;
}

static double time_random(void) {
    return time_probes(&random_probes, random_pc, finder->overlapped);
}

static double time_latency(void) {
    return time_probes(&random_probes, random_pc, finder->dependent);
}

static double time_hot(void) {
    static probe_list list;
    return time_probes(&list, hot_pc, finder->overlapped);
}

static double time_miss(void) {
    static probe_list list;
    return time_probes(&list, padding_pc, finder->overlapped);
}

static double time_native(void) {
    static probe_list list;
    return time_probes(&list, native_pc, finder->overlapped);
}

BENCH_FIND_LOOP(call_empty, bench_empty_call, pcs[i])

static double time_empty(void) {
    static probe_list list;
    return time_probes(&list, own_answer, call_empty);
}

static inline uintptr_t find_id(ju_function_id id) {
    ju_function function;
    return ju_lookup_id(id, &function) ? function.start : 0;
}
BENCH_FIND_LOOP(find_ids, find_id, pcs[i])

static double time_id(void) {
    static probe_list list;
    return time_probes(&list, random_id, find_ids);
}

static inline uintptr_t find_and_name(uintptr_t pc) {
    ju_function function;
    char name[64];
    bool named = ju_lookup(ju_exact_pc((void *)pc), &function) &&
                 ju_copy_name(&function, name, sizeof name) == JU_OK;
    return named ? function.start : 0;
}
BENCH_FIND_LOOP(find_names, find_and_name, pcs[i])

static double time_name(void) {
    return time_probes(&random_probes, random_pc, find_names);
}

static void iterate(size_t rounds) {
    while (rounds--) {
        ju_function function;
        size_t seen = 0;
        for (uintptr_t at = 0; ju_lookup_next(at, &function); at = function.start + function.size)
            seen++;
        BENCH_CHECK(seen == population.count);
    }
}

static double time_iteration(void) {
    return bench_time(iterate) / (double)population.count;
}

static double time_readers(void) {
    drawn(&second_probes, random_pc);
    time_random();
    bench_detail("alone", bench_time_beside(first_reader, NULL) / BLOCK);
    return bench_time_beside(first_reader, second_reader) / BLOCK;
}

/* The churned functions lie evenly among those that the reader looks for. */
static void churn(size_t rounds) {
    static _Alignas(128) gen_random state[16];
    while (rounds--) {
        size_t index = gen_random_next(state) % population.count / CHURNED_SHARE * CHURNED_SHARE;
        bench_remove(&population, index);
        bench_add(&population, index);
        /* libgcc's first hit in a table locks. The writer pays for it here, and no reader does. */
        const uintptr_t *start = &population.functions[index].start;
        BENCH_CHECK(finder->overlapped(start, 1) == *start);
    }
}

/* Each time includes a reading of the clock, which favours the slower side. */
static double slowest_percent(void) {
    static double times[TIMINGS];
    size_t count = 0;
    while (count + BLOCK <= TIMINGS) {
        size_t block = take_block(probes);
        uintptr_t sum = 0;
        for (size_t i = 0; i < BLOCK; i++) {
            uintptr_t pc = probes->pcs[block * BLOCK + i];
            double start = bench_wall_time();
            sum += loop(&pc, 1);
            times[count++] = bench_wall_time() - start;
        }
        BENCH_CHECK(sum == probes->sums[block]);
    }
    return bench_percentile(times, count, 99);
}

static double time_beside_writer(void) {
    static probe_list list;
    time_probes(&list, unchurned_pc, finder->overlapped);
    return bench_beside(slowest_percent, churn);
}

int main(int argc, char **argv) {
    static const bench_measure measures[] = {
        {"random", time_random},   {"latency", time_latency},   {"hot", time_hot},
        {"miss", time_miss},       {"native", time_native},     {"empty", time_empty},
        {"id", time_id},           {"name", time_name},         {"iterate", time_iteration},
        {"readers", time_readers}, {"p99", time_beside_writer}, {NULL, NULL},
    };
    bench_start(argc, argv);
    population = bench_populate();
    finder = bench_chosen_finder();
    finder->load(&population);

    /* Whatever a first lookup costs belongs to the register/ cases. */
    for (size_t i = 0; i < population.count; i++) {
        const uintptr_t *start = &population.functions[i].start;
        BENCH_CHECK(finder->overlapped(start, 1) == *start);
    }
    return bench_serve(measures);
}
