/* A program that has libc before libgcc_s in its search order, as a C host of plug-ins does. On
 * i386, libc has frame registration of its own, and libgcc_s then uses that. */
#include "tests/support/gen.h"

#include <execinfo.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { DEPTH = 32 };

static uintptr_t count_frames(void) {
    void *pcs[DEPTH];
    return (uintptr_t)backtrace(pcs, DEPTH);
}

static void libgcc_has_one_route(void **state) {
    (void)state;
    assert_int_equal(ju_routes() & ~(unsigned)JU_ROUTE_REUSE_REPAIR,
                     getenv("JU_TEST_ACCEL") ? JU_ROUTE_ACCELERATOR : JU_ROUTE_LIBGCC);
}

static void libc_walks_through_registered_code(void **state) {
    (void)state;
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen_function caller = gen_caller(&arena, "caller", 0);
    uintptr_t (*volatile direct)(void) = count_frames;
    assert_int_equal(gen_run(caller, (uintptr_t)count_frames, 0, 0), direct() + 1);
    gen_deregister(&caller, 1);
    gen_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libgcc_has_one_route),
        cmocka_unit_test(libc_walks_through_registered_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
