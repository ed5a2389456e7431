/* The main job where cmocka cannot be linked: in a static program, and on musl. */
#include "jitunwind/walk.h"
#include "tests/register/thrower.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

enum { DEPTH = 3 };

static uintptr_t count_jit_frames(uintptr_t count) {
    void *pcs[32];
    ju_function function;
    for (size_t i = ju_backtrace(pcs, 32); i-- > 0;)
        count += ju_lookup(ju_return_pc(pcs[i]), &function);
    return count;
}

static bool check(bool passed, const char *what) {
    printf("%s: %s\n", passed ? "ok" : "FAILED", what);
    return passed;
}

int main(void) {
    gen_arena arena = gen_arena_new(1 << 16, 0);
    size_t empty = arena.used;
    gen_function chain[DEPTH];
    gen_chain(&arena, "link", chain, DEPTH);
    bool passed = check(throw_crosses(chain[0], 0), "a throw crosses three frames");
    passed &=
        check(gen_run(chain[0], (uintptr_t)count_jit_frames, 0, 0) == DEPTH, "so does a walk");
    gen_deregister(chain, DEPTH);
    arena.used = empty;
    passed &= check(throw_crosses(gen_caller(&arena, "other", 512), 0), "the address is reused");
    if (!getauxval(AT_BASE)) { /* There is no dynamic linker. */
        passed &= check(ju_accelerate() == JU_ERR_UNSUPPORTED &&
                            strstr(ju_error_message(), "dynamic linker"),
                        "ju_accelerate says why it cannot work");
        passed &= check(throw_crosses(gen_caller(&arena, "later", 64), 0), "and changes nothing");
    }
    passed &= check((ju_routes() & ~(unsigned)JU_ROUTE_REUSE_REPAIR) == JU_ROUTE_LIBGCC,
                    "libgcc is the only route");
    return !passed;
}
