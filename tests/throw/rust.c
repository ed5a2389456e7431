/* Rust aborts if anyone else ends its panic, and if catch_unwind is given another exception.
 * usage: throw_rust PLUGIN */
#include "tests/throw/harness.h"

#include <dlfcn.h>

static void_function *rust_panic;
static bool (*rust_catch_unwind)(void_function *body, void_function *cleanup);

static void note_drop(void) {
    note("drop");
}

static void panic_now(uintptr_t unused) {
    (void)unused;
    rust_panic();
}

TEST(a_panic_passes_catches_and_filters_and_runs_finallys) {
    program_entry *entry = load_program(
        parse_program("try { try { try { try { hook 0 } finally { a } } filter 1 { no } { no } } "
                      "catch 0 { no } } finally_pad { b }"),
        &(program_options){.hook = panic_now});
    assert_true(rust_catch_unwind(entry, note_drop));
    unload_program();
    assert_string_equal(take_events(), "a b drop");
}

static void throw_seven(void) {
    note(ju_throw(NULL, (void *)7, NULL) == JU_NOT_FOUND ? "not-found" : "error");
}

static void throw_under_catch_unwind(uintptr_t unused) {
    (void)unused;
    note(rust_catch_unwind(throw_seven, note_drop) ? "panicked" : "returned");
}

TEST(catch_unwind_is_no_catch_for_a_throw) {
    program_options options = {.hook = throw_under_catch_unwind};
    check_program(options, "hook 0", "not-found drop returned");
    check_program(options, "try { hook 0 } catch 7 { a }", "drop caught7 a");
}

int main(int argc, char **argv) {
    void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!plugin)
        return 2;
    rust_panic = (void_function *)(uintptr_t)dlsym(plugin, "rust_panic_now");
    rust_catch_unwind =
        (__typeof__(rust_catch_unwind))(uintptr_t)dlsym(plugin, "rust_catch_unwind");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_panic_passes_catches_and_filters_and_runs_finallys),
        cmocka_unit_test(catch_unwind_is_no_catch_for_a_throw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
