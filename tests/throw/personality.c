/* What is particular to C++ exceptions and forced unwinds. handlers.c has what they share. */
#include "tests/support/signal_frames.h"
#include "tests/throw/harness.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

static void note_idle(uintptr_t number) {
    (void)number;
    note(cxx_is_idle() ? "idle" : "busy");
}

static const program_options by_cxx = {.path = BY_CXX, .hook = note_idle};

TEST(the_exception_is_destroyed_before_a_generated_catch_runs) {
    check_program(by_cxx, "try { try { throw 1 } finally { hook 0 } } catch 0 { hook 0 }",
                  "busy caught1 idle");
}

TEST(a_replaced_exception_is_destroyed) {
    check_program(by_cxx, "try { try { throw 1 } fault { throw 2 } } catch 0 { hook 0 }",
                  "caught2 idle");
    check_program(by_cxx, "try { try { throw 1 } fault_pad { throw 2 } } catch 0 { hook 0 }",
                  "caught2 idle");
}

TEST(an_exception_swallowed_by_a_filter_is_destroyed) {
    check_program(by_cxx, "try { try { throw 1 } filter 1 { throw 2 } { no } } catch 0 { hook 0 }",
                  "filter1 caught1 idle");
}

TEST(cleanups_run_on_the_way_to_a_cxx_catch) {
    check_program(by_cxx,
                  "cxx_catch { try { try { try { hole 1 { throw 5 } } finally { a } } "
                  "finally { no } } fault_pad { b } } { hook 0 } hook 0",
                  "a b c++5 busy idle");
}

static uintptr_t call_catcher_with_int(const gen_function *catcher) {
    return gen_run(*catcher, (uintptr_t)cxx_throw_int, 42, 0) + 1000;
}

TEST(without_a_callback_a_catch_takes_its_type_info) {
    static const ju_runtime runtime = {.adopt = cxx_adopt_int};
    gen_function outer = write_catcher(&runtime, NULL);
    gen_function right = write_catcher(&runtime, cxx_int_type());
    gen_function wrong = write_catcher(&runtime, cxx_carrier_type());
    assert_int_equal(gen_run(outer, (uintptr_t)call_catcher_with_int, (uintptr_t)&right, 0), 1042);
    assert_int_equal(gen_run(outer, (uintptr_t)call_catcher_with_int, (uintptr_t)&wrong, 0), 42);
    assert_true(cxx_is_idle());
}

static uintptr_t call_catcher_with_derived(const gen_function *catcher) {
    return gen_run(*catcher, (uintptr_t)cxx_throw_derived, 0, 0) + 1000;
}

TEST(without_a_callback_a_catch_takes_a_derived_class) {
    gen_function base = write_catcher(NULL, cxx_base_type());
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)call_catcher_with_derived,
                             (uintptr_t)&base, 0),
                     1000);
    assert_true(cxx_is_idle());
}

TEST(without_adopt_a_catch_receives_no_dangling_object) {
    gen_function catcher = write_catcher(NULL, NULL);
    assert_int_equal(call_catcher_with_int(&catcher), 1000);
    assert_true(cxx_is_idle());
}

static bool describe_exception(void *context, const void *type, const ju_exception *exception) {
    note("%s %s %d %s %s", (const char *)context, (const char *)type,
         *(const int *)exception->object, exception->cxx_type == cxx_int_type() ? "int" : "other",
         exception->native && !exception->runtime ? "native" : "ours");
    return true;
}

TEST(the_runtime_matches_a_cxx_exception_once) {
    static const ju_runtime runtime = {.context = "context", .matches = describe_exception};
    gen_function catcher = write_catcher(&runtime, "type");
    assert_int_equal(call_catcher_with_int(&catcher), 1000);
    assert_string_equal(take_events(), "context type 42 int native");
}

static gen_function nesting_catcher;
static unsigned filter_runs;

static uintptr_t count_and_accept(void) {
    return ++filter_runs;
}

static void throw_deeper(uintptr_t depth) {
    if (depth)
        gen_run(nesting_catcher, depth - 1, 0, 0);
}

/* The finally of each throw starts the next, before that throw has reached its catch. */
TEST(a_filter_runs_once_however_many_exceptions_are_pending) {
    enum { PENDING = 40 };
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    gen_call1(g, gen_pointer(cxx_throw_int), gen_const(1));
    size_t end = g->size;
    gen_trap(g);
    size_t finally = gen_funclet(g, (gen_frame){0});
    gen_call1(g, gen_pointer(throw_deeper), gen_parent_slot(GEN_SLOT_ARGUMENT));
    gen_return(g, gen_const(0));
    ju_add_finally(g->builder, 0, end, finally, g->size);
    gen_function thrower = finish("thrower");

    gen_prologue(g, (gen_frame){0});
    gen_call1(g, gen_pointer(thrower.code), gen_argument(0));
    end = g->size;
    size_t handler = gen_handler_entry(g);
    gen_return(g, gen_const(0));
    size_t filter = gen_funclet(g, (gen_frame){0});
    gen_call0(g, gen_pointer(count_and_accept));
    gen_return(g, gen_result());
    ju_add_filter(g->builder, 0, end, handler, filter);
    nesting_catcher = finish("catcher");

    throw_deeper(PENDING);
    assert_int_equal(filter_runs, PENDING);
    assert_true(cxx_is_idle());
}

TEST(a_pad_without_an_end_destroys_the_exception_that_it_replaces) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.size = GEN_PAD_SLOTS * sizeof(uint64_t)});
    gen_call1(g, gen_pointer(cxx_throw), gen_const(1));
    size_t end = g->size;
    gen_trap(g);
    size_t pad = gen_handler_entry(g);
    gen_call1(g, gen_pointer(cxx_throw), gen_const(2));
    gen_end_pad(g, 0);
    gen_add_pad(g, JU_CLAUSE_FINALLY, 0, end, pad, 0, 0);
    gen_function replacer = finish("replacer");
    static const ju_runtime runtime = {.unwrap = cxx_unwrap};
    assert_int_equal(gen_run(write_catcher(&runtime, NULL), (uintptr_t)replacer.code, 0, 0), 2);
    assert_true(cxx_is_idle());
}

static gen_function catcher_in_filter;

static void throw_and_catch(uintptr_t object) {
    note("inner%zu", (size_t)gen_run(catcher_in_filter, (uintptr_t)cxx_throw, object, 0));
}

/* Runtimes throw one preallocated object for a null reference, or when memory runs out. */
TEST(a_filter_can_throw_and_catch_the_object_that_it_is_asked_about) {
    static const ju_runtime runtime = {.unwrap = cxx_unwrap};
    catcher_in_filter = write_catcher(&runtime, NULL);
    check_program(
        (program_options){.runtime.raise = cxx_raise, .hook = throw_and_catch},
        "try { cxx_miss { try { throw 3 } filter 2 { } { no } } } filter 3 { hook 3 } { a }",
        "filter3 filter3 inner3 caught3 a");
}

/* A stub that switches stacks has such rules. This one's CFA is just 32 bytes too low. */
TEST(a_frame_is_entered_with_its_sp_rather_than_its_callees_cfa) {
    if (ju_host_arch() != JU_ARCH_X86_64) {
        print_message("the stub is x86-64 code\n");
        skip();
    }
    gen *g = assembler;
    uint64_t target = (uintptr_t)cxx_throw;
    gen_bytes(g, "\x48\x83\xec\x38", 4); /* sub rsp, 56 */
    ju_cfi_def_cfa(g->builder, g->size, JU_X64_RSP, 32);
    ju_cfi_rule(g->builder, g->size, JU_X64_RIP, JU_RULE_OFFSET, 24);
    ju_cfi_rule(g->builder, g->size, JU_X64_RSP, JU_RULE_VAL_OFFSET, 32);
    gen_bytes(g, "\x48\xb8", 2); /* mov rax, target */
    gen_bytes(g, &target, sizeof target);
    gen_bytes(g, "\xff\xd0\x0f\x0b", 4); /* call rax; ud2 */
    program_options options = {.hook = (void (*)(uintptr_t))(uintptr_t)finish("stub").code};
    check_program(options, "try { try { hook 1 } finally { b } } filter 1 { a } { c }",
                  "filter1 a b caught1 c");
}

/* ---- A search is linear: the first filter makes a frame near the throw unreadable, and the last
 * restores it, so that a walk from the throw to any filter between them would fault. ---- */

enum { THROW_FROM_AFAR, PROTECT_FRAME, RESTORE_FRAME };

static char *distant_frame;

/* It saves every register, since a filter's are read from wherever they were last saved. */
static __attribute__((noinline)) void call_a_page_away(void (*callee)(void)) {
    __builtin_unwind_init();
    char *volatile room = __builtin_alloca(2 * (size_t)getpagesize());
    callee();
    room[0] = 0;
}

static void throw_one(void) {
    cxx_throw((void *)1);
}

static void throw_under_a_record(void) {
    ju_transition record;
    distant_frame = __builtin_frame_address(0);
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_NATIVE_CALL, 0);
    call_a_page_away(throw_one);
    ju_pop_transition(ju_current_thread(), &record);
}

/* A second frame, because ppc64le saves r2 at the far end of the one that makes the call. */
static void throw_from_a_page_away(void) {
    call_a_page_away(throw_under_a_record);
}

static void throw_or_protect(uintptr_t action) {
    size_t page = (size_t)getpagesize();
    if (action == THROW_FROM_AFAR)
        call_a_page_away(throw_from_a_page_away);
    else
        assert_int_equal(mprotect(distant_frame - (uintptr_t)distant_frame % page, page,
                                  action == PROTECT_FRAME ? PROT_NONE : PROT_READ | PROT_WRITE),
                         0);
}

TEST(filters_under_transition_records_do_not_each_walk_from_the_throw) {
    check_program((program_options){.hook = throw_or_protect},
                  "try { transition { try { transition { try { hook 0 } filter 2 { hook 1 } { no } "
                  "} } filter 2 { } { no } } } filter 1 { hook 2 } { a }",
                  "filter1 filter1 filter1 caught1 a");
}

/* ---- Forced unwinds ---- */

static const char forced_program[] =
    "try { try { destructor { try { try { try { try { try { hole 0 { hook 0 } } finally { no } } "
    "finally { a } } catch 0 { no } } fault_pad { b } } filter 1 { no } { no } } { c } } "
    "fault { d } } finally_pad { e } no";

static sem_t waiting;

static void exit_thread(uintptr_t number) {
    (void)number;
    pthread_exit(&waiting);
}

static void wait_for_cancellation(uintptr_t number) {
    (void)number;
    sem_post(&waiting);
    for (;;)
        pause();
}

static void *run_entry(void *entry) {
    shadow_next_call((uintptr_t)entry);
    ((program_entry *)(uintptr_t)entry)();
    return NULL;
}

static pthread_t start_forced_program(void (*hook)(uintptr_t)) {
    program_entry *entry =
        load_program(parse_program(forced_program), &(program_options){.hook = hook});
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_entry, (void *)(uintptr_t)entry), 0);
    return thread;
}

static void check_forced_end(pthread_t thread, void *expected) {
    void *result;
    assert_int_equal(pthread_join(thread, &result), 0);
    unload_program();
    assert_ptr_equal(result, expected);
    assert_string_equal(take_events(), "a b c d e");
}

TEST(pthread_exit_runs_only_cleanups) {
    check_forced_end(start_forced_program(exit_thread), &waiting);
}

TEST(cancellation_runs_only_cleanups) {
    if (!system_unwinder_crosses_signals()) {
        print_message(SYSTEM_STOPS_AT_SIGNALS);
        skip();
    }
    assert_int_equal(sem_init(&waiting, 0, 0), 0);
    pthread_t thread = start_forced_program(wait_for_cancellation);
    assert_int_equal(sem_wait(&waiting), 0);
    assert_int_equal(pthread_cancel(thread), 0);
    check_forced_end(thread, PTHREAD_CANCELED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_exception_is_destroyed_before_a_generated_catch_runs),
        cmocka_unit_test(a_replaced_exception_is_destroyed),
        cmocka_unit_test(an_exception_swallowed_by_a_filter_is_destroyed),
        cmocka_unit_test(cleanups_run_on_the_way_to_a_cxx_catch),
        cmocka_unit_test(without_a_callback_a_catch_takes_its_type_info),
        cmocka_unit_test(without_adopt_a_catch_receives_no_dangling_object),
        cmocka_unit_test(the_runtime_matches_a_cxx_exception_once),
        cmocka_unit_test(a_filter_runs_once_however_many_exceptions_are_pending),
        cmocka_unit_test(pthread_exit_runs_only_cleanups),
        cmocka_unit_test(cancellation_runs_only_cleanups),
        cmocka_unit_test(without_a_callback_a_catch_takes_a_derived_class),
        cmocka_unit_test(a_pad_without_an_end_destroys_the_exception_that_it_replaces),
        cmocka_unit_test(a_filter_can_throw_and_catch_the_object_that_it_is_asked_about),
        cmocka_unit_test(a_frame_is_entered_with_its_sp_rather_than_its_callees_cfa),
        cmocka_unit_test(filters_under_transition_records_do_not_each_walk_from_the_throw),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
