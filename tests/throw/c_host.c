/* A C program throws through a C++ plug-in, whose runtime comes and stays with the plug-in.
 * usage: throw_c_host PLUGIN */
#include "jitunwind/throw.h"
#include "tests/throw/assembler.h"

#include <dlfcn.h>

static void *plugin;

static uintptr_t plugin_function(const char *name) {
    void *function = dlsym(plugin, name);
    assert_non_null(function);
    return (uintptr_t)function;
}

static void assert_plugin_is_idle(void) {
    assert_true(((bool (*)(void))plugin_function("plugin_is_idle"))());
}

static bool matches_own(void *context, const void *type, const ju_exception *exception) {
    (void)context, (void)type;
    return exception->runtime;
}

static const ju_runtime runtime = {.matches = matches_own};

static void throw_seven(void) {
    ju_throw(&runtime, (void *)7, NULL);
}

static const char *const rethrowers[] = {"plugin_rethrow", "plugin_rethrow_in_handler"};

TEST(a_rethrow_reaches_a_generated_catch_and_is_not_left_uncaught) {
    gen_function catcher = write_catcher(&runtime, "a type");
    for (size_t round = 0; round < 4; round++) {
        uintptr_t rethrower = plugin_function(rethrowers[round % 2]);
        assert_int_equal(gen_run(catcher, rethrower, (uintptr_t)throw_seven, 0), 7);
        assert_plugin_is_idle();
    }
}

TEST(a_generated_catch_ends_the_plugins_exception) {
    assert_int_equal(gen_run(write_catcher(NULL, NULL), plugin_function("plugin_throw"), 0, 0), 0);
    assert_plugin_is_idle();
}

int main(int argc, char **argv) {
    plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!plugin)
        return 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rethrow_reaches_a_generated_catch_and_is_not_left_uncaught),
        cmocka_unit_test(a_generated_catch_ends_the_plugins_exception),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
