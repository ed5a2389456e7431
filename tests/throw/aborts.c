/* What a runtime needs to abort a thread: the guard on a running finally, and the threshold. */
#include "tests/throw/harness.h"

enum { IN_FINALLY, GUARD, SHOULD_RETHROW, RESET };

static const char *guard_text(ju_status status) {
    switch (status) {
    case JU_OK:
        return "set";
    case JU_NOT_FOUND:
        return "no-finally";
    case JU_ERR_BUSY:
        return "busy";
    case JU_ERR_UNSUPPORTED:
        return "unguardable";
    default:
        return ju_status_text(status);
    }
}

static void note_finally(const ju_cursor *cursor) {
    ju_function_id id;
    ju_function function;
    ju_clause clause;
    if (!ju_in_finally(cursor, &id, &clause))
        note("outside");
    else if (ju_lookup_id(id, &function) && clause.kind == JU_CLAUSE_FINALLY)
        note("inside-%s", function.name);
}

static void hook(uintptr_t number) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    if (number == IN_FINALLY)
        note_finally(&cursor);
    else if (number == GUARD)
        note("%s", guard_text(ju_guard_finally(&cursor)));
    else if (number == SHOULD_RETHROW)
        note(ju_abort_should_rethrow() ? "rethrow" : "keep");
    else
        ju_reset_abort();
}

static void abort_ready(void *context, ju_thread *thread) {
    (void)context;
    note(thread == ju_current_thread() ? "ready" : "WRONG-THREAD");
}

static void check(const char *text, const char *events) {
    for (throw_path path = BY_DISPATCHER; path <= BY_CXX; path++)
        check_program(
            (program_options){.path = path, .hook = hook, .runtime.abort_ready = abort_ready}, text,
            events);
}

TEST(only_a_running_finally_counts) {
    check("try { try { try { hook 0 throw 1 } fault { hook 0 } } finally { hook 0 } } "
          "filter 1 { hook 0 } { hook 0 } try { } finally { call { hook 0 } }",
          "outside filter1 outside outside inside-f0 caught1 outside inside-f0");
}

TEST(a_pad_counts) {
    check("try { try { throw 1 } finally_pad { hook 0 } } catch 0 { }", "inside-f0 caught1");
}

TEST(the_outermost_finally_is_reported) {
    check("call { try { } finally { call { try { } finally { hook 0 } } } }", "inside-f1");
}

TEST(outside_a_finally_there_is_nothing_to_guard) {
    check("try { hook 1 } finally { a }", "no-finally a");
}

TEST(the_abort_comes_when_the_outermost_finally_ends) {
    check("try { } finally { call { try { } finally { hook 1 hook 1 a } } b } c",
          "set busy a b guarded ready c");
}

TEST(a_finally_run_by_an_exception_can_be_guarded) {
    check("try { try { try { push { throw 1 } } finally { hook 1 a } } finally_pad { hook 1 b } } "
          "catch 0 { }",
          "set a guarded ready set b guarded ready caught1");
}

TEST(an_exception_that_leaves_the_finally_releases_the_guard) {
    check("try { try { } finally { hook 1 throw 1 } } catch 0 { } try { } finally { hook 1 }",
          "set ready caught1 set guarded ready");
    check("try { try { throw 1 } finally_pad { hook 1 throw 2 } } catch 0 { }",
          "set ready caught2");
}

TEST(an_exception_caught_inside_the_finally_keeps_the_guard) {
    check("try { } finally { hook 1 try { call { throw 1 } } catch 0 { } a }",
          "set caught1 a guarded ready");
    check("try { try { throw 1 } finally_pad { hook 1 try { throw 2 } catch 0 { } a } } "
          "catch 0 { }",
          "set caught2 a guarded ready caught1");
}

TEST(a_finally_without_a_slot_cannot_be_guarded) {
    check_program((program_options){.hook = hook, .unguardable = true},
                  "try { } finally { hook 1 }", "unguardable");
}

TEST(a_guard_needs_an_attached_thread) {
    load_program(parse_program("try { } finally { hook 1 }"), &(program_options){.hook = hook})();
    unload_program();
    assert_string_equal(take_events(), ju_status_text(JU_ERR_ARGUMENT));
}

TEST(catches_in_code_called_by_the_handler_do_not_rethrow) {
    check("call { try { call { throw 1 } } catch 0 { "
          "call { try { throw 2 } catch 0 { hook 2 } } hook 2 } } hook 2",
          "caught1 caught2 keep rethrow rethrow");
}

TEST(the_threshold_follows_the_abort_outwards_until_it_is_reset) {
    check("call { try { throw 1 } catch 0 { hook 2 } } hook 2 call { hook 2 } "
          "hook 3 call { try { throw 2 } catch 0 { hook 2 } }",
          "caught1 rethrow rethrow keep caught2 rethrow");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_running_finally_counts),
        cmocka_unit_test(a_pad_counts),
        cmocka_unit_test(the_outermost_finally_is_reported),
        cmocka_unit_test(outside_a_finally_there_is_nothing_to_guard),
        cmocka_unit_test(the_abort_comes_when_the_outermost_finally_ends),
        cmocka_unit_test(a_finally_run_by_an_exception_can_be_guarded),
        cmocka_unit_test(an_exception_that_leaves_the_finally_releases_the_guard),
        cmocka_unit_test(an_exception_caught_inside_the_finally_keeps_the_guard),
        cmocka_unit_test(a_finally_without_a_slot_cannot_be_guarded),
        cmocka_unit_test(a_guard_needs_an_attached_thread),
        cmocka_unit_test(catches_in_code_called_by_the_handler_do_not_rethrow),
        cmocka_unit_test(the_threshold_follows_the_abort_outwards_until_it_is_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
