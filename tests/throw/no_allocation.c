/* The dispatcher allocates nothing, from a thread's very first throw on. */
#include "jitunwind/memory.h"
#include "tests/throw/harness.h"

#include <pthread.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Thread_local size_t allocations;

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return __libc_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    allocations++;
    *memptr = __libc_memalign(alignment, size);
    return *memptr == NULL;
}

static void *count_allocations(void *entry) {
    ((program_entry *)(uintptr_t)entry)();
    return (void *)allocations;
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
        cmocka_unit_test(a_cxx_throw_is_seen_to_allocate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
