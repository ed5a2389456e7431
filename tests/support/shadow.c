#include "tests/support/shadow.h"

#include <pthread.h>
#include <stdlib.h>

static bool runner_is_present;

__attribute__((constructor)) static void look_for_runner(void) {
    runner_is_present = getenv(SHADOW_VARIABLE);
}

bool shadow_runner_is_present(void) {
    return runner_is_present;
}

void shadow_next_call(uintptr_t function) {
    static shadow_request request;
    if (!runner_is_present)
        return;
    request.function = function;
    pthread_sigqueue(pthread_self(), SHADOW_SIGNAL, (union sigval){.sival_ptr = &request});
}
