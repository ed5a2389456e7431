/* The writer lock, and how fork gets past it.
 *
 * A fork normally takes the lock, so that the child finds shared state whole. That alone could
 * deadlock: the allocator's fork handler may have run before ours, and the holder of our lock may
 * be waiting for the allocator. So a fork that sees the holder stay in one outside call freezes it
 * there instead. The holder goes on in the parent when the fork is over. The child, where it no
 * longer exists, gets a new lock and undoes the unfinished change.
 *
 * Tests: tests/register/fork_test.c and tests/base/lock_test.c. */
#include "base/lock.h"

#include "base/heap_profiler.h"
#include "base/start_up.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

JU_NEEDS_START_UP(lock);

/* The low bits of `outside_call` hold a ju_outside_call and this flag. The rest count calls. */
enum { OUTSIDE_CALL_MASK = 3, OUTSIDE_CALL_FROZEN = 4, OUTSIDE_CALL_STEP = 8 };

/* A child can use an allocator that was left in the middle of a call, since allocators have fork
 * handlers. It may not be able to use an unwinder, so a fork gives that much longer to finish. */
enum { MILLISECONDS_FOR_ALLOCATOR = 2, MILLISECONDS_FOR_UNWINDER = 500 };

static pthread_mutex_t writer_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uintptr_t holding_thread;
static atomic_uint outside_call;

/* Only the holder uses these. */
static struct {
    int cancel_state; /* as it was, if `forbids_cancellation` */
    bool forbids_cancellation;
    unsigned outside_depth; /* An allocator may call us back, and we may then allocate. */
    bool is_in_fork_handler;
    ju_after_unlock *actions;
} holder;

/* The fork that has taken the mutex or frozen its holder. */
static struct {
    atomic_uintptr_t thread;
    pid_t parent;
    bool has_frozen_holder;
} current_fork;

bool ju_change_was_interrupted;

static uintptr_t calling_thread(void) {
    return (uintptr_t)pthread_self();
}

bool ju_holds_lock(void) {
    return JU_LOAD(holding_thread) == calling_thread();
}

static bool lock_within_a_millisecond(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 1000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return pthread_mutex_timedlock(&writer_mutex, &deadline) == 0;
}

/* Returns false once it has the mutex, or true once it has frozen the thread that has it. */
static bool lock_or_freeze_holder(void) {
    unsigned watched = 0;
    unsigned waited = 0;
    while (!lock_within_a_millisecond()) {
        unsigned call = JU_LOAD(outside_call);
        unsigned kind = call & (OUTSIDE_CALL_MASK | OUTSIDE_CALL_FROZEN);
        waited = call == watched ? waited + 1 : 0;
        watched = call;
        bool is_stuck = (kind == JU_CALLING_ALLOCATOR && waited >= MILLISECONDS_FOR_ALLOCATOR) ||
                        (kind == JU_CALLING_UNWINDER && waited >= MILLISECONDS_FOR_UNWINDER);
        if (is_stuck &&
            atomic_compare_exchange_strong(&outside_call, &call, call | OUTSIDE_CALL_FROZEN))
            return true;
    }
    return false;
}

void ju_lock_before_fork(void) {
    /* A signal handler or an allocator may fork. The holder then goes on in both processes. */
    if (ju_holds_lock())
        return;
    bool has_frozen_holder = lock_or_freeze_holder();
    current_fork.has_frozen_holder = has_frozen_holder;
    current_fork.parent = getpid();
    JU_STORE(current_fork.thread, calling_thread());
}

static void end_fork(bool is_child) {
    if (ju_holds_lock())
        return;
    JU_STORE(current_fork.thread, 0);
    if (!current_fork.has_frozen_holder) {
        pthread_mutex_unlock(&writer_mutex);
    } else if (!is_child) {
        atomic_fetch_and(&outside_call, ~(unsigned)OUTSIDE_CALL_FROZEN);
    } else {
        ju_change_was_interrupted = true;
        holder.outside_depth = 0;
        JU_STORE(outside_call, 0);
        JU_STORE(holding_thread, 0);
        pthread_mutex_init(&writer_mutex, NULL);
    }
}

void ju_unlock_in_parent(void) {
    end_fork(false);
}

void ju_unlock_in_child(void) {
    end_fork(true);
}

/* In C11 a release fence covers only its own thread's later stores. With this one, a reader that
 * sees a writer reuse memory also sees an earlier writer retire it (jitinfo/record.h R3,
 * jitinfo/table.h T4). */
static void become_holder(uintptr_t thread) {
    JU_STORE(holding_thread, thread);
    holder.forbids_cancellation = false;
    JU_FENCE(memory_order_release);
}

void ju_forbid_cancellation(void) {
    if (!holder.forbids_cancellation)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder.cancel_state);
    holder.forbids_cancellation = true;
}

void ju_lock_briefly(void) {
    uintptr_t thread = calling_thread();
    /* Another library's fork handler is calling us between two of ours. */
    bool is_in_fork_handler = JU_LOAD(current_fork.thread) == thread;
    if (JU_UNLIKELY(is_in_fork_handler))
        end_fork(getpid() != current_fork.parent);
    pthread_mutex_lock(&writer_mutex);
    holder.is_in_fork_handler = is_in_fork_handler;
    become_holder(thread);
}

void ju_lock(void) {
    ju_lock_briefly();
    ju_forbid_cancellation();
}

bool ju_try_lock(void) {
    if (pthread_mutex_trylock(&writer_mutex))
        return false;
    holder.is_in_fork_handler = false;
    become_holder(calling_thread());
    ju_forbid_cancellation();
    return true;
}

void ju_unlock(void) {
    if (JU_UNLIKELY(holder.actions))
        ju_forbid_cancellation();
    int cancel_state = holder.cancel_state;
    bool forbade_cancellation = holder.forbids_cancellation;
    bool is_in_fork_handler = holder.is_in_fork_handler;
    ju_after_unlock *node = holder.actions;
    holder.actions = NULL;
    JU_STORE(holding_thread, 0);
    pthread_mutex_unlock(&writer_mutex);
    while (JU_UNLIKELY(node)) {
        ju_after_unlock *next = node->next;
        node->action(node);
        node = next;
    }
    if (JU_UNLIKELY(is_in_fork_handler))
        ju_lock_before_fork();
    if (forbade_cancellation)
        pthread_setcancelstate(cancel_state, &cancel_state);
}

void ju_run_after_unlock(ju_after_unlock *node) {
    node->next = holder.actions;
    holder.actions = node;
}

void ju_begin_outside_call(ju_outside_call call) {
    if (holder.outside_depth++)
        return;
    ju_forbid_cancellation();
    JU_RELEASE(outside_call, JU_LOAD(outside_call) + OUTSIDE_CALL_STEP + call);
    if (call == JU_CALLING_UNWINDER)
        ju_pause_heap_profiler();
}

/* A frozen holder waits here until the fork is over. */
void ju_end_outside_call(void) {
    if (holder.outside_depth == 1)
        ju_resume_heap_profiler();
    if (--holder.outside_depth)
        return;
    unsigned call = JU_LOAD(outside_call) & ~(unsigned)OUTSIDE_CALL_FROZEN;
    for (unsigned expected = call; JU_UNLIKELY(!atomic_compare_exchange_strong(
             &outside_call, &expected, call & ~(unsigned)OUTSIDE_CALL_MASK));
         expected = call)
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}
