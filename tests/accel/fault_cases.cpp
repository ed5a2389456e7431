/* Exceptions from the handler of a fault, in code that gcc compiled with -fnon-call-exceptions. */
#include "tests/accel/cases.h"

#include <csignal>

static const int *volatile nowhere;

static void throw_on_faults() {
    need_signal_frames();
    struct sigaction action = {};
    action.sa_handler = [](int) { throw_int(); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
}

CASE(a_fault_is_caught_in_its_own_frame, ours) {
    throw_on_faults();
    for (int round = 0; round < 2; round++) {
        try {
            printf("read %d\n", *nowhere);
        } catch (int) {
            printf("caught in round %d\n", round);
        }
    }
}

CASE(a_fault_runs_the_destructors_of_its_own_frame, ours) {
    throw_on_faults();
    for (int round = 0; round < 2; round++)
        catching_int([] {
            Noisy noisy{"faulting"};
            printf("read %d\n", *nowhere);
        });
}
