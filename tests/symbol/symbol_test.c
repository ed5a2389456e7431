/* Names for pcs, and printed backtraces and traces. */
#include "tests/unwind/walks.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int output;

static const char *take_output(void) {
    static char text[16384];
    ssize_t size = pread(output, text, sizeof text - 1, 0);
    assert_in_range(size, 1, sizeof text - 2);
    text[size] = '\0';
    assert_int_equal(ftruncate(output, 0) | lseek(output, 0, SEEK_SET), 0);
    return text;
}

TEST(static_and_library_functions_are_named) {
    char name[64];
    ju_symbol symbol;
    Dl_info oracle;
    assert_int_equal(
        ju_symbolize(ju_return_pc((char *)take_output + 4), &symbol, name, sizeof name), JU_OK);
    assert_string_equal(name, "take_output");
    assert_int_equal(symbol.offset, 4);
    assert_non_null(strstr(symbol.module, "symbol_names"));

    void *function = dlsym(RTLD_DEFAULT, "ju_lookup");
    assert_true(dladdr(function, &oracle));
    assert_int_equal(ju_symbolize(ju_exact_pc(function), &symbol, name, sizeof name), JU_OK);
    assert_string_equal(name, oracle.dli_sname);
    assert_string_equal(symbol.module, oracle.dli_fname);
    assert_int_equal(symbol.module_address, (char *)function - (char *)oracle.dli_fbase);
    assert_int_equal(ju_symbolize(ju_exact_pc(function), &symbol, name, 4), JU_OK);
    assert_string_equal(name, "ju_");
    assert_int_equal(ju_symbolize(ju_exact_pc((void *)16), &symbol, name, sizeof name),
                     JU_NOT_FOUND);
    assert_string_equal(name, "");
}

static size_t printed;
static sigjmp_buf after_print;

static void print_from_handler(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    void *pcs[MOST_FRAMES];
    printed = ju_backtrace(pcs, MOST_FRAMES);
    ju_print_backtrace(output, pcs, printed, false);
    siglongjmp(after_print, 1);
}

TEST(a_backtrace_prints_a_line_for_each_frame_and_knows_which_was_interrupted) {
    code_arena.alignment = 1;
    finish_caller("before", (gen_frame){.size = 16});
    gen_trap(assembler);
    gen_function trapper = finish("two\nlines");
    code_arena.alignment = 16;
    handle_signal(SIGILL, print_from_handler, 0);
    if (!sigsetjmp(after_print, 1))
        gen_run(trapper, 0, 0, 0);
    const char *text = take_output();
    size_t lines = 0;
    for (const char *next = text; *next; next++)
        lines += *next == '\n';
    assert_int_equal(lines, printed);
    assert_non_null(strstr(text, " print_from_handler+0x"));
    assert_non_null(strstr(text, " <signal>\n"));
    assert_non_null(strstr(text, " two\\x0alines+0x0 (JIT)\n"));
    assert_non_null(strstr(text, " main+0x"));
}

TEST(a_failed_write_is_reported_and_errno_is_kept) {
    void *pc = (void *)take_output;
    errno = EDOM;
    assert_int_equal(ju_print_backtrace(-1, &pc, 1, true), JU_ERR_SYSTEM);
    assert_int_equal(errno, EDOM);
}

static ju_trace_frame frames[2];
static ju_trace trace = {.frames = frames, .capacity = 2};

static uintptr_t throw_uncaught(uintptr_t unused) {
    return ju_throw(NULL, NULL, &trace) + unused + 1;
}

TEST(a_trace_names_a_moved_function_and_never_the_successor_of_a_removed_one) {
    gen_arena arena = gen_arena_new(1 << 12, 0);
    gen_function function = gen_caller(&arena, "thrower", 32);
    gen_run(function, (uintptr_t)throw_uncaught, 0, 0);
    assert_int_equal(ju_print_trace(output, &trace), JU_OK);
    const char *text = take_output();
    assert_non_null(strstr(text, " throw_uncaught+0x"));
    assert_non_null(strstr(text, " thrower+0x"));
    assert_non_null(strstr(text, "\n...\n"));

    /* The old pc is still in the function, and must not be taken for a place in it. */
    ju_symbol symbol;
    char name[16];
    assert_int_equal(ju_move(function.handle, function.code + 4), JU_OK);
    assert_int_equal(ju_symbolize_trace_frame(&frames[1], &symbol, name, sizeof name), JU_OK);
    assert_string_equal(name, "thrower");
    assert_int_equal(symbol.offset, 0);

    assert_int_equal(ju_move(function.handle, function.code + 2048), JU_OK);
    arena.used = 0;
    gen_function successor = gen_caller(&arena, "successor", 32);
    ju_print_trace(output, &trace);
    assert_non_null(strstr(take_output(), " thrower+0x"));
    gen_deregister(&function, 1);
    ju_print_trace(output, &trace);
    text = take_output();
    assert_non_null(strstr(text, " <unloaded>\n"));
    assert_null(strstr(text, "successor"));
    gen_deregister(&successor, 1);
    gen_arena_free(&arena);
}

int main(void) {
    output = memfd_create("output", 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(static_and_library_functions_are_named),
        cmocka_unit_test(a_backtrace_prints_a_line_for_each_frame_and_knows_which_was_interrupted),
        cmocka_unit_test(a_failed_write_is_reported_and_errno_is_kept),
        cmocka_unit_test(a_trace_names_a_moved_function_and_never_the_successor_of_a_removed_one),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
