/* What a ju_remote takes to be executable. */
#include "remote/remote.h"
#include "tests/jitinfo/ranges.h"
#include "tests/remote/own_memory.h"
#include "tests/support/gen.h"

static ju_remote *new_remote(void) {
    ju_remote *remote;
    assert_ok(
        ju_remote_new(JU_ARCH_HOST, &(ju_accessors){.read_memory = read_own_memory}, &remote));
    return remote;
}

TEST(ranges_may_overlap_and_come_in_any_order) {
    enum { SPAN = 400 };
    ju_remote *remote = new_remote();
    gen_random random = {1};
    for (int round = 0; round < 20; round++) {
        bool expected[SPAN] = {0};
        ju_remote_clear_code_ranges(remote);
        for (int count = 0; count < 20; count++) {
            size_t start = gen_random_below(&random, SPAN - 40);
            size_t size = 1 + gen_random_below(&random, 30);
            assert_ok(ju_remote_add_code_range(remote, start, size));
            memset(expected + start, true, size);
            for (size_t address = 0; count % 4 == 3 && address < SPAN; address++)
                assert_int_equal(ju_remote_is_executable(remote, address), expected[address]);
        }
    }
    assert_status(ju_remote_add_code_range(remote, UINT64_MAX, 2), JU_ERR_ARGUMENT);
    ju_remote_free(remote);
}

TEST(modules_and_registered_functions_need_no_range) {
    static int data;
    gen_arena arena = gen_arena_new(4096, 0);
    gen_function function = gen_caller(&arena, "generated", 32);
    ju_remote *remote = new_remote();
    assert_false(ju_remote_is_executable(remote, (uintptr_t)new_remote));
    assert_ok(add_own_modules(remote));
    assert_true(ju_remote_is_executable(remote, (uintptr_t)new_remote));
    assert_false(ju_remote_is_executable(remote, (uintptr_t)&data));
    assert_true(ju_remote_is_executable(remote, (uintptr_t)function.code));
    gen_deregister(&function, 1);
    ju_remote_flush(remote);
    assert_false(ju_remote_is_executable(remote, (uintptr_t)function.code));
    ju_remote_free(remote);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_may_overlap_and_come_in_any_order),
        cmocka_unit_test(modules_and_registered_functions_need_no_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
