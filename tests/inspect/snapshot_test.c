/* Each rule of chains, on a real stack.
 *
 * A stack is built from a script, oldest frame first, and a snapshot is shown newest first: each
 * chain as its reason and its frames, with "~" for any run of native ones and "!" for no metadata.
 *   m  a method            x  one without user data       s  a stub
 *   p  a method that pushes a native-call record          f  a funclet of m, registered apart
 *   n  a native frame      E, C, S, I, N, T  one that pushes a record: see `markers`
 * Generated frames that follow one another call one another directly. */
#include "jitunwind/remote.h"
#include "jitunwind/snapshot.h"
#include "tests/inspect/suspend_target.h"

#include <link.h>
#include <string.h>

enum { BUFFER_SIZE = 64 << 10, SAVED_VALUE = 0x7700 };

static const char markers[] = "NEtTCSI"; /* by ju_transition_kind */
static const char generated[] = "mxspf";
static gen_function functions[sizeof generated - 1];

static char buffers[2][BUFFER_SIZE];
static ju_snapshot_options options;
static const ju_snapshot *taken;
static void (*at_leaf)(void);

/* Each frame is called with its place in this list of code addresses, and calls the next. */
typedef uintptr_t link_function(const uintptr_t *place);
static uintptr_t links[32];
static const char *script;
static volatile int keeps_frames;

static bool next_interpreted(void *context, const ju_transition *record, ju_interpreter_frame *f) {
    (void)context;
    (void)record;
    static char frames[2];
    if (f->frame == &frames[1])
        return false;
    f->name = f->frame ? "outer" : "inner";
    f->frame = &frames[f->frame != NULL];
    return true;
}

static const ju_runtime runtime = {.next_interpreter_frame = next_interpreted};

static uintptr_t call_next(const uintptr_t *place) {
    return ((link_function *)place[1])(place + 1) + (uintptr_t)keeps_frames;
}

/* AddressSanitizer would move the record off the stack. */
__attribute__((no_sanitize("address"))) static uintptr_t push_and_call(const uintptr_t *place) {
    ju_transition record;
    ptrdiff_t kind = strchr(markers, script[place - links]) - markers;
    ju_push_transition(ju_current_thread(), &record, (ju_transition_kind)kind, 0);
    ((link_function *)place[1])(place + 1);
    ju_pop_transition(ju_current_thread(), &record);
    return 0;
}

static uintptr_t reach_leaf(const uintptr_t *place) {
    (void)place;
    at_leaf();
    return (uintptr_t)keeps_frames;
}

static void run_script(const char *text, void (*leaf)(void)) {
    script = text;
    at_leaf = leaf;
    size_t count = 0;
    for (; text[count]; count++) {
        const char *function = strchr(generated, text[count]);
        links[count] = function             ? (uintptr_t)functions[function - generated].code
                       : text[count] == 'n' ? (uintptr_t)call_next
                                            : (uintptr_t)push_and_call;
    }
    links[count] = (uintptr_t)reach_leaf;
    ((link_function *)links[0])(links);
}

static gen_function write_link(char letter) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.size = 128, .saved = 3});
    gen_move(g, gen_saved(0), gen_const(SAVED_VALUE + letter));
    if (letter == 'p') {
        gen_call0(g, gen_pointer(ju_current_thread));
        gen_move(g, gen_saved(1), gen_result());
        gen_operand push[] = {gen_saved(1), gen_slot_address(2),
                              gen_const(JU_TRANSITION_NATIVE_CALL), gen_const(0)};
        gen_call(g, gen_pointer(ju_push_transition), push, 4);
    }
    gen_add(g, gen_slot(0), gen_argument(0), sizeof(uintptr_t));
    gen_load(g, gen_slot(1), gen_slot(0));
    gen_call1(g, gen_slot(1), gen_slot(0));
    if (letter == 'p')
        gen_call2(g, gen_pointer(ju_pop_transition), gen_saved(1), gen_slot_address(2));
    gen_return(g, gen_const(0));
    if (letter == 's')
        ju_set_kind(g->builder, JU_FUNCTION_TRAMPOLINE, 0);
    else if (letter == 'f')
        ju_set_kind(g->builder, JU_FUNCTION_FUNCLET, functions[0].handle);
    if (letter != 'x' && letter != 's')
        ju_set_user_data(g->builder, functions);
    return finish((char[]){letter, 0});
}

static void note_frame(const ju_snapshot_frame *frame) {
    const ju_snapshot_frame *callee = ju_frame_callee(frame);
    ju_function function;
    if (frame->frame.kind == JU_FRAME_TRANSITION)
        note("%c", markers[frame->frame.transition_kind]);
    else if (frame->frame.kind == JU_FRAME_INTERPRETER)
        note("%s", frame->frame.interpreter.name);
    else if (ju_lookup_id(frame->frame.function, &function))
        note("%s%s%s", function.name, frame->lacks_metadata ? "!" : "",
             frame->frame.kind == JU_FRAME_FUNCLET ? "'" : "");
    else if (!callee || callee->frame.kind == JU_FRAME_TRANSITION)
        note("~");
}

/* Also checks what holds of every snapshot. */
static void note_snapshot(const ju_snapshot *snapshot) {
    static const char *const reasons[] = {"start", "managed", "native",  "eval",
                                          "init",  "filter",  "security"};
    const ju_snapshot_frame *expected = snapshot->frames;
    const ju_chain *callee = NULL;
    for (const ju_chain *chain = ju_active_chain(snapshot); chain; chain = ju_chain_caller(chain)) {
        note("%s:", reasons[chain->reason]);
        assert_ptr_equal(ju_chain_callee(chain), callee);
        assert_true(chain->stack_start <= chain->stack_end);
        assert_true(!callee || callee->stack_end <= chain->stack_start);
        for (const ju_snapshot_frame *frame = chain->frame_count ? chain->frames : NULL; frame;
             frame = ju_frame_caller(frame)) {
            assert_ptr_equal(frame, expected++);
            assert_ptr_equal(frame->chain, chain);
            uint64_t address = frame->frame.transition_address;
            if (!address)
                address = frame->frame.cfa ? frame->frame.cfa : frame->frame.sp;
            assert_in_range(address, chain->stack_start, chain->stack_end);
            note_frame(frame);
        }
        callee = chain;
    }
    assert_ptr_equal(callee, &snapshot->chains[snapshot->chain_count - 1]);
    assert_ptr_equal(expected, snapshot->frames + snapshot->frame_count);
}

static const ju_snapshot *take_from(const ju_cursor *cursor, char *buffer) {
    const ju_snapshot *snapshot;
    assert_int_equal(ju_take_snapshot(cursor, &options, buffer, BUFFER_SIZE, &snapshot), JU_OK);
    return snapshot;
}

static void take_here(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    taken = take_from(&cursor, buffers[0]);
    note_snapshot(taken);
}

static void check_with(ju_snapshot_options chosen, const char *text, const char *expected) {
    options = chosen;
    run_script(text, take_here);
    options = (ju_snapshot_options){0};
    assert_string_equal(take_events(), expected);
}

static void check(const char *text, const char *expected) {
    check_with((ju_snapshot_options){0}, text, expected);
}

TEST(a_native_stack_is_just_the_thread_start) {
    check("nn", "start: ~");
}

TEST(managed_and_unmanaged_chains_alternate) {
    check("mmnnm", "native: ~ managed: m native: ~ managed: m m start: ~");
    for (size_t i = 0; i < taken->chain_count; i++) {
        const ju_chain *chain = &taken->chains[i];
        assert_int_equal(chain->is_managed, i % 2);
        assert_int_equal(chain->stack_start, chain->frames[0].frame.sp);
        assert_true(!i || chain[-1].stack_end == chain->stack_start);
    }
    assert_in_range((uintptr_t)__builtin_frame_address(0), taken->chains[4].stack_start,
                    taken->chains[4].stack_end);
}

TEST(a_chain_has_the_registers_of_its_leaf) {
    check("mnx", "native: ~ managed: x! native: ~ managed: m start: ~");
    ju_reg reg = gen_saved_register(assembler, 0);
    for (size_t i = 1; i <= 3; i += 2) {
        const ju_chain *chain = &taken->chains[i];
        assert_true(chain->known[reg / 64] >> reg % 64 & 1);
        assert_int_equal(chain->registers.value[reg], SAVED_VALUE + (i == 1 ? 'x' : 'm'));
        assert_int_equal(chain->registers.pc, chain->frames[0].frame.pc);
    }
}

TEST(markers_are_merged_by_address) {
    check("pnp", "native: ~ managed: N p native: ~ managed: N p start: ~");
    check("mNn", "native: ~ N ~ managed: m start: ~");
}

TEST(a_call_to_native_code_with_no_frames_makes_no_chain) {
    check("pm", "native: ~ managed: m N p start: ~");
}

/* As a native leaf is on the CPUs whose calls push nothing. */
static void take_in_frameless_code(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    for (ju_frame frame = {0}; !frame.function; ju_get_frame(&cursor, &frame))
        assert_int_equal(ju_step(&cursor), JU_OK);
    ju_registers registers = {.pc = (uintptr_t)&keeps_frames};
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        ju_get_register(&cursor, reg, &registers.value[reg]);
    ju_cursor_init_registers(&cursor, &registers, false);
    note_snapshot(take_from(&cursor, buffers[0]));
}

TEST(an_unmanaged_chain_with_an_empty_range_is_dropped) {
    run_script("p", take_in_frameless_code);
    assert_string_equal(take_events(), "managed: N p start: ~");
}

TEST(class_initialisers_and_security_checks_give_their_reasons) {
    check("mCm", "native: ~ init: m C native: ~ managed: m start: ~");
    check("mSm", "native: ~ security: m S native: ~ managed: m start: ~");
    check("mCn", "init: ~ C native: ~ managed: m start: ~");
    check("Cm", "native: ~ init: m C start: ~");
}

TEST(native_code_that_only_leads_into_an_evaluation_is_dropped) {
    check("mnEnm", "native: ~ eval: m E managed: m start: ~");
    check("mE", "eval: E managed: m start: ~");
    check("Em", "native: ~ eval: m E start: ~");
}

TEST(native_code_that_only_leads_into_an_internal_transition_is_dropped) {
    check("mnInm", "native: ~ managed: m I m start: ~");
    check("mIn", "managed: I m start: ~");
}

TEST(native_code_that_the_program_called_is_kept) {
    check("pnEm", "native: ~ eval: m E native: ~ managed: N p start: ~");
    check("mNIm", "native: ~ managed: m I native: ~ N ~ managed: m start: ~");
}

TEST(a_waiting_threads_leaf_is_dropped_on_request) {
    ju_snapshot_options waiting = {.is_waiting = true};
    check_with(waiting, "mnmn", "managed: m native: ~ managed: m start: ~");
    assert_int_equal(ju_active_frame(taken)->frame.function, functions[0].handle);
    check_with(waiting, "n", "start: ~");
}

TEST(interpreter_frames_are_managed) {
    check("mTm", "native: ~ managed: m T inner outer native: ~ managed: m start: ~");
}

TEST(stubs_can_be_hidden) {
    check("msmnsn", "native: ~ managed: s native: ~ managed: m s m start: ~");
    check_with((ju_snapshot_options){.hide_stubs = true}, "msmnsn",
               "native: ~ managed: m m start: ~");
}

static bool is_named(void *name, const ju_function *function) {
    return !strcmp(function->name, name);
}

TEST(methods_without_metadata_are_marked) {
    check("mx", "native: ~ managed: x! m start: ~");
    assert_ptr_equal(taken->chains[1].frames[1].user_data, functions);
    assert_int_equal(taken->chains[1].frames[1].offset + 1,
                     taken->chains[1].frames[1].frame.pc - (uintptr_t)functions[0].code);
    check_with((ju_snapshot_options){.has_metadata = is_named, .context = "x"}, "msx",
               "native: ~ managed: x s m! start: ~");
}

TEST(frames_between_a_funclet_and_its_parent_are_skipped) {
    check("xmxnCfx", "native: ~ managed: x! f' m x! start: ~");
}

TEST(nothing_is_skipped_for_a_funclet_whose_parent_is_absent) {
    check("xnf", "native: ~ managed: f' native: ~ managed: x! start: ~");
}

static void take_in_program(uintptr_t number) {
    (void)number;
    take_here();
}

static bool always(void *context, const ju_function *function) {
    (void)context;
    (void)function;
    return true;
}

static void check_handler(const char *text, const char *expected) {
    options.has_metadata = always;
    ju_detach_thread(ju_current_thread()); /* the program attaches its own */
    for (throw_path path = BY_DISPATCHER; path <= BY_SIGNAL; path++)
        check_program((program_options){.path = path, .hook = take_in_program}, text, expected);
    assert_int_equal(ju_attach_thread(&runtime, NULL, NULL), JU_OK);
    options.has_metadata = NULL;
}

TEST(a_finally_is_followed_by_its_parent) {
    check_handler("try { call { try { call { throw 1 } } finally { hook 0 } } } catch 0 { }",
                  "native: ~ managed: f1' f1 f0 start: ~ caught1");
}

TEST(a_running_filter_has_a_chain_of_its_own) {
    check_handler("call { try { transition { throw 1 } } filter 1 { call { hook 0 } } { } }",
                  "filter1 native: ~ filter: f4 f1' managed: f1 f0 start: ~ caught1");
}

/* guarded(1) calls guarded(0) within its try, which throws from outside it. */
static gen_function write_recursive_filter(void) {
    gen *g = assembler;
    gen_label entry = gen_new_label(g);
    gen_label inner = gen_new_label(g);
    gen_bind(g, entry);
    gen_prologue(g, (gen_frame){0});
    gen_jump_if_zero(g, gen_argument(0), inner);
    size_t start = g->size;
    gen_call_label(g, entry, (gen_operand[]){gen_const(0)}, 1);
    size_t end = g->size;
    gen_bind(g, inner);
    gen_call3(g, gen_pointer(ju_throw), gen_const(0), gen_const(1), gen_const(0));
    size_t handler = gen_handler_entry(g);
    gen_return(g, gen_const(0));
    size_t filter = gen_funclet(g, (gen_frame){0});
    gen_call0(g, gen_pointer(take_here));
    gen_return(g, gen_const(1));
    ju_add_filter(g->builder, start, end, handler, filter);
    return finish("r");
}

TEST(a_filters_parent_is_told_from_newer_frames_of_its_function) {
    gen_run(write_recursive_filter(), 1, 0, 0);
    assert_string_equal(take_events(), "native: ~ filter: r!' managed: r! start: ~");
}

static void compare_two_walks(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    const ju_snapshot *first = take_from(&cursor, buffers[0]);
    ju_cursor_init(&cursor);
    const ju_snapshot *second = take_from(&cursor, buffers[1]);
    assert_int_equal(first->frame_count, second->frame_count);
    assert_int_not_equal(first->frames[0].frame.pc, second->frames[0].frame.pc);
    for (size_t i = 0; i < first->frame_count; i++)
        for (size_t j = 0; j < first->frame_count; j++)
            assert_int_equal(ju_same_frame(&first->frames[i], &second->frames[j]), i == j);
}

TEST(a_frame_is_the_same_as_itself_in_another_walk_and_no_other) {
    run_script("mmpnTCm", compare_two_walks);
}

TEST(another_function_at_the_same_depth_is_another_frame) {
    static const char *const scripts[] = {"mm", "mx"};
    ju_snapshot_frame seen[2][2];
    for (volatile size_t i = 0; i < 2; i++) {
        run_script(scripts[i], take_here);
        memcpy(seen[i], taken->chains[1].frames, sizeof seen[i]);
    }
    take_events();
    assert_int_equal(seen[0][0].frame.cfa, seen[1][0].frame.cfa);
    assert_false(ju_same_frame(&seen[0][0], &seen[1][0]));
    assert_true(ju_same_frame(&seen[0][1], &seen[1][1]));
}

static void try_every_size(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    const ju_snapshot *whole = take_from(&cursor, buffers[0]);
    size_t least = ju_snapshot_size(0, 1);
    size_t enough = ju_snapshot_size(whole->frame_count, whole->chain_count);
    for (size_t size = least - 1; size <= enough; size += size + 37 > enough ? 1 : 37) {
        const ju_snapshot *part;
        char *buffer = test_malloc(size + 1); /* which checks its bounds */
        ju_status status = ju_take_snapshot(&cursor, NULL, buffer + 1, size, &part);
        if (size < least) {
            assert_int_equal(status, JU_ERR_ARGUMENT);
            assert_null(part);
        } else {
            assert_int_equal(status, part->frame_count < whole->frame_count ? JU_ERR_LIMIT : JU_OK);
            assert_true(size < enough || status == JU_OK);
            note_snapshot(part);
            take_events();
            for (size_t i = 0; i < part->frame_count; i++)
                assert_int_equal(part->frames[i].frame.pc, whole->frames[i].frame.pc);
        }
        test_free(buffer);
    }
}

TEST(a_small_buffer_gives_the_newest_frames) {
    run_script("mnpCm", try_every_size);
    assert_int_equal(ju_snapshot_size(SIZE_MAX / 2, 1), SIZE_MAX);
}

TEST(a_failed_walk_still_ends_in_the_thread_start) {
    ju_cursor cursor;
    ju_cursor_init_registers(&cursor, &(ju_registers){.pc = 64}, false);
    assert_int_not_equal(ju_take_snapshot(&cursor, NULL, buffers[0], BUFFER_SIZE, &taken), JU_OK);
    assert_int_equal(taken->chain_count, 2);
    assert_int_equal(taken->chains[1].reason, JU_CHAIN_THREAD_START);
    assert_int_equal(taken->chains[1].frame_count, 0);
}

static void assert_frames_have_cursors(const ju_snapshot *snapshot) {
    assert_false(ju_snapshot_is_stale(snapshot));
    for (size_t i = 0; i < snapshot->frame_count; i++) {
        ju_cursor cursor;
        ju_frame frame;
        assert_int_equal(ju_cursor_init_frame(&cursor, &snapshot->frames[i]), JU_OK);
        ju_get_frame(&cursor, &frame);
        assert_int_equal(frame.kind, snapshot->frames[i].frame.kind);
        assert_int_equal(frame.cfa, snapshot->frames[i].frame.cfa);
    }
}

static void assert_stale(const ju_snapshot *snapshot) {
    ju_cursor cursor;
    assert_true(ju_snapshot_is_stale(snapshot));
    assert_int_equal(ju_cursor_init_frame(&cursor, ju_active_frame(snapshot)), JU_ERR_STALE);
}

static void use_and_expire(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    const ju_snapshot *snapshot = take_from(&cursor, buffers[0]);
    assert_frames_have_cursors(snapshot);
    ju_expire_snapshot(snapshot);
    assert_stale(snapshot);
}

TEST(the_callers_own_snapshot_gives_cursors_until_it_expires) {
    run_script("pnEmnfT", use_and_expire);
}

static void park_current(void) {
    park(ju_current_thread()->user_data);
}

static void park_in_script(target *t) {
    (void)t;
    run_script("mCpT", park_current);
}

TEST(a_suspended_threads_snapshot_goes_stale_when_it_resumes) {
    target t = {.body = park_in_script, .is_attached = true, .runtime = &runtime};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t);
    ju_cursor cursor;
    assert_int_equal(ju_cursor_init_suspended(&cursor, &suspension), JU_OK);
    const ju_snapshot *snapshot;
    ju_status status = ju_take_snapshot(&cursor, NULL, buffers[0], BUFFER_SIZE, &snapshot);
    assert_true(is_whole_walk(status, snapshot->frames[snapshot->frame_count - 1].frame.pc));
    assert_frames_have_cursors(snapshot);
    resume_target(&suspension);
    assert_stale(snapshot);

    suspension = suspend_target(&t);
    assert_stale(snapshot);
    resume_target(&suspension);
    finish_target(&t);
    assert_int_equal(ju_take_snapshot(&cursor, NULL, buffers[1], BUFFER_SIZE, &taken),
                     JU_ERR_STALE);
    note_snapshot(snapshot);
#define CHAINS "native: ~ managed: T inner outer native: ~ init: N p C native: ~ managed: m "
    assert_string_equal(take_events(), status ? CHAINS "native: ~ start:" : CHAINS "start: ~");
}

__attribute__((no_sanitize("address", "thread"))) static bool
read_own_memory(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    for (size_t i = 0; i < size; i++)
        ((char *)buffer)[i] = ((const volatile char *)(uintptr_t)address)[i];
    return true;
}

static int add_own_module(struct dl_phdr_info *info, size_t size, void *remote) {
    (void)size;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++)
        if (header->p_type == PT_LOAD && !header->p_offset)
            ju_remote_add_module(remote, info->dlpi_addr + header->p_vaddr, info->dlpi_name);
    return 0;
}

static void take_as_another_process(void) {
    ju_remote *remote;
    assert_int_equal(
        ju_remote_new(JU_ARCH_HOST, &(ju_accessors){.read_memory = read_own_memory}, &remote),
        JU_OK);
    ju_remote_set_caching(remote, false); /* so that it reads only what is there */
    dl_iterate_phdr(add_own_module, remote);
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    ju_get_frame(&cursor, &frame);
    ju_remote_registers start = {.registers.pc = frame.pc, .pc_is_return = true};
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        ju_get_register(&cursor, reg, &start.registers.value[reg]);
    ju_remote_thread thread = {.transitions = (uintptr_t)ju_current_thread()->transitions};
    ju_remote_cursor_init_registers(remote, &cursor, &start, &thread);
    note_snapshot(take_from(&cursor, buffers[0]));
    ju_remote_free(remote);
}

TEST(a_remote_cursor_gives_the_same_chains) {
    const char *expected = "native: ~ init: f' m x! C native: ~ managed: N p start: ~";
    check("pCxmnxf", expected);
    run_script("pCxmnxf", take_as_another_process);
    assert_string_equal(take_events(), expected);
}

static int set_up(void **state) {
    int failed = prepare_suspension(state) || ju_attach_thread(&runtime, NULL, NULL);
    for (size_t i = 0; generated[i]; i++)
        functions[i] = write_link(generated[i]);
    return failed;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_native_stack_is_just_the_thread_start),
        cmocka_unit_test(managed_and_unmanaged_chains_alternate),
        cmocka_unit_test(a_chain_has_the_registers_of_its_leaf),
        cmocka_unit_test(markers_are_merged_by_address),
        cmocka_unit_test(a_call_to_native_code_with_no_frames_makes_no_chain),
        cmocka_unit_test(an_unmanaged_chain_with_an_empty_range_is_dropped),
        cmocka_unit_test(class_initialisers_and_security_checks_give_their_reasons),
        cmocka_unit_test(native_code_that_only_leads_into_an_evaluation_is_dropped),
        cmocka_unit_test(native_code_that_only_leads_into_an_internal_transition_is_dropped),
        cmocka_unit_test(native_code_that_the_program_called_is_kept),
        cmocka_unit_test(a_waiting_threads_leaf_is_dropped_on_request),
        cmocka_unit_test(interpreter_frames_are_managed),
        cmocka_unit_test(stubs_can_be_hidden),
        cmocka_unit_test(methods_without_metadata_are_marked),
        cmocka_unit_test(frames_between_a_funclet_and_its_parent_are_skipped),
        cmocka_unit_test(nothing_is_skipped_for_a_funclet_whose_parent_is_absent),
        cmocka_unit_test(a_finally_is_followed_by_its_parent),
        cmocka_unit_test(a_running_filter_has_a_chain_of_its_own),
        cmocka_unit_test(a_filters_parent_is_told_from_newer_frames_of_its_function),
        cmocka_unit_test(a_frame_is_the_same_as_itself_in_another_walk_and_no_other),
        cmocka_unit_test(another_function_at_the_same_depth_is_another_frame),
        cmocka_unit_test(a_small_buffer_gives_the_newest_frames),
        cmocka_unit_test(a_failed_walk_still_ends_in_the_thread_start),
        cmocka_unit_test(the_callers_own_snapshot_gives_cursors_until_it_expires),
        cmocka_unit_test(a_suspended_threads_snapshot_goes_stale_when_it_resumes),
        cmocka_unit_test(a_remote_cursor_gives_the_same_chains),
    };
    return cmocka_run_group_tests(tests, set_up, close_assembler);
}
