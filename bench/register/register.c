/* The life of the functions of harness/population.h.
 *
 *     batch=1         each block of functions is one batch; 2 makes it JU_BATCH_PADDED
 *     find=none       leaves out the first lookups, which are quadratic on libgcc 12
 *     removal=newest  in place of the oldest first
 *     for=            move, reuse or memory: these measures need a process to themselves
 *
 * Only the calls are timed. Before each block, off the clock, our functions are described and a
 * peer's tables are brought into the cache, as if just written. */
#include "bench/harness/population.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 100 };

static bench_population population;
static ju_builder *builders[BLOCK];
static ju_batch *batch;

static size_t block_size(size_t first) {
    return population.count - first < BLOCK ? population.count - first : BLOCK;
}

static size_t table_size(const char *table) {
    size_t size = 0;
    for (uint32_t length = 1; table && length; size += sizeof length + length)
        memcpy(&length, table + size, sizeof length);
    return size;
}

static void prepare(const bench_population *from, size_t index, ju_builder *builder) {
    if (!from->bare) {
        bench_describe(builder, &from->functions[index]);
        return;
    }
    const char *table = from->tables[index];
    for (size_t at = 0, size = table_size(table); at < size; at += 64)
        __builtin_prefetch(table + at);
}

static inline void add_prepared(const bench_population *from, size_t index, ju_builder *builder) {
    const bench_function *function = &from->functions[index];
    void *code = (void *)function->start;
    if (from->bare) {
        if (from->tables[index])
            __register_frame(from->tables[index]);
    } else if (batch)
        ju_batch_add(batch, builder, NULL, code, function->size);
    else
        BENCH_OK(ju_register(builder, NULL, code, function->size, &from->handles[index]));
}

static double add_all(void) {
    double total = 0;
    for (size_t first = 0; first < population.count; first += BLOCK) {
        size_t count = block_size(first);
        for (size_t i = 0; i < count; i++)
            prepare(&population, first + i, builders[i]);
        double start = bench_cpu_time();
        for (size_t i = 0; i < count; i++)
            add_prepared(&population, first + i, builders[i]);
        if (batch)
            BENCH_OK(ju_register_batch(batch, &population.handles[first]));
        total += bench_cpu_since(start);
    }
    return total;
}

static inline void find(const bench_function *function) {
    BENCH_CHECK(bench_find_fde(function->start + function->size - 1) == function->start);
}

static double find_all(const bench_population *among) {
    if (bench_option_is("find", "none")) {
        for (size_t i = 0; !among->bare && i < among->count; i++)
            BENCH_CHECK(bench_lookup(among->functions[i].start) == among->functions[i].start);
        return 0;
    }
    double start = bench_cpu_time();
    for (size_t i = 0; i < among->count; i++)
        find(&among->functions[i]);
    return bench_cpu_since(start);
}

static double remove_all(void) {
    size_t step = batch ? BLOCK : bench_number("table", 1),
           last = (population.count - 1) / step * step;
    bool newest_first = bench_option_is("removal", "newest");
    double start = bench_cpu_time();
    for (size_t i = 0; i < population.count; i += step)
        bench_remove(&population, newest_first ? last - i : i);
    double time = bench_cpu_since(start);
    BENCH_CHECK(!bench_find_fde(population.functions[last].start));
    return time;
}

static double time_life(void) {
    double add = INFINITY, first_find = INFINITY, removal = INFINITY, began = bench_cpu_time();
    do {
        add = fmin(add, add_all());
        first_find = fmin(first_find, find_all(&population));
        removal = fmin(removal, remove_all());
    } while (bench_cpu_since(began) < BENCH_SAMPLE_NS);
    bench_check_route();

    double count = (double)population.count;
    bench_detail("add", add / count);
    bench_detail("find", first_find / count);
    bench_detail("remove", removal / count);
    return (add + first_find + removal) / count;
}

/* Functions go from one to the other, and when all have gone, back again. */
static bench_population layouts[2];

/* A peer has no move: it is given a second table, ready made. */
static void move_next(size_t rounds) {
    static size_t next, side;
    while (rounds--) {
        const bench_population *to = &layouts[1 - side];
        if (to->bare) {
            __deregister_frame(layouts[side].tables[next]);
            __register_frame(to->tables[next]);
        } else {
            BENCH_OK(ju_move(population.handles[next], (void *)to->functions[next].start));
        }
        find(&to->functions[next]);
        if (++next == population.count) {
            next = 0;
            side = 1 - side;
        }
    }
}

static void start_with(bench_population (*second_layout)(const bench_population *)) {
    if (layouts[0].count)
        return;
    layouts[0] = population;
    layouts[1] = second_layout(&population);
    bench_add_all(&population);
    find_all(&population);
}

static double time_move(void) {
    start_with(bench_shifted);
    return bench_time(move_next);
}

/* Takes pairs of neighbours in random order, and puts two others in their place. */
static double replace_pairs(size_t rounds) {
    static const uint32_t *pairs;
    static size_t done;
    size_t pair_count = population.count / 2,
           count = pair_count < BLOCK / 2 ? pair_count : BLOCK / 2;
    if (!pairs)
        pairs = bench_shuffled(pair_count);

    double total = 0;
    for (; rounds--; done += count) {
        const bench_population *from = &layouts[done / pair_count % 2];
        const bench_population *to = &layouts[from == layouts];
        const uint32_t *block = pairs + done % pair_count;
        BENCH_CHECK(done % pair_count + count <= pair_count);
        for (size_t i = 0; i < 2 * count; i++) {
            size_t index = 2 * block[i / 2] + i % 2;
            prepare(to, index, builders[i]);
            __builtin_prefetch(&to->functions[index]);
            __builtin_prefetch(from->bare ? (void *)&from->tables[index] : &from->handles[index]);
        }
        double start = bench_cpu_time();
        for (size_t i = 0; i < count; i++) {
            size_t low = 2 * (size_t)block[i];
            bench_remove(from, low);
            bench_remove(from, low + 1);
            add_prepared(to, low, builders[2 * i]);
            add_prepared(to, low + 1, builders[2 * i + 1]);
            find(&to->functions[low]);
            find(&to->functions[low + 1]);
        }
        total += bench_cpu_since(start) / (double)(2 * count);
    }
    return total;
}

static double time_reuse(void) {
    start_with(bench_resplit);
    return bench_time_parts(replace_pairs);
}

static void describe_all(size_t rounds) {
    while (rounds--) {
        for (size_t i = 0; i < population.count; i++) {
            bench_describe(builders[0], &population.functions[i]);
            BENCH_OK(ju_builder_status(builders[0]));
            ju_builder_reset(builders[0]);
        }
    }
}

static double time_describing(void) {
    return bench_time(describe_all) / (double)population.count;
}

static void encode_all(size_t rounds) {
    while (rounds--) {
        ju_encoder *encoder = ju_encoder_new();
        for (size_t i = 0; i < population.count; i++) {
            const bench_function *function = &population.functions[i];
            bench_describe(builders[0], function);
            BENCH_OK(ju_encode(encoder, builders[0], function->start, function->size));
        }
        ju_encoder_free(encoder);
    }
}

static double time_encoding(void) {
    return bench_time(encode_all) / (double)population.count;
}

static double resident_bytes(void) {
    static const char label[] = "Anonymous:";
    char text[4096] = "";
    malloc_trim(0);
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    BENCH_CHECK(file && fread(text, 1, sizeof text - 1, file));
    fclose(file);
    const char *line = strstr(text, label);
    BENCH_CHECK(line);
    return 1024 * strtod(line + strlen(label), NULL);
}

/* Only a process's first sample is right. */
static double measure_memory(void) {
    double before = resident_bytes();
    bench_add_all(&population);
    find_all(&population);
    double growth = resident_bytes() - before;
    for (size_t i = 0; population.bare && i < population.count; i++)
        growth += (double)table_size(population.tables[i]);
    bench_detail("total", growth);
    return growth / (double)population.count;
}

/* One table that holds all the functions: the time to register it, and as details that time with
 * a first lookup, and the bytes for each function, with the table's own, before and after lookups.
 * Only a process's first sample is right. */
static double time_loading(void) {
    double count = (double)population.count;
    double before = resident_bytes() - (double)table_size(population.tables[0]);
    double start = bench_cpu_time();
    bench_add(&population, 0);
    double time = bench_cpu_since(start);
    bench_detail("unused", round((resident_bytes() - before) / count));
    start = bench_cpu_time();
    find(&population.functions[population.count / 2]);
    bench_detail("with_lookup", time + bench_cpu_since(start));
    find_all(&population);
    bench_detail("used", round((resident_bytes() - before) / count));
    return time;
}

int main(int argc, char **argv) {
    static const bench_measure measures[] = {
        {"life", time_life},       {"move", time_move},
        {"reuse", time_reuse},     {"describe", time_describing},
        {"encode", time_encoding}, {"memory", measure_memory},
        {"load", time_loading},    {NULL, NULL},
    };
    bench_start(argc, argv);
    population = bench_populate();
    /* Builders would make the library take memory before we start to count it. */
    for (size_t i = 0; i < BLOCK && !bench_option_is("for", "memory"); i++)
        builders[i] = ju_builder_new(JU_ARCH_HOST);
    if (bench_number("batch", 0))
        batch = ju_batch_new(bench_option_is("batch", "2") ? JU_BATCH_PADDED : 0);
    return bench_serve(measures);
}
