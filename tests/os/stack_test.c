/* What is taken to be the running thread's stack, and so is read without asking the kernel. */
#include "os/stack.h"
#include "tests/unwind/walks.h"
#include "unwind/walk.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *run_thread(const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, attributes, run, argument), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    return result;
}

static bool knows_own_stack(void) {
    return ju_stack_top_above((uintptr_t)__builtin_frame_address(0), true);
}

static void *ask_in_child(void *answer) {
    pid_t child = fork();
    if (!child)
        _exit(!knows_own_stack());
    int status = -1;
    waitpid(child, &status, 0);
    return status ? NULL : answer;
}

TEST(the_child_of_a_thread_that_never_walked_knows_its_stack) {
    assert_true(knows_own_stack());
    assert_non_null(run_thread(NULL, ask_in_child, "yes"));
}

enum { THREAD_STACK = 4 << 20, NEIGHBOUR = 128 << 10 };

static void *tell_neighbour_apart(void *neighbour) {
    ju_thread *fibre;
    if (ju_attach_thread(NULL, NULL, NULL) ||
        ju_attach_fibre(NULL, NULL, neighbour, NEIGHBOUR, &fibre))
        return NULL;
    ju_thread *own = ju_switch_thread(fibre);
    bool confused = ju_find_stack_top(NULL, (uintptr_t)neighbour);
    ju_switch_thread(own);
    ju_detach_thread(fibre);
    confused |= ju_find_stack_top(NULL, (uintptr_t)neighbour) != 0;
    return !confused && knows_own_stack() ? neighbour : NULL;
}

/* What lies between the two could be unmapped at any time. */
TEST(an_attached_thread_without_a_guard_page_does_not_claim_the_mapping_below) {
    uint8_t *mapping = mmap(NULL, NEIGHBOUR + THREAD_STACK, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstack(&attributes, mapping + NEIGHBOUR, THREAD_STACK), 0);
    assert_non_null(run_thread(&attributes, tell_neighbour_apart, mapping));
    pthread_attr_destroy(&attributes);
    munmap(mapping, NEIGHBOUR + THREAD_STACK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_of_a_thread_that_never_walked_knows_its_stack),
        cmocka_unit_test(an_attached_thread_without_a_guard_page_does_not_claim_the_mapping_below),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
