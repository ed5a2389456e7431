/* What a cursor tells about a frame, and what it can do to one. */
#include "tests/unwind/walks.h"

enum { BASE = 0x1000 };
static gen_function outer;
static size_t outer_offset;
static ju_reg first_saved;
static const gen_frame saving_all = {.size = 32, .saved = GEN_ALL, .saved_float = GEN_ALL};

/* outer(callback) fills its callee-saved registers, has a function that overwrites them all call
 * the callback, and returns its first one. `outer_offset` is the return address in it. */
static void write_outer_call(gen_signing signing) {
    gen_frame frame = saving_all;
    frame.signing = signing;
    gen_function inner = finish_caller("inner", frame);
    gen_prologue(assembler, frame);
    first_saved = gen_saved_register(assembler, 0);
    gen_fill_saved(assembler, BASE);
    gen_call2(assembler, gen_pointer(inner.code), gen_argument(0), gen_const(0));
    outer_offset = assembler->size;
}

static uintptr_t run_outer(uintptr_t (*callback)(uintptr_t)) {
    outer = finish("outer");
    return gen_run(outer, (uintptr_t)callback, 0, 0);
}

static uint64_t register_of(const ju_cursor *cursor, ju_reg reg) {
    uint64_t value;
    assert_int_equal(ju_get_register(cursor, reg, &value), JU_OK);
    return value;
}

static ju_reg saved_registers[64];
static uint64_t saved_values[64];
static size_t saved_count;

static uintptr_t check_saved_registers(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    step_to(&cursor, outer.handle);
    assert_int_equal(frame_of(&cursor).pc, (uintptr_t)outer.code + outer_offset);
    for (size_t i = 0; i < saved_count; i++) {
        uint64_t address;
        assert_int_equal(register_of(&cursor, saved_registers[i]), saved_values[i]);
        assert_int_equal(ju_get_register_location(&cursor, saved_registers[i], &address), JU_OK);
        assert_int_equal(*(uintptr_t *)(uintptr_t)address, saved_values[i]);
    }
    return unused;
}

TEST(every_callee_saved_register_and_its_location_is_recovered_whatever_the_signing) {
    for (gen_signing signing = GEN_UNSIGNED; signing <= GEN_KEY_B; signing++) {
        write_outer_call(signing);
        saved_count = 0;
        for (unsigned i = 0; i < gen_saved_count(assembler); i++, saved_count++) {
            saved_registers[saved_count] = gen_saved_register(assembler, i);
            saved_values[saved_count] = BASE + i;
        }
        for (unsigned i = 0; i < gen_float_count(assembler); i++, saved_count++) {
            saved_registers[saved_count] = gen_float_register(assembler, i);
            saved_values[saved_count] = BASE + 32 + i;
        }
        gen_return(assembler, gen_saved(0));
        assert_int_equal(run_outer(check_saved_registers), BASE);
    }
}

static uintptr_t move_object(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    step_to(&cursor, outer.handle);
    assert_int_equal(ju_set_register(&cursor, first_saved, 4242), JU_OK);
    assert_int_equal(register_of(&cursor, first_saved), 4242);
    return unused;
}

TEST(a_register_that_is_set_has_that_value_when_its_frame_continues) {
    write_outer_call(GEN_UNSIGNED);
    gen_return(assembler, gen_saved(0));
    assert_int_equal(run_outer(move_object), 4242);
}

static const char lsda[] = "the JIT's own";

static uintptr_t check_procedure(uintptr_t unused) {
    ju_cursor cursor;
    ju_procedure procedure;
    uint64_t value;
    ju_cursor_init(&cursor);
    assert_int_equal(frame_of(&cursor).kind, JU_FRAME_NATIVE);
    assert_int_equal(ju_get_procedure(&cursor, &procedure), JU_OK);
    assert_int_equal(procedure.start, (uintptr_t)check_procedure);
    assert_int_equal(procedure.function.id, 0);
    assert_int_equal(ju_get_register_location(&cursor, first_saved, &value), JU_NOT_FOUND);

    step_to(&cursor, outer.handle);
    assert_int_equal(frame_of(&cursor).kind, JU_FRAME_TRAMPOLINE);
    assert_int_equal(ju_get_procedure(&cursor, &procedure), JU_OK);
    assert_int_equal(procedure.start, (uintptr_t)outer.code);
    assert_int_equal(procedure.size, outer.size);
    assert_int_equal(procedure.offset, outer_offset - 1);
    assert_int_equal(procedure.personality, (uintptr_t)move_object);
    assert_int_equal(procedure.lsda, (uintptr_t)lsda);
    assert_string_equal(procedure.function.name, "outer");
    assert_int_equal(ju_get_register(&cursor, (ju_reg)__builtin_eh_return_data_regno(0), &value),
                     JU_ERR_NO_VALUE);
    assert_int_equal(ju_get_register(&cursor, JU_MAX_REGISTERS, &value), JU_ERR_ARGUMENT);
    uint64_t cfa = frame_of(&cursor).cfa;
    assert_int_equal(ju_step(&cursor), JU_OK);
    assert_int_equal(frame_of(&cursor).sp, cfa);
    return unused;
}

TEST(a_frame_has_its_procedure_and_kind) {
    write_outer_call(GEN_UNSIGNED);
    gen_return(assembler, gen_saved(0));
    ju_set_kind(assembler->builder, JU_FUNCTION_TRAMPOLINE, 0);
    ju_set_personality(assembler->builder, (uintptr_t)move_object, (uintptr_t)lsda);
    assert_int_equal(run_outer(check_procedure), BASE);
}

static uintptr_t check_values(uintptr_t unused) {
    ju_cursor cursor;
    uint64_t value;
    uint64_t address;
    ju_cursor_init(&cursor);
    assert_int_equal(ju_get_value(&cursor, JU_VALUE_THIS, &value, NULL), JU_NOT_FOUND);
    step_to(&cursor, outer.handle);
    assert_int_equal(ju_get_value(&cursor, JU_VALUE_THIS, &value, &address), JU_OK);
    assert_int_equal(value, (uintptr_t)check_values);
    assert_int_equal(*(uintptr_t *)(uintptr_t)address, value);
    assert_int_equal(ju_get_value(&cursor, JU_VALUE_GENERIC_CONTEXT, &value, NULL), JU_OK);
    assert_int_equal(value, BASE);
    assert_int_equal(ju_get_value(&cursor, JU_VALUE_FIRST_USER, &value, NULL), JU_NOT_FOUND);
    return unused;
}

TEST(values_are_found_by_pc_range_and_in_a_prologue) {
    ju_reg in_prologue = (ju_reg)__builtin_eh_return_data_regno(0);
    write_outer_call(GEN_UNSIGNED);
    ju_value_location locations[] = {
        {.key = JU_VALUE_THIS, .end = 4, .reg = in_prologue},
        {.key = JU_VALUE_THIS,
         .end = (uint32_t)outer_offset,
         .reg = gen_stack_pointer(assembler),
         .offset = gen_slot_offset(assembler, GEN_SLOT_ARGUMENT),
         .in_memory = true},
        {.key = JU_VALUE_GENERIC_CONTEXT, .end = (uint32_t)outer_offset, .reg = first_saved},
        {.key = JU_VALUE_FIRST_USER,
         .start = (uint32_t)outer_offset,
         .end = UINT32_MAX,
         .reg = first_saved},
    };
    for (size_t i = 0; i < sizeof locations / sizeof *locations; i++)
        ju_add_value_location(assembler->builder, &locations[i]);
    gen_return(assembler, gen_saved(0));
    run_outer(check_values);

    ju_registers registers = {.pc = (uintptr_t)outer.code};
    registers.value[in_prologue] = 77;
    ju_cursor cursor;
    uint64_t value;
    ju_cursor_init_registers(&cursor, &registers, false);
    assert_int_equal(ju_get_value(&cursor, JU_VALUE_THIS, &value, NULL), JU_OK);
    assert_int_equal(value, 77);
}

static size_t resume_offset;

static uintptr_t resume_outer(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    step_to(&cursor, outer.handle);
    ju_set_register(&cursor, (ju_reg)__builtin_eh_return_data_regno(0), 5);
    ju_resume(&cursor, resume_offset ? outer.code + resume_offset : NULL);
    fail();
    return unused;
}

TEST(a_frame_resumes_where_it_left_off_with_its_registers) {
    write_outer_call(GEN_UNSIGNED);
    gen_return(assembler, gen_saved(0));
    resume_offset = 0;
    assert_int_equal(run_outer(resume_outer), BASE);
}

TEST(resuming_at_a_handler_pops_pushed_arguments) {
    gen_prologue(assembler, saving_all);
    gen_push(assembler);
    gen_call1(assembler, gen_argument(0), gen_const(0));
    gen_pop(assembler);
    gen_return_early(assembler, gen_const(0));
    resume_offset = gen_handler_entry(assembler);
    gen_return(assembler, gen_caught());
    assert_int_equal(run_outer(resume_outer), 5);
}

static size_t trap_offset;

static void resume_after_trap(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    ju_cursor by_context;
    ju_cursor cursor;
    ju_cursor_init_context(&by_context, context);
    ju_cursor_init(&cursor);
    while (frame_of(&cursor).kind != JU_FRAME_SIGNAL)
        assert_int_equal(ju_step(&cursor), JU_OK);
    assert_true(frame_of(&cursor).is_signal_frame);
    assert_int_equal(ju_step(&cursor), JU_OK);
    for (const ju_cursor *each = &cursor; each; each = each == &cursor ? &by_context : NULL) {
        assert_false(frame_of(each).pc_is_return);
        assert_int_equal(frame_of(each).pc, (uintptr_t)outer.code + trap_offset);
        assert_int_equal(register_of(each, first_saved), BASE);
    }
    assert_int_equal(ju_set_register(&by_context, first_saved, 31), JU_OK);
    ju_resume(&by_context, outer.code + resume_offset);
    fail();
}

TEST(an_interrupted_frame_is_exact_and_resumes_through_its_signal) {
    gen_prologue(assembler, saving_all);
    first_saved = gen_saved_register(assembler, 0);
    gen_fill_saved(assembler, BASE);
    trap_offset = gen_trap(assembler);
    resume_offset = assembler->size;
    gen_return(assembler, gen_saved(0));
    handle_signal(SIGILL, resume_after_trap, 0);
    assert_int_equal(run_outer(NULL), 31);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGILL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            every_callee_saved_register_and_its_location_is_recovered_whatever_the_signing),
        cmocka_unit_test(a_register_that_is_set_has_that_value_when_its_frame_continues),
        cmocka_unit_test(a_frame_has_its_procedure_and_kind),
        cmocka_unit_test(values_are_found_by_pc_range_and_in_a_prologue),
        cmocka_unit_test(a_frame_resumes_where_it_left_off_with_its_registers),
        cmocka_unit_test(resuming_at_a_handler_pops_pushed_arguments),
        cmocka_unit_test(an_interrupted_frame_is_exact_and_resumes_through_its_signal),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
