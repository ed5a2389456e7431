// Waits under C++ and Rust names and inlined calls. native_test.py builds it in many ways.
#include <sys/prctl.h>
#include <unistd.h>

static volatile long sink;

void older_rust() __asm__("_ZN5guest4wait17h0123456789abcdefE");
void newer_rust() __asm__("_RNvNtCs1234_5guest5inner3run");

__attribute__((noinline)) void older_rust() {
    char byte;
    sink = write(STDOUT_FILENO, "ready\n", 6);
    sink = read(STDIN_FILENO, &byte, 1);
}

__attribute__((noinline)) void newer_rust() {
    older_rust();
    sink = 1;
}

namespace shapes {
inline __attribute__((always_inline)) void deepest(int number) {
    newer_rust(); // in deepest
    sink = number;
}

inline __attribute__((always_inline)) void shallow(int number) {
    deepest(number + 1); // in shallow
    sink = number;
}

template <class T> struct box {
    static __attribute__((noinline)) void open(T number) {
        shallow(number); // in open
        sink = number;
    }
};
} // namespace shapes

int main(int argc, char **) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // under Yama, for our parent's other children
    shapes::box<int>::open(argc);
    return 0;
}
