/* Clause behaviour, which is the same whoever throws. The expected events also check the model. */
#include "tests/throw/harness.h"

TEST(first_matching_catch_wins) {
    check_every_path("try { try { try { call { a throw 6 no } } catch 4 { no } no } catch 3 { b } "
                     "c } catch 2 { no } d",
                     "a caught6 b c d");
}

TEST(cleanups_run_innermost_first_across_frames) {
    check_every_path("try { try { call { try { try { throw 1 } finally { a } } fault { b } } } "
                     "finally { c } } catch 0 { d }",
                     "a b c caught1 d");
}

TEST(several_pads_and_funclets_share_a_frame) {
    check_every_path("try { try { try { try { try { throw 1 } finally_pad { a } } finally { b } } "
                     "fault_pad { c } } finally_pad { d } } catch 0 { }",
                     "a b c d caught1");
}

TEST(a_fault_runs_only_for_an_exception) {
    check_every_path("try { try { try { try { a } fault { no } } finally { b } } fault_pad { no } }"
                     " finally_pad { c }",
                     "a b c");
}

TEST(a_finally_outside_the_catch_waits_for_it) {
    check_every_path("try { try { throw 1 } catch 0 { a } b } finally { c }", "caught1 a b c");
}

TEST(outer_filters_run_once_and_before_inner_finallys) {
    check_every_path("try { try { call { try { throw 3 } finally { c } } } filter 2 { a } { no } } "
                     "filter 3 { b } { d }",
                     "filter3 a filter3 b c caught3 d");
}

TEST(a_hole_hides_its_own_clause_in_both_passes) {
    check_every_path("try { try { try { try { hole 0 { hole 2 { throw 1 } } } finally { no } } "
                     "finally { a } } filter 1 { no } { no } } catch 0 { }",
                     "a caught1");
}

TEST(a_clause_protects_again_after_its_hole) {
    check_every_path("try { try { hole 0 { a } throw 1 } finally { b } } catch 0 { }",
                     "a b caught1");
}

TEST(a_finally_that_throws_on_the_normal_path_runs_once) {
    check_every_path("try { try { a } finally { b throw 1 } } catch 0 { }", "a b caught1");
}

TEST(pushed_arguments_are_popped_for_handlers) {
    check_every_path("try { try { try { push { push { call { throw 1 } } } } finally { a } } "
                     "finally_pad { b } } filter 1 { c } { d }",
                     "filter1 c a b caught1 d");
}

TEST(an_exception_escaping_a_filter_declines_it) {
    check_every_path("try { try { try { throw 2 } finally { c } } filter 2 { try { call { throw 3 }"
                     " } finally { a } no } { no } } filter 1 { b } { d }",
                     "filter2 a filter2 b c caught2 d");
}

TEST(an_exception_caught_inside_a_filter_leaves_it_to_decide) {
    check_every_path("try { throw 2 } filter 2 { try { throw 3 } filter 3 { a } { b } } { c }",
                     "filter2 filter3 a caught3 b caught2 c");
}

TEST(an_exception_escaping_a_finally_replaces_the_first) {
    check_every_path("try { try { call { try { try { throw 2 } finally { a throw 3 } } "
                     "finally { b } } } catch 2 { no } } catch 3 { c }",
                     "a b caught3 c");
}

TEST(an_exception_escaping_a_pad_replaces_the_first) {
    check_every_path("try { try { call { try { try { throw 2 } fault_pad { a throw 3 } } "
                     "fault_pad { b } } } catch 2 { no } } catch 3 { c }",
                     "a b caught3 c");
}

TEST(a_replacement_can_be_caught_short_of_the_first_catch) {
    check_every_path("try { try { try { throw 2 } finally { throw 3 } } catch 3 { a } b } "
                     "catch 2 { no }",
                     "caught3 a b");
}

TEST(an_exception_caught_inside_a_cleanup_lets_the_first_go_on) {
    check_every_path("try { try { try { throw 2 } finally { try { throw 3 } catch 0 { a } } } "
                     "fault_pad { try { try { throw 5 } fault_pad { b } } catch 0 { c } } } "
                     "catch 2 { d }",
                     "caught3 a b caught5 c caught2 d");
}

TEST(a_catch_does_not_protect_its_own_body) {
    check_every_path("try { try { try { throw 2 } catch 0 { rethrow 2 } } finally { a } } "
                     "catch 0 { b }",
                     "caught2 a caught2 b");
}

TEST(transition_records_stay_for_filters_and_go_for_handlers) {
    check_every_path("transition { try { transition { try { transition { a throw 1 } } "
                     "finally { c } } } filter 1 { b } { d } } e",
                     "a^3 filter1 b^3 c^2 caught1 d^1 e");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_matching_catch_wins),
        cmocka_unit_test(cleanups_run_innermost_first_across_frames),
        cmocka_unit_test(several_pads_and_funclets_share_a_frame),
        cmocka_unit_test(a_fault_runs_only_for_an_exception),
        cmocka_unit_test(a_finally_outside_the_catch_waits_for_it),
        cmocka_unit_test(outer_filters_run_once_and_before_inner_finallys),
        cmocka_unit_test(a_hole_hides_its_own_clause_in_both_passes),
        cmocka_unit_test(a_clause_protects_again_after_its_hole),
        cmocka_unit_test(a_finally_that_throws_on_the_normal_path_runs_once),
        cmocka_unit_test(pushed_arguments_are_popped_for_handlers),
        cmocka_unit_test(an_exception_escaping_a_filter_declines_it),
        cmocka_unit_test(an_exception_caught_inside_a_filter_leaves_it_to_decide),
        cmocka_unit_test(an_exception_escaping_a_finally_replaces_the_first),
        cmocka_unit_test(an_exception_escaping_a_pad_replaces_the_first),
        cmocka_unit_test(a_replacement_can_be_caught_short_of_the_first_catch),
        cmocka_unit_test(an_exception_caught_inside_a_cleanup_lets_the_first_go_on),
        cmocka_unit_test(a_catch_does_not_protect_its_own_body),
        cmocka_unit_test(transition_records_stay_for_filters_and_go_for_handlers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
