/* fork and cancellation while the library's lock is held. Each test has a process of its own, with
 * an allocator that locks and has fork handlers, as jemalloc does. */
#include "tests/register/locking_allocator.h"
#include "tests/register/system_fde.h"
#include "tests/register/thrower.h"

#include <pthread.h>
#include <stdlib.h>

static gen_arena arena;

/* ---- Fork handlers that were installed before the library's, and after ---- */

typedef struct fork_handlers {
    void (*prepare)(void);
    void (*finish)(void);
} fork_handlers;

static fork_handlers older_handlers;

static void prepare_by_older_handler(void) {
    if (older_handlers.prepare)
        older_handlers.prepare();
}

static void finish_by_older_handler(void) {
    if (older_handlers.finish)
        older_handlers.finish();
}

static void install_before_any_constructor(void) {
    pthread_atfork(prepare_by_older_handler, finish_by_older_handler, finish_by_older_handler);
}

__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) =
    install_before_any_constructor;

static void install_newer(fork_handlers handlers) {
    pthread_atfork(handlers.prepare, handlers.finish, handlers.finish);
}

/* ---- The work ---- */

enum { BATCH_SIZE = 2000, STRIDE = 1 << 16 };

static gen_function lasting;
static ju_batch *batch;
static atomic_bool is_registered;

static void use_the_library(void) {
    gen_function function = gen_caller(&arena, "brief", 128);
    CHILD_ASSERT(throw_crosses(function, 0) && !ju_deregister(function.handle));
}

/* It is large and scattered, so its registration allocates at several stages. */
static void fill_batch(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    batch = ju_batch_new(0);
    for (uintptr_t i = 0; i < BATCH_SIZE; i++) {
        ju_begin_fragment(builder, 16, 0);
        ju_batch_add(batch, builder, "far", ju_pointer(UNUSED_ADDRESS + i * STRIDE), 32);
    }
    ju_builder_free(builder);
}

static void *register_batch(void *hook) {
    before_allocation = (void (*)(void))hook;
    CHILD_ASSERT(!ju_register_batch(batch, NULL));
    before_allocation = NULL;
    is_registered = true;
    return NULL;
}

static size_t count_batch_in_table(void) {
    size_t count = 0;
    for (uintptr_t i = 0; i < BATCH_SIZE; i++)
        count += owner_of(UNUSED_ADDRESS + i * STRIDE) != 0;
    return count;
}

/* The batch is wholly there, or else its addresses are free in the table and in libgcc. */
static void check_inherited_state(void) {
    size_t count = count_batch_in_table();
    CHILD_ASSERT(count == 0 || count == BATCH_SIZE);
    use_the_library();
    CHILD_ASSERT(throw_crosses(lasting, 0) && !ju_deregister(lasting.handle));
    for (uintptr_t i = 0; i < BATCH_SIZE; i++)
        CHILD_ASSERT((system_fde_at(UNUSED_ADDRESS + i * STRIDE) != NULL) == (count != 0));
    if (!count) {
        fill_batch();
        register_batch(NULL);
    }
    CHILD_ASSERT(count_batch_in_table() == BATCH_SIZE);
}

static atomic_uint allocations_begun;
static atomic_uint forks_begun;

static void wait_for_a_fork(void) {
    for (unsigned number = ++allocations_begun; forks_begun < number;)
        usleep(100);
}

static void lock_heap_and_let_writer_go(void) {
    lock_heap();
    forks_begun++;
}

/* The writer holds the library's lock and waits for the allocator, whose lock the fork has. */
CHILD_TEST(a_fork_passes_a_writer_that_waits_for_the_allocator_at_each_of_its_allocations) {
    use_locking_allocator();
    lasting = gen_caller(&arena, "lasting", 64);
    fill_batch();
    install_newer((fork_handlers){lock_heap_and_let_writer_go, unlock_heap});
    pthread_t writer;
    pthread_create(&writer, NULL, register_batch, (void *)wait_for_a_fork);
    pthread_detach(writer);
    while (!is_registered) {
        if (allocations_begun > forks_begun)
            CHILD_ASSERT(passes_in_child(check_inherited_state));
        usleep(100);
    }
    CHILD_ASSERT(forks_begun >= 2 && count_batch_in_table() == BATCH_SIZE);
    check_inherited_state();
}

static void allocate_slowly(void) {
    allocations_begun++;
    usleep(20000);
}

/* Here the fork comes to the library's lock first, and then takes the allocator's. */
CHILD_TEST(a_fork_works_when_the_allocators_handlers_are_the_older) {
    use_locking_allocator();
    lasting = gen_caller(&arena, "lasting", 64);
    fill_batch();
    older_handlers = (fork_handlers){lock_heap, unlock_heap};
    pthread_t writer;
    pthread_create(&writer, NULL, register_batch, (void *)allocate_slowly);
    pthread_detach(writer);
    while (!allocations_begun)
        usleep(100);
    do
        CHILD_ASSERT(passes_in_child(check_inherited_state));
    while (!is_registered);
    check_inherited_state();
}

CHILD_TEST(older_fork_handlers_may_register_and_throw) {
    older_handlers = (fork_handlers){use_the_library, use_the_library};
    CHILD_ASSERT(passes_in_child(use_the_library));
    use_the_library();
}

CHILD_TEST(newer_fork_handlers_may_register_and_throw) {
    install_newer((fork_handlers){use_the_library, use_the_library});
    CHILD_ASSERT(passes_in_child(use_the_library));
    use_the_library();
}

static pid_t forked_under_lock = -1;

static void fork_once(void) {
    before_allocation = NULL;
    forked_under_lock = fork();
    alarm(PATIENCE);
}

/* A crash handler does this, and so does a heap profiler that runs a program to name its frames. */
CHILD_TEST(the_holder_of_the_lock_may_fork_and_goes_on_in_both_processes) {
    use_locking_allocator();
    lasting = gen_caller(&arena, "lasting", 64);
    fill_batch();
    register_batch((void *)fork_once);
    CHILD_ASSERT(count_batch_in_table() == BATCH_SIZE);
    check_inherited_state();
    CHILD_ASSERT(!forked_under_lock || wait_for_child(forked_under_lock) == 0);
}

static void *register_with_cancellation_pending(void *unused) {
    pthread_cancel(pthread_self());
    register_batch((void *)pthread_testcancel);
    pthread_testcancel();
    return unused;
}

CHILD_TEST(cancellation_waits_until_the_lock_is_released) {
    use_locking_allocator();
    lasting = gen_caller(&arena, "lasting", 64);
    fill_batch();
    pthread_t writer;
    void *result;
    pthread_create(&writer, NULL, register_with_cancellation_pending, NULL);
    pthread_join(writer, &result);
    CHILD_ASSERT(result == PTHREAD_CANCELED && is_registered);
    check_inherited_state();
}

int main(void) {
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_fork_passes_a_writer_that_waits_for_the_allocator_at_each_of_its_allocations),
        cmocka_unit_test(a_fork_works_when_the_allocators_handlers_are_the_older),
        cmocka_unit_test(older_fork_handlers_may_register_and_throw),
        cmocka_unit_test(newer_fork_handlers_may_register_and_throw),
        cmocka_unit_test(the_holder_of_the_lock_may_fork_and_goes_on_in_both_processes),
        cmocka_unit_test(cancellation_waits_until_the_lock_is_released),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
