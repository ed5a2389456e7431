/* glibc reads /proc to find the main thread's stack, so it cannot when /proc is not mounted or no
 * descriptor is free. Attaching the thread has to work all the same. */
#include "tests/unwind/walks.h"
#include "unwind/thread.h"

#include <sys/resource.h>

TEST(the_main_thread_is_attached_when_no_file_can_be_opened) {
    ju_stack_bounds by_glibc;
    assert_int_equal(ju_find_own_stack(&by_glibc), 0);

    struct rlimit limit;
    pthread_attr_t attributes;
    ju_thread *thread;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    int glibcs_error = pthread_getattr_np(pthread_self(), &attributes);
    ju_status status = ju_attach_thread(NULL, NULL, &thread);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_not_equal(glibcs_error, 0);
    assert_int_equal(status, JU_OK);

    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    ju_stack_bounds stack = ((ju_thread_state *)thread)->stack;
    assert_true(ju_stack_holds(stack, here) && ju_stack_holds(stack, here - (1 << 20)));
    assert_true(stack.high >= by_glibc.high);
    assert_false(ju_stack_holds(stack, (uintptr_t)pthread_self()));
    agree_with_libgcc(0);
    ju_detach_thread(thread);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_thread_is_attached_when_no_file_can_be_opened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
