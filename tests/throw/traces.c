/* The frames that a throw records. */
#include "tests/throw/harness.h"

enum { CAPACITY = 32 };

static ju_trace_frame frames[CAPACITY];
static ju_trace trace;

static ju_trace *empty_trace(size_t capacity) {
    trace = (ju_trace){.frames = frames, .capacity = capacity};
    return &trace;
}

/* Native frames are left out, since their number is up to the compiler. */
static void note_trace(uintptr_t unused) {
    (void)unused;
    ju_function function;
    for (size_t i = 0; i < trace.count; i++)
        if (frames[i].function)
            note("%s", ju_lookup_id(frames[i].function, &function) ? function.name : "unloaded");
    if (trace.truncated)
        note("truncated");
}

static void check(size_t capacity, const char *text, const char *events) {
    program_options options = {.trace = empty_trace(capacity), .hook = note_trace};
    options.runtime.raise = cxx_raise;
    assert_string_equal(run_program(text, &options), events);
}

TEST(a_trace_runs_from_the_throw_to_the_catch) {
    check(CAPACITY, "call { try { call { call { throw 1 } } } catch 0 { hook 0 } }",
          "caught1 f3 f2 f1");
}

TEST(a_trace_goes_on_past_native_frames) {
    check(CAPACITY, "try { destructor { throw 1 } { } } catch 0 { hook 0 }", "caught1 f1 f0");
    assert_int_equal(frames[1].kind, JU_FRAME_NATIVE);
}

TEST(a_full_trace_says_so_only_if_frames_are_missing) {
    const char *text = "try { call { call { throw 1 } } } catch 0 { hook 0 }";
    check(3, text, "caught1 f2 f1 f0");
    check(2, text, "caught1 f2 f1 truncated");
    check(0, text, "caught1 truncated");
}

TEST(a_rethrow_keeps_the_first_trace_and_a_throw_does_not) {
    check(CAPACITY,
          "try { call { try { call { throw 1 } } catch 0 { rethrow 1 } } } "
          "catch 0 { hook 0 }",
          "caught1 caught1 f2 f1");
    check(CAPACITY,
          "try { call { try { call { throw 1 } } catch 0 { throw 1 } } } "
          "catch 0 { hook 0 }",
          "caught1 caught1 f1 f0");
    check(CAPACITY, "try { call { rethrow 1 } } catch 0 { hook 0 }", "caught1 f1 f0");
}

TEST(an_unhandled_exception_has_its_trace) {
    check(CAPACITY, "call { throw 1 hook 0 }", "returned:not-found f1 f0");
}

/* Writes f(context), which throws; returns the offset after its call. */
static size_t write_generic_thrower(void) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    gen_call3(g, gen_pointer(ju_throw), gen_const(0), gen_const(1),
              gen_pointer(empty_trace(CAPACITY)));
    ju_add_value_location(g->builder,
                          &(ju_value_location){.key = JU_VALUE_GENERIC_CONTEXT,
                                               .end = (uint32_t)g->size,
                                               .reg = gen_stack_pointer(g),
                                               .offset = gen_slot_offset(g, GEN_SLOT_ARGUMENT),
                                               .in_memory = true});
    size_t after_call = g->size;
    gen_return(g, gen_result());
    return after_call;
}

TEST(a_frame_has_its_pc_and_generic_context) {
    size_t after_call = write_generic_thrower();
    gen_function thrower = finish("thrower");
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)thrower.code, 0xabc, 0), 1);
    assert_int_equal(trace.count, 2);
    assert_ptr_equal(frames[0].pc.address, thrower.code + after_call);
    assert_true(frames[0].pc.is_return);
    assert_int_equal(frames[0].function, thrower.handle);
    assert_int_equal(frames[0].kind, JU_FRAME_METHOD);
    assert_int_equal(frames[0].generic_context, 0xabc);
    assert_int_equal(frames[1].generic_context, 0);
}

TEST(a_removed_function_is_never_given_its_successors_name) {
    gen_function catcher = write_catcher(NULL, NULL);
    size_t address = code_arena.used;
    write_generic_thrower();
    gen_function thrower = gen_register(assembler, &code_arena, "thrower");
    gen_run(catcher, (uintptr_t)thrower.code, 0, 0);
    note_trace(0);
    assert_string_equal(take_events(), "thrower catcher");

    for (int i = 0; i < 300; i++) {
        gen_deregister(&thrower, 1);
        code_arena.used = address;
        gen_write_caller(assembler, (gen_frame){.saved = GEN_ALL});
        thrower = gen_register(assembler, &code_arena, "successor");
        ju_function there;
        assert_true(ju_lookup(frames[0].pc, &there));
        note_trace(0);
        assert_string_equal(take_events(), "unloaded catcher");
    }
    gen_deregister(&thrower, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_runs_from_the_throw_to_the_catch),
        cmocka_unit_test(a_trace_goes_on_past_native_frames),
        cmocka_unit_test(a_full_trace_says_so_only_if_frames_are_missing),
        cmocka_unit_test(a_rethrow_keeps_the_first_trace_and_a_throw_does_not),
        cmocka_unit_test(an_unhandled_exception_has_its_trace),
        cmocka_unit_test(a_frame_has_its_pc_and_generic_context),
        cmocka_unit_test(a_removed_function_is_never_given_its_successors_name),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
