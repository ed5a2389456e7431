/* Finds the running thread's stacks.
 *
 * libc cannot be asked for a stack's bounds in a signal handler. But the top is known: the main
 * thread's stack holds the AT_RANDOM bytes, and glibc and musl put every other thread's descriptor
 * just above its stack. Pages are probed downwards from there, each only once, and a pthread key
 * remembers how far the probing has got. */
#include "os/stack.h"

#include "base/start_up.h"
#include "os/probe.h"

#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

JU_NEEDS_START_UP(stack);

/* A thread's key holds the lowest page of its stack that is known to be readable. The low bits say
 * whether this is the main thread's stack, and whether the page below has been found unreadable. */
enum { STACK_IS_MAIN = 1, STACK_FLOOR_REACHED = 2 };

/* An address further than this below what is known is taken to be on another stack. */
#define FURTHEST_PROBE ((uintptr_t)256 << 20)

static pthread_key_t extent_key;
static _Atomic uintptr_t main_stack_top; /* 0 if there is no key */

void ju_start_tracking_stacks(void) {
    enum { KEYS_THAT_NEVER_ALLOCATE = 32 }; /* glibc's PTHREAD_KEY_2NDLEVEL_SIZE */
    if (pthread_key_create(&extent_key, NULL))
        return;
    if (extent_key < KEYS_THAT_NEVER_ALLOCATE)
        JU_RELEASE(main_stack_top, getauxval(AT_RANDOM));
    else
        pthread_key_delete(extent_key);
}

void ju_stop_tracking_stacks(void) {
    if (atomic_exchange(&main_stack_top, 0))
        pthread_key_delete(extent_key);
}

static uintptr_t page_of(uintptr_t address) {
    return address & ~(JU_PROBE_PAGE - 1);
}

uintptr_t ju_known_stack_top(uintptr_t address) {
    uintptr_t main_top = JU_ACQUIRE(main_stack_top);
    if (JU_UNLIKELY(!main_top))
        return 0;
    uintptr_t extent = (uintptr_t)pthread_getspecific(extent_key);
    uintptr_t top = extent & STACK_IS_MAIN ? main_top : (uintptr_t)pthread_self();
    return extent && address >= page_of(extent) && address < top ? top : 0;
}

uintptr_t ju_stack_top_above(uintptr_t address, bool may_probe) {
    uintptr_t main_top = JU_ACQUIRE(main_stack_top);
    if (!main_top)
        return 0;
    uintptr_t extent = (uintptr_t)pthread_getspecific(extent_key);
    if (!extent && syscall(SYS_gettid) == getpid())
        extent = page_of(main_top) | STACK_IS_MAIN;
    else if (!extent)
        extent = page_of((uintptr_t)pthread_self());
    while (may_probe && address < page_of(extent) && extent - address < FURTHEST_PROBE &&
           !(extent & STACK_FLOOR_REACHED))
        extent = ju_page_readable(extent - JU_PROBE_PAGE) ? extent - JU_PROBE_PAGE
                                                          : extent | STACK_FLOOR_REACHED;
    pthread_setspecific(extent_key, ju_pointer(extent));
    return ju_known_stack_top(address);
}

/* The kernel puts the program's path at the very top of the main thread's stack, and keeps other
 * mappings at least RLIMIT_STACK away from there. */
static ju_stack_bounds main_stack_by_its_limit(void) {
    enum { LARGEST_ASSUMED_STACK = 1 << 30 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    uintptr_t top = page_of(getauxval(AT_EXECFN)) + JU_PROBE_PAGE;
    uint64_t size = limit.rlim_cur < LARGEST_ASSUMED_STACK ? limit.rlim_cur : LARGEST_ASSUMED_STACK;
    return (ju_stack_bounds){top - size, top};
}

int ju_find_own_stack(ju_stack_bounds *stack) {
    pthread_attr_t attributes;
    int error = pthread_getattr_np(pthread_self(), &attributes);
    if (error) {
        /* For the main thread glibc reads /proc, which may not be mounted, and needs a free
         * descriptor. */
        *stack = main_stack_by_its_limit();
        return syscall(SYS_gettid) == getpid() ? 0 : error;
    }
    void *low;
    size_t size;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    *stack = (ju_stack_bounds){(uintptr_t)low, (uint64_t)(uintptr_t)low + size};
    return 0;
}

ju_stack_bounds ju_find_signal_stack(void) {
    stack_t stack = {.ss_flags = SS_DISABLE};
    sigaltstack(NULL, &stack);
    uintptr_t low = (uintptr_t)stack.ss_sp;
    return stack.ss_flags & SS_DISABLE ? (ju_stack_bounds){0}
                                       : (ju_stack_bounds){low, (uint64_t)low + stack.ss_size};
}
