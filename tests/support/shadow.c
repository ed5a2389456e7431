/* Implements shadow.h. */
#include "tests/support/shadow.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    /* pthread_sigqueue, which musl lacks. */
    siginfo_t info = {.si_signo = SHADOW_SIGNAL, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = &request;
    syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SHADOW_SIGNAL, &info);
}
