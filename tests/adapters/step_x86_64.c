/* The trap flag. */
#include "tests/adapters/step.h"

#include <signal.h>
#include <stddef.h>
#include <ucontext.h>

static void (*volatile visitor)(void *ucontext);

static void on_trap(int number, siginfo_t *info, void *ucontext) {
    (void)number;
    (void)info;
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)ucontext)->uc_mcontext.gregs[REG_EFL];
    *flags = visitor ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    if (visitor)
        visitor(ucontext);
}

void step_start(void *code, void (*visit)(void *ucontext)) {
    (void)code;
    visitor = visit;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGTRAP);
}

void step_stop(void) {
    visitor = NULL;
}
