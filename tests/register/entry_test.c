/* Entering the library at awkward times: before any constructor, from constructors, from inside
 * malloc, and while another thread holds the loader's lock.
 *
 * usage: register_entry PLUGIN [early]. With `early`, functions are registered before main. */
#include "jitunwind/walk.h"
#include "tests/register/child.h"
#include "tests/register/thrower.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdlib.h>
#include <unwind.h>

static const char *plugin_path;
static gen_arena arena;

static uintptr_t walk_sees_caller(uintptr_t handle) {
    void *pcs[2];
    return ju_backtrace(pcs, 2) == 2 && owner_of((uintptr_t)pcs[1]) == *(ju_handle *)handle;
}

/* ---- A heap profiler in miniature ---- */

void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static bool is_profiling;
static atomic_uint samples;
static atomic_uint short_samples;

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) {
    (void)context;
    ++*(int *)count;
    return _URC_NO_REASON;
}

/* The accelerator's backtraces need no guard against re-entry, since they never allocate. */
static void take_sample(void) {
    if (!is_profiling)
        return;
    void *pcs[2];
    int frames = 0;
    _Unwind_Backtrace(count_frame, &frames);
    short_samples += frames < 2 || backtrace(pcs, 2) < 2 || ju_backtrace(pcs, 2) < 2;
    samples++;
}

__attribute__((visibility("default"))) void *malloc(size_t size) {
    take_sample();
    return __libc_malloc(size);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int posix_memalign(void **memory, size_t alignment,
                                                          size_t size) {
    take_sample();
    return (*memory = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

/* ---- Before main ---- */

static gen_function early[2];
static unsigned samples_before_constructors;

static gen_function register_and_walk(const char *name) {
    gen_function function = gen_caller(&arena, name, 64);
    CHILD_ASSERT(gen_run(function, (uintptr_t)walk_sees_caller, (uintptr_t)&function.handle, 0));
    return function;
}

/* libc has not set up the environment yet. */
static void run_before_any_constructor(int argc, char **argv, char **environment) {
    (void)argv;
    alarm(PATIENCE);
    for (; *environment; environment++)
        is_profiling |= !strcmp(*environment, "JU_TEST_ACCEL=1");
    void *volatile first = malloc(1);
    free(first);
    samples_before_constructors = samples;
    arena = gen_arena_new(1 << 16, 0);
    if (argc > 2)
        early[0] = register_and_walk("before constructors");
}

__attribute__((used, section(".preinit_array"))) static void (*const preinit)(
    int, char **, char **) = run_before_any_constructor;

__attribute__((constructor(101))) static void run_as_first_constructor(void) {
    /* clang would otherwise run this at compile time, as if nothing could come before it. */
    if (*(uint8_t *volatile *)&early[0].code) {
        early[1] = register_and_walk("in a constructor");
        CHILD_ASSERT(throw_crosses(early[1], 0));
    }
}

TEST(functions_that_were_registered_before_main_work) {
    for (size_t i = 0; i < JU_COUNT(early); i++) {
        assert_true(throw_crosses(early[i], 0));
        assert_ok(ju_deregister(early[i].handle));
    }
    assert_int_equal(ju_routes() & (JU_ROUTE_LIBGCC | JU_ROUTE_ACCELERATOR),
                     is_profiling ? JU_ROUTE_ACCELERATOR : JU_ROUTE_LIBGCC);
}

TEST(malloc_walks_before_constructors_and_under_the_librarys_lock) {
    assert_true(samples_before_constructors > 0);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    unsigned before = samples;
    for (int i = 0; i < 5000; i++)
        assert_ok(ju_register(builder, "grows the pool", gen_arena_take(&arena, 1), 1, NULL));
    ju_builder_free(builder);
    assert_true(samples > before);
    assert_int_equal(short_samples, 0);
}

/* ---- The loader's lock ---- */

static void *register_first_function(void *unused) {
    gen_function function = register_and_walk("first");
    CHILD_ASSERT(throw_crosses(function, 0) && !ju_deregister(function.handle));
    return unused;
}

static bool constructor_has_run;

/* The plug-in's constructor calls this, as one that asks a runtime's compiler thread for code. */
__attribute__((visibility("default"))) void run_in_plugin_constructor(void);
void run_in_plugin_constructor(void) {
    pthread_t compiler;
    CHILD_ASSERT(!pthread_create(&compiler, NULL, register_first_function, NULL));
    pthread_join(compiler, NULL);
    register_first_function(NULL);
    constructor_has_run = true;
}

CHILD_TEST(the_first_registration_does_not_wait_for_a_constructor_in_another_thread) {
    CHILD_ASSERT(dlopen(plugin_path, RTLD_NOW) && constructor_has_run);
}

int main(int argc, char **argv) {
    plugin_path = argv[1];
    arena.alignment = 4;
    const struct CMUnitTest first[] = {
        cmocka_unit_test(the_first_registration_does_not_wait_for_a_constructor_in_another_thread)};
    const struct CMUnitTest registered_early[] = {
        cmocka_unit_test(functions_that_were_registered_before_main_work)};
    const struct CMUnitTest profiled[] = {
        cmocka_unit_test(malloc_walks_before_constructors_and_under_the_librarys_lock)};
    int failures = argc > 2 ? cmocka_run_group_tests(registered_early, NULL, NULL)
                            : cmocka_run_group_tests(first, NULL, NULL);
    return failures + (is_profiling ? cmocka_run_group_tests(profiled, NULL, NULL) : 0);
}
