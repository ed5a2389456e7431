/* Walks through frames that have no rules. */
#include "tests/unwind/walks.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct pc_list {
    void *pcs[MOST_FRAMES];
    size_t count;
} pc_list;

static pc_list latest;
static ju_cursor kept_cursor;

static NOINLINE uintptr_t take_backtrace(uintptr_t unused) {
    latest.count = ju_backtrace(latest.pcs, MOST_FRAMES);
    return unused + 1;
}

static gen_function place_chain(gen_function *inner) {
    gen_frame frame = {.size = 48, .frame_pointer = true};
    gen_prologue(assembler, frame);
    gen_call1(assembler, gen_argument(0), gen_const(0));
    gen_return(assembler, gen_result());
    *inner = gen_register(assembler, &code_arena, "inner");
    gen_prologue(assembler, frame);
    gen_call1(assembler, gen_pointer(inner->code), gen_argument(0));
    gen_return(assembler, gen_result());
    return gen_register(assembler, &code_arena, "outer");
}

/* On AArch64 a guess finds its caller's sp through that caller's own frame pointer. */
static NOINLINE uintptr_t run_with_frame_pointer(gen_function function,
                                                 uintptr_t (*callback)(uintptr_t)) {
    void *volatile frame = __builtin_frame_address(0);
    return gen_run(function, (uintptr_t)callback, 0, 0) + !frame;
}

static uintptr_t inspect_cursors(uintptr_t unused) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    assert_int_equal(ju_step(&cursor), JU_OK);
    assert_false(frame_of(&cursor).is_guessed);
    assert_int_equal(ju_step(&cursor), JU_ERR_NO_UNWIND_INFO);

    ju_cursor_allow_guesses(&cursor, true);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(ju_step(&cursor), JU_OK);
        assert_true(frame_of(&cursor).is_guessed);
    }
    assert_int_equal(ju_step(&cursor), JU_OK);
    assert_false(frame_of(&cursor).is_guessed);

    uint64_t value;
    ju_reg fp = gen_frame_pointer(assembler);
    assert_int_equal(ju_get_register_location(&cursor, fp, &value), JU_ERR_NO_VALUE);
    assert_int_equal(ju_set_register(&cursor, fp, 0), JU_ERR_UNSUPPORTED);
    assert_int_equal(ju_set_pc(&cursor, 0), JU_ERR_UNSUPPORTED);
    assert_int_equal(ju_resume(&cursor, NULL), JU_ERR_UNSUPPORTED);
    assert_int_equal(ju_throw_from(NULL, NULL, NULL, &cursor), JU_ERR_UNSUPPORTED);
    return unused;
}

TEST(frame_pointers_give_the_stack_that_rules_give) {
    gen_function inner;
    gen_function outer = place_chain(&inner);
    pc_list seen[2];
    for (volatile int hidden = 0; hidden < 2; hidden++) {
        run_with_frame_pointer(outer, take_backtrace);
        seen[hidden] = latest;
        ju_deregister(inner.handle);
        ju_deregister(outer.handle);
    }
    assert_int_equal(seen[1].count, seen[0].count);
    assert_memory_equal(seen[1].pcs, seen[0].pcs, seen[0].count * sizeof(void *));

    int file = memfd_create("printed", 0);
    char text[4096] = "";
    assert_int_equal(ju_print_backtrace(file, seen[1].pcs, 5, false), JU_OK);
    assert_true(pread(file, text, sizeof text - 1, 0) > 0);
    close(file);
    const char *line = strtok(text, "\n");
    for (int i = 0; i < 5; i++, line = strtok(NULL, "\n"))
        assert_int_equal(strstr(line, "[guessed]") != NULL, i == 2 || i == 3);

    run_with_frame_pointer(outer, inspect_cursors);
}

static uintptr_t throw_from_guessing_cursor(uintptr_t unused) {
    ju_cursor_init(&kept_cursor);
    ju_cursor_allow_guesses(&kept_cursor, true);
    return ju_throw_from(NULL, &kept_cursor, NULL, &kept_cursor) + unused;
}

TEST(an_exception_does_not_cross_a_frame_without_rules) {
    gen_function inner;
    gen_function outer = place_chain(&inner);
    gen_prologue(assembler, (gen_frame){.frame_pointer = true});
    size_t start = assembler->size;
    gen_call1(assembler, gen_pointer(outer.code), gen_argument(0));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_result());
    ju_add_catch(assembler->builder, start, end, gen_handler_entry(assembler), NULL);
    gen_return(assembler, gen_caught());
    gen_function catcher = finish("catcher");
    assert_ptr_equal(gen_run(catcher, (uintptr_t)throw_from_guessing_cursor, 0, 0), &kept_cursor);
    ju_deregister(inner.handle);
    ju_deregister(outer.handle);
    assert_int_equal(gen_run(catcher, (uintptr_t)throw_from_guessing_cursor, 0, 0),
                     JU_ERR_NO_UNWIND_INFO);
}

static sigjmp_buf after_fault;
static ju_status fault_reason;

static void walk_from_fault(int signal, siginfo_t *info, void *context) {
    (void)info;
    latest.count = ju_backtrace_context(context, latest.pcs, MOST_FRAMES, &fault_reason);
    siglongjmp(after_fault, signal);
}

TEST(a_call_through_a_bad_pointer_has_its_whole_stack) {
    static char data[64];
    gen_function caller = finish_caller("caller", (gen_frame){.size = 32});
    const uintptr_t targets[] = {(uintptr_t)take_backtrace, 0, (uintptr_t)data & ~(uintptr_t)3};
    static pc_list expected;
    handle_signal(SIGSEGV, walk_from_fault, 0);
    for (volatile size_t i = 0; i < 3; i++) {
        if (!sigsetjmp(after_fault, true))
            gen_run(caller, targets[i], 0, 0);
        if (!i) {
            expected = latest;
            continue;
        }
        assert_int_equal(fault_reason, JU_END);
        assert_ptr_equal(latest.pcs[0], targets[i]);
        assert_int_equal(latest.count, expected.count);
        assert_memory_equal(latest.pcs + 1, expected.pcs + 1, (latest.count - 1) * sizeof(void *));
    }
}

/* The words are small numbers, addresses in the stack itself, and addresses of data. */
TEST(a_stack_without_return_addresses_has_no_callers) {
    enum { WORDS = 64 };
    gen_random random = {18};
    uint8_t *nowhere = gen_arena_take(&code_arena, 64);
    for (int round = 0; round < 2000; round++) {
        uintptr_t stack[WORDS];
        for (size_t i = 0; i < WORDS; i++) {
            uintptr_t choices[] = {(uintptr_t)gen_random_below(&random, 1 << 16),
                                   (uintptr_t)&stack[gen_random_below(&random, WORDS)],
                                   (uintptr_t)&latest + gen_random_below(&random, sizeof latest)};
            stack[i] = choices[gen_random_below(&random, 3)];
        }
        ju_registers registers = {.pc = (uintptr_t)nowhere + 32};
        for (size_t i = 0; i < JU_MAX_REGISTERS; i++)
            registers.value[i] = stack[gen_random_below(&random, WORDS)];
        registers.value[gen_stack_pointer(assembler)] = (uintptr_t)stack;
        ju_cursor cursor;
        ju_cursor_init_registers(&cursor, &registers, round % 2);
        ju_cursor_allow_guesses(&cursor, true);
        assert_int_equal(ju_step(&cursor), JU_ERR_NO_UNWIND_INFO);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frame_pointers_give_the_stack_that_rules_give),
        cmocka_unit_test(an_exception_does_not_cross_a_frame_without_rules),
        cmocka_unit_test(a_call_through_a_bad_pointer_has_its_whole_stack),
        cmocka_unit_test(a_stack_without_return_addresses_has_no_callers),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
