/* A module with a private copy of the library. */
#include "tests/support/gen.h"

uintptr_t call_through_own_copy(uintptr_t (*callback)(uintptr_t));

uintptr_t call_through_own_copy(uintptr_t (*callback)(uintptr_t)) {
    gen_arena arena = gen_arena_new(4096, 0);
    return gen_run(gen_caller(&arena, "in_second_copy", 24), (uintptr_t)callback, 0, 0) + 1;
}
