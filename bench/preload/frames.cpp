// FRAME_COUNT functions of each kind. The worker and the library that it opens both have them.
#include "bench/preload/frames.h"

#include <utility>

namespace {

struct count_on_exit {
    size_t *count;
    ~count_on_exit() {
        ++*count;
    }
};

template <unsigned N> size_t plain(const hop *rest, size_t *destructors_run) {
    if (!rest->call)
        throw path_error{rest};
    return rest->call(rest + 1, destructors_run) + N + 1;
}

template <unsigned N> size_t with_destructor(const hop *rest, size_t *destructors_run) {
    count_on_exit guard{destructors_run};
    if (!rest->call)
        throw path_error{rest};
    return rest->call(rest + 1, destructors_run) + N + 1;
}

template <unsigned... N> const hop *pool(bool destructors, std::integer_sequence<unsigned, N...>) {
    static const hop without[] = {{plain<N>}...}, with[] = {{with_destructor<N>}...};
    return destructors ? with : without;
}

} // namespace

const hop *bench_frames(bool with_destructors, size_t *count) {
    *count = FRAME_COUNT;
    return pool(with_destructors, std::make_integer_sequence<unsigned, FRAME_COUNT>());
}
