/* A thread's first walk and throw, which probe its stack, and arguments at the edge of what the
 * calls take. This also runs under Valgrind, which must find nothing to report. */
#include "tests/unwind/walks.h"

#include <pthread.h>

static uintptr_t throw_it(uintptr_t object) {
    return ju_throw(NULL, (void *)object, NULL);
}

/* The array is never set, so the pages that a walk probes hold undefined bytes. */
static NOINLINE uintptr_t call_below_unset_pages(uintptr_t callback) {
    char unset[5 * 4096];
    __asm__ volatile("" : : "r"(unset) : "memory");
    uintptr_t result = ((uintptr_t (*)(uintptr_t))callback)(42);
    __asm__ volatile("" : : "r"(unset) : "memory");
    return result;
}

static gen_function catcher;

static void *throw_first(void *unused) {
    assert_int_equal(gen_run(catcher, (uintptr_t)call_below_unset_pages, (uintptr_t)throw_it, 0),
                     42);
    return unused;
}

static uintptr_t find_catcher(uintptr_t unused) {
    (void)unused;
    void *pcs[MOST_FRAMES];
    ju_function function;
    bool is_found =
        ju_backtrace(pcs, MOST_FRAMES) > 3 && ju_lookup(ju_return_pc(pcs[2]), &function);
    return is_found ? function.start : 0;
}

static void *walk_first(void *unused) {
    assert_int_equal(
        gen_run(catcher, (uintptr_t)call_below_unset_pages, (uintptr_t)find_catcher, 0),
        (uintptr_t)catcher.code);
    return unused;
}

TEST(a_thread_can_begin_with_a_throw_or_a_walk) {
    gen_prologue(assembler, (gen_frame){.size = 16});
    size_t start = assembler->size;
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_result());
    ju_add_catch(assembler->builder, start, end, gen_handler_entry(assembler), NULL);
    gen_return(assembler, gen_caught());
    catcher = finish("catcher");
    throw_first(NULL);
    for (int walks = 0; walks < 2; walks++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, walks ? walk_first : throw_first, NULL), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
    }
}

TEST(a_backtrace_may_have_no_limit) {
    void *pcs[MOST_FRAMES];
    size_t whole = ju_backtrace(pcs, MOST_FRAMES);
    assert_in_range(whole, 3, MOST_FRAMES - 1);
    for (size_t max = SIZE_MAX; max > SIZE_MAX / 16; max = max / 2 + 1)
        assert_int_equal(ju_backtrace(pcs, max), whole);
}

static void assert_has_nothing(const ju_function *function) {
    char name[8] = "unset";
    ju_clause clause;
    ju_source_frame frame;
    assert_int_equal(ju_copy_name(function, name, sizeof name), JU_NOT_FOUND);
    assert_string_equal(name, "");
    assert_int_equal(ju_copy_source_text(function, function->name, name, sizeof name),
                     JU_NOT_FOUND);
    assert_int_equal(ju_function_parent(function), 0);
    assert_int_equal(ju_find_clauses(function, &clause, 1), 0);
    assert_int_equal(ju_get_clause(function, 0, &clause), JU_END);
    assert_int_equal(ju_find_source_frames(function, &frame, 1), 0);
}

TEST(the_function_of_a_native_frame_can_be_given_to_every_call) {
    ju_cursor cursor;
    ju_procedure procedure;
    ju_cursor_init(&cursor);
    assert_int_equal(ju_get_procedure(&cursor, &procedure), JU_OK);
    assert_int_equal(procedure.function.id, 0);
    assert_has_nothing(&procedure.function);
    /* That of another process has an id and a kind, and nothing of this process behind them. */
    assert_has_nothing(&(ju_function){.id = 1, .kind = JU_FUNCTION_FUNCLET});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_can_begin_with_a_throw_or_a_walk),
        cmocka_unit_test(a_backtrace_may_have_no_limit),
        cmocka_unit_test(the_function_of_a_native_frame_can_be_given_to_every_call),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
