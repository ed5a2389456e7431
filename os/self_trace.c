/* Traces this thread from inside the process. The thread is always in one of two modes.
 *
 * Stepping: the CPU's trap flag raises SIGTRAP after each instruction. All pages have the
 * protection that the program gave them.
 *
 * Skipping: the thread runs freely, but generated code is guarded (code_pages.h), so entering it
 * raises SIGSEGV and stepping resumes. So does any system call, which Linux's syscall user dispatch
 * turns into SIGSYS. The thread therefore never maps code, forks or sleeps while code is guarded,
 * and whatever it has mapped is listed before it skips again. A kernel without that feature, before
 * 5.11, only steps.
 *
 * Another thread that enters guarded code waits in its SIGSEGV handler. After a short while it
 * interrupts the traced thread, which then steps for a while, so the two take turns. */
#include "os/self_trace.h"

#include "arch/host.h"
#include "base/error.h"
#include "base/memory.h"
#include "os/code_pages.h"
#include "os/probe.h"
#include "os/self_trace_signals.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From linux/prctl.h and asm-generic/siginfo.h, which older systems and musl lack. */
enum { SET_SYSCALL_DISPATCH = 59, DISPATCH_OFF = 0, DISPATCH_ON = 1, CODE_OF_DISPATCH = 2 };
enum { ALLOW_SYSTEM_CALLS = 0, TRAP_SYSTEM_CALLS = 1 };

enum {
    SYSTEM_CALL_SIZE = 2,
    SIGRETURN_CODE_SIZE = 10, /* it must include the address after the system call */
    /* Guarding and unguarding cost about as much as these steps and one more for each mapping, so
     * shorter runs of native code are stepped. */
    STEPS_BEFORE_SKIPPING = 4,
    STEPS_IN_OTHERS_TURN = 64,
    NAP_NANOSECONDS = 100000,
    NAPS_BEFORE_INTERRUPTING = 10
};

static struct {
    _Atomic(pthread_t) thread;
    atomic_long thread_id; /* 0 unless a thread is being traced */
    _Atomic pid_t process;
    volatile char dispatch_selector;

    /* Only the traced thread uses these. */
    const ju_trace_client *client;
    volatile bool is_ending;
    bool has_started;
    bool can_skip;
    bool has_skipped;
    bool list_is_current; /* nothing can have been mapped since `pages` was listed */
    size_t steps_until_skipping;

    /* The traced thread changes these under the lock, and other threads read them under it. */
    atomic_flag lock;
    ju_code_pages *pages;
    bool is_guarded;
    bool is_interrupted;
    atomic_uint waiting_threads;
} self_trace = {.lock = ATOMIC_FLAG_INIT};

static void lock_trace(void) {
    while (atomic_flag_test_and_set(&self_trace.lock))
        sched_yield();
}

static void unlock_trace(void) {
    atomic_flag_clear(&self_trace.lock);
}

uintptr_t *ju_traced_word(void *ucontext, size_t offset) {
    return ju_pointer((uintptr_t)ucontext + offset);
}

uintptr_t *ju_traced_register(void *ucontext, ju_reg reg) {
    return ju_traced_word(ucontext, ju_context_offset(&JU_HOST_CPU, reg));
}

static uintptr_t *traced_flags(void *context) {
    return ju_traced_word(context, JU_HOST_CPU.single_step.context_offset);
}

void ju_trace_from(void *ucontext) {
    *traced_flags(ucontext) |= JU_HOST_CPU.single_step.flag;
}

static void stop_stepping(void *context) {
    *traced_flags(context) &= ~(uintptr_t)JU_HOST_CPU.single_step.flag;
}

bool ju_trace_knows_code(uintptr_t address) {
    return ju_find_code_mapping(self_trace.pages, address);
}

bool ju_trace_is_generated(uintptr_t pc) {
    const ju_code_mapping *mapping = ju_find_code_mapping(self_trace.pages, pc);
    if (!mapping || mapping->is_generated) {
        lock_trace();
        ju_list_code_pages(self_trace.pages);
        unlock_trace();
        mapping = ju_find_code_mapping(self_trace.pages, pc);
    }
    return mapping && mapping->is_generated;
}

/* ---- The traced thread ---- */

static bool text_must_be_shown(void) {
    for (size_t i = 0; i < self_trace.pages->count; i++) {
        const ju_code_mapping *code = &self_trace.pages->mappings[i];
        if (!code->is_generated && self_trace.client->must_show(code->start, code->end))
            return true;
    }
    return false;
}

static bool start_skipping(void) {
    self_trace.steps_until_skipping = STEPS_IN_OTHERS_TURN;
    bool is_alone = self_trace.list_is_current || !ju_has_other_threads();
    if (!is_alone) {
        if (self_trace.waiting_threads || ju_another_thread_blocks_faults())
            return false;
        ju_retake_fault_signal();
    }
    lock_trace();
    self_trace.is_guarded = (self_trace.list_is_current || ju_list_code_pages(self_trace.pages)) &&
                            !text_must_be_shown() && ju_guard_code(self_trace.pages);
    unlock_trace();
    self_trace.list_is_current = is_alone && self_trace.is_guarded;
    return self_trace.is_guarded;
}

static void stop_skipping(void) {
    if (!self_trace.is_guarded)
        return;
    lock_trace();
    ju_unguard_code(self_trace.pages, !self_trace.list_is_current);
    self_trace.steps_until_skipping =
        self_trace.is_interrupted ? STEPS_IN_OTHERS_TURN : STEPS_BEFORE_SKIPPING;
    for (size_t i = 0; i < self_trace.pages->count; i++)
        self_trace.steps_until_skipping += self_trace.pages->mappings[i].is_generated;
    self_trace.is_guarded = self_trace.is_interrupted = false;
    unlock_trace();
    self_trace.has_skipped = true;
}

static void show_instruction(void *context) {
    stop_skipping();
    ju_trace_request request = self_trace.is_ending
                                   ? JU_TRACE_STOP
                                   : self_trace.client->visit(context, self_trace.has_skipped);
    self_trace.has_skipped = false;
    ju_trace_from(context);
    if (request == JU_TRACE_STOP) {
        self_trace.is_ending = true;
        stop_stepping(context);
        return;
    }
    if (request == JU_TRACE_STEP) {
        if (self_trace.steps_until_skipping < STEPS_BEFORE_SKIPPING)
            self_trace.steps_until_skipping = STEPS_BEFORE_SKIPPING;
    } else if (self_trace.steps_until_skipping) {
        self_trace.steps_until_skipping--;
    } else if (self_trace.can_skip && start_skipping()) {
        stop_stepping(context);
    }
    self_trace.dispatch_selector = TRAP_SYSTEM_CALLS;
}

/* The call has not been made, and its number is still in the register that takes the result. */
static void handle_system_call(void *context) {
    const ju_cpu *cpu = &JU_HOST_CPU;
    stop_skipping();
    self_trace.has_skipped |= !(*traced_flags(context) & cpu->single_step.flag);
    self_trace.list_is_current = false;
    uintptr_t arguments[JU_COUNT(cpu->single_step.call_arguments)];
    for (size_t i = 0; i < JU_COUNT(arguments); i++)
        arguments[i] = *ju_traced_register(context, cpu->single_step.call_arguments[i]);
    uintptr_t *number = ju_traced_register(context, cpu->single_step.call_number);
    long result;
    if (ju_emulate_signal_call((long)*number, arguments, context, &result)) {
        *number = (uintptr_t)result;
        show_instruction(context);
    } else {
        /* The system call's instruction runs again, and system calls stay allowed until the
         * single-step trap that follows it. */
        *ju_traced_word(context, cpu->context_pc) -= SYSTEM_CALL_SIZE;
        ju_trace_from(context);
    }
}

/* Handlers return through the system call at `sigreturn_code`, which must never be trapped. */
static void start_trapping_system_calls(uintptr_t sigreturn_code) {
    self_trace.has_started = true;
    self_trace.can_skip =
        !prctl(SET_SYSCALL_DISPATCH, (unsigned long)DISPATCH_ON, sigreturn_code,
               (unsigned long)SIGRETURN_CODE_SIZE, &self_trace.dispatch_selector) &&
        ju_can_guard_code();
}

static bool is_fetch_fault(int signal, const siginfo_t *info, void *context) {
    return signal == SIGSEGV && info->si_code == SEGV_ACCERR &&
           (uintptr_t)info->si_addr - *ju_traced_word(context, JU_HOST_CPU.context_pc) <
               JU_LONGEST_X86_INSTRUCTION;
}

static bool is_step_trap(int signal, const siginfo_t *info) {
    return signal == SIGTRAP && (info->si_code == TRAP_TRACE || info->si_code == TRAP_BRKPT);
}

/* The program's handler may never return, so tracing must go on inside it. Any system call starts
 * that. */
static void trace_into_handler(void) {
    if (!self_trace.is_ending) {
        self_trace.dispatch_selector = TRAP_SYSTEM_CALLS;
        syscall(SYS_gettid);
    }
}

/* Returns false for a signal that is the program's own. */
static bool handle_in_traced_thread(int signal, const siginfo_t *info, void *context) {
    if (signal == SIGSYS && info->si_code == CODE_OF_DISPATCH)
        handle_system_call(context);
    else if (is_step_trap(signal, info) || (signal == SIGTRAP && info->si_code == SI_TKILL) ||
             (self_trace.is_guarded && is_fetch_fault(signal, info, context)))
        show_instruction(context);
    else
        return false;
    return true;
}

/* ---- Other threads, and children ---- */

static void interrupt_traced_thread(void) {
    syscall(SYS_tgkill, self_trace.process, self_trace.thread_id, SIGTRAP);
}

/* Returns whether the instruction can now be fetched. The interruption is sent under the lock, so
 * it arrives before the traced thread can enter a system call that it would cut short. */
static bool wait_until_unguarded(uintptr_t address) {
    /* In a forked child there is no traced thread to restore the permissions. */
    if (getpid() != self_trace.process) {
        if (self_trace.is_guarded)
            ju_unguard_code(self_trace.pages, true);
        self_trace.is_guarded = false;
        return ju_is_executable_now(address);
    }
    self_trace.waiting_threads++;
    lock_trace();
    for (unsigned naps = 0; self_trace.is_guarded; naps++) {
        if (naps >= NAPS_BEFORE_INTERRUPTING && !self_trace.is_interrupted) {
            self_trace.is_interrupted = true;
            interrupt_traced_thread();
        }
        unlock_trace();
        const long nap[2] = {0, NAP_NANOSECONDS};
        syscall(SYS_ppoll, NULL, 0, nap, NULL, 0);
        lock_trace();
    }
    bool is_executable = ju_is_executable_now(address);
    unlock_trace();
    self_trace.waiting_threads--;
    return is_executable;
}

/* Another thread may make code writable between our listing it and our protecting it, and so lose
 * that permission. Its write then faults, and gets the permission back here. */
static bool restore_write_permission(uintptr_t address) {
    if (getpid() != self_trace.process)
        return false;
    lock_trace();
    const ju_code_mapping *code =
        self_trace.pages ? ju_find_code_mapping(self_trace.pages, address) : NULL;
    bool restored =
        code && code->is_generated && !(code->protection & PROT_WRITE) &&
        !mprotect(ju_pointer(address & ~(JU_PROBE_PAGE - 1)), 1, PROT_READ | PROT_WRITE);
    unlock_trace();
    return restored;
}

static bool handle_in_other_thread(int signal, const siginfo_t *info, void *context) {
    if (is_step_trap(signal, info)) { /* A new thread or process has inherited the trap flag. */
        stop_stepping(context);
        return true;
    }
    if (is_fetch_fault(signal, info, context))
        return wait_until_unguarded((uintptr_t)info->si_addr);
    return signal == SIGSEGV && info->si_code == SEGV_ACCERR &&
           restore_write_permission((uintptr_t)info->si_addr);
}

static void leave_handler_untraced(void) {}

static void handle_trace_signal(int signal, siginfo_t *info, void *context) {
    int saved_errno = errno;
    /* A child has the same pthread_self, but only a system call can tell it apart. */
    bool is_traced = pthread_equal(pthread_self(), self_trace.thread);
    if (is_traced) {
        self_trace.dispatch_selector = ALLOW_SYSTEM_CALLS;
        is_traced = syscall(SYS_gettid) == self_trace.thread_id;
    }
    if (is_traced && !self_trace.has_started)
        start_trapping_system_calls((uintptr_t)__builtin_return_address(0));
    bool is_handled = is_traced ? handle_in_traced_thread(signal, info, context)
                                : handle_in_other_thread(signal, info, context);
    errno = saved_errno;
    if (!is_handled)
        ju_pass_signal_on(signal, info, context,
                          is_traced ? trace_into_handler : leave_handler_untraced);
}

ju_status ju_start_trace(const ju_trace_client *client) {
    ju_code_pages *pages = ju_allocate(sizeof *pages);
    if (!pages)
        return ju_fail_memory();
    if (!ju_list_code_pages(pages)) {
        ju_free(pages, sizeof *pages);
        return ju_fail(JU_ERR_SYSTEM, "cannot read the mappings from /proc/self/maps");
    }
    /* A forked child may have inherited the state of a thread that was waiting. */
    if (self_trace.process != getpid()) {
        unlock_trace();
        self_trace.waiting_threads = 0;
    }
    lock_trace();
    self_trace.pages = pages;
    unlock_trace();
    self_trace.client = client;
    self_trace.is_ending = self_trace.has_started = self_trace.has_skipped =
        self_trace.list_is_current = false;
    self_trace.steps_until_skipping = STEPS_BEFORE_SKIPPING;
    self_trace.thread = pthread_self();
    self_trace.process = getpid();
    self_trace.thread_id = syscall(SYS_gettid);
    ju_take_trace_signals(handle_trace_signal);
    interrupt_traced_thread();
    return JU_OK;
}

void ju_end_trace(void) {
    self_trace.is_ending = true;
    /* If the thread is skipping, this system call is trapped, which ends that. */
    prctl(SET_SYSCALL_DISPATCH, (unsigned long)DISPATCH_OFF, 0UL, 0UL, 0UL);
    self_trace.thread_id = 0;
    /* Another thread may have faulted or trapped without having reached the handler yet. There is
     * no way to wait for that, so the handler stays and passes on what is not ours. */
    ju_return_trace_signals(ju_has_other_threads());
    lock_trace();
    ju_code_pages *pages = self_trace.pages;
    self_trace.pages = NULL;
    unlock_trace();
    ju_free(pages, sizeof *pages);
}
