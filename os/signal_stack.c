/* Mapping stacks for signal handlers, and moving a handler to the spare one. */
#include "os/signal_stack.h"

#include "arch/host.h"
#include "base/error.h"
#include "base/lock.h"
#include "os/stack.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

/* The program's own handlers run on these stacks too, so they are roomy. Only the pages that are
 * touched cost memory. The guard is as large as the largest page. */
enum { SIGNAL_STACK_SIZE = 512 << 10, SIGNAL_STACK_GUARD = 64 << 10 };

/* Valgrind takes a move of the stack pointer by less than this for frames being pushed or popped,
 * and would mark all the memory in between as undefined. */
enum { SPARE_STACK_GUARD = 2 << 20 };

atomic_int ju_wants_signal_stacks;

static char *spare_stack;
static pthread_key_t signal_stack_key; /* holds the stack that was mapped for the thread */
static bool has_signal_stack_key;

/* Maps a stack with `guard` forbidden bytes on each side. Returns its lowest address, or NULL. */
static char *map_guarded_stack(size_t guard) {
    size_t size = SIGNAL_STACK_SIZE + 2 * guard;
    char *pages = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (mprotect(pages + guard, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE) == 0)
        return pages + guard;
    munmap(pages, size);
    return NULL;
}

static void unmap_guarded_stack(char *stack, size_t guard) {
    munmap(stack - guard, SIGNAL_STACK_SIZE + 2 * guard);
}

/* The kernel refuses to disable a stack that the thread is running on, and then it must stay. */
static void remove_signal_stack(void *stack) {
    stack_t none = {.ss_flags = SS_DISABLE, .ss_size = SIGNAL_STACK_SIZE};
    if (ju_find_signal_stack().low != (uintptr_t)stack || sigaltstack(&none, NULL) == 0)
        unmap_guarded_stack(stack, SIGNAL_STACK_GUARD);
}

static bool create_signal_stack_key(void) {
    ju_lock();
    if (!has_signal_stack_key)
        has_signal_stack_key = pthread_key_create(&signal_stack_key, remove_signal_stack) == 0;
    bool has_key = has_signal_stack_key;
    ju_unlock();
    return has_key;
}

/* Makes `stack` the calling thread's, or unmaps it. */
static ju_status use_signal_stack(char *stack) {
    if (pthread_setspecific(signal_stack_key, stack)) {
        unmap_guarded_stack(stack, SIGNAL_STACK_GUARD);
        return ju_fail_memory();
    }
    if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIGNAL_STACK_SIZE}, NULL))
        return ju_fail(JU_ERR_SYSTEM, "cannot set an alternate signal stack: %s", strerror(errno));
    return JU_OK;
}

ju_status ju_add_signal_stack(void) {
    if (!create_signal_stack_key())
        return ju_fail(JU_ERR_SYSTEM, "the process has no pthread keys left");
    if (ju_find_signal_stack().high)
        return JU_OK;
    /* The program may have disabled a stack that an earlier call gave to this thread. */
    char *stack = pthread_getspecific(signal_stack_key);
    if (!stack)
        stack = map_guarded_stack(SIGNAL_STACK_GUARD);
    return stack ? use_signal_stack(stack) : ju_fail_memory();
}

/* A new thread finds this at the bottom of the stack that was mapped for it. */
typedef struct thread_start {
    void *(*function)(void *);
    void *argument;
} thread_start;

static JU_NOINLINE void adopt_signal_stack(char *stack) {
    if (ju_find_signal_stack().high)
        unmap_guarded_stack(stack, SIGNAL_STACK_GUARD);
    else
        (void)use_signal_stack(stack);
}

/* It ends in a tail call, so that the thread's backtraces are what they would be without it. */
static void *start_with_signal_stack(void *stack) {
    thread_start start = *(const thread_start *)stack;
    adopt_signal_stack(stack);
    return start.function(start.argument);
}

__attribute__((weak)) void __sanitizer_set_report_path(const char *path);

/* A sanitizer must be the first to run in a new thread, and AddressSanitizer gives it an alternate
 * stack itself. The key exists whenever stacks are wanted. */
int ju_accel_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*start)(void *), void *argument, ju_thread_creator *real) {
    bool is_wanted = JU_ACQUIRE(ju_wants_signal_stacks) && !__sanitizer_set_report_path;
    void *stack = is_wanted ? map_guarded_stack(SIGNAL_STACK_GUARD) : NULL;
    if (!stack)
        return real(thread, attributes, start, argument);
    *(thread_start *)stack = (thread_start){start, argument};
    int error = real(thread, attributes, start_with_signal_stack, stack);
    if (error)
        unmap_guarded_stack(stack, SIGNAL_STACK_GUARD);
    return error;
}

ju_status ju_reserve_spare_stack(void) {
    if (!spare_stack)
        spare_stack = map_guarded_stack(SPARE_STACK_GUARD);
    return spare_stack ? JU_OK : ju_fail_memory();
}

/* Other threads keep their stacks, since only a thread itself can disable its own. */
void ju_release_signal_stacks(void) {
    if (!has_signal_stack_key)
        return;
    char *own = pthread_getspecific(signal_stack_key);
    if (own)
        remove_signal_stack(own);
    pthread_key_delete(signal_stack_key);
    has_signal_stack_key = false;
    if (spare_stack)
        unmap_guarded_stack(spare_stack, SPARE_STACK_GUARD);
    spare_stack = NULL;
}

typedef struct spare_stack_call {
    void (*function)(void *);
    void *argument;
    uintptr_t shadow;           /* the caller's shadow stack pointer, or 0 */
    const ju_registers *caller; /* where to go on afterwards */
} spare_stack_call;

/* swapcontext would do this, but musl has none. AddressSanitizer must not instrument these two
 * functions, since it would take their jumps for the end of the frames that are waiting. */
JU_HIDDEN void ju_leave_stack(spare_stack_call *call);
JU_HIDDEN void ju_spare_stack_entry(void);
JU_ASM_TARGET void ju_leave_stack_from(spare_stack_call *call, const ju_registers *caller);
JU_ASM_TARGET void ju_run_on_spare_stack(const spare_stack_call *call, const ju_registers *unused);
__asm__(JU_CAPTURING_ENTRY(ju_leave_stack, ju_leave_stack_from, 1) ".hidden ju_leave_stack\n");
__asm__(JU_LANDING_ENTRY(ju_spare_stack_entry, ju_run_on_spare_stack));

JU_UNCHECKED_READS void ju_leave_stack_from(spare_stack_call *call, const ju_registers *caller) {
    enum { CALLERS_AREA = 256 }; /* On ppc64le a function writes just above its caller's sp. */
    static ju_registers start;   /* The stack that is being left may have little room. */
    call->caller = caller;
    start.pc = (uintptr_t)ju_spare_stack_entry;
    start.value[JU_HOST_SP] = (uintptr_t)spare_stack + SIGNAL_STACK_SIZE - CALLERS_AREA;
    start.value[JU_HOST_CPU.landing[0]] = (uintptr_t)call;
    ju_host_jump(&start);
}

JU_UNCHECKED_READS void ju_run_on_spare_stack(const spare_stack_call *call,
                                              const ju_registers *unused) {
    (void)unused;
    /* Otherwise the kernel would take the thread's alternate stack to be free, and would write a
     * nested signal's frame over the handler that is waiting there. */
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = SIGNAL_STACK_SIZE}, NULL);
    call->function(call->argument);
    if (call->shadow)
        ju_host_pop_and_jump(call->caller, call->shadow);
    ju_host_jump(call->caller);
}

void ju_call_on_spare_stack(void (*function)(void *), void *argument) {
    stack_t own = {.ss_flags = SS_DISABLE};
    sigaltstack(NULL, &own);
    ju_leave_stack(&(spare_stack_call){function, argument, ju_host_shadow_pointer(), NULL});
    own.ss_flags &= ~SS_ONSTACK;
    sigaltstack(&own, NULL);
}
