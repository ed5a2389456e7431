/* Runs under shadow_runner.c, for what this folder's other tests do not show there. */
#include "arch/host.h"
#include "tests/throw/harness.h"

#include <pthread.h>
#include <string.h>

static void do_nothing(void) {}

static void throw_in_cxx(void) {
    cxx_throw((void *)7);
}

static void throw_under_destructor(void) {
    cxx_destructor(throw_in_cxx, do_nothing);
}

static void catch_in_cxx(void) {
    cxx_catch(throw_under_destructor, do_nothing);
}

TEST(the_model_accepts_a_plain_cxx_exception) {
    void_function *volatile not_inlined = catch_in_cxx;
    shadow_next_call((uintptr_t)not_inlined);
    not_inlined();
    assert_string_equal(take_events(), "c++7");
}

/* Each throw leaves a handler that was itself entered by the one before. */
TEST(exceptions_replace_one_another) {
    for (throw_path path = BY_DISPATCHER; path <= BY_SIGNAL; path++)
        assert_string_equal(
            run_program("try { try { call { try { try { push { throw 1 } } finally_pad { a } } "
                        "finally { throw 2 } } } fault { throw 3 } } catch 1 { b }",
                        &(program_options){.path = path}),
            "a caught3 b");
}

/* ---- Recursion: every frame has the same return address. ---- */

enum { DEPTH = 135, CATCHING_DEPTH = 5 }; /* one incssp pops at most 255 */

static gen_function catcher, caller, unregistered;
static uintptr_t depth, frames_asked;

static bool matches_far_out(void *context, const void *type, const ju_exception *exception) {
    (void)context;
    (void)type;
    (void)exception;
    return ++frames_asked == DEPTH - CATCHING_DEPTH;
}

static uintptr_t recurse(uintptr_t unused) {
    if (++depth > DEPTH)
        return ju_throw(NULL, (void *)1000, NULL);
    return 1 + (gen_run)(catcher, (uintptr_t)recurse, unused, 0);
}

TEST(a_catch_in_the_middle_of_a_recursion) {
    static const ju_runtime runtime = {.matches = matches_far_out};
    catcher = write_catcher(&runtime, &runtime);
    assert_int_equal(gen_run(catcher, (uintptr_t)recurse, 0, 0), 1000 + CATCHING_DEPTH + 1);
}

/* ---- Frames that only a transition record leads across. ---- */

static ju_thread *thread;
static ju_transition *record;

static uintptr_t throw_five(uintptr_t unused) {
    return unused + ju_throw(NULL, (void *)5, NULL);
}

static uintptr_t call_throw_five(uintptr_t unused) {
    return 1 + (gen_run)(unregistered, (uintptr_t)throw_five, unused, 0);
}

/* Fills in the record as its caller would have, and goes on in code without unwind data. */
static uintptr_t leave_described_code(uintptr_t unused) {
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    ju_step(&cursor);
    ju_get_frame(&cursor, &frame);
    *record = (ju_transition){.pc = (uintptr_t)frame.pc,
                              .sp = (uintptr_t)frame.sp,
                              .fp = *(uintptr_t *)__builtin_frame_address(0)};
    thread->transitions = record;
    return 1 + (gen_run)(unregistered, (uintptr_t)call_throw_five, unused, 0);
}

static uintptr_t hold_record(uintptr_t unused) {
    ju_transition own;
    record = &own;
    uintptr_t result = (gen_run)(caller, (uintptr_t)leave_described_code, unused, 0);
    record = NULL;
    return result;
}

TEST(a_catch_beyond_code_without_unwind_data) {
    gen_write_caller(assembler, (gen_frame){0});
    unregistered = gen_place(assembler, &code_arena);
    gen_reset(assembler);
    gen_write_caller(assembler, (gen_frame){.saved = GEN_ALL});
    caller = finish("caller");
    assert_int_equal(ju_attach_thread(NULL, NULL, &thread), JU_OK);
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)hold_record, 0, 0), 5);
    assert_null(thread->transitions);
    ju_detach_thread(thread);
}

/* ---- A thread that exits never returns, so its cleanups look for themselves. ---- */

static __attribute__((noinline)) void note_whether_in_step(void) {
    enum { COMPARED = 3 };
    void *pcs[1 + COMPARED];
    ju_backtrace(pcs, 1 + COMPARED);
    const void *entries = ju_pointer(ju_host_shadow_pointer());
    note(entries && !memcmp(entries, (const void *)(pcs + 1), COMPARED * sizeof *pcs) ? "in-step"
                                                                                      : "ASTRAY");
}

static void look_or_exit(uintptr_t exits) {
    if (exits)
        pthread_exit(NULL);
    note_whether_in_step();
}

static void exit_on_abandon(void *context, const ju_exception *exception) {
    (void)exception;
    pthread_exit(context);
}

static program_entry *exiting_program;

static void run_under_destructor(void) {
    cxx_destructor(exiting_program, note_whether_in_step);
    note("returned");
}

static void *run_marked(void *unused) {
    void_function *volatile not_inlined = run_under_destructor;
    shadow_next_call((uintptr_t)not_inlined);
    not_inlined();
    return unused;
}

static const char *run_in_thread(const char *text) {
    exiting_program =
        load_program(parse_program(text),
                     &(program_options){.hook = look_or_exit, .runtime.abandon = exit_on_abandon});
    pthread_t exiting;
    assert_int_equal(pthread_create(&exiting, NULL, run_marked, NULL), 0);
    assert_int_equal(pthread_join(exiting, NULL), 0);
    unload_program();
    return take_events();
}

TEST(a_thread_exits_from_a_finally_that_an_exception_runs) {
    assert_string_equal(run_in_thread("try { try { try { call { throw 1 } } finally { hook 1 } } "
                                      "finally_pad { hook 0 } } catch 0 { no }"),
                        "in-step in-step");
}

TEST(a_thread_exits_when_an_exception_is_abandoned) {
    assert_string_equal(run_in_thread("try { call { throw 1 } } fault { a }"), "a in-step");
}

/* ---- The signal of a thrown fault has returned, and cannot do so twice. ---- */

static void resume_interrupted_frame(uintptr_t unused) {
    (void)unused;
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    do {
        assert_int_equal(ju_step(&cursor), JU_OK);
        ju_get_frame(&cursor, &frame);
    } while (frame.pc_is_return);
    note(ju_resume(&cursor, NULL) == JU_ERR_UNSUPPORTED ? "refused" : "WRONG-STATUS");
}

TEST(a_filter_cannot_resume_the_fault) {
    check_program((program_options){.path = BY_SIGNAL, .hook = resume_interrupted_frame},
                  "try { throw 1 } filter 1 { hook 0 } { a }", "filter1 refused caught1 a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_model_accepts_a_plain_cxx_exception),
        cmocka_unit_test(exceptions_replace_one_another),
        cmocka_unit_test(a_catch_in_the_middle_of_a_recursion),
        cmocka_unit_test(a_catch_beyond_code_without_unwind_data),
        cmocka_unit_test(a_thread_exits_from_a_finally_that_an_exception_runs),
        cmocka_unit_test(a_thread_exits_when_an_exception_is_abandoned),
        cmocka_unit_test(a_filter_cannot_resume_the_fault),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
