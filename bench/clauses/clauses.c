/* The clauses that protect an offset, in a function that has been found already.
 *
 *     size=N     clauses, in nests of three, each with a hole
 *     with=scan  a linear scan in place of ju_find_clauses */
#include "bench/harness/baselines.h"
#include "bench/harness/population.h"

enum { NEST = 3, NEST_BYTES = 160, BLOCK = 512, BLOCKS = 128 };

static bench_clause_list list;
static ju_function function;
static uint32_t offsets[BLOCKS][BLOCK];
static size_t sums[BLOCKS];
static bool scanning;
static gen_random seed = {4};

static void add_clause(ju_builder *builder, uint32_t id) {
    uint32_t nest = id / NEST * NEST_BYTES, margin = 20 * (NEST - 1 - id % NEST) + 4;
    bench_range range = {nest + margin, nest + NEST_BYTES - margin};
    uint32_t hole =
        range.start + (uint32_t)(gen_random_next(&seed) % (range.end - range.start - 8));

    list.tries[id] = range;
    list.holes[id] = (bench_range){hole, hole + 8};
    list.first_hole[id + 1] = id + 1;
    list.clauses[id] = (ju_clause){.kind = id % 2 ? JU_CLAUSE_FINALLY : JU_CLAUSE_CATCH,
                                   .try_start = range.start,
                                   .try_end = range.end,
                                   .handler = range.end,
                                   .id = id};
    ju_add_hole(builder, ju_add_clause(builder, &list.clauses[id]), hole, hole + 8);
}

static void make_function(size_t count) {
    list = (bench_clause_list){count, bench_allocate(count, sizeof *list.tries),
                               bench_allocate(count + 1, sizeof *list.first_hole),
                               bench_allocate(count, sizeof *list.holes),
                               bench_allocate(count, sizeof *list.clauses)};
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    for (uint32_t id = 0; id < count; id++)
        add_clause(builder, id);
    size_t size = (count + NEST - 1) / NEST * NEST_BYTES;
    ju_handle handle;
    BENCH_OK(ju_register(builder, NULL, bench_allocate(size, 1), size, &handle));
    BENCH_CHECK(ju_lookup_id(handle, &function));
    ju_builder_free(builder);
}

static inline size_t search_block(const uint32_t *block, bool scan) {
    ju_clause found[NEST] = {{0}};
    size_t sum = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        function.offset = block[i];
        size_t count = scan ? bench_scan_clauses(&list, block[i], found, NEST)
                            : ju_find_clauses(&function, found, NEST);
        sum += count + (count != 0) * (size_t)found[0].handler;
    }
    return sum;
}

static void search(size_t rounds) {
    static size_t next;
    while (rounds--) {
        size_t block = next++ % BLOCKS;
        size_t sum =
            scanning ? search_block(offsets[block], true) : search_block(offsets[block], false);
        BENCH_CHECK(sum == sums[block]);
    }
}

static double time_search(void) {
    return bench_time(search) / BLOCK;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    make_function(bench_number("size", 1000));
    scanning = bench_option_is("with", "scan");
    for (size_t block = 0; block < BLOCKS; block++) {
        for (size_t i = 0; i < BLOCK; i++)
            offsets[block][i] = (uint32_t)(gen_random_next(&seed) % function.size);
        /* Each side is checked against the other's answers. */
        sums[block] = search_block(offsets[block], !scanning);
    }
    return bench_serve((const bench_measure[]){{"search", time_search}, {NULL, NULL}});
}
