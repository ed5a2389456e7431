/* Random programs as machine code against the model. An argument runs that many instead. */
#include "tests/throw/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long programs = 200;

/* Without `raise`, C++ frames see a foreign exception, which only their destructors can take. */
static void compare_with_model(throw_path path, bool raises) {
    static char text[16384];
    unsigned long eventful = 0;
    for (uint64_t i = 0; i < programs; i++) {
        program_options options = {.path = path, .seed = 8 * i + 2 * (uint64_t)path + raises};
        options.may_run_twice = true;
        options.runtime.raise = raises ? cxx_raise : NULL;
        write_random_program(text, sizeof text, options.seed, raises || path == BY_CXX);
        run_model(parse_program(text));
        char *expected = strdup(take_events());
        assert_non_null(expected);

        const char *actual = run_program(text, &options);
        if (strcmp(actual, expected) != 0) {
            fprintf(stderr, "seed %llu: %s\nexpected: %s\nactual:   %s\n",
                    (unsigned long long)options.seed, text, expected, actual);
            fail();
        }
        eventful += strstr(actual, "caught") && strstr(actual, "filter");
        free(expected);
    }
    assert_true(eventful >= programs / 4);
}

TEST(through_the_dispatcher) {
    compare_with_model(BY_DISPATCHER, false);
}

TEST(through_the_dispatcher_and_cxx_catches) {
    compare_with_model(BY_DISPATCHER, true);
}

TEST(through_the_personality) {
    compare_with_model(BY_CXX, false);
}

TEST(from_signals) {
    compare_with_model(BY_SIGNAL, true);
}

TEST(every_way_in_one_program) {
    compare_with_model(BY_ANY, false);
    compare_with_model(BY_ANY, true);
}

int main(int argc, char **argv) {
    if (argc > 1)
        programs = strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(through_the_dispatcher),
        cmocka_unit_test(through_the_dispatcher_and_cxx_catches),
        cmocka_unit_test(through_the_personality),
        cmocka_unit_test(from_signals),
        cmocka_unit_test(every_way_in_one_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
