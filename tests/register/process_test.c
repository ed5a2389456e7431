/* fork and exit while other threads are in the library. plugins_test.c has dlclose. */
#include "jitunwind/walk.h"
#include "tests/jitinfo/churn.h"
#include "tests/register/locking_allocator.h"
#include "tests/register/thrower.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static gen_arena arena;
static churn *busy_area;
static atomic_bool stop;
static atomic_uint rounds_written;

/* gcc 12's AddressSanitizer has no fork handlers, so a child can find its allocator locked for
 * good. In that build alone, the writer rests between two rounds during a fork. */
#ifdef __SANITIZE_ADDRESS__
static const bool writer_rests = true;
#else
static const bool writer_rests = false;
#endif
static atomic_bool is_forking;
static atomic_bool writer_is_resting;

static void *write_until_stopped(void *area) {
    for (; !stop; rounds_written++) {
        churn_round(area);
        while (is_forking)
            writer_is_resting = true;
        writer_is_resting = false;
    }
    return NULL;
}

static void *read_until_stopped(void *area) {
    for (churn_reader reader = {0}; !stop;)
        churn_check(area, &reader);
    return NULL;
}

static void wait_for_a_round(void) {
    for (unsigned seen = rounds_written; rounds_written == seen;)
        usleep(100);
}

static uintptr_t fork_in_a_jit_frame(uintptr_t handle) {
    is_forking = writer_rests;
    while (is_forking && !writer_is_resting)
        usleep(100);
    pid_t child = fork();
    is_forking = false;
    if (child)
        return (uintptr_t)child;
    alarm(PATIENCE);
    void *pcs[2];
    REQUIRE(ju_backtrace(pcs, 2) == 2 &&
            owner_of((uintptr_t)pcs[1]) == *(ju_handle *)ju_pointer(handle));

    /* Readers that were in the middle of a lookup are gone, and hold nothing back. */
    churn *area = churn_new(1);
    churn_round(area);
    size_t level = ju_get_memory_usage().in_use;
    churn_reader reader = {0};
    for (int i = 0; i < 4; i++) {
        churn_round(area);
        churn_check(busy_area, &reader);
    }
    REQUIRE(ju_get_memory_usage().in_use <= level + 4096);

    gen_function added = gen_caller(&arena, "the child's", 256);
    REQUIRE(throw_crosses(added, 0) && !ju_deregister(added.handle));
    return 0;
}

TEST(a_child_of_a_busy_process_walks_adds_removes_and_returns) {
    gen_function frame = gen_caller(&arena, "forks", 64);
    busy_area = churn_new(0);
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, write_until_stopped, busy_area);
    pthread_create(&threads[1], NULL, read_until_stopped, busy_area);
    for (int i = 0; i < 20; i++) {
        wait_for_a_round();
        pid_t child =
            (pid_t)gen_run(frame, (uintptr_t)fork_in_a_jit_frame, (uintptr_t)&frame.handle, 0);
        if (!child)
            _exit(!throw_crosses(frame, 0) || ju_deregister(frame.handle));
        assert_int_equal(wait_for_child(child), 0);
    }
    stop = true;
    for (size_t i = 0; i < JU_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    stop = false;
    churn_free(busy_area);
    assert_ok(ju_deregister(frame.handle));
}

static gen_function lasting[3];

static void remove_at_exit(void) {
    REQUIRE(throw_crosses(lasting[0], 0) && !ju_deregister(lasting[0].handle));
}

__attribute__((destructor(101))) static void remove_in_a_late_destructor(void) {
    REQUIRE(!ju_deregister(lasting[1].handle));
}

/* exit flushes streams after every destructor, libgcc's too. The threads are still writing. */
static ssize_t remove_after_all_destructors(void *cookie, const char *bytes, size_t size) {
    (void)cookie, (void)bytes;
    wait_for_a_round();
    REQUIRE(!ju_deregister(lasting[2].handle) && !owner_of((uintptr_t)lasting[2].code));
    return (ssize_t)size;
}

static void exit_beside_writers(void) {
    static churn *areas[2];
    alarm(PATIENCE);
    for (size_t i = 0; i < JU_COUNT(lasting); i++)
        lasting[i] = gen_caller(&arena, "lasting", 64);
    atexit(remove_at_exit);
    cookie_io_functions_t late = {.write = remove_after_all_destructors};
    fputc('x', fopencookie(NULL, "w", late));
    for (size_t i = 0; i < JU_COUNT(areas); i++) {
        pthread_t thread;
        areas[i] = churn_new(i);
        REQUIRE(!pthread_create(&thread, NULL, write_until_stopped, areas[i]));
        pthread_detach(thread);
    }
    wait_for_a_round();
    exit(0);
}

TEST(main_exits_while_threads_add_and_remove) {
    fflush(NULL);
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (!child)
            exit_beside_writers();
        assert_int_equal(wait_for_child(child), 0);
    }
}

int main(void) {
#ifdef __SANITIZE_ADDRESS__ /* gcc 12's has no fork handlers, so a child can find its malloc       \
                               locked. */
    use_locking_allocator();
    pthread_atfork(lock_heap, unlock_heap, unlock_heap);
#endif
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(main_exits_while_threads_add_and_remove),
        cmocka_unit_test(a_child_of_a_busy_process_walks_adds_removes_and_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
