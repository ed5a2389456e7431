/* What the adapters' tests ask of our table and of the system unwinder. */
#ifndef JU_TESTS_ADAPTERS_CHECKS_H
#define JU_TESTS_ADAPTERS_CHECKS_H

#include "jitunwind/jitunwind.h"
#include "tests/adapters/cxx.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                                \
    (strstr(text, part) ? (void)0 : (print_error("\"%s\" lacks \"%s\"\n", text, part), fail()))

const void *_Unwind_Find_FDE(const void *pc, void *bases[3]);

static inline bool system_unwinder_knows(const void *code) {
    void *bases[3];
    return _Unwind_Find_FDE(code, bases);
}

static inline bool is_accelerated(void) {
    return getenv("JU_TEST_ACCEL");
}

static inline const char *name_at(const void *code) {
    ju_function function;
    return ju_lookup(ju_exact_pc(code), &function) ? function.name : "(not registered)";
}

static inline size_t registered_count(void) {
    size_t count = 0;
    ju_function function = {0};
    while (ju_lookup_next(function.start + function.size, &function))
        count++;
    return count;
}

static char walked_names[256];

/* Sets walked_names to the registered frames on the stack, innermost first, each and a space. */
static inline uintptr_t walk_and_return(uintptr_t argument) {
    void *pcs[64];
    size_t used = 0;
    walked_names[0] = 0;
    for (size_t i = 0, count = ju_backtrace(pcs, 64); i < count; i++) {
        ju_function function;
        if (ju_lookup(ju_return_pc(pcs[i]), &function))
            used += snprintf(walked_names + used, sizeof walked_names - used, "%s ", function.name);
    }
    return argument;
}

#endif
