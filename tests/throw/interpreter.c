/* Interpreter frames take part in both passes, in their place among generated frames. */
#include "tests/throw/harness.h"

#include <pthread.h>

/* One entry into the interpreter, which has an inner and an outer frame there. */
typedef struct activation {
    struct interpreted {
        const char *name;
        uintptr_t catches;
        struct activation *owner;
    } frames[2];
    jmp_buf loop;
} activation;

static program_entry *called_by_interpreter;

static bool next_frame(void *context, const ju_transition *record, ju_interpreter_frame *frame) {
    (void)context;
    struct interpreted *frames = ((activation *)record->data)->frames;
    if (frame->frame == &frames[1])
        return false;
    struct interpreted *next = &frames[frame->frame != NULL];
    *frame = (ju_interpreter_frame){
        .frame = next, .name = next->name, .offset = next->catches, .user_data = next};
    return true;
}

static bool catches(void *context, const ju_interpreter_frame *frame,
                    const ju_exception *exception) {
    (void)context;
    note("%s?", frame->name);
    return takes(((struct interpreted *)frame->frame)->catches, (uintptr_t)exception->object);
}

static void unwind(void *context, const ju_interpreter_frame *frame, const ju_exception *exception,
                   bool is_catcher) {
    (void)context;
    note("%s-%s%zu", frame->name, is_catcher ? "catches" : "unwinds", (size_t)exception->object);
    if (is_catcher)
        longjmp(((struct interpreted *)frame->frame)->owner->loop, 1);
}

static ju_runtime interpreter = {.next_interpreter_frame = next_frame,
                                 .interpreter_catches = catches,
                                 .interpreter_unwind = unwind};

/* The inner frame catches multiples of 2, and the outer one those of 3. */
static void interpret(void_function *body) {
    activation entry = {.frames = {{"inner", 2, &entry}, {"outer", 3, &entry}}};
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_INTERPRETER_ENTRY, 0);
    record.data = &entry;
    if (!setjmp(entry.loop))
        body();
    else
        note(ju_current_thread()->transitions == &record ? "resumed" : "WRONG-CHAIN");
    ju_pop_transition(ju_current_thread(), &record);
}

/* Hook 0 enters the interpreter, which calls the program again; this time hook 0 throws. */
static bool inside;
static uintptr_t thrown;
static ju_trace *trace;

static void throw_now(void) {
    ju_throw(&interpreter, (void *)thrown, trace);
}

static void enter_or_throw(uintptr_t number) {
    (void)number;
    if (inside)
        throw_now();
    inside = true;
    interpret(called_by_interpreter);
}

static void enter_and_throw(uintptr_t number) {
    (void)number;
    interpret(throw_now);
}

static const char *run(const char *text, void (*hook)(uintptr_t), uintptr_t exception) {
    ju_thread *thread;
    inside = false;
    thrown = exception;
    called_by_interpreter =
        load_program(parse_program(text), &(program_options){.runtime = interpreter, .hook = hook});
    assert_int_equal(ju_attach_thread(&interpreter, NULL, &thread), JU_OK);
    shadow_next_call((uintptr_t)called_by_interpreter);
    called_by_interpreter();
    assert_null(thread->transitions);
    ju_detach_thread(thread);
    unload_program();
    return take_events();
}

TEST(the_inner_frame_catches_after_newer_generated_cleanups) {
    assert_string_equal(run("try { hook 0 } finally { f }", enter_or_throw, 2),
                        "inner? f^1 inner-catches2 resumed f");
}

TEST(the_outer_frame_catches_after_the_inner_one_unwinds) {
    assert_string_equal(run("try { hook 0 } finally_pad { f }", enter_or_throw, 3),
                        "inner? outer? f^1 inner-unwinds3 outer-catches3 resumed f");
}

TEST(a_destructor_runs_on_the_way_to_an_interpreted_catch) {
    assert_string_equal(run("destructor { hook 0 } { d }", enter_or_throw, 2),
                        "inner? d^1 inner-catches2 resumed d");
}

TEST(both_frames_unwind_on_the_way_to_a_generated_catch) {
    assert_string_equal(
        run("try { try { hook 0 } finally { b } } filter 5 { a } { c }", enter_and_throw, 5),
        "inner? outer? filter5 a^1 inner-unwinds5 outer-unwinds5 b caught5 c");
}

TEST(frames_unwind_before_an_older_destructor) {
    assert_string_equal(run("try { destructor { hook 0 } { d } } catch 5 { }", enter_and_throw, 5),
                        "inner? outer? inner-unwinds5 outer-unwinds5 d caught5");
}

TEST(the_trace_has_the_interpreter_frames) {
    ju_trace_frame frames[16];
    ju_trace recorded = {.frames = frames, .capacity = 16};
    trace = &recorded;
    run("try { hook 0 } catch 5 { }", enter_and_throw, 5);
    trace = NULL;
    for (size_t i = 0; i < recorded.count; i++)
        if (frames[i].kind == JU_FRAME_INTERPRETER)
            note("bytecode%zu", (size_t)frames[i].pc.address);
        else if (frames[i].kind == JU_FRAME_METHOD)
            note("method");
    assert_string_equal(take_events(), "bytecode2 bytecode3 method");
}

static ju_transition *stale_record;

static void throw_under_stale_record(void) {
    *stale_record = (ju_transition){.previous = ju_current_thread()->transitions};
    ju_current_thread()->transitions = stale_record;
    throw_now();
}

static void enter_and_leave_stale_record(uintptr_t number) {
    (void)number;
    interpret(throw_under_stale_record);
}

static void *run_with_stale_record(void *unused) {
    (void)unused;
    return (void *)run("try { hook 0 } catch 0 { }", enter_and_leave_stale_record, 2);
}

/* As a longjmp out of a signal handler leaves it. The second throw goes by cached rules. */
TEST(a_stale_record_on_a_higher_stack_hides_no_interpreter_frame) {
    ju_transition on_first_stack;
    stale_record = &on_first_stack;
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        void *events;
        assert_int_equal(pthread_create(&thread, NULL, run_with_stale_record, NULL), 0);
        assert_int_equal(pthread_join(thread, &events), 0);
        assert_string_equal(events, "inner? inner-catches2 resumed");
    }
    stale_record = NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_inner_frame_catches_after_newer_generated_cleanups),
        cmocka_unit_test(the_outer_frame_catches_after_the_inner_one_unwinds),
        cmocka_unit_test(a_destructor_runs_on_the_way_to_an_interpreted_catch),
        cmocka_unit_test(both_frames_unwind_on_the_way_to_a_generated_catch),
        cmocka_unit_test(frames_unwind_before_an_older_destructor),
        cmocka_unit_test(the_trace_has_the_interpreter_frames),
        cmocka_unit_test(a_stale_record_on_a_higher_stack_hides_no_interpreter_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
