/* Which clause a throw meets at the edges of functions, tries and holes, and what it is given. */
#include "tests/throw/harness.h"

static void throw_by_dispatcher(void *object) {
    ju_throw(NULL, object, NULL);
    fail();
}

static void (*const throwers[])(void *) = {throw_by_dispatcher, cxx_throw};
enum { THROWERS = sizeof throwers / sizeof throwers[0] };

/* Its catch comes first and returns `result`; its try is a call, the last instruction. */
static gen_function write_ending_in_call(uintptr_t result) {
    gen *g = assembler;
    gen_label body = gen_new_label(g);
    gen_prologue(g, (gen_frame){.size = 16 * result});
    gen_jump(g, body);
    size_t handler = gen_handler_entry(g);
    gen_return_early(g, gen_const(result));
    gen_bind(g, body);
    gen_call1(g, gen_argument(0), gen_argument(1));
    ju_add_catch(g->builder, 0, g->size, handler, NULL);
    return finish("ends_in_call");
}

TEST(a_return_address_at_the_next_function_belongs_to_the_caller) {
    code_arena.alignment = 1;
    gen_function first = write_ending_in_call(1);
    gen_function second = write_ending_in_call(2);
    assert_ptr_equal(first.code + first.size, second.code);

    ju_function found;
    ju_clause clause;
    assert_true(ju_lookup(ju_return_pc(second.code), &found));
    assert_int_equal(found.id, first.handle);
    assert_int_equal(ju_find_clauses(&found, &clause, 1), 1);
    assert_int_equal(clause.try_end, first.size);
    assert_true(ju_lookup(ju_exact_pc(second.code), &found));
    assert_int_equal(found.id, second.handle);
    for (size_t i = 0; i < THROWERS; i++)
        assert_int_equal(gen_run(first, (uintptr_t)throwers[i], 1, 0), 1);
}

static const char *clauses_at(gen_function function, size_t offset) {
    ju_function found;
    ju_clause clauses[3];
    assert_true(ju_lookup(ju_exact_pc(function.code + offset), &found));
    for (size_t i = 0, count = ju_find_clauses(&found, clauses, 3); i < count; i++)
        note("%c", "CFO"[clauses[i].id]);
    return take_events();
}

TEST(holes_are_half_open_and_leave_other_clauses_alone) {
    ju_builder *builder = assembler->builder;
    while (assembler->size < 128)
        gen_nop(assembler);
    ju_add_hole(builder, ju_add_catch(builder, 10, 50, 100, NULL), 40, 50);
    ju_add_hole(builder, ju_add_finally(builder, 10, 80, 104, 108), 40, 50);
    ju_add_catch(builder, 0, 100, 108, NULL);
    gen_function function = finish("holes");
    assert_string_equal(clauses_at(function, 39), "C F O");
    assert_string_equal(clauses_at(function, 40), "O");
    assert_string_equal(clauses_at(function, 49), "O");
    assert_string_equal(clauses_at(function, 50), "F O");
}

TEST(a_shared_handler_learns_which_clause_caught) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    size_t start = g->size;
    gen_call1(g, gen_argument(0), gen_argument(1));
    size_t end = g->size;
    size_t handler = gen_handler_entry(g);
    gen_return(g, gen_clause());
    ju_add_catch(g->builder, end, g->size, handler, NULL); /* begins at the return address */
    ju_add_hole(g->builder, ju_add_catch(g->builder, start, end, handler, NULL), end - 1, end);
    ju_clause_id winner = ju_add_catch(g->builder, end - 1, end, handler, NULL);
    ju_add_catch(g->builder, 0, g->size, handler, NULL);
    gen_function function = finish("shared_handler");
    for (size_t i = 0; i < THROWERS; i++)
        assert_int_equal(gen_run(function, (uintptr_t)throwers[i], 1, 0), winner);
}

static void note_word(const char *word) {
    note("%s", word);
}

TEST(a_finally_changes_its_frames_slots_but_not_its_registers) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.size = 8, .saved = 1});
    gen_move(g, gen_saved(0), gen_const(1));
    size_t start = g->size;
    gen_call1(g, gen_argument(0), gen_argument(1));
    size_t end = g->size;
    size_t handler = gen_handler_entry(g);
    gen_call1(g, gen_pointer(note_word), gen_slot(0));
    gen_return(g, gen_saved(0));
    size_t finally = gen_funclet(g, (gen_frame){0});
    gen_move(g, gen_saved(0), gen_const(2));
    gen_move(g, gen_parent_slot(0), gen_pointer("written"));
    gen_return(g, gen_result());
    ju_add_finally(g->builder, start, end, finally, g->size);
    ju_add_catch(g->builder, start, end, handler, NULL);
    gen_function function = finish("changed_by_finally");
    for (size_t i = 0; i < THROWERS; i++) {
        assert_int_equal(gen_run(function, (uintptr_t)throwers[i], 1, 0), 1);
        assert_string_equal(take_events(), "written");
    }
}

TEST(a_cold_part_elsewhere_catches_for_the_hot_part) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.size = 64, .saved = GEN_ALL});
    size_t start = g->size;
    gen_call1(g, gen_argument(0), gen_argument(1));
    size_t end = g->size;
    gen_return(g, gen_const(0));
    size_t cold = g->size;
    unsigned fragment = ju_begin_fragment(g->builder, cold, start);
    ju_add_catch(g->builder, start, end, gen_handler_entry(g), NULL);
    gen_return(g, gen_const(9));

    void *cold_code = gen_arena_take(&code_arena, 4096);
    gen_write_code(cold_code, g->code + cold, g->size - cold);
    ju_place_fragment(g->builder, fragment, cold_code, g->size - cold);
    g->size = cold;
    gen_function function = finish("hot_and_cold");
    for (size_t i = 0; i < THROWERS; i++)
        assert_int_equal(gen_run(function, (uintptr_t)throwers[i], 1, 0), 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_return_address_at_the_next_function_belongs_to_the_caller),
        cmocka_unit_test(holes_are_half_open_and_leave_other_clauses_alone),
        cmocka_unit_test(a_shared_handler_learns_which_clause_caught),
        cmocka_unit_test(a_finally_changes_its_frames_slots_but_not_its_registers),
        cmocka_unit_test(a_cold_part_elsewhere_catches_for_the_hot_part),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
