// Walks of stacks that are random paths through a thousand functions with different frames.
//
//     frames=  jit, native or mixed
//     depth=N  of them; a walk also crosses the two native frames that make it
//     pool=N   uses only so many functions of each kind
//
// The functions of harness/population.h are registered besides.
#include "bench/walk/walker.h"

#include <utility>

namespace {

constexpr size_t pool_size = 1024, path_count = 2048, deepest = 256, own_frames = 2;
constexpr size_t largest_function = 192;

// Each function calls the next on the path.
struct hop {
    uintptr_t (*call)(const hop *rest);
};

const bench_walker *walker;
size_t depth;
hop *paths;
gen_random seed = {5};

template <unsigned N> uintptr_t native_function(const hop *rest) {
    volatile uintptr_t locals[1 + N / 8 % 32];
    locals[0] = N & 4 ? reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) : N;
    // These live across the call, in registers that must be saved.
    uintptr_t first = N & 1 ? locals[0] : 0, second = N & 2 ? locals[0] : 0;
    return (rest->call(rest + 1) ^ first) + second + N + 1;
}

template <unsigned... N> const hop *native_pool(std::integer_sequence<unsigned, N...>) {
    static const hop pool[] = {{native_function<N>}...};
    return pool;
}

const hop *jit_pool() {
    static hop pool[pool_size];
    gen_arena arena = gen_arena_new(pool_size * largest_function, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    for (hop &entry : pool) {
        gen_prologue(g, gen_random_frame(&seed, 16));
        gen_load(g, gen_slot(0), gen_argument(0));
        gen_add(g, gen_slot(1), gen_argument(0), sizeof(hop));
        gen_call1(g, gen_slot(0), gen_slot(1));
        gen_return(g, gen_result());
        gen_function function = gen_place(g, &arena);
        walker->add(g->builder, function);
        entry.call = reinterpret_cast<decltype(entry.call)>(function.code);
    }
    gen_free(g);
    return pool;
}

size_t walks_per_visit;
double (*now)(), (*since)(double);
double counted;

void check(void *const *pcs, const hop *end) {
    for (size_t i = walker->stores_last_only ? depth - 1 : 0; i < depth; i++) {
        auto start = reinterpret_cast<uintptr_t>((end - 2 - i)->call);
        BENCH_CHECK(reinterpret_cast<uintptr_t>(pcs[own_frames + i]) - start < largest_function);
    }
}

// The end of every path. Getting here is not timed.
uintptr_t visit(const hop *end) {
    void *pcs[own_frames + deepest] = {};
    double start = now();
    for (size_t i = 0; i < walks_per_visit; i++)
        walker->walk(pcs, own_frames + depth);
    counted += since(start);
    check(pcs, end);
    return 0;
}

void lay_paths() {
    const hop *native = native_pool(std::make_integer_sequence<unsigned, pool_size>());
    const hop *jit = jit_pool();
    size_t used = bench_number("pool", pool_size);
    BENCH_CHECK(used && used <= pool_size);
    bool mixed = bench_option_is("frames", "mixed");
    const hop *only = bench_option_is("frames", "native") ? native : jit;
    paths = static_cast<hop *>(bench_allocate(path_count * (depth + 1), sizeof(hop)));
    for (size_t i = 0; i < path_count * (depth + 1); i++) {
        const hop *pool = mixed && gen_random_one_in(&seed, 2) ? native : only;
        paths[i] = i % (depth + 1) == depth ? hop{visit} : pool[gen_random_below(&seed, used)];
    }
}

// Nanoseconds for each frame.
double follow(size_t path, size_t walks) {
    const hop *first = paths + path * (depth + 1);
    walks_per_visit = walks;
    counted = 0;
    first->call(first + 1);
    return counted / static_cast<double>(walks * (own_frames + depth));
}

void use_cpu_clock(bool cpu) {
    now = cpu ? bench_cpu_time : bench_wall_time;
    since = cpu ? bench_cpu_since : bench_wall_since;
}

double time_repeated() {
    use_cpu_clock(true);
    return bench_time_parts(
        [](size_t rounds) { return follow(0, rounds) * static_cast<double>(rounds); });
}

double follow_next(size_t rounds) {
    static size_t next;
    double total = 0;
    while (rounds--)
        total += follow(next++ % path_count, 1);
    return total;
}

// One walk is too short for the CPU clock, which takes a system call.
double time_varied() {
    static bool warm;
    use_cpu_clock(false);
    if (!std::exchange(warm, true))
        follow_next(path_count);
    return bench_time_parts(follow_next);
}

bench_population others;

// The whole walk.
double time_beside_moves() {
    use_cpu_clock(false);
    return bench_time_beside_moves([](size_t rounds) { follow(0, rounds); }, &others);
}

// The whole walk. Only a process's first sample is right.
double time_first() {
    use_cpu_clock(true);
    return follow(0, 1) * static_cast<double>(own_frames + depth);
}

} // namespace

int main(int argc, char **argv) {
    static const bench_measure measures[] = {{"repeated", time_repeated},
                                             {"varied", time_varied},
                                             {"first", time_first},
                                             {"moves", time_beside_moves},
                                             {}};
    bench_start(argc, argv);
    depth = bench_number("depth", 32);
    BENCH_CHECK(depth && depth <= deepest);
    walker = bench_chosen_walker();
    lay_paths();
    if (walker->ready)
        walker->ready();
    others = bench_populate();
    bench_add_all(&others);
    return bench_serve(measures);
}
