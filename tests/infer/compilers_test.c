/* Inferred rules against the compilers' own, in samples of large libraries. infer_compare reads
 * whole ones, and lists the functions that differ. */
#include "tests/infer/oracle.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define X86_64 "/usr/lib/x86_64-linux-gnu/"
#define AARCH64 "/usr/aarch64-linux-gnu/lib/"
#define FETCHED DEPS "/infer-aarch64/usr/lib/"

typedef struct library {
    const char *pattern;
    comparison how;
    size_t miswritten; /* functions in assembly whose own rules are wrong */
} library;

static void check_library(void **state) {
    const library *tested = *state;
    glob_t found;
    if (glob(tested->pattern, 0, NULL, &found)) {
        print_message("%s is not installed\n", tested->pattern);
        skip();
    }
    tally count;
    assert_true(compare_with_compiler(found.gl_pathv[0], tested->how, &count));
    globfree(&found);
    assert_true(count.functions > 1000 && count.calls > 1000);
    assert_in_range(count.refused, 0, count.functions / 200);
    assert_in_range(count.wrong_at_a_call, 0, count.functions / 10000 + tested->miswritten);
    assert_in_range(count.wrong_instructions, 0, count.instructions / 2000);
    assert_in_range(count.without_rules, 0, count.instructions / 500);
}

#define LIBRARY(title, ...)                                                                        \
    {                                                                                              \
        .name = (title), .test_func = check_library, .initial_state = &(library) {                 \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

int main(void) {
    const comparison all = {.stride = 1, .together = 1}, sampled = {.stride = 8, .together = 1};
    /* gcc's handlers on AArch64 can fit several frames, and are then refused without entries. */
    const comparison with_handlers = {.stride = 1, .together = 1, .gives_handlers = true};
    const struct CMUnitTest tests[] = {
        LIBRARY("gcc's C for x86-64", X86_64 "libc.so.6", all, 0),
        LIBRARY("gcc's C++ for x86-64", X86_64 "libstdc++.so.6", all, 0),
        LIBRARY("clang for x86-64", X86_64 "libLLVM-19.so", sampled, 0),
        LIBRARY("rustc for x86-64", X86_64 "librustc_driver-*.so", sampled, 0),
        LIBRARY("sixteen functions at a time", X86_64 "libstdc++.so.6",
                {.stride = 1, .together = 16}, 0),
        LIBRARY("gcc's C for AArch64", AARCH64 "libc.so.6", all, 0),
        LIBRARY("gcc's C++ for AArch64", AARCH64 "libstdc++.so.6", with_handlers, 0),
        LIBRARY("clang for AArch64", FETCHED "llvm-14/lib/libomp.so.5", all, 1),
        LIBRARY("rustc for AArch64", FETCHED "aarch64-linux-gnu/librustc_driver-*.so", sampled, 0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
