/* What the crash report says, and what it survives. Each crash is a real one, in a child. */
#include "base/compiler.h"
#include "tests/inspect/crash_child.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A call that is followed by this is no tail call, so its caller has a frame. */
#define KEEP_FRAME() __asm__ volatile("")

static void call_through_generated_code(uintptr_t callback) {
    gen_run(gen_caller(&code_arena, "generated_caller", 32), callback, 0, 0);
    KEEP_FRAME();
}

static void fault_in_inlined_call(void) {
    enable_report();
    gen_prologue(assembler, (gen_frame){.size = 16});
    ju_inline_site site = ju_add_inlined_call(assembler->builder, "getter", NULL,
                                              &(ju_source_location){.file = "app.js", .line = 7});
    ju_add_location(assembler->builder, gen_load(assembler, gen_result(), gen_const(BAD_ADDRESS)),
                    &(ju_source_location){.file = "lib.js", .line = 3, .site = site});
    gen_return(assembler, gen_result());
    call_through_generated_code((uintptr_t)gen_register(assembler, &code_arena, "loader").code);
}

TEST(a_fault_shows_generated_inlined_and_native_frames) {
    run_child(fault_in_inlined_call);
    assert_killed(SIGSEGV, 1);
    assert_output("jitunwind: SIGSEGV (address not mapped) at address 0x128 in thread ", "\n#0 0x",
                  " getter (inlined) at lib.js:3\n#0 0x", " loader+0x", " (JIT) at app.js:7\n#1 0x",
                  " generated_caller+0x", " run_child+0x", " main+0x");
}

TEST(nothing_is_installed_unless_it_is_asked_for) {
    run_child(store_to_bad_address);
    assert_killed(SIGSEGV, 0);
}

static void call_null(void) {
    enable_report();
    call_through_generated_code(0);
}

TEST(a_call_through_a_null_pointer_has_its_callers) {
    run_child(call_null);
    assert_killed(SIGSEGV, 1);
    assert_output(" at address 0x0 ", "\n#0 0x0 ??\n#1 0x", " generated_caller+0x", "[guessed]\n",
                  " main+0x");
}

static void call_abort(void) {
    enable_report();
    call_through_generated_code((uintptr_t)abort);
}

static void run_illegal_instruction(void) {
    enable_report();
    gen_prologue(assembler, (gen_frame){0});
    gen_trap(assembler);
    gen_run(gen_register(assembler, &code_arena, "trapper"), 0, 0, 0);
}

static void read_past_end_of_file(void) {
    enable_report();
    volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    require(*page == 0);
}

static int signal_to_raise;

static void raise_signal(void) {
    enable_report();
    require(raise(signal_to_raise) == 0);
}

TEST(each_fatal_signal_is_reported_and_then_kills) {
    run_child(call_abort);
    assert_killed(SIGABRT, 1);
    assert_output("jitunwind: SIGABRT in thread ");
    if (ju_host_arch() != JU_ARCH_RISCV64) /* Its C library has no rules for abort. */
        assert_output(" abort+0x", " generated_caller+0x", " main+0x");
    run_child(run_illegal_instruction);
    assert_killed(SIGILL, 1);
    assert_output("SIGILL (illegal instruction) at address 0x", " trapper+0x", " main+0x");
    run_child(read_past_end_of_file);
    assert_killed(SIGBUS, 1);
    static const int sent[] = {SIGSEGV, SIGFPE, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < sizeof sent / sizeof *sent; i++) {
        signal_to_raise = sent[i];
        run_child(raise_signal);
        assert_killed(sent[i], 1);
        assert_int_equal(count_in_output("address"), 0);
    }
}

static void assert_overflow_is_reported(const char *recursing, const char *oldest) {
    assert_killed(SIGSEGV, 1);
    assert_output("SIGSEGV (stack overflow)", recursing,
                  "frames that repeat those above: ", oldest);
    assert_in_range(count_in_output("\n"), 100, 130);
}

static void overflow_main_stack(void) {
    enable_report();
    call_through_generated_code((uintptr_t)recurse_for_ever);
}

static void overflow_in_generated_code(void) {
    enable_report();
    gen_prologue(assembler, (gen_frame){.size = 64, .saved = GEN_ALL});
    gen_call1(assembler, gen_argument(0), gen_argument(0));
    gen_return(assembler, gen_result());
    gen_function function = gen_register(assembler, &code_arena, "endless");
    gen_run(function, (uintptr_t)function.code, 0, 0);
}

TEST(an_overflow_shows_both_ends_of_the_stack) {
    run_child(overflow_main_stack);
    assert_overflow_is_reported(" recurse_for_ever+0x", " generated_caller+0x");
    assert_output(" main+0x");
    run_child(overflow_in_generated_code);
    assert_overflow_is_reported(" endless+0x", " main+0x");
}

static enum { ADDS_STACK, ATTACHES, DOES_NOTHING } thread_set_up;

static void *overflowing_thread(void *unused) {
    if (thread_set_up == ADDS_STACK)
        require(ju_add_signal_stack() == JU_OK);
    if (thread_set_up == ATTACHES)
        require(ju_attach_thread(NULL, NULL, NULL) == JU_OK);
    require(recurse_for_ever(0));
    return unused;
}

static void overflow_other_thread(void) {
    enable_report();
    run_in_thread(overflowing_thread);
}

TEST(an_overflow_in_a_later_thread_is_reported) {
#ifdef JU_THREAD_SANITIZER /* The accelerator must not run in a new thread before it does. */
    int last = ATTACHES;
#else
    int last = getenv("JU_TEST_ACCEL") ? DOES_NOTHING : ATTACHES;
#endif
    for (int set_up = ADDS_STACK; set_up <= last; set_up++) {
        thread_set_up = set_up;
        run_child(overflow_other_thread);
        assert_overflow_is_reported(" recurse_for_ever+0x", " overflowing_thread+0x");
    }
}

static void *thread_signal_stack;

static void *note_signal_stack(void *unused) {
    stack_t stack = {.ss_flags = SS_DISABLE};
    require(sigaltstack(&stack, NULL) == 0 && ju_add_signal_stack() == JU_OK);
    require(sigaltstack(NULL, &stack) == 0 && msync(stack.ss_sp, 1, MS_ASYNC) == 0);
    thread_signal_stack = stack.ss_sp;
    return unused;
}

static void let_thread_exit(void) {
    run_in_thread(note_signal_stack);
    require(msync(thread_signal_stack, 1, MS_ASYNC) != 0);
}

TEST(a_threads_signal_stack_goes_with_it) {
    run_child(let_thread_exit);
    assert_exited(0, 0);
}

static pthread_barrier_t all_ready;

static void *crash_with_the_others(void *unused) {
    pthread_barrier_wait(&all_ready);
    store_to_bad_address();
    KEEP_FRAME();
    return unused;
}

static void crash_in_four_threads(void) {
    enable_report();
    pthread_barrier_init(&all_ready, NULL, 4);
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        require(pthread_create(&thread, NULL, crash_with_the_others, NULL) == 0);
    run_in_thread(crash_with_the_others);
}

TEST(threads_that_crash_at_once_give_one_whole_report) {
    for (int round = 0; round < 10; round++) {
        run_child(crash_in_four_threads);
        assert_killed(SIGSEGV, 1);
        assert_output("\n#0 0x", " store_to_bad_address+0x", "\n#1 0x", " crash_with_the_others+0x",
                      "\n#2 0x");
        assert_int_equal(count_in_output("#0 "), 1);
    }
}

#ifndef SANITIZED /* The sanitizers have allocators of their own. */
static void *return_at_once(void *unused) {
    return unused;
}

/* Once there has been a second thread, malloc locks its arena, and it aborts with that lock held.
 */
static void corrupt_the_heap(void) {
    enable_report();
    run_in_thread(return_at_once);
    static void *(*volatile allocate)(size_t) = malloc;
    for (;;)
        memset(allocate(2000), 0xff, 2100);
}

TEST(a_corrupt_heap_is_survived) {
    run_child(corrupt_the_heap);
    assert_true(WIFSIGNALED(child_status));
    assert_int_equal(count_in_output("jitunwind: SIG"), 1);
    if (ju_host_arch() != JU_ARCH_RISCV64) /* Its C library has no rules for abort. */
        assert_output("malloc+0x", " corrupt_the_heap+0x", " main+0x");
}
#endif

/* It gives the library pages of its own, which a test can then take away. */
static bool allocator_crashes;

static void *allocate_pages(void *context, size_t size, size_t alignment) {
    (void)context;
    if (allocator_crashes)
        store_to_bad_address();
    char *pages =
        mmap(NULL, size + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages + -(uintptr_t)pages % alignment;
}

static void keep_pages(void *context, void *memory, size_t size) {
    (void)context;
    (void)memory;
    (void)size;
}

static void use_page_allocator(void) {
    gen_free(assembler);
    require(ju_release_memory() == JU_OK);
    require(ju_set_allocator(&(ju_allocator){.allocate = allocate_pages, .release = keep_pages}) ==
            JU_OK);
    assembler = gen_new(JU_ARCH_HOST);
    enable_report();
}

static void register_until_it_crashes(void) {
    allocator_crashes = true;
    for (;;) {
        gen_write_caller(assembler, (gen_frame){0});
        gen_register(assembler, &code_arena, "one_more");
    }
}

static void crash_inside_registration(void) {
    use_page_allocator();
    gen_write_caller(assembler, (gen_frame){0});
    gen_run(gen_register(assembler, &code_arena, "compiler"), (uintptr_t)register_until_it_crashes,
            0, 0);
}

TEST(a_crash_inside_a_registration_is_survived) {
    run_child(crash_inside_registration);
    assert_killed(SIGSEGV, 1);
    assert_output(" allocate_pages+0x", " gen_register+0x", " compiler+0x", " main+0x");
}

static void forbid_page_of(const void *address) {
    size_t page = (size_t)getpagesize();
    require(mprotect((void *)((uintptr_t)address / page * page), page, PROT_NONE) == 0);
}

/* The two texts are so long that the page where the second begins holds nothing else. Printing
 * reads that page, and walking does not. */
static void lose_an_inlined_name(void) {
    static char long_text[1 << 18];
    memset(long_text, 'x', sizeof long_text - 1);
    use_page_allocator();
    ju_builder *builder = assembler->builder;
    ju_inline_site site = ju_add_inlined_call(builder, long_text, NULL,
                                              &(ju_source_location){.file = "a", .line = 1});
    long_text[0] = 'y';
    ju_add_location(builder, 0, &(ju_source_location){.file = long_text, .line = 2, .site = site});
    gen_write_caller(assembler, (gen_frame){0});
    gen_function damaged = gen_register(assembler, &code_arena, "damaged");
    ju_function function;
    ju_source_frame frame;
    require(ju_lookup((ju_pc){.address = (uintptr_t)damaged.code}, &function));
    require(ju_find_source_frames(&function, &frame, 1) == 2);
    forbid_page_of(frame.name > frame.file ? frame.name : frame.file);
    gen_run(damaged, (uintptr_t)store_to_bad_address, 0, 0);
}

static void lose_a_record(void) {
    use_page_allocator();
    gen_function damaged = gen_caller(&code_arena, "damaged", 0);
    ju_function function;
    require(ju_lookup((ju_pc){.address = (uintptr_t)damaged.code}, &function));
    forbid_page_of(function.internal);
    gen_run(damaged, (uintptr_t)store_to_bad_address, 0, 0);
}

TEST(a_crash_inside_the_report_costs_only_what_it_has_to) {
    run_child(lose_an_inlined_name);
    assert_killed(SIGSEGV, 1);
    assert_output(" at address 0x128 ", " store_to_bad_address+0x", "\n#1 0x",
                  " <crashed while naming this frame>\n#2 0x", " main+0x");
    run_child(lose_a_record);
    assert_killed(SIGSEGV, 1);
    assert_output("(address not mapped)", " store_to_bad_address+0x",
                  "the walk stopped here: it crashed too\n");
}

/* The stack has room for the kernel's frame and little more, with a forbidden page below it. */
static void crash_on_small_signal_stack(void) {
    size_t page = (size_t)getpagesize();
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 6144;
    char *pages = allocate_pages(NULL, page + size, page);
    forbid_page_of(pages);
    require(sigaltstack(&(stack_t){.ss_sp = pages + page, .ss_size = size}, NULL) == 0);
    lose_an_inlined_name();
}

TEST(a_small_alternate_stack_of_the_programs_is_enough) {
    run_child(crash_on_small_signal_stack);
    assert_killed(SIGSEGV, 1);
    assert_output(" <crashed while naming this frame>", " main+0x");
}

static void report_to_closed_pipe(void) {
    int ends[2];
    require(pipe(ends) == 0 && ju_enable_crash_report(ends[1], 0) == JU_OK && close(ends[0]) == 0);
    store_to_bad_address();
}

static void report_to_full_pipe(void) {
    int ends[2];
    require(pipe2(ends, O_NONBLOCK) == 0 && ju_enable_crash_report(ends[1], 0) == JU_OK);
    while (write(ends[1], "full", 4) > 0)
        continue;
    require(fcntl(ends[1], F_SETFL, 0) == 0);
    store_to_bad_address();
}

TEST(a_pipe_that_nobody_reads_does_not_change_the_ending) {
    run_child(report_to_closed_pipe);
    assert_killed(SIGSEGV, 0);
    run_child(report_to_full_pipe);
    assert_killed(SIGSEGV, 0);
}

TEST(bad_arguments_are_refused) {
    assert_int_equal(ju_enable_crash_report(-1, 0), JU_ERR_ARGUMENT);
    assert_non_null(strstr(ju_error_message(), "descriptor -1"));
    assert_int_equal(ju_enable_crash_report(STDERR_FILENO, 6), JU_ERR_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_shows_generated_inlined_and_native_frames),
        cmocka_unit_test(nothing_is_installed_unless_it_is_asked_for),
        cmocka_unit_test(a_call_through_a_null_pointer_has_its_callers),
        cmocka_unit_test(each_fatal_signal_is_reported_and_then_kills),
        cmocka_unit_test(an_overflow_shows_both_ends_of_the_stack),
        cmocka_unit_test(an_overflow_in_a_later_thread_is_reported),
        cmocka_unit_test(a_threads_signal_stack_goes_with_it),
        cmocka_unit_test(threads_that_crash_at_once_give_one_whole_report),
#ifndef SANITIZED
        cmocka_unit_test(a_corrupt_heap_is_survived),
#endif
        cmocka_unit_test(a_crash_inside_a_registration_is_survived),
        cmocka_unit_test(a_crash_inside_the_report_costs_only_what_it_has_to),
        cmocka_unit_test(a_small_alternate_stack_of_the_programs_is_enough),
        cmocka_unit_test(a_pipe_that_nobody_reads_does_not_change_the_ending),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    int failures = cmocka_run_group_tests(tests, open_assembler, close_assembler);
    KEEP_FRAME();
    return failures;
}
