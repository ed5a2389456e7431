/* Forks while other threads throw, register and allocate, under whichever allocator the process
 * has. Without the accelerator it calls ju_accelerate, since libgcc's own lock does not survive a
 * fork.
 *
 *     JU_TEST_MALLOC  part of the path of the module that must define malloc */
#include "tests/register/child.h"
#include "tests/register/system_fde.h"
#include "tests/register/thrower.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static gen_arena arena;
static gen_function lasting;
static atomic_bool stop;
static atomic_uint throws;
static atomic_uint searches;
static atomic_uint rounds_written;

static void *throw_until_stopped(void *unused) {
    for (; !stop; throws++)
        CHILD_ASSERT(throw_crosses(lasting, 0));
    return unused;
}

/* Each new batch grows its buffers, so the allocator is called with and without the lock. */
static void *register_until_stopped(void *unused) {
    for (; !stop; rounds_written++) {
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_batch *batch = ju_batch_new(0);
        ju_handle handle;
        for (uintptr_t i = 200; i > 0; i--)
            ju_batch_add(batch, builder, "far", ju_pointer(UNUSED_ADDRESS + i * 64), 32);
        CHILD_ASSERT(!ju_register_batch(batch, &handle) && !ju_deregister(handle));
        ju_batch_free(batch);
        ju_builder_free(builder);
    }
    return unused;
}

/* The accelerator leaves tables with bases to libgcc. Up to version 12, that holds its lock while
 * it searches them all, so most forks find the lock taken. */
static void *keep_libgcc_busy_until_stopped(void *unused) {
    static plain_table tables[300];
    static ju_libgcc_object objects[JU_COUNT(tables)];
    for (size_t i = 0; i < JU_COUNT(tables); i++) {
        tables[i] = make_plain_table(UNUSED_ADDRESS - 64 * (i + 1), 32);
        __register_frame_info_bases(&tables[i], &objects[i], NULL, NULL);
    }
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_LAZY);
    ju_fde_finder *find = (ju_fde_finder *)dlsym(libgcc, "_Unwind_Find_FDE");
    for (; !stop; searches++)
        CHILD_ASSERT(!start_found_by(find, 1));
    return unused;
}

static void throw_and_register(void) {
    CHILD_ASSERT(throw_crosses(lasting, 0));
    CHILD_ASSERT(throw_crosses(gen_caller(&arena, "the child's", 256), 0));
}

TEST(the_expected_allocator_is_in_use) {
    const char *expected = getenv("JU_TEST_MALLOC");
    Dl_info module;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &module));
    assert_non_null(strstr(module.dli_fname, expected ? expected : "libc."));
}

TEST(children_throw_and_register_whatever_other_threads_were_doing) {
    if (!getenv("JU_TEST_ACCEL"))
        assert_ok(ju_accelerate());
    lasting = gen_caller(&arena, "lasting", 64);
    assert_true(ju_routes() & JU_ROUTE_ACCELERATOR);
    void *(*const jobs[])(void *) = {throw_until_stopped, register_until_stopped,
                                     keep_libgcc_busy_until_stopped};
    pthread_t threads[JU_COUNT(jobs)];
    for (size_t i = 0; i < JU_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, jobs[i], NULL);
    while (throws < 100 || !rounds_written || !searches)
        usleep(100);
    int failures = 0;
    for (int i = 0; i < 20 && !failures; i++)
        failures += !passes_in_child(throw_and_register);
    stop = true;
    for (size_t i = 0; i < JU_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
}

int main(void) {
    alarm(2 * PATIENCE);
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_expected_allocator_is_in_use),
        cmocka_unit_test(children_throw_and_register_whatever_other_threads_were_doing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
