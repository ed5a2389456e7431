/* Functions that grow while they run, and arenas that are removed whole. */
#include "tests/register/cases.h"

static const gen_frame block_frame = {.size = 48, .saved = GEN_ALL};

typedef struct lazy_function {
    gen_function function;
    size_t blocks;
    bool describes_again;
} lazy_function;

static lazy_function lazy;

static uintptr_t compile_next_block(uintptr_t unused);

/* Each block asks for the next and runs on into it. The last calls the function's first argument.
 * If `describes_again`, each block pushes, and so needs a rule of its own. */
static void write_blocks(size_t count, bool is_complete) {
    gen_prologue(g, block_frame);
    for (size_t i = 0; i < count; i++) {
        if (lazy.describes_again)
            gen_push(g);
        gen_call0(g, gen_pointer(compile_next_block));
    }
    if (!is_complete)
        return;
    gen_call1(g, gen_argument(0), gen_argument(1));
    for (size_t i = 0; lazy.describes_again && i < count; i++)
        gen_pop(g);
    gen_return(g, gen_result());
}

enum { BLOCKS = 40 };

static uintptr_t compile_next_block(uintptr_t unused) {
    size_t old_size = lazy.function.size;
    lazy.blocks++;
    write_blocks(lazy.blocks > BLOCKS ? BLOCKS : lazy.blocks, lazy.blocks > BLOCKS);
    gen_link(g);
    lazy.function.size = g->size;
    gen_write_code(lazy.function.code + old_size, g->code + old_size, g->size - old_size);
    assert_int_equal(owner_of((uintptr_t)lazy.function.code + old_size), 0);
    assert_ok(ju_grow(lazy.function.handle, lazy.describes_again ? g->builder : NULL, g->size));
    gen_reset(g);
    return unused;
}

static void run_lazy_function(bool describes_again) {
    lazy = (lazy_function){.blocks = 1, .describes_again = describes_again};
    write_blocks(1, false);
    lazy.function = gen_register(g, &arena, "lazy");
    gen_arena_take(&arena, 8192);
    assert_true(throw_crosses(lazy.function, 0));
    assert_int_equal(lazy.blocks, BLOCKS + 1);
    for (size_t offset = 0; offset < lazy.function.size; offset++) {
        ju_function found = function_at((uintptr_t)lazy.function.code + offset);
        assert_int_equal(found.id, lazy.function.handle);
        assert_int_equal(found.offset, offset);
    }
    uintptr_t last = (uintptr_t)lazy.function.code + lazy.function.size - 1;
    assert_int_equal(system_start_of(last), (uintptr_t)lazy.function.code);
    assert_ok(ju_deregister(lazy.function.handle));
    assert_int_equal(owner_of(last), 0);
    assert_int_equal(system_start_of(last), 0);
}

TEST(a_running_function_grows_under_its_last_rules) {
    run_lazy_function(false);
}

TEST(a_running_function_grows_with_new_rules) {
    run_lazy_function(true);
}

TEST(a_function_that_cannot_grow_stays_as_it_was) {
    uint8_t *code = gen_arena_take(&arena, 256);
    ju_handle handle;
    ju_handle neighbour;
    ju_add_catch(g->builder, 4, 8, 12, NULL);
    assert_ok(ju_register(g->builder, "short", code, 32, &handle));
    assert_ok(ju_register(g->builder, "neighbour", code + 64, 32, &neighbour));

    assert_status(ju_grow(handle, NULL, 65), JU_ERR_OVERLAP);
    assert_message_has("neighbour");
    assert_status(ju_grow(handle, NULL, 32), JU_ERR_ARGUMENT);
    ju_add_catch(g->builder, 36, 40, 44, NULL);
    assert_status(ju_grow(handle, g->builder, 64), JU_ERR_ARGUMENT);
    assert_message_has("earlier clauses");
    ju_add_catch(g->builder, 4, 8, 12, NULL);
    ju_add_catch(g->builder, 0, 40, 44, NULL);
    assert_status(ju_grow(handle, g->builder, 64), JU_ERR_ARGUMENT);
    assert_message_has("keep just those");
    ju_add_catch(g->builder, 4, 8, 12, NULL);
    gen_prologue(g, block_frame);
    assert_status(ju_grow(handle, g->builder, 256), JU_ERR_ARGUMENT);
    assert_message_has("old code");
    gen_reset(g);
    assert_int_equal(function_at((uintptr_t)code).size, 32);

    ju_add_catch(g->builder, 4, 8, 12, NULL);
    ju_add_catch(g->builder, 36, 40, 44, NULL);
    assert_ok(ju_grow(handle, g->builder, 64));
    ju_function found = function_at((uintptr_t)code + 37);
    ju_clause clause;
    assert_int_equal(ju_find_clauses(&found, &clause, 1), 1);
    assert_int_equal(clause.handler, 44);
    assert_ok(ju_deregister_range(code, 256));
    assert_status(ju_grow(handle, NULL, 128), JU_ERR_STALE);
}

static const void *fde_at(uint8_t *pc) {
    ju_fde_finder *volatile find = (ju_fde_finder *)ju_linked_Unwind_Find_FDE;
    return find(pc, &(ju_fde_bases){0});
}

TEST(the_fdes_that_functions_have_grown_out_of_are_used_again) {
    enum { ROUNDS = 200, MOST_DISTINCT = 16 };
    uint8_t *code = gen_arena_take(&arena, 64);
    const void *distinct[MOST_DISTINCT];
    size_t count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        ju_handle handle;
        assert_ok(ju_register(g->builder, "growing", code, 16, &handle));
        for (size_t size = 32; size <= 64; size += 16) {
            assert_ok(ju_grow(handle, NULL, size));
            const void *fde = fde_at(code + size - 1);
            assert_non_null(fde);
            size_t i = 0;
            while (i < count && distinct[i] != fde)
                i++;
            assert_in_range(i, 0, MOST_DISTINCT - 1);
            distinct[i] = fde;
            count += i == count;
        }
        assert_ok(ju_deregister(handle));
    }
}

TEST(a_range_is_removed_whole_or_not_at_all) {
    gen_function before = gen_caller(&arena, "before", 0);
    uint8_t *code = gen_arena_take(&arena, 512);
    gen_function after = gen_caller(&arena, "after", 0);
    ju_handle single;
    ju_handle pair;
    assert_ok(ju_register(g->builder, "single", code + 128, 64, &single));
    ju_batch *batch = ju_batch_new(0);
    ju_batch_add(batch, g->builder, "high", code + 448, 64);
    ju_batch_add(batch, g->builder, "low", code, 64);
    assert_ok(ju_register_batch(batch, &pair));
    ju_batch_free(batch);

    assert_status(ju_deregister_range(code, 256), JU_ERR_OVERLAP);
    assert_status(ju_deregister_range(code + 64, 448), JU_ERR_OVERLAP);
    assert_status(ju_deregister_range(code + 64, 100), JU_ERR_OVERLAP);
    assert_message_has("single");
    assert_int_equal(owner_of((uintptr_t)code + 128), single);

    assert_ok(ju_deregister_range(code, 512));
    for (size_t offset = 0; offset < 512; offset += 64)
        assert_int_equal(
            owner_of((uintptr_t)code + offset) | system_start_of((uintptr_t)code + offset), 0);
    assert_status(ju_deregister(pair), JU_ERR_STALE);
    assert_true(throw_crosses(before, 0));
    assert_true(throw_crosses(after, 0));
    assert_ok(ju_deregister_range(arena.start, arena.size));
    assert_status(ju_deregister(after.handle), JU_ERR_STALE);
}

int run_change_cases(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_running_function_grows_under_its_last_rules),
        CASE(a_running_function_grows_with_new_rules),
        CASE(a_function_that_cannot_grow_stays_as_it_was),
        CASE(the_fdes_that_functions_have_grown_out_of_are_used_again),
        CASE(a_range_is_removed_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
