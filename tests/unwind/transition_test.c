/* Transition records and interpreter frames among the real ones. */
#include "tests/unwind/walks.h"

#include <stdio.h>
#include <string.h>

static ju_thread *thread;
static char seen[512];
static ju_status walk_end;

/* Generated functions by name, markers as <tag>, interpreter frames as their name; no native ones.
 */
static NOINLINE uintptr_t describe_stack(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    size_t length = 0;
    seen[0] = '\0';
    do {
        ju_frame frame = frame_of(&cursor);
        ju_function function;
        char *next = seen + length;
        if (frame.kind == JU_FRAME_TRANSITION)
            length += (size_t)snprintf(next, sizeof seen - length, "<%d> ", frame.transition_tag);
        else if (frame.kind == JU_FRAME_INTERPRETER)
            length += (size_t)snprintf(next, sizeof seen - length, "%s ", frame.interpreter.name);
        else if (ju_lookup_id(frame.function, &function))
            length += (size_t)snprintf(next, sizeof seen - length, "%s ", function.name);
        assert_true(length < sizeof seen);
    } while ((walk_end = ju_step(&cursor)) == JU_OK);
    return unused;
}

/* A record's data is the names of its frames, ended by NULL. */
static bool next_interpreter_frame(void *context, const ju_transition *record,
                                   ju_interpreter_frame *frame) {
    (void)context;
    char **name = frame->frame ? (char **)frame->frame + 1 : (char **)record->data;
    frame->frame = (void *)name;
    frame->name = *name;
    return *name;
}

static int attach(void **state) {
    static const ju_runtime runtime = {.next_interpreter_frame = next_interpreter_frame};
    return open_assembler(state) || ju_attach_thread(&runtime, NULL, &thread);
}

static int detach(void **state) {
    ju_detach_thread(thread);
    return close_assembler(state);
}

/* f(callback, argument), which pushes a record around its call, word by word as a JIT would. */
static gen_function write_pusher(const char *name, unsigned tag, gen_frame frame) {
    enum { PREVIOUS, KIND, PC, SP, FP };
    gen_arena next = code_arena;
    uint8_t *code = gen_arena_take(&next, 1);
    static uintptr_t return_addresses[16];
    uintptr_t *return_address = &return_addresses[tag];
    frame.size = sizeof(ju_transition);
    gen_prologue(assembler, frame);
    gen_load(assembler, gen_slot(PREVIOUS), gen_pointer(thread));
    gen_move(assembler, gen_slot(KIND), gen_const(JU_TRANSITION_NATIVE_CALL | tag << 16));
    gen_load(assembler, gen_slot(PC), gen_pointer(return_address));
    gen_move(assembler, gen_slot(SP), gen_sp());
    gen_move(assembler, gen_slot(FP), gen_const(0));
    gen_store(assembler, gen_pointer(thread), gen_slot_address(PREVIOUS));
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    *return_address = (uintptr_t)code + assembler->size;
    gen_store(assembler, gen_pointer(thread), gen_slot(PREVIOUS));
    gen_return(assembler, gen_const(0));
    gen_function function = finish(name);
    assert_ptr_equal(function.code, code);
    return function;
}

static const gen_frame saving_all = {.saved = GEN_ALL};
static gen_function unknown;

static uintptr_t through_unknown(uintptr_t callback) {
    return gen_run(unknown, callback, 0, 0) + 1;
}

static void write_unknown(void) {
    gen_write_caller(assembler, saving_all);
    unknown = gen_place(assembler, &code_arena);
    ju_builder_reset(assembler->builder);
}

static uintptr_t count_real_frames(uintptr_t unused) {
    void *pcs[MOST_FRAMES];
    describe_stack(unused);
    size_t count = ju_backtrace(pcs, MOST_FRAMES);
    assert_int_equal(ju_backtrace(pcs, MOST_FRAMES), count);
    return count;
}

TEST(without_a_record_a_walk_is_lost_in_code_that_has_no_rules) {
    write_unknown();
    gen_run(finish_caller("plain", saving_all), (uintptr_t)through_unknown,
            (uintptr_t)describe_stack, 0);
    assert_string_equal(seen, "");
    assert_int_equal(walk_end, JU_ERR_NO_UNWIND_INFO);
}

static size_t frames_counted;

static uintptr_t note_frame_count(uintptr_t unused) {
    frames_counted = count_real_frames(unused);
    return 0;
}

TEST(a_record_carries_a_walk_over_it) {
    write_unknown();
    size_t here = count_real_frames(0);
    gen_run(write_pusher("wrapper", 1, saving_all), (uintptr_t)through_unknown,
            (uintptr_t)note_frame_count, 0);
    assert_string_equal(seen, "<1> wrapper ");
    assert_int_equal(walk_end, JU_END);
    assert_int_equal(frames_counted, here + 3); /* the wrapper, the lost frame, and a callback */
    assert_null(thread->transitions);
}

static gen_function inner_pusher;

static uintptr_t call_inner_pusher(uintptr_t unused) {
    return gen_run(inner_pusher, (uintptr_t)describe_stack, 0, 0) + unused;
}

/* A record must be on the real stack, where AddressSanitizer might not put a local. */
__attribute__((no_sanitize("address"))) static uintptr_t interpret(uintptr_t callback) {
    static char *names[] = {"top", "bottom", NULL};
    ju_transition entry = {.data = (void *)&names[2]};
    ju_transition exit = {.data = (void *)names};
    ju_push_transition(thread, &entry, JU_TRANSITION_INTERPRETER_ENTRY, 7);
    ju_push_transition(thread, &exit, JU_TRANSITION_INTERPRETER_EXIT, 8);
    ((uintptr_t (*)(uintptr_t))callback)(0);
    ju_pop_transition(thread, &entry);
    return 0;
}

TEST(markers_and_interpreter_frames_come_in_order_among_real_ones) {
    inner_pusher = write_pusher("inner", 2, saving_all);
    gen_run(write_pusher("outer", 3, saving_all), (uintptr_t)interpret,
            (uintptr_t)call_inner_pusher, 0);
    assert_string_equal(seen, "<2> inner <8> top bottom <7> <3> outer ");
    assert_int_equal(walk_end, JU_END);
}

/* As a longjmp leaves one: far enough down that the walk itself does not overwrite it. */
__attribute__((no_sanitize("address"))) static NOINLINE void leave_stale_record(void) {
    struct {
        ju_transition record;
        char above[64 << 10];
    } frame;
    ju_push_transition(thread, &frame.record, JU_TRANSITION_DEBUGGER_INVOKE, 9);
}

static uintptr_t describe_with_stale_record(uintptr_t unused) {
    leave_stale_record();
    assert_int_equal(thread->transitions->tag, 9);
    return describe_stack(unused) + 1;
}

TEST(a_stale_record_is_dropped) {
    gen_run(write_pusher("live", 4, saving_all), (uintptr_t)describe_with_stale_record, 0, 0);
    assert_string_equal(seen, "<4> live ");
}

static uintptr_t describe_with_next_record(uintptr_t next) {
    ju_transition *record = thread->transitions;
    record->previous = next ? (ju_transition *)next : record;
    describe_stack(0);
    record->previous = NULL;
    return 0;
}

TEST(a_chain_that_loops_or_is_unreadable_ends) {
    gen_function pusher = write_pusher("once", 5, saving_all);
    for (uintptr_t next = 0; next <= 64; next += 64) {
        gen_run(pusher, (uintptr_t)describe_with_next_record, next, 0);
        assert_string_equal(seen, "<5> once ");
        assert_int_equal(walk_end, JU_END);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_record_a_walk_is_lost_in_code_that_has_no_rules),
        cmocka_unit_test(a_record_carries_a_walk_over_it),
        cmocka_unit_test(markers_and_interpreter_frames_come_in_order_among_real_ones),
        cmocka_unit_test(a_stale_record_is_dropped),
        cmocka_unit_test(a_chain_that_loops_or_is_unreadable_ends),
    };
    return cmocka_run_group_tests(tests, attach, detach);
}
