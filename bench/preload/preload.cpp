// Throws in a program that never calls jitunwind.
//
//     code=          native: the program's own; dlopen: a library's; imported: that library's,
//                    copied to anonymous memory and given to __register_frame, as a JIT's linker
//                    would; rust: a panic through 8 frames that each drop a value
//     depth=N        frames below the catch, of which the last throws
//     destructors=1  each has one
//     paths=N        different stacks, taken in turn
#include "bench/harness/population.h"
#include "bench/preload/frames.h"

#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <vector>

namespace {

size_t depth, path_count;
bool has_destructors;
std::vector<hop> paths;

void *symbol_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_NOW);
    if (!handle)
        bench_unavailable(dlerror());
    return dlsym(handle, name);
}

// Returns how far the copy is from the original. The code is position-independent and bound.
ptrdiff_t register_copy_of_library(void *inside) {
    dl_find_object library;
    BENCH_CHECK(_dl_find_object(inside, &library) == 0);
    char *start = static_cast<char *>(library.dlfo_map_start);
    size_t size = static_cast<size_t>(static_cast<char *>(library.dlfo_map_end) - start);
    void *copy =
        mmap(nullptr, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    BENCH_CHECK(copy != MAP_FAILED);
    ptrdiff_t distance = static_cast<char *>(memcpy(copy, start, size)) - start;

    // The second word of .eh_frame_hdr is the distance from itself to .eh_frame.
    int32_t *link = static_cast<int32_t *>(library.dlfo_eh_frame) + 1;
    __register_frame(reinterpret_cast<char *>(link) + *link + distance);
    return distance;
}

std::vector<hop> chosen_functions() {
    void *source = bench_option_is("code", "native") ? reinterpret_cast<void *>(bench_frames)
                                                     : symbol_in(FRAMES_LIBRARY, "bench_frames");
    size_t count;
    const hop *first = reinterpret_cast<decltype(&bench_frames)>(source)(has_destructors, &count);
    std::vector<hop> functions(first, first + count);
    ptrdiff_t distance = bench_option_is("code", "imported") ? register_copy_of_library(source) : 0;
    for (hop &one : functions)
        one.call =
            reinterpret_cast<decltype(one.call)>(reinterpret_cast<char *>(one.call) + distance);
    return functions;
}

void lay_paths() {
    std::vector<hop> functions = chosen_functions();
    gen_random seed = {7};
    for (size_t path = 0; path < path_count; path++) {
        for (size_t i = 0; i < depth; i++) {
            std::swap(functions[i], functions[i + gen_random_below(&seed, functions.size() - i)]);
            paths.push_back(functions[i]);
        }
        paths.push_back({nullptr});
    }
}

void throw_rounds(size_t rounds) {
    static thread_local size_t next;
    size_t destructors_run = 0, caught = 0;
    for (size_t i = 0; i < rounds; i++) {
        const hop *first = &paths[next * (depth + 1)];
        next = next + 1 < path_count ? next + 1 : 0;
        try {
            first->call(first + 1, &destructors_run);
        } catch (const path_error &error) {
            caught += error.end == first + depth;
        }
    }
    BENCH_CHECK(caught == rounds && destructors_run == (has_destructors ? rounds * depth : 0));
}

void panic_rounds(size_t rounds) {
    constexpr size_t drops_per_panic = 8;
    static auto *run =
        reinterpret_cast<size_t (*)(size_t)>(symbol_in(RUST_LIBRARY, "panic_rounds"));
    BENCH_CHECK(run(rounds) == rounds * drops_per_panic);
}

double time_throw() {
    if (bench_option_is("code", "rust"))
        return bench_time(panic_rounds);
    throw_rounds(path_count);
    return bench_time(throw_rounds);
}

double time_threads() {
    bench_detail("alone", bench_time_beside(throw_rounds, nullptr));
    return bench_time_beside(throw_rounds, throw_rounds);
}

// Only a process's first sample is right.
double time_first() {
    double start = bench_cpu_time();
    throw_rounds(1);
    return bench_cpu_since(start);
}

} // namespace

int main(int argc, char **argv) {
    static const bench_measure measures[] = {
        {"throw", time_throw}, {"threads", time_threads}, {"first", time_first}, {}};
    bench_start(argc, argv);
    depth = bench_number("depth", 8);
    path_count = bench_number("paths", 1);
    has_destructors = bench_number("destructors", 0);
    lay_paths();
    return bench_serve(measures);
}
