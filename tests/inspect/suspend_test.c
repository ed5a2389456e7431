/* Suspending a thread: what can be seen and changed, and each way in which it can fail. */
#include "base/compiler.h"
#include "base/lock.h"
#include "tests/inspect/suspend_target.h"

#include <errno.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

enum { CHAIN = 5, MOST_FRAMES = 64, SHORT_WAIT_MS = 20, SIDE_STACK_SIZE = 1 << 20 };

typedef struct seen_stack {
    ju_frame frames[MOST_FRAMES];
    size_t count;
} seen_stack;

static gen_function chain[CHAIN];
static _Alignas(16) char side_stack[SIDE_STACK_SIZE];

static ju_cursor cursor_of(const ju_suspension *suspension) {
    ju_cursor cursor;
    assert_int_equal(ju_cursor_init_suspended(&cursor, suspension), JU_OK);
    return cursor;
}

static seen_stack walk_to_end(const ju_suspension *suspension) {
    ju_cursor cursor = cursor_of(suspension);
    seen_stack seen = {0};
    ju_status status = JU_OK;
    for (; !status && seen.count < MOST_FRAMES; status = ju_step(&cursor))
        ju_get_frame(&cursor, &seen.frames[seen.count++]);
    assert_true(status && is_whole_walk(status, seen.frames[seen.count - 1].pc));
    return seen;
}

static size_t count_kind(const seen_stack *seen, ju_frame_kind kind) {
    size_t count = 0;
    for (size_t i = 0; i < seen->count; i++)
        count += seen->frames[i].kind == kind;
    return count;
}

static void assert_refused(ju_thread_id id, unsigned timeout_ms, ju_status expected) {
    ju_suspension suspension = {.is_valid = true};
    ju_cursor cursor;
    errno = EDOM;
    ju_status status = ju_suspend_thread(id, timeout_ms, &suspension);
    assert_int_equal(errno, EDOM);
    assert_int_equal(status, expected);
    assert_false(suspension.is_valid);
    assert_int_equal(ju_cursor_init_suspended(&cursor, &suspension), JU_ERR_STALE);
    assert_int_equal(ju_resume_thread(&suspension), JU_ERR_STALE);
}

static void park_under_chain(target *t) {
    gen_run(chain[0], (uintptr_t)park, (uintptr_t)t, 0);
}

static void assert_chain_is_walked(target *t) {
    ju_suspension suspension = suspend_target(t);
    seen_stack seen = walk_to_end(&suspension);
    resume_target(&suspension);
    assert_int_equal(count_kind(&seen, JU_FRAME_METHOD), CHAIN);
}

static uintptr_t own_trace[MOST_FRAMES];
static size_t own_depth;

static _Unwind_Reason_Code note_own_frame(struct _Unwind_Context *context, void *unused) {
    (void)unused;
    own_trace[own_depth] = _Unwind_GetIP(context);
    if (!own_trace[own_depth])
        return _URC_END_OF_STACK;
    own_depth++;
    return own_depth < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void trace_and_park(target *t) {
    _Unwind_Backtrace(note_own_frame, NULL);
    park(t);
}

static void trace_under_chain(target *t) {
    gen_run(chain[0], (uintptr_t)trace_and_park, (uintptr_t)t, 0);
}

TEST(a_thread_that_never_attached_is_walked_as_libgcc_walks_it) {
    target t = {.body = trace_under_chain};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t);
    assert_null(suspension.thread);
    seen_stack seen = walk_to_end(&suspension);
    size_t ours = 0;
    size_t theirs = 0;
    assert_false(seen.frames[0].pc_is_return);
    while (ours < seen.count && !seen.frames[ours].function)
        ours++;
    while (theirs < own_depth && own_trace[theirs] != seen.frames[ours].pc)
        theirs++;
    assert_true(own_depth - theirs > CHAIN);
    assert_int_equal(seen.count - ours, own_depth - theirs);
    while (ours < seen.count)
        assert_int_equal(seen.frames[ours++].pc, own_trace[theirs++]);
    resume_target(&suspension);
    finish_target(&t);
}

static void park_in_transition(target *t) {
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_INTERNAL, 77);
    park_under_chain(t);
    ju_pop_transition(ju_current_thread(), &record);
}

TEST(the_state_has_the_targets_transitions_and_user_data) {
    target t = {.body = park_in_transition, .is_attached = true};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t);
    assert_ptr_equal(suspension.thread->user_data, &t);
    assert_int_equal(suspension.thread->transitions->tag, 77);
    seen_stack seen = walk_to_end(&suspension);
    assert_int_equal(count_kind(&seen, JU_FRAME_TRANSITION), 1);
    resume_target(&suspension);
    finish_target(&t);
}

TEST(a_thread_stands_still_until_it_is_resumed_once) {
    target t = {.body = park};
    start_target(&t);
    ju_suspension first = suspend_target(&t);
    ju_suspension copy = first;
    unsigned rounds = t.rounds;
    assert_refused(t.id, SHORT_WAIT_MS, JU_ERR_BUSY);
    assert_int_equal(ju_disable_suspension(), JU_ERR_BUSY);
    assert_int_equal(t.rounds, rounds);
    resume_target(&first);
    await_round(&t);
    ju_suspension second = suspend_target(&t);
    assert_int_equal(ju_resume_thread(&copy), JU_ERR_STALE);
    resume_target(&second);
    finish_target(&t);
}

static void park_in_handler(int number) {
    (void)number;
    park(ju_current_thread()->user_data);
}

static void raise_on_side_stack(target *t) {
    (void)t;
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = side_stack, .ss_size = sizeof side_stack}, &old);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = park_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    gen_run(chain[0], (uintptr_t)raise, SIGUSR2, 0);
    sigaltstack(&old, NULL);
}

static void skip_under_thread_sanitizer(const char *reason) {
#ifdef JU_THREAD_SANITIZER
    print_message("ThreadSanitizer %s\n", reason);
    skip();
#else
    (void)reason;
#endif
}

TEST(a_thread_in_a_handler_on_another_stack_is_walked) {
    skip_under_thread_sanitizer("holds signals back while a handler runs");
    target t = {.body = raise_on_side_stack, .is_attached = true};
    start_target(&t);
    assert_chain_is_walked(&t);
    finish_target(&t);
}

#ifdef __GLIBC__ /* musl has no makecontext */
static target *fibre_target;

static void fibre_main(void) {
    park_in_transition(fibre_target);
}

static void run_fibre(target *t) {
    static ucontext_t home, away;
    static ju_thread *fibre, *own;
    fibre_target = t;
    ju_attach_fibre(NULL, side_stack, side_stack, sizeof side_stack, &fibre);
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = side_stack, .ss_size = sizeof side_stack};
    away.uc_link = &home;
    makecontext(&away, fibre_main, 0);
    own = ju_switch_thread(fibre);
    swapcontext(&home, &away);
    ju_switch_thread(own);
    ju_detach_thread(fibre);
}

TEST(a_thread_that_runs_a_fibre_gives_the_fibres_state) {
    target t = {.body = run_fibre, .is_attached = true};
    start_target(&t);
    ju_listed_thread listed[2];
    assert_int_equal(ju_list_threads(listed, 2), 1);
    assert_ptr_equal(listed[0].user_data, &t);
    ju_suspension suspension = suspend_target(&t);
    assert_ptr_equal(suspension.thread->user_data, side_stack);
    seen_stack seen = walk_to_end(&suspension);
    assert_int_equal(count_kind(&seen, JU_FRAME_METHOD), CHAIN);
    assert_int_equal(count_kind(&seen, JU_FRAME_TRANSITION), 1);
    resume_target(&suspension);
    finish_target(&t);
}
#endif

TEST(attached_threads_are_listed_until_they_exit) {
    target a = {.body = park, .is_attached = true};
    target stranger = {.body = park};
    target b = {.body = park, .is_attached = true};
    start_target(&a);
    start_target(&stranger);
    start_target(&b);
    ju_listed_thread listed[2] = {{0}};
    assert_int_equal(ju_list_threads(listed, 1), 2);
    assert_int_equal(listed[0].id, b.id);
    assert_int_equal(listed[1].id, 0);
    finish_target(&b);
    assert_int_equal(ju_list_threads(listed, 2), 1);
    assert_int_equal(listed[0].id, a.id);
    finish_target(&a);
    finish_target(&stranger);
    assert_int_equal(ju_list_threads(NULL, 0), 0);
}

/* It returns its first saved register, or 2 from `way_out`. */
static gen_function spinner;
static size_t loop_start, way_out;
static uintptr_t spinner_result;

static void write_spinner(void) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.saved = 1});
    gen_move(g, gen_saved(0), gen_const(0));
    gen_label loop = gen_new_label(g);
    gen_label done = gen_new_label(g);
    loop_start = gen_bind(g, loop);
    gen_jump_unless_zero(g, gen_argument(0), done);
    gen_jump_if_zero(g, gen_saved(0), loop);
    gen_return_early(g, gen_saved(0));
    gen_bind(g, done);
    gen_call1(g, gen_argument(0), gen_argument(1));
    gen_return_early(g, gen_saved(0));
    way_out = g->size;
    gen_return(g, gen_const(2));
    spinner = finish("spinner");
}

static void spin(target *t) {
    (void)t;
    spinner_result = gen_run(spinner, 0, 0, 0);
}

static void park_under_spinner(target *t) {
    spinner_result = gen_run(spinner, (uintptr_t)park, (uintptr_t)t, 0);
}

static ju_suspension catch_in_loop(target *t, ju_cursor *cursor) {
    skip_under_thread_sanitizer("delivers no signal to code that calls nothing");
    launch_target(t);
    for (;; doze()) {
        ju_suspension suspension = suspend_target(t);
        ju_frame frame;
        *cursor = cursor_of(&suspension);
        ju_get_frame(cursor, &frame);
        if (frame.function && frame.pc >= (uintptr_t)spinner.code + loop_start)
            return suspension;
        resume_target(&suspension);
    }
}

static void set_first_saved(ju_cursor *cursor, uint64_t value) {
    assert_int_equal(ju_set_register(cursor, gen_saved_register(assembler, 0), value), JU_OK);
}

TEST(a_register_of_running_code_can_be_changed) {
    target t = {.body = spin};
    ju_cursor cursor;
    ju_suspension suspension = catch_in_loop(&t, &cursor);
    set_first_saved(&cursor, 41);
    resume_target(&suspension);
    finish_target(&t);
    assert_int_equal(spinner_result, 41);
}

TEST(the_pc_can_be_changed) {
    target t = {.body = spin};
    ju_cursor cursor;
    ju_suspension suspension = catch_in_loop(&t, &cursor);
    assert_int_equal(ju_set_pc(&cursor, (uintptr_t)spinner.code + way_out), JU_OK);
    resume_target(&suspension);
    finish_target(&t);
    assert_int_equal(spinner_result, 2);
}

TEST(a_register_of_an_older_frame_can_be_changed) {
    target t = {.body = park_under_spinner};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t);
    ju_cursor cursor = cursor_of(&suspension);
    for (ju_frame frame = {0}; !frame.function; ju_get_frame(&cursor, &frame))
        assert_int_equal(ju_step(&cursor), JU_OK);
    set_first_saved(&cursor, 43);
    resume_target(&suspension);
    finish_target(&t);
    assert_int_equal(spinner_result, 43);
}

static target aborted;
static const char *abort_events;

static void park_in_program(uintptr_t number) {
    (void)number;
    park(&aborted);
}

static void abort_ready(void *context, ju_thread *thread) {
    (void)context;
    note(thread == ju_current_thread() ? "ready" : "WRONG-THREAD");
}

static void run_finally(target *t) {
    (void)t;
    program_options options = {.hook = park_in_program, .runtime.abort_ready = abort_ready};
    abort_events = run_program("try { } finally { call { hook 0 } a } b", &options);
}

TEST(an_abort_waits_for_the_targets_finally) {
    aborted.body = run_finally;
    start_target(&aborted);
    ju_suspension suspension = suspend_target(&aborted);
    ju_cursor cursor = cursor_of(&suspension);
    assert_int_equal(ju_guard_finally(&cursor), JU_OK);
    resume_target(&suspension);
    finish_target(&aborted);
    assert_string_equal(abort_events, "a guarded ready b");
}

static void park_with_writer_lock(target *t) {
    ju_lock();
    park_under_chain(t);
    ju_unlock();
}

TEST(the_target_may_hold_the_writer_lock) {
    target t = {.body = park_with_writer_lock, .is_attached = true};
    start_target(&t);
    ju_flush_cache();
    assert_chain_is_walked(&t);
    finish_target(&t);
}

static void mask_stops(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, STOP_SIGNAL);
    pthread_sigmask(how, &set, NULL);
}

static atomic_bool may_unblock, has_unblocked;

static void block_for_a_while(target *t) {
    mask_stops(SIG_BLOCK);
    for (; !may_unblock; doze())
        t->rounds++;
    mask_stops(SIG_UNBLOCK);
    has_unblocked = true;
    park_under_chain(t);
}

static void time_out_on(target *t) {
    may_unblock = has_unblocked = false;
    start_target(t);
    assert_refused(t->id, SHORT_WAIT_MS, JU_ERR_TIMEOUT);
}

static void deliver_late_signal(target *t) {
    may_unblock = true;
    while (!has_unblocked)
        doze();
    await_round(t);
}

TEST(a_blocked_signal_times_out_and_is_harmless_when_it_comes) {
    target t = {.body = block_for_a_while};
    time_out_on(&t);
    deliver_late_signal(&t);
    assert_chain_is_walked(&t);
    finish_target(&t);
}

TEST(disabling_discards_a_pending_signal_and_removes_the_handler) {
    target t = {.body = block_for_a_while};
    time_out_on(&t);
    assert_int_equal(ju_disable_suspension(), JU_OK);
    struct sigaction action;
    sigaction(STOP_SIGNAL, NULL, &action);
    assert_true(action.sa_handler == SIG_DFL);
    deliver_late_signal(&t);
    assert_refused(t.id, PATIENCE_MS, JU_ERR_UNSUPPORTED);
    finish_target(&t);
    assert_int_equal(ju_enable_suspension(STOP_SIGNAL), JU_OK);
}

TEST(only_a_free_signal_can_be_chosen) {
    assert_int_equal(ju_enable_suspension(STOP_SIGNAL), JU_OK);
    assert_int_equal(ju_enable_suspension(SIGRTMIN), JU_ERR_BUSY);
    assert_int_equal(ju_disable_suspension(), JU_OK);
    const int impossible[] = {0, -1, 1000, SIGKILL, SIGSTOP, SIGSEGV};
    for (size_t i = 0; i < JU_COUNT(impossible); i++)
        assert_int_equal(ju_enable_suspension(impossible[i]), JU_ERR_ARGUMENT);
    signal(SIGUSR2, park_in_handler);
    assert_int_equal(ju_enable_suspension(SIGUSR2), JU_ERR_BUSY);
    assert_true(signal(SIGUSR2, SIG_DFL) == park_in_handler);
    assert_int_equal(ju_enable_suspension(STOP_SIGNAL), JU_OK);
}

static void exit_when_asked(target *t) {
    mask_stops(SIG_BLOCK);
    for (sigset_t pending; !sigpending(&pending) && !sigismember(&pending, STOP_SIGNAL); doze())
        t->rounds++;
}

TEST(a_thread_that_exits_or_has_exited_is_gone) {
    target t = {.body = exit_when_asked, .is_attached = true};
    start_target(&t);
    assert_refused(t.id, PATIENCE_MS, JU_ERR_GONE);
    finish_target(&t);
    assert_refused(t.id, PATIENCE_MS, JU_ERR_GONE);
    assert_refused(0, PATIENCE_MS, JU_ERR_GONE);
}

TEST(a_thread_cannot_suspend_itself) {
    assert_refused(ju_current_thread_id(), PATIENCE_MS, JU_ERR_ARGUMENT);
}

static int pipe_ends[2];
static ssize_t bytes_read;
static int errno_after_read;

static void read_byte(target *t) {
    (void)t;
    char byte;
    errno = EDOM;
    bytes_read = read(pipe_ends[0], &byte, 1);
    errno_after_read = errno;
}

TEST(the_target_keeps_its_errno_and_its_system_call) {
    target t = {.body = read_byte};
    assert_int_equal(pipe(pipe_ends), 0);
    launch_target(&t);
    for (int i = 0; i < 50; i++, doze()) {
        ju_suspension suspension = suspend_target(&t);
        resume_target(&suspension);
    }
    assert_int_equal(write(pipe_ends[1], "x", 1), 1);
    finish_target(&t);
    assert_int_equal(bytes_read, 1);
    assert_int_equal(errno_after_read, EDOM);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
}

TEST(cancellation_waits_for_the_resume) {
    target t = {.body = park_under_chain, .is_attached = true};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t);
    assert_int_equal(pthread_cancel(t.thread), 0);
    assert_refused(t.id, SHORT_WAIT_MS, JU_ERR_BUSY);
    assert_int_equal(ju_list_threads(NULL, 0), 1);
    resume_target(&suspension);
    void *result;
    assert_int_equal(pthread_join(t.thread, &result), 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static bool child_is_alone(ju_suspension *inherited) {
    ju_listed_thread listed[2];
    ju_suspension again;
    return ju_list_threads(listed, 2) == 1 && listed[0].id == ju_current_thread_id() &&
           ju_suspend_thread(inherited->id, PATIENCE_MS, &again) == JU_ERR_GONE &&
           ju_resume_thread(inherited) == JU_ERR_STALE && ju_disable_suspension() == JU_OK;
}

TEST(a_forked_child_has_no_suspended_threads) {
    ju_thread *self;
    assert_int_equal(ju_attach_thread(NULL, NULL, &self), JU_OK);
    target t = {.body = park, .is_attached = true};
    start_target(&t);
    ju_suspension suspension = suspend_target(&t); /* parked, so it holds no lock that fork takes */
    pid_t child = fork();
    if (!child)
        _exit(!child_is_alone(&suspension));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    resume_target(&suspension);
    finish_target(&t);
    ju_detach_thread(self);
}

static int set_up(void **state) {
    int failed = prepare_suspension(state);
    gen_chain(&code_arena, "link", chain, CHAIN);
    write_spinner();
    return failed;
}

static int tear_down(void **state) {
    gen_deregister(chain, CHAIN);
    return close_assembler(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_never_attached_is_walked_as_libgcc_walks_it),
        cmocka_unit_test(the_state_has_the_targets_transitions_and_user_data),
        cmocka_unit_test(a_thread_stands_still_until_it_is_resumed_once),
        cmocka_unit_test(a_thread_in_a_handler_on_another_stack_is_walked),
#ifdef __GLIBC__
        cmocka_unit_test(a_thread_that_runs_a_fibre_gives_the_fibres_state),
#endif
        cmocka_unit_test(attached_threads_are_listed_until_they_exit),
        cmocka_unit_test(a_register_of_running_code_can_be_changed),
        cmocka_unit_test(the_pc_can_be_changed),
        cmocka_unit_test(a_register_of_an_older_frame_can_be_changed),
        cmocka_unit_test(an_abort_waits_for_the_targets_finally),
        cmocka_unit_test(the_target_may_hold_the_writer_lock),
        cmocka_unit_test(a_blocked_signal_times_out_and_is_harmless_when_it_comes),
        cmocka_unit_test(disabling_discards_a_pending_signal_and_removes_the_handler),
        cmocka_unit_test(only_a_free_signal_can_be_chosen),
        cmocka_unit_test(a_thread_that_exits_or_has_exited_is_gone),
        cmocka_unit_test(a_thread_cannot_suspend_itself),
        cmocka_unit_test(the_target_keeps_its_errno_and_its_system_call),
        cmocka_unit_test(cancellation_waits_for_the_resume),
        cmocka_unit_test(a_forked_child_has_no_suspended_threads),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
