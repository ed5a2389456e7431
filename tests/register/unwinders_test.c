/* One program for every arrangement of unwinders. The environment says what to expect and do:
 *
 *     JU_TEST_ROUTES      words for the routes, "repair" only where it is certain
 *     JU_TEST_THROWER     part of the path of the library that must be the one that throws
 *     JU_TEST_LOAD        a library to dlopen first
 *     JU_TEST_LOAD_LATER  a library to dlopen once a function is registered */
#include "tests/register/cases.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unwind.h>

gen_arena arena;
gen *g;

int set_up(void **state) {
    (void)state;
    arena = gen_arena_new(1 << 20, 0);
    g = gen_new(JU_ARCH_HOST);
    return 0;
}

int tear_down(void **state) {
    (void)state;
    gen_free(g);
    gen_arena_free(&arena);
    assert_nothing_is_held();
    return 0;
}

enum { MOST_FRAMES = 16 };

static struct {
    gen_function inner;
    int (*walk)(void **pcs, int max);
    void *pcs[MOST_FRAMES];
    int count;
} trace;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *max) {
    trace.pcs[trace.count++] = ju_pointer(_Unwind_GetIP(context));
    return trace.count < *(int *)max ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int linked_backtrace(void **pcs, int max) {
    (void)pcs;
    trace.count = 0;
    _Unwind_Backtrace(note_frame, &max);
    return trace.count;
}

static uintptr_t take_trace(uintptr_t unused) {
    trace.count = trace.walk(trace.pcs, MOST_FRAMES);
    return unused;
}

static uintptr_t enter_inner(uintptr_t unused) {
    return 1 + gen_run(trace.inner, (uintptr_t)take_trace, unused, 0);
}

static void assert_walk_crosses(int (*walk)(void **, int), gen_function function) {
    gen_arena elsewhere = gen_arena_new(4096, 0);
    gen_function outer = gen_caller(&elsewhere, "outer", 0);
    trace.inner = function;
    trace.walk = walk;
    gen_run(outer, (uintptr_t)enter_inner, 0, 0);
    int at = 0;
    while (at < trace.count && (uintptr_t)trace.pcs[at] - (uintptr_t)function.code >= function.size)
        at++;
    assert_true(at + 2 < trace.count);
    assert_int_equal(owner_of((uintptr_t)trace.pcs[at + 2]), outer.handle);
    assert_ok(ju_deregister(outer.handle));
    gen_arena_free(&elsewhere);
}

void assert_unwinders_cross(gen_function function) {
    /* First, since a throw leaves nongnu libunwind's caches in another state. */
    void *nongnu_backtrace = dlsym(RTLD_DEFAULT, "unw_backtrace");
    if (nongnu_backtrace)
        assert_walk_crosses((int (*)(void **, int))nongnu_backtrace, function);
    assert_walk_crosses(linked_backtrace, function);
    assert_true(throw_crosses(function, 0));
}

static void load(const char *variable) {
    if (getenv(variable) && !dlopen(getenv(variable), RTLD_NOW | RTLD_GLOBAL))
        fail_msg("%s", dlerror());
}

static unsigned expected_routes(void) {
    static const struct {
        const char *word;
        unsigned route;
    } names[] = {{"libgcc", JU_ROUTE_LIBGCC},
                 {"accel", JU_ROUTE_ACCELERATOR},
                 {"llvm", JU_ROUTE_LLVM},
                 {"nongnu", JU_ROUTE_NONGNU},
                 {"private", JU_ROUTE_PRIVATE_COPY},
                 {"repair", JU_ROUTE_REUSE_REPAIR}};
    const char *words = getenv("JU_TEST_ROUTES");
    if (!words)
        words = getenv("JU_TEST_ACCEL") ? "accel" : "libgcc";
    unsigned routes = 0;
    for (size_t i = 0; i < JU_COUNT(names); i++)
        routes |= strstr(words, names[i].word) ? names[i].route : 0;
    return routes;
}

TEST(the_routes_are_reported_and_reach_code_that_came_first) {
    load("JU_TEST_LOAD");
    gen_function early = gen_caller(&arena, "early", 64);
    load("JU_TEST_LOAD_LATER");
    unsigned expected = expected_routes();
    /* tests/register/reuse_cases.c checks the repair against what libgcc does. */
    assert_int_equal(ju_routes() & (expected | ~(unsigned)JU_ROUTE_REUSE_REPAIR), expected);
    assert_unwinders_cross(early);
    assert_ok(ju_deregister(early.handle));

    const char *thrower = getenv("JU_TEST_THROWER");
    Dl_info module;
    /* The accelerator defines this too, so the thrower is then the library that it passes on to. */
    void *raise = dlsym(RTLD_DEFAULT, "_Unwind_RaiseException");
    if (dladdr(raise, &module) && strstr(module.dli_fname, "libjitunwind-accel"))
        raise = ju_accel_next(
            &(ju_next_function){.name = "_Unwind_RaiseException", .library = "libgcc_s"},
            JU_IF_LOADED);
    if (thrower && dladdr(raise, &module))
        thrower = strstr(module.dli_fname, thrower) ? NULL : module.dli_fname;
    if (thrower)
        fail_msg("the wrong library throws: %s", thrower);
}

TEST(removing_twice_and_garbage_handles_give_a_status) {
    gen_function gone = gen_caller(&arena, "gone", 0);
    assert_ok(ju_deregister(gone.handle));
    gen_function live = gen_caller(&arena, "takes over its record", 0);
    assert_status(ju_deregister(gone.handle), JU_ERR_STALE);
    assert_message_has("nothing is registered");
    assert_status(ju_move(gone.handle, arena.start), JU_ERR_STALE);
    gen_random random = {3};
    for (unsigned i = 0; i < 1000; i++) {
        ju_handle garbage =
            i < 64 ? live.handle ^ (ju_handle)1 << i : (gen_random_next(&random) >> i % 64) | 1;
        ju_function function;
        assert_false(ju_lookup_id(garbage, &function));
        assert_status(ju_deregister(garbage), JU_ERR_STALE);
        assert_status(ju_move(garbage, arena.start), JU_ERR_STALE);
    }
    assert_ok(ju_deregister(0));
    assert_true(throw_crosses(live, 0));
    assert_status(ju_release_memory(), JU_ERR_BUSY);
    assert_ok(ju_deregister(live.handle));
    assert_ok(ju_release_memory());
    assert_status(ju_deregister(live.handle), JU_ERR_STALE);
}

TEST(a_member_of_a_batch_cannot_go_alone) {
    ju_batch *batch = ju_batch_new(0);
    ju_function_id first = ju_batch_add(batch, g->builder, "first", arena.start, 16);
    ju_function_id second = ju_batch_add(batch, g->builder, "second", arena.start + 16, 16);
    assert_status(ju_deregister(first), JU_ERR_STALE);
    assert_ok(ju_register_batch(batch, NULL));
    assert_status(ju_deregister(second), JU_ERR_ARGUMENT);
    assert_message_has("\"second\"");
    assert_ok(ju_deregister(first));
    assert_int_equal(system_start_of((uintptr_t)arena.start + 16), 0);
    ju_batch_free(batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_routes_are_reported_and_reach_code_that_came_first),
        CASE(removing_twice_and_garbage_handles_give_a_status),
        CASE(a_member_of_a_batch_cannot_go_alone),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += run_throw_cases();
    failed += run_change_cases();
    failed += run_reuse_cases();
    return failed + run_foreign_cases();
}
