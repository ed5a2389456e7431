/* Stopping and walking children of this process. */
#include "jitunwind/remote.h"
#include "tests/jitinfo/ranges.h"
#include "tests/support/gen.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    atomic_uint stage;
    atomic_uint wanted_stage;
    atomic_uintptr_t address;
} *shared;
static pid_t child;
static ju_process *process;

static void await_stage(atomic_uint *stage, unsigned least) {
    while (*stage < least)
        usleep(100);
}

static void start_child(void (*body)(void)) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_int_not_equal(child = fork(), -1);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGSEGV, SIG_DFL); /* or cmocka would go on with the tests here */
        body();
        _exit(42);
    }
    await_stage(&shared->stage, 1);
}

static int end_child(void **state) {
    (void)state;
    ju_process_detach(process);
    process = NULL;
    if (child > 0 && !kill(child, SIGKILL))
        waitpid(child, NULL, 0);
    if (shared)
        munmap(shared, sizeof *shared);
    shared = NULL;
    return 0;
}

static int collect_child(void) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    child = 0;
    return status;
}

static void reach_stage(unsigned stage) {
    shared->stage = stage;
    await_stage(&shared->wanted_stage, stage + 1);
}

static void only_wait(void) {
    reach_stage(1);
}

static uintptr_t spin(uintptr_t rounds) {
    for (volatile uintptr_t left = rounds; left; left--)
        continue;
    return 0;
}

/* Each function's name says what its size is. Frames differ, and addresses are reused. */
static void churn(uintptr_t seed) {
    gen_random random = {seed};
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    size_t first = arena.used;
    for (shared->stage = 1;; arena.used = first) {
        gen_function functions[40];
        for (size_t i = 0; i < JU_COUNT(functions); i++) {
            char name[16];
            gen_reset(g);
            gen_write_caller(g, gen_random_frame(&random, 0));
            snprintf(name, sizeof name, "%zu", g->size);
            functions[i] = gen_register(g, &arena, name);
            gen_run(functions[i], (uintptr_t)spin, 200, 0);
        }
        gen_deregister(functions, JU_COUNT(functions));
    }
}

static void churn_under_jit_code(void) {
    gen_arena arena = gen_arena_new(4096, 0);
    gen_function base = gen_caller(&arena, NULL, 32);
    shared->address = (uintptr_t)base.code;
    gen_run(base, (uintptr_t)churn, 1, 0);
}

static bool check_name(void *remote, const ju_remote_function *function) {
    char name[16];
    assert_ok(ju_remote_copy_name(remote, function, name, sizeof name));
    if (function->start != shared->address)
        assert_int_equal(strtoul(name, NULL, 10), function->size);
    return true;
}

/* Returns the start of the oldest JIT frame, or 0. */
static uint64_t walk_to_the_end(int32_t thread) {
    ju_cursor cursor;
    ju_status status;
    uint64_t oldest = 0;
    assert_ok(ju_remote_cursor_init(ju_process_remote(process), &cursor, thread));
    do {
        ju_procedure procedure;
        if (ju_get_procedure(&cursor, &procedure) == JU_OK && procedure.function.id)
            oldest = procedure.start;
    } while ((status = ju_step(&cursor)) == JU_OK);
    assert_status(status, JU_END);
    return oldest;
}

/* The rules of i386 glibc's hand-written memcpy and its kin are wrong: some put the CFA at esp. */
static bool is_in_i386_libc(int32_t thread) {
    ju_cursor cursor;
    ju_frame frame;
    Dl_info module;
    assert_ok(ju_remote_cursor_init(ju_process_remote(process), &cursor, thread));
    ju_get_frame(&cursor, &frame);
    return ju_host_arch() == JU_ARCH_I386 && dladdr((void *)(uintptr_t)frame.pc, &module) &&
           !module.dli_sname && strstr(module.dli_fname, "/libc.so");
}

TEST(a_writer_can_be_stopped_anywhere) {
    start_child(churn_under_jit_code);
    assert_ok(ju_process_attach(child, &process));
    ju_remote *remote = ju_process_remote(process);
    for (int round = 0; round < 1000; round++) {
        if (!is_in_i386_libc(child))
            assert_int_equal(walk_to_the_end(child), shared->address);
        assert_ok(ju_remote_each_function(remote, check_name, remote));
        assert_ok(ju_process_continue(process));
        usleep(30);
        assert_ok(ju_process_stop(process));
    }
}

static void *wait_for_ever(void *unused) {
    for (shared->stage = 1;;)
        pause();
    return unused;
}

static void end_main_thread(void) {
    pthread_t other;
    pthread_create(&other, NULL, wait_for_ever, NULL);
    syscall(SYS_exit, 0);
}

static bool main_thread_has_ended(void) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)child);
    FILE *file = fopen(text, "r");
    bool has_ended = file && fgets(text, sizeof text, file) && strstr(text, ") Z");
    if (file)
        fclose(file);
    return has_ended;
}

TEST(a_process_can_outlive_its_main_thread) {
    start_child(end_main_thread);
    while (!main_thread_has_ended())
        usleep(100);
    assert_ok(ju_process_attach(child, &process));
    size_t count;
    const int32_t *threads = ju_process_threads(process, &count);
    assert_int_equal(count, 1);
    ju_cursor cursor;
    assert_ok(ju_remote_cursor_init(ju_process_remote(process), &cursor, threads[0]));
    assert_ok(ju_step(&cursor));
    assert_status(ju_remote_cursor_init(ju_process_remote(process), &cursor, child), JU_ERR_GONE);
}

static void load_and_unload(void) {
    reach_stage(1);
    void *library = dlopen("libBrokenLocale.so.1", RTLD_NOW);
    shared->address = (uintptr_t)dlsym(library, "__ctype_get_mb_cur_max");
    reach_stage(2);
    dlclose(library);
    reach_stage(3);
}

static void run_to_stage(unsigned stage) {
    assert_ok(ju_process_continue(process));
    shared->wanted_stage = stage;
    await_stage(&shared->stage, stage);
    assert_ok(ju_process_stop(process));
}

TEST(modules_are_followed_and_the_exit_status_is_left_alone) {
    start_child(load_and_unload);
    assert_ok(ju_process_attach(child, &process));
    ju_remote *remote = ju_process_remote(process);
    ju_remote_symbol symbol;
    run_to_stage(2);
    assert_ok(ju_remote_find_symbol(remote, shared->address, &symbol));
    assert_string_equal(symbol.name, "__ctype_get_mb_cur_max");
    run_to_stage(3);
    assert_status(ju_remote_find_symbol(remote, shared->address, &symbol), JU_NOT_FOUND);

    assert_ok(ju_process_continue(process));
    ju_cursor cursor;
    assert_status(ju_remote_cursor_init(remote, &cursor, child), JU_ERR_STALE);
    shared->wanted_stage = 4;
    siginfo_t end;
    waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT);
    assert_status(ju_process_stop(process), JU_ERR_GONE);
    assert_int_equal(WEXITSTATUS(collect_child()), 42);
}

static void wait_on_two_threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, wait_for_ever, NULL);
    only_wait();
}

TEST(a_process_that_is_killed_while_stopped_can_be_collected) {
    start_child(wait_on_two_threads);
    assert_ok(ju_process_attach(child, &process));
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_ok(ju_process_continue(process));
    assert_int_equal(WTERMSIG(collect_child()), SIGKILL);
}

TEST(a_second_tracer_is_told_of_the_first) {
    start_child(only_wait);
    assert_ok(ju_process_attach(child, &process));
    ju_process *second;
    assert_status(ju_process_attach(child, &second), JU_ERR_BUSY);
    assert_message_has("is being traced by");
}

static bool signal_on_seizing;

/* The real call. It only makes certain of a rare race: a signal just after a thread is seized. */
long ptrace(enum __ptrace_request request, ...) {
    va_list arguments;
    va_start(arguments, request);
    pid_t id = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *);
    long result = syscall(SYS_ptrace, request, id, address, va_arg(arguments, void *));
    va_end(arguments);
    siginfo_t stop;
    if (request == PTRACE_SEIZE && signal_on_seizing && !kill(id, SIGUSR1))
        waitid(P_PID, (id_t)id, &stop, WSTOPPED | WNOWAIT);
    return result;
}

static void *attach_and_end(void *status) {
    *(ju_status *)status = ju_process_attach(child, &process);
    return NULL;
}

TEST(a_signal_on_its_way_arrives_whether_the_tracer_lets_go_or_ends) {
    for (int tracer_ends = 0; tracer_ends < 2; tracer_ends++) {
        start_child(only_wait);
        signal_on_seizing = true;
        ju_status status;
        pthread_t tracer;
        if (tracer_ends) {
            pthread_create(&tracer, NULL, attach_and_end, &status);
            pthread_join(tracer, NULL);
        } else if ((status = ju_process_attach(child, &process)) == JU_OK) {
            status = ju_process_continue(process);
        }
        signal_on_seizing = false;
        assert_ok(status);
        shared->wanted_stage = 2; /* so that without the signal it exits */
        siginfo_t end;
        while (waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT) || end.si_code == CLD_TRAPPED)
            usleep(100); /* the kernel is still ending the tracer */
        assert_int_equal(WTERMSIG(collect_child()), SIGUSR1);
        end_child(NULL);
    }
}

static int wait_as_vfork_child(void *unused) {
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    only_wait();
    return 0;
}

/* Only a fatal signal wakes the parent of a vfork. */
static void sleep_deeply(void) {
    static alignas(16) char stack[1 << 16];
    waitpid(clone(wait_as_vfork_child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL), NULL, 0);
}

TEST(a_thread_that_cannot_stop_times_out_and_goes_on_later) {
    start_child(sleep_deeply);
    assert_ok(ju_process_attach(child, &process));
    ju_cursor cursor;
    assert_status(ju_remote_cursor_init(ju_process_remote(process), &cursor, child),
                  JU_ERR_TIMEOUT);
    assert_status(ju_process_continue(process), JU_ERR_TIMEOUT);
    shared->wanted_stage = 2;
    while (ju_process_continue(process) == JU_ERR_TIMEOUT)
        usleep(100);
    assert_int_equal(WEXITSTATUS(collect_child()), 42);
}

static uintptr_t spin_for_good(uintptr_t unused) {
    shared->stage = 1;
    while (!shared->wanted_stage)
        shared->address++;
    return unused;
}

static void spin_under_a_record(void) {
    gen_arena arena = gen_arena_new(4096, 0);
    ju_transition record;
    ju_attach_thread(NULL, NULL, NULL);
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_CLASS_INIT, 7);
    gen_run(gen_caller(&arena, "sampled", 32), (uintptr_t)spin_for_good, 0, 0);
    ju_pop_transition(ju_current_thread(), &record);
    reach_stage(2);
}

/* The child returns from every frame before the walk begins. */
static void walk_after_the_frames_are_gone(void *visits, int32_t id, ju_cursor *cursor) {
    assert_int_equal(id, child);
    shared->wanted_stage = 1;
    await_stage(&shared->stage, 2);
    unsigned methods = 0;
    unsigned markers = 0;
    ju_status status = JU_OK;
    for (; status == JU_OK; status = ju_step(cursor)) {
        ju_frame frame;
        ju_get_frame(cursor, &frame);
        methods += frame.kind == JU_FRAME_METHOD;
        markers += frame.kind == JU_FRAME_TRANSITION && frame.transition_tag == 7;
    }
    assert_status(status, JU_END);
    assert_int_equal(methods, 1);
    assert_int_equal(markers, 1);
    ++*(unsigned *)visits;
}

TEST(a_sample_shows_the_stack_as_it_was_while_the_thread_runs_on) {
    start_child(spin_under_a_record);
    assert_ok(ju_process_open(child, &process));
    unsigned visits = 0;
    assert_ok(ju_process_sample(process, true, walk_after_the_frames_are_gone, &visits));
    assert_int_equal(visits, 1);
    assert_ok(ju_process_stop(process));
    assert_status(ju_process_sample(process, true, NULL, NULL), JU_ERR_BUSY);
    assert_ok(ju_process_continue(process));
    shared->wanted_stage = 3;
    assert_int_equal(WEXITSTATUS(collect_child()), 42);
    assert_status(ju_process_sample(process, true, NULL, NULL), JU_ERR_GONE);
}

#define WITH_CHILD(test) cmocka_unit_test_teardown(test, end_child)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CHILD(a_writer_can_be_stopped_anywhere),
        WITH_CHILD(a_process_can_outlive_its_main_thread),
        WITH_CHILD(modules_are_followed_and_the_exit_status_is_left_alone),
        WITH_CHILD(a_process_that_is_killed_while_stopped_can_be_collected),
        WITH_CHILD(a_signal_on_its_way_arrives_whether_the_tracer_lets_go_or_ends),
        WITH_CHILD(a_sample_shows_the_stack_as_it_was_while_the_thread_runs_on),
        WITH_CHILD(a_second_tracer_is_told_of_the_first),
        WITH_CHILD(a_thread_that_cannot_stop_times_out_and_goes_on_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
