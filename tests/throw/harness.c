/* Running a program of program.h on every path. */
#include "tests/throw/harness.h"

enum { FRAME_SETS = 6 };

void check_program(program_options options, const char *text, const char *events) {
    unsigned sets = shadow_runner_is_present() ? 1 : FRAME_SETS;
    for (options.seed = 0; options.seed < sets; options.seed++)
        assert_string_equal(run_program(text, &options), events);
}

void check_every_path(const char *text, const char *events) {
    run_model(parse_program(text));
    assert_string_equal(take_events(), events);
    for (throw_path path = BY_DISPATCHER; path <= BY_ANY; path++)
        check_program(
            (program_options){.path = path, .runtime.raise = cxx_raise, .may_run_twice = true},
            text, events);
}
