/* Suspends and resumes other threads. It keeps a slot for each suspended thread, and lets one
 * thread at a time ask another to stop: that thread is said to have the turn.
 *
 * S1. The thread with the turn withdraws an unanswered request before it gives the turn up. So it
 *     is never suspended itself, and no threads can hold one another in a ring. Test:
 *     threads_can_suspend_each_other.
 * S2. A thread that has the turn never waits for another to be resumed, since the thread that would
 *     resume it may need the turn first.
 * S3. Only the thread with the turn fills a slot, and it stores the slot's ticket last (release). A
 *     ticket is never used twice. Whoever takes it out of the slot resumes the thread, and then
 *     frees the slot. */
#include "inspect/suspend.h"

#include "base/lock.h"
#include "os/stop.h"
#include "unwind/walk.h"

typedef struct suspension_slot {
    _Atomic uint64_t ticket; /* a serial number times JU_MAX_SUSPENDED, plus the index; or 0 */
    _Atomic ju_thread_id id; /* 0 if the slot is free */
    ju_stopped_thread stopped;
} suspension_slot;

/* This is a hash table. A thread's slot is within `longest_slot_search` places of its id. */
static suspension_slot suspension_slots[JU_MAX_SUSPENDED];
static atomic_size_t longest_slot_search;
static uint64_t suspensions_so_far;

static atomic_uint turn_is_taken;      /* to exchange a byte, gcc 12 needs libatomic on riscv64 */
static atomic_uint suspension_changes; /* counts turns given up and slots freed */
static atomic_uint suspension_waiters;

static suspension_slot *slot_numbered(uint64_t number) {
    return &suspension_slots[number % JU_MAX_SUSPENDED];
}

static bool has_slot(ju_thread_id id) {
    for (size_t i = atomic_load(&longest_slot_search); id && i--;)
        if (atomic_load(&slot_numbered((uint64_t)id + i)->id) == id)
            return true;
    return false;
}

static suspension_slot *find_free_slot(ju_thread_id id) {
    for (size_t i = 0; i < JU_MAX_SUSPENDED; i++) {
        suspension_slot *slot = slot_numbered((uint64_t)id + i);
        if (atomic_load(&slot->id))
            continue;
        if (i >= atomic_load(&longest_slot_search))
            atomic_store(&longest_slot_search, i + 1);
        return slot;
    }
    return NULL;
}

static void announce_change(void) {
    atomic_fetch_add(&suspension_changes, 1);
    if (atomic_load(&suspension_waiters))
        ju_os_wake(&suspension_changes);
}

static void give_up_turn(void) {
    atomic_store(&turn_is_taken, false);
    announce_change();
}

/* Takes the turn at a moment when thread `id`, which may be 0, is not suspended (S2). Returns false
 * if the deadline comes first. */
static bool take_turn(ju_thread_id id, uint64_t deadline) {
    for (bool in_time = true; in_time;) {
        unsigned changes = atomic_load(&suspension_changes);
        if (!has_slot(id) && !atomic_exchange(&turn_is_taken, true)) {
            if (!has_slot(id))
                return true;
            give_up_turn();
        }
        atomic_fetch_add(&suspension_waiters, 1);
        in_time = ju_os_wait(&suspension_changes, changes, deadline);
        atomic_fetch_sub(&suspension_waiters, 1);
    }
    return false;
}

/* Returns the first slot in use from `index` on, or JU_MAX_SUSPENDED. */
static size_t next_used_slot(size_t index) {
    if (!atomic_load(&longest_slot_search))
        return JU_MAX_SUSPENDED;
    while (index < JU_MAX_SUSPENDED && !atomic_load(&suspension_slots[index].id))
        index++;
    return index;
}

void ju_forget_suspensions(void) {
    for (size_t i = 0; (i = next_used_slot(i)) < JU_MAX_SUSPENDED;) {
        atomic_store(&suspension_slots[i].ticket, 0);
        atomic_store(&suspension_slots[i].id, 0);
    }
    atomic_store(&turn_is_taken, false);
}

static void *current_thread_state(void) {
    return ju_this_thread();
}

ju_status ju_enable_suspension(int signal_number) {
    take_turn(0, JU_NO_DEADLINE);
    ju_status status = ju_os_enable_stops(signal_number, current_thread_state);
    give_up_turn();
    return status;
}

ju_status ju_disable_suspension(void) {
    take_turn(0, JU_NO_DEADLINE);
    bool in_use = next_used_slot(0) < JU_MAX_SUSPENDED;
    if (!in_use)
        ju_os_disable_stops();
    give_up_turn();
    return in_use ? JU_ERR_BUSY : JU_OK; /* a message might allocate, under a stopped malloc */
}

static ju_status stop_in_turn(ju_suspension *suspension, uint64_t deadline) {
    suspension_slot *slot = find_free_slot(suspension->id);
    ju_status status = slot ? ju_os_stop(suspension->id, deadline, &slot->stopped) : JU_ERR_LIMIT;
    if (status)
        return status;
    suspension->is_valid = true;
    suspension->thread = (ju_thread *)slot->stopped.current;
    suspension->ticket =
        ++suspensions_so_far * JU_MAX_SUSPENDED + (uint64_t)(slot - suspension_slots);
    atomic_store(&slot->id, suspension->id);
    JU_RELEASE(slot->ticket, suspension->ticket);
    return JU_OK;
}

ju_status ju_suspend_thread(ju_thread_id id, unsigned timeout_ms, ju_suspension *suspension) {
    *suspension = (ju_suspension){.id = id};
    if (id == ju_os_thread_id())
        return JU_ERR_ARGUMENT;
    uint64_t deadline = ju_os_now() + (uint64_t)timeout_ms * 1000000;
    if (!take_turn(id, deadline))
        return JU_ERR_BUSY;
    ju_status status = stop_in_turn(suspension, deadline);
    give_up_turn();
    return status;
}

bool ju_still_suspended(uint64_t ticket) {
    return ticket && JU_ACQUIRE(slot_numbered(ticket)->ticket) == ticket;
}

ju_status ju_resume_thread(ju_suspension *suspension) {
    uint64_t ticket = suspension->ticket;
    suspension_slot *slot = slot_numbered(ticket);
    *suspension = (ju_suspension){.id = suspension->id};
    if (!ticket || !atomic_compare_exchange_strong(&slot->ticket, &ticket, 0))
        return JU_ERR_STALE;
    ju_os_continue(&slot->stopped);
    atomic_store(&slot->id, 0);
    announce_change();
    return JU_OK;
}

ju_status ju_cursor_init_suspended(ju_cursor *cursor, const ju_suspension *suspension) {
    if (!ju_still_suspended(suspension->ticket))
        return JU_ERR_STALE;
    const ju_stopped_thread *stopped = &slot_numbered(suspension->ticket)->stopped;
    uintptr_t context = (uintptr_t)stopped->context;
    ju_walk *walk = ju_walk_of(cursor);
    ju_prepare_walk(walk, &ju_local_space, stopped->current);
    walk->suspension = suspension->ticket;
    /* The kernel wrote the context on this stack, so all above it can be read without probing. */
    if (ju_stack_holds(walk->stack, context))
        walk->window =
            (ju_window){context, (uintptr_t)walk->stack.high - context - sizeof(uintptr_t) + 1};
    ju_status status = ju_load_context(walk, context);
    if (status == JU_OK)
        ju_begin_walk(walk);
    return status;
}

ju_thread_id ju_current_thread_id(void) {
    return ju_os_thread_id();
}

size_t ju_list_threads(ju_listed_thread *threads, size_t max) {
    size_t count = 0;
    ju_lock();
    for (const ju_thread_state *state = ju_all_threads; state; state = state->next) {
        if (state->owner && count < max)
            threads[count] =
                (ju_listed_thread){.id = state->owner, .user_data = state->thread.user_data};
        count += state->owner != 0;
    }
    ju_unlock();
    return count;
}
