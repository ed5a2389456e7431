/* JITUNWIND=crash, in programs that know nothing of the library. */
#include "tests/inspect/crash_child.h"

#include <stdlib.h>
#include <unistd.h>

enum { CORE = 1, ACCELERATOR, PLUGIN, PROGRAM, SANITIZED_PROGRAM, ARGUMENT_COUNT };

static char **paths;
static const char *preload;
static const char *setting;
static char *command[4];

static void run_command(void) {
    setenv("LD_PRELOAD", preload, true);
    setenv("JITUNWIND", setting, true);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0:exitcode=43:symbolize=0", true);
    execv(command[0], command);
}

static void run_program(int program, int library, const char *words, char *how) {
    preload = library ? paths[library] : "";
    setting = words;
    command[0] = paths[program];
    command[1] = how;
    command[2] = library ? NULL : paths[PLUGIN];
    run_child(run_command);
}

TEST(a_preload_of_either_library_reports_on_request) {
    for (int library = CORE; library <= ACCELERATOR; library++) {
        run_program(PROGRAM, library, "", "store");
        assert_killed(SIGSEGV, 0);
        run_program(PROGRAM, library, "Crash", "store");
        assert_killed(SIGSEGV, 1);
        assert_output(" at address 0x0 ", " store_nowhere+0x", " main+0x", " _start+0x");
        run_program(PROGRAM, library, "crash", "overflow");
        assert_killed(SIGSEGV, 1);
        assert_output("(stack overflow)", " recurse+0x", " main+0x");
    }
}

TEST(the_accelerator_gives_each_new_thread_a_stack) {
    run_program(PROGRAM, ACCELERATOR, "crash", "thread");
    assert_killed(SIGSEGV, 1);
    assert_output("(stack overflow)", " recurse+0x", "repeat those above", "libc.so");
    assert_int_equal(count_in_output("libjitunwind"), 0);
}

TEST(a_sanitizer_gets_the_signal_after_the_report) {
    for (int library = CORE; library <= ACCELERATOR; library++) {
        run_program(SANITIZED_PROGRAM, library, "crash", "store");
        assert_exited(43, 1);
        assert_output(" store_nowhere+0x", " main+0x", "AddressSanitizer: SEGV on unknown address");
        run_program(SANITIZED_PROGRAM, library, "crash", "thread");
        assert_exited(43, 1);
        assert_output("(stack overflow)", " recurse+0x", "AddressSanitizer: stack-overflow");
    }
}

TEST(an_unloaded_plugin_leaves_nothing_that_calls_it) {
    run_program(PROGRAM, 0, "crash", "plugin");
    assert_exited(0, 0);
}

int main(int argc, char **argv) {
    paths = argv;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_preload_of_either_library_reports_on_request),
        cmocka_unit_test(the_accelerator_gives_each_new_thread_a_stack),
        cmocka_unit_test(a_sanitizer_gets_the_signal_after_the_report),
        cmocka_unit_test(an_unloaded_plugin_leaves_nothing_that_calls_it),
    };
    return argc != ARGUMENT_COUNT || cmocka_run_group_tests(tests, NULL, NULL);
}
