/* Marking calls for tests/throw/shadow_runner.c, which gives them a model of a shadow stack. */
#ifndef JU_TESTS_SUPPORT_SHADOW_H
#define JU_TESTS_SUPPORT_SHADOW_H

#include "tests/support/gen.h"

#include <signal.h>

#define SHADOW_VARIABLE "JU_TEST_SHADOW_STACK"

enum { SHADOW_SIGNAL = SIGWINCH, SHADOW_ENTRIES = 1 << 14 };

/* The value of SHADOW_SIGNAL points to this. */
typedef struct shadow_request {
    uint64_t function;
    uint64_t entries[SHADOW_ENTRIES];
} shadow_request;

/* Under the runner, this thread's next call of `function` has a shadow stack. */
void shadow_next_call(uintptr_t function);

bool shadow_runner_is_present(void);

static inline gen_function shadow_marked(gen_function function) {
    shadow_next_call((uintptr_t)function.code);
    return function;
}

/* A test that includes this header marks all the generated code that it runs, other than by
 * (gen_run)(...). The runner follows one thread at a time. */
#define gen_run(function, ...) gen_run(shadow_marked(function), __VA_ARGS__)

#endif
