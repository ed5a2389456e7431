/* Backtraces of real stacks, against libgcc's. The arguments are plug-ins of compiled_frames.c: two
 * that differ only in a frame's size, and then any others. */
#include "tests/unwind/compiled_frames.h"
#include "tests/unwind/walks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static char **plugins;
static int plugin_count;

enum { PATH_LENGTH = 24, GENERATED = 32 };
static hop_function *path[PATH_LENGTH];

static uintptr_t follow_path(uintptr_t next) {
    return next == PATH_LENGTH ? agree_with_libgcc(0) : path[next](follow_path, next + 1);
}

static hop_function *as_hop(gen_function function) {
    return (hop_function *)(uintptr_t)function.code;
}

static void walk_random_paths(hop_function *const *native, uint64_t seed) {
    static gen_function generated[GENERATED];
    gen_random random = {seed};
    for (size_t i = 0; i < GENERATED; i++)
        if (!generated[i].code)
            generated[i] = finish_caller("hop", gen_random_frame(&random, 16));
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < PATH_LENGTH; i++)
            path[i] = gen_random_one_in(&random, 2)
                          ? native[gen_random_below(&random, COMPILED_FRAME_COUNT)]
                          : as_hop(generated[gen_random_below(&random, GENERATED)]);
        assert_true(follow_path(0) > PATH_LENGTH);
    }
}

TEST(mixed_stacks_of_the_program_equal_libgccs) {
    walk_random_paths(compiled_frames, 1);
}

static hop_function *const *frames_of_plugin(void *library) {
    assert_non_null(library);
    ju_refresh_modules();
    return (hop_function *const *)dlsym(library, "compiled_frames");
}

TEST(mixed_stacks_of_every_compiler_equal_libgccs) {
    for (int i = 0; i < plugin_count; i++) {
        void *library = dlopen(plugins[i], RTLD_NOW);
        walk_random_paths(frames_of_plugin(library), 2 + (uint64_t)i);
        dlclose(library);
    }
}

static void *walk_in_thread(void *unused) {
    walk_random_paths(compiled_frames, 99);
    return unused;
}

TEST(a_new_thread_needs_no_set_up) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, walk_in_thread, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

TEST(plugins_loaded_in_turn_at_one_address_are_walked_by_their_own_rules) {
    hop_function *previous = NULL;
    int reused = 0;
    for (int round = 0; round < 6; round++) {
        void *library = dlopen(plugins[round % 2], RTLD_NOW);
        hop_function *plain = frames_of_plugin(library)[0];
        plain(agree_with_libgcc, 0);
        reused += plain == previous;
        previous = plain;
        dlclose(library);
    }
    if (!reused) {
        print_message("skipped: this loader does not reuse an address\n");
        skip();
    }
}

TEST(other_code_at_a_removed_functions_address_is_walked_by_its_own_rules) {
    gen_arena arena = gen_arena_new(1 << 12, 0);
    for (size_t size = 256; size < 400; size += 48) {
        arena.used = 0;
        gen_function function = gen_caller(&arena, "reused", size);
        gen_run(function, (uintptr_t)agree_with_libgcc, 0, 0);
        gen_deregister(&function, 1);
    }
    gen_arena_free(&arena);
}

TEST(other_code_at_a_moved_functions_address_is_walked_by_its_own_rules) {
    gen_arena arena = gen_arena_new(1 << 12, 0);
    gen_function moved = gen_caller(&arena, "moved", 256);
    gen_run(moved, (uintptr_t)agree_with_libgcc, 0, 0);
    gen_write_code(moved.code + 2048, moved.code, moved.size);
    moved.code += 2048;
    assert_int_equal(ju_move(moved.handle, moved.code), JU_OK);
    arena.used = 0;
    gen_function successor = gen_caller(&arena, "successor", 320);
    assert_int_equal(successor.size, moved.size);
    gen_run(successor, (uintptr_t)agree_with_libgcc, 0, 0);
    gen_run(moved, (uintptr_t)agree_with_libgcc, 0, 0);
    gen_deregister((gen_function[]){moved, successor}, 2);
    gen_arena_free(&arena);
}

static uintptr_t describe_caller(uintptr_t procedure) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    assert_int_equal(ju_step(&cursor), JU_OK);
    assert_int_equal(ju_get_procedure(&cursor, (ju_procedure *)procedure), JU_OK);
    return frame_of(&cursor).kind;
}

/* As code that was compiled ahead of time is, when its runtime first needs its clauses. */
TEST(native_code_that_has_been_walked_is_a_method_while_it_is_registered) {
    ju_procedure native;
    ju_handle handle;
    assert_int_equal(compiled_frames[0](describe_caller, (uintptr_t)&native), JU_FRAME_NATIVE);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_batch_add(batch, assembler->builder, "compiled", (void *)(uintptr_t)native.start,
                 (size_t)native.size);
    assert_int_equal(ju_register_batch(batch, &handle), JU_OK);
    ju_batch_free(batch);
    assert_int_equal(compiled_frames[0](describe_caller, (uintptr_t)&native), JU_FRAME_METHOD);
    assert_int_equal(ju_deregister(handle), JU_OK);
    assert_int_equal(compiled_frames[0](describe_caller, (uintptr_t)&native), JU_FRAME_NATIVE);
}

TEST(many_more_addresses_than_the_cache_starts_with) {
    enum { COUNT = 100 };
    gen_function chain[COUNT];
    for (int round = 0; round < 8; round++) {
        gen_chain(&code_arena, "link", chain, COUNT);
        assert_true(gen_run(chain[0], (uintptr_t)agree_with_libgcc, 0, 0) > COUNT);
        if (round % 2)
            ju_flush_cache();
        assert_true(gen_run(chain[0], (uintptr_t)agree_with_libgcc, 0, 0) > COUNT);
        gen_deregister(chain, COUNT);
    }
}

TEST(a_backtrace_starts_at_its_caller_and_stops_at_the_limit) {
    void *all[MOST_FRAMES];
    size_t count = ju_backtrace(all, MOST_FRAMES);
    assert_ptr_equal(all[1], __builtin_return_address(0));
    for (size_t max = 0; max <= count; max++) {
        void *some[MOST_FRAMES] = {0};
        assert_int_equal(ju_backtrace(some, max), max);
        assert_null(some[max]);
        assert_true(max < 2 || some[max - 1] == all[max - 1]);
    }
}

static uintptr_t count_frames(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    uintptr_t count = 1;
    while (ju_step(&cursor) == JU_OK)
        count++;
    return count + unused;
}

TEST(a_cursor_stops_at_code_that_was_not_registered) {
    gen_write_caller(assembler, (gen_frame){.size = 32});
    gen_function unknown = gen_place(assembler, &code_arena);
    ju_builder_reset(assembler->builder);
    assert_int_equal(gen_run(unknown, (uintptr_t)count_frames, 0, 0), 2);
}

int main(int argc, char **argv) {
    plugins = argv + 1;
    plugin_count = argc - 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_stacks_of_the_program_equal_libgccs),
        cmocka_unit_test(mixed_stacks_of_every_compiler_equal_libgccs),
        cmocka_unit_test(a_new_thread_needs_no_set_up),
        cmocka_unit_test(plugins_loaded_in_turn_at_one_address_are_walked_by_their_own_rules),
        cmocka_unit_test(other_code_at_a_removed_functions_address_is_walked_by_its_own_rules),
        cmocka_unit_test(other_code_at_a_moved_functions_address_is_walked_by_its_own_rules),
        cmocka_unit_test(native_code_that_has_been_walked_is_a_method_while_it_is_registered),
        cmocka_unit_test(many_more_addresses_than_the_cache_starts_with),
        cmocka_unit_test(a_backtrace_starts_at_its_caller_and_stops_at_the_limit),
        cmocka_unit_test(a_cursor_stops_at_code_that_was_not_registered),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
