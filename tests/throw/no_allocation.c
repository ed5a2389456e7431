/* The dispatcher allocates nothing, from a thread's very first throw on. */
#include "jitunwind/memory.h"
#include "tests/throw/harness.h"
#include "tests/unwind/allocations.h"

#include <pthread.h>

static void *count_allocations(void *entry) {
    ((program_entry *)(uintptr_t)entry)();
    return (void *)allocation_count();
}

static size_t allocations_by(throw_path path) {
    ju_trace_frame frames[8];
    ju_trace trace = {.frames = frames, .capacity = 8};
    program_entry *entry = load_program(
        parse_program("try { try { call { try { try { throw 2 } finally { a } } fault_pad { "
                      "throw 3 } } } filter 1 { throw 5 } { no } } catch 0 { b }"),
        &(program_options){.path = path, .trace = &trace});
    size_t held = ju_get_memory_usage().in_use;
    pthread_t thread;
    void *count;
    assert_int_equal(pthread_create(&thread, NULL, count_allocations, (void *)(uintptr_t)entry), 0);
    assert_int_equal(pthread_join(thread, &count), 0);
    assert_int_equal(ju_get_memory_usage().in_use, held);
    unload_program();
    assert_string_equal(take_events(), "filter2 a filter3 caught3 b");
    return (size_t)count;
}

TEST(a_throw_does_not_allocate) {
    assert_int_equal(allocations_by(BY_DISPATCHER), 0);
}

TEST(a_throw_from_a_signal_does_not_allocate) {
    assert_int_equal(allocations_by(BY_SIGNAL), 0);
}

TEST(a_cxx_throw_is_seen_to_allocate) {
    assert_true(allocations_by(BY_CXX) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_throw_does_not_allocate),
        cmocka_unit_test(a_throw_from_a_signal_does_not_allocate),
        cmocka_unit_test(the_librarys_own_allocations_are_counted),
        cmocka_unit_test(a_cxx_throw_is_seen_to_allocate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
