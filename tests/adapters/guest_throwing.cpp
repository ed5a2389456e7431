// Becomes IR that lli runs, for lli_test.sh. It links nothing of ours.
#include "jitunwind/function.h"

#include <dlfcn.h>
#include <stdio.h>

namespace {

struct Noisy {
    int depth;
    ~Noisy() {
        printf("left %d\n", depth);
    }
};

struct Failure {
    int code;
};

void descend(int depth) {
    Noisy noisy{depth};
    if (depth == 0)
        throw Failure{7};
    descend(depth - 1);
}

void pass_on() {
    try {
        descend(2);
    } catch (int) {
        puts("wrong handler");
    } catch (...) {
        puts("rethrowing");
        throw;
    }
}

bool is_in_our_table(void *code) {
    auto lookup = reinterpret_cast<decltype(ju_lookup) *>(dlsym(RTLD_DEFAULT, "ju_lookup"));
    ju_function function;
    return lookup && lookup(ju_exact_pc(code), &function) &&
           function.start == reinterpret_cast<uintptr_t>(code);
}

} // namespace

int main() {
    try {
        pass_on();
    } catch (const Failure &failure) {
        printf("caught %d\n", failure.code);
    }
    bool is_listed = is_in_our_table(reinterpret_cast<void *>(descend)) &&
                     is_in_our_table(reinterpret_cast<void *>(pass_on));
    printf("in our table: %d\n", is_listed);
    return 0;
}
