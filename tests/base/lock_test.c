/* The writer lock by itself. tests/register/fork_test.c has it in real registrations. */
#include "base/lock.h"
#include "base/memory.h"
#include "tests/register/child.h"

#include <pthread.h>

TEST(a_block_that_is_freed_under_the_lock_is_released_after_it) {
    ju_lock();
    ju_free(ju_allocate(1), 1);
    assert_true(ju_holds_lock() && ju_allocated_bytes() > 0);
    assert_false(ju_try_lock());
    ju_unlock();
    assert_false(ju_holds_lock());
    assert_int_equal(ju_allocated_bytes(), 0);
}

TEST(the_callers_cancellation_state_comes_back) {
    const int states[] = {PTHREAD_CANCEL_DISABLE, PTHREAD_CANCEL_ENABLE};
    for (size_t i = 0; i < JU_COUNT(states); i++) {
        int found;
        pthread_setcancelstate(states[i], &found);
        ju_lock();
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &found);
        assert_int_equal(found, PTHREAD_CANCEL_DISABLE);
        ju_unlock();
        pthread_setcancelstate(states[i], &found);
        assert_int_equal(found, states[i]);
    }
}

static atomic_bool is_outside;
static atomic_bool may_return;
static atomic_bool has_returned;

/* The outside code calls us back, and we allocate, before it gets stuck. */
static void *stay_in_an_outside_call(void *kind) {
    ju_lock();
    ju_begin_outside_call((ju_outside_call)(uintptr_t)kind);
    ju_free(ju_allocate(1), 1);
    for (is_outside = true; !may_return;)
        usleep(100);
    ju_end_outside_call();
    has_returned = true;
    ju_unlock();
    return NULL;
}

static void take_the_new_lock(void) {
    ju_lock();
    CHILD_ASSERT(ju_change_was_interrupted);
    ju_free(ju_allocate(1), 1);
    ju_unlock();
}

static void fork_past_a_holder(ju_outside_call kind) {
    pthread_t holder;
    pthread_create(&holder, NULL, stay_in_an_outside_call, ju_pointer(kind));
    pthread_detach(holder);
    while (!is_outside)
        usleep(100);
    CHILD_ASSERT(passes_in_child(take_the_new_lock));

    /* It cannot come back into the library in the middle of a fork. */
    ju_lock_before_fork();
    may_return = true;
    usleep(20000);
    CHILD_ASSERT(!has_returned);
    ju_unlock_in_parent();
    ju_lock();
    CHILD_ASSERT(has_returned && !ju_change_was_interrupted);
    ju_unlock();
}

CHILD_TEST(a_fork_freezes_a_holder_that_is_stuck_in_the_allocator) {
    fork_past_a_holder(JU_CALLING_ALLOCATOR);
}

CHILD_TEST(a_fork_freezes_a_holder_that_is_stuck_in_an_unwinder) {
    fork_past_a_holder(JU_CALLING_UNWINDER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_that_is_freed_under_the_lock_is_released_after_it),
        cmocka_unit_test(the_callers_cancellation_state_comes_back),
        cmocka_unit_test(a_fork_freezes_a_holder_that_is_stuck_in_the_allocator),
        cmocka_unit_test(a_fork_freezes_a_holder_that_is_stuck_in_an_unwinder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
