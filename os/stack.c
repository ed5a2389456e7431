/* libc cannot be asked for a stack's bounds in a signal handler. But the top is known: the first
 * stack holds the AT_RANDOM bytes, and glibc and musl put every other thread's descriptor just
 * above its stack. Pages are probed downwards from there, once, and a key remembers how far. */
#include "os/stack.h"

#include "base/compiler.h"
#include "os/probe.h"
#include "unwind/thread.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In the low bits of the lowest page known. */
enum { STACK_IS_FIRST = 1, STACK_FLOOR_REACHED = 2 };

/* An address further than this below what is known is taken to be on another stack. */
#define FURTHEST_PROBE ((uintptr_t)256 << 20)

static pthread_key_t extent_key;
static _Atomic uintptr_t first_stack_top; /* 0 if there is no key */

/* In the child it would be taken for the first thread. */
static void learn_stack_before_fork(void) {
    ju_stack_top_above((uintptr_t)__builtin_frame_address(0));
}

__attribute__((constructor(101))) static void create_extent_key(void) {
    enum { KEYS_THAT_NEVER_ALLOCATE = 32 }; /* glibc's PTHREAD_KEY_2NDLEVEL_SIZE */
    if (pthread_key_create(&extent_key, NULL))
        return;
    if (extent_key < KEYS_THAT_NEVER_ALLOCATE)
        JU_RELEASE(first_stack_top, getauxval(AT_RANDOM));
    else
        pthread_key_delete(extent_key);
    pthread_atfork(learn_stack_before_fork, NULL, NULL);
}

__attribute__((destructor(101))) static void delete_extent_key(void) {
    if (atomic_exchange(&first_stack_top, 0))
        pthread_key_delete(extent_key);
}

static uintptr_t page_of(uintptr_t address) {
    return address & ~(JU_PROBE_PAGE - 1);
}

/* Without a guard page, probing would run on into the next mapping, which may be unmapped later. */
static bool may_be_on_own_stack(uintptr_t address) {
    const ju_thread_state *thread = ju_this_thread();
    return !thread || (!thread->is_fibre && ju_stack_holds(thread->stack, address));
}

static JU_NOINLINE uintptr_t learn_extent(uintptr_t extent, uintptr_t address,
                                          uintptr_t first_top) {
    if (!extent && syscall(SYS_gettid) == getpid())
        extent = page_of(first_top) | STACK_IS_FIRST;
    else if (!extent)
        extent = page_of((uintptr_t)pthread_self());
    while (address < page_of(extent) && extent - address < FURTHEST_PROBE &&
           !(extent & STACK_FLOOR_REACHED) && may_be_on_own_stack(address))
        extent = ju_page_readable(extent - JU_PROBE_PAGE) ? extent - JU_PROBE_PAGE
                                                          : extent | STACK_FLOOR_REACHED;
    pthread_setspecific(extent_key, ju_pointer(extent));
    return extent;
}

uintptr_t ju_stack_top_above(uintptr_t address) {
    uintptr_t first_top = JU_ACQUIRE(first_stack_top);
    if (JU_UNLIKELY(!first_top))
        return 0;
    uintptr_t extent = (uintptr_t)pthread_getspecific(extent_key);
    if (JU_UNLIKELY(!extent || address < page_of(extent))) {
        extent = learn_extent(extent, address, first_top);
        if (address < page_of(extent))
            return 0;
    }
    uintptr_t top = extent & STACK_IS_FIRST ? first_top : (uintptr_t)pthread_self();
    return address < top ? top : 0;
}
