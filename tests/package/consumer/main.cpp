// An outside program: registers generated code, throws through it and looks it up.
#include <jitunwind/jitunwind.h>

#include "tests/support/gen.h"

#include <cstdio>

namespace {

// Throws the generated function that called it, as the walk and the lookup find it.
[[noreturn]] void throw_caller() {
    void *pcs[2] = {};
    ju_function caller = {};
    ju_backtrace(pcs, 2);
    if (!ju_lookup(ju_return_pc(pcs[1]), &caller))
        caller.name = "an unknown function";
    throw ju_function(caller);
}

} // namespace

int main() {
    if (ju_version() != JU_VERSION)
        return 1;
    gen_arena arena = gen_arena_new(4096, 0);
    gen_function function = gen_caller(&arena, "generated", 64);
    try {
        gen_run(function, reinterpret_cast<uintptr_t>(throw_caller), 0, 0);
    } catch (const ju_function &caller) {
        std::printf("caught through %s, by %s\n", caller.name,
                    ju_routes() & JU_ROUTE_ACCELERATOR ? "the accelerator" : "libgcc");
    }
    return ju_deregister(function.handle) == JU_OK ? 0 : 1;
}
