/* Walks that must end with a reason, and stacks other than a thread's own. */
#include "tests/unwind/walks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* Readable, with an unreadable page on each side. */
static uint8_t *map_guarded(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *mapping = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(mapping + page, size, PROT_READ | PROT_WRITE), 0);
    return mapping + page;
}

static ju_status walk_from(const ju_registers *registers, bool pc_is_return, size_t *steps) {
    ju_cursor cursor;
    ju_status status;
    errno = EDOM;
    ju_cursor_init_registers(&cursor, registers, pc_is_return);
    for (*steps = 0;; ++*steps) {
        ju_frame before = frame_of(&cursor);
        if ((status = ju_step(&cursor)) != JU_OK) {
            assert_int_equal(frame_of(&cursor).pc, before.pc);
            assert_int_equal(frame_of(&cursor).sp, before.sp);
            break;
        }
        assert_true(*steps < 100000);
    }
    assert_int_equal(errno, EDOM);
    return status;
}

enum { STACK_SIZE = 64 << 10, STACK_WORDS = STACK_SIZE / sizeof(uintptr_t), CHAIN = 16 };
static void *real_pcs[MOST_FRAMES];
static size_t real_pc_count;

static uintptr_t note_real_pcs(uintptr_t unused) {
    real_pc_count = ju_backtrace(real_pcs, MOST_FRAMES);
    return unused;
}

static uintptr_t plausible_word(gen_random *random, const uintptr_t *stack) {
    uintptr_t pc = (uintptr_t)real_pcs[gen_random_below(random, (uint32_t)real_pc_count)];
    switch (gen_random_below(random, 8)) {
    case 0:
        return (uintptr_t)gen_random_next(random);
    case 1:
        return pc + gen_random_below(random, 1 << 16);
    case 2:
    case 3:
    case 4:
        return (uintptr_t)stack - 64 + gen_random_below(random, STACK_SIZE + 128) / 8 * 8;
    default:
        return pc;
    }
}

TEST(random_stacks_end_with_a_reason) {
    gen_function chain[CHAIN];
    gen_chain(&code_arena, "link", chain, CHAIN);
    gen_run(chain[0], (uintptr_t)note_real_pcs, 0, 0);
    uintptr_t *stack = (uintptr_t *)(void *)map_guarded(STACK_SIZE);
    gen_random random = {7};
    size_t all_steps = 0;
    unsigned reasons = 0;
    for (int round = 0; round < 4000; round++) {
        for (size_t i = 0; round % 200 == 0 && i < STACK_WORDS; i++)
            stack[i] = plausible_word(&random, stack);
        ju_registers registers;
        for (size_t i = 0; i < JU_MAX_REGISTERS; i++)
            registers.value[i] = plausible_word(&random, stack);
        registers.pc = plausible_word(&random, stack);
        size_t steps;
        reasons |= 1U << walk_from(&registers, round % 2, &steps);
        all_steps += steps;
    }
    assert_true(all_steps > 200);
    assert_true(reasons & 1U << JU_ERR_UNREADABLE);
    assert_true(reasons & 1U << JU_ERR_NO_UNWIND_INFO);
    gen_deregister(chain, CHAIN);
}

/* Overwrites some of the generated frames above it, walks, and puts them back. */
__attribute__((no_sanitize("address", "thread"))) static uintptr_t corrupt_callers(uintptr_t seed) {
    enum { WORDS = 128, CHANGES = 6 };
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    assert_int_equal(ju_step(&cursor), JU_OK);
    volatile uintptr_t *frames = (uintptr_t *)(uintptr_t)frame_of(&cursor).sp;
    gen_random random = {seed};
    size_t cut_short = 0;
    void *pcs[MOST_FRAMES];
    size_t whole = ju_backtrace(pcs, MOST_FRAMES);
    for (int round = 0; round < 3000; round++) {
        uintptr_t old[CHANGES];
        size_t at[CHANGES];
        for (size_t i = 0; i < CHANGES; i++) {
            at[i] = gen_random_below(&random, WORDS);
            old[i] = frames[at[i]];
            frames[at[i]] =
                plausible_word(&random, (uintptr_t *)((uintptr_t)frames - STACK_SIZE / 2));
        }
        cut_short += ju_backtrace(pcs, MOST_FRAMES) != whole;
        for (size_t i = CHANGES; i--;)
            frames[at[i]] = old[i];
    }
    assert_int_equal(ju_backtrace(pcs, MOST_FRAMES), whole);
    return cut_short;
}

TEST(a_backtrace_survives_corruption_of_the_live_stack) {
    gen_function chain[2 * CHAIN];
    gen_chain(&code_arena, "link", chain, 2 * CHAIN);
    gen_run(chain[0], (uintptr_t)note_real_pcs, 0, 0);
    assert_true(gen_run(chain[0], (uintptr_t)corrupt_callers, 11, 0) > 0);
    gen_deregister(chain, 2 * CHAIN);
}

static ju_reg return_column(void) {
    ju_encoder *encoder = ju_encoder_new();
    ju_encode(encoder, assembler->builder, 16, 16);
    ju_section section = ju_encoder_section(encoder);
    size_t offset = 0;
    ju_fde fde;
    assert_int_equal(ju_next_fde(&section, &offset, &fde, NULL), JU_OK);
    ju_encoder_free(encoder);
    return fde.cie.return_column;
}

/* A function that is its own caller, `growth` bytes further up the stack. */
static ju_status walk_endless_rules(int64_t growth, bool is_signal_frame,
                                    const uint8_t *cfa_expression, size_t size) {
    static uint8_t code[16];
    ju_builder *builder = assembler->builder;
    ju_reg column = return_column();
    ju_reg sp = gen_stack_pointer(assembler);
    uintptr_t inside = (uintptr_t)code + 8;
    uint8_t own_address[1 + sizeof inside] = {0x03}; /* DW_OP_addr */
    memcpy(own_address + 1, &inside, sizeof inside);
    ju_cfi_def_cfa(builder, 0, sp, growth);
    if (is_signal_frame)
        ju_set_signal_frame(builder);
    if (cfa_expression)
        ju_cfi_def_cfa_expression(builder, 0, cfa_expression, size);
    ju_cfi_expression(builder, 0, column, JU_RULE_VAL_EXPRESSION, own_address, sizeof own_address);
    ju_handle handle;
    assert_int_equal(ju_register(builder, "endless", code, sizeof code, &handle), JU_OK);
    ju_registers registers = {.pc = inside};
    registers.value[sp] = (uintptr_t)map_guarded(STACK_SIZE) + STACK_SIZE / 2;
    size_t steps;
    ju_status status = walk_from(&registers, true, &steps);
    assert_int_equal(ju_deregister(handle), JU_OK);
    return status;
}

TEST(wrong_rules_cannot_make_a_walk_endless) {
    static const uint8_t loop[] = {0x2f, 0xfd, 0xff}; /* DW_OP_skip to itself */
    static const uint8_t null_read[] = {0x30, 0x06};  /* DW_OP_lit0, DW_OP_deref */
    assert_int_equal(walk_endless_rules(0, false, NULL, 0), JU_ERR_NO_PROGRESS);
    assert_int_equal(walk_endless_rules(-16, false, NULL, 0), JU_ERR_NO_PROGRESS);
    assert_int_equal(walk_endless_rules(16, false, NULL, 0), JU_ERR_UNREADABLE);
    assert_int_equal(walk_endless_rules(16, false, loop, sizeof loop), JU_ERR_LIMIT);
    assert_int_equal(walk_endless_rules(16, false, null_read, sizeof null_read), JU_ERR_UNREADABLE);
    assert_int_equal(walk_endless_rules(16, true, NULL, 0), JU_ERR_NO_PROGRESS);
}

static sigjmp_buf after_fault;
static void *fault_pcs[MOST_FRAMES];
static size_t fault_pc_count;
static ju_status fault_reason;
static ju_status first_step_by_rules;

static void walk_and_escape(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    fault_pc_count = ju_backtrace_context(context, fault_pcs, MOST_FRAMES, &fault_reason);
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    first_step_by_rules = ju_step(&cursor);
    siglongjmp(after_fault, 1);
}

TEST(a_null_call_stops_a_cursor_and_is_not_the_end_of_the_stack) {
    handle_signal(SIGSEGV, walk_and_escape, 0);
    gen_function caller = finish_caller("calls_null", (gen_frame){.size = 16});
    if (!sigsetjmp(after_fault, 1))
        gen_run(caller, 0, 0, 0);
    assert_null(fault_pcs[0]);
    assert_int_equal(first_step_by_rules, JU_ERR_NO_UNWIND_INFO);
}

static void use_alternate_stack(void) {
    stack_t stack = {.ss_sp = map_guarded(4 * (size_t)STACK_SIZE),
                     .ss_size = 4 * (size_t)STACK_SIZE};
    assert_int_equal(sigaltstack(&stack, NULL), 0);
}

static gen_function recursive;

static void *overflow_stack(void *unused) {
    stack_t old;
    sigaltstack(NULL, &old);
    use_alternate_stack();
    if (!sigsetjmp(after_fault, 1))
        gen_run(recursive, (uintptr_t)recursive.code, 0, 0);
    sigaltstack(&old, NULL);
    return unused;
}

TEST(an_overflowed_stack_is_walked_from_the_alternate_one) {
    gen_prologue(assembler, (gen_frame){.size = 1000});
    gen_call1(assembler, gen_argument(0), gen_argument(0));
    gen_return(assembler, gen_result());
    recursive = finish("recursive");
    handle_signal(SIGSEGV, walk_and_escape, SA_ONSTACK);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, overflow_stack, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(fault_reason, JU_OK);
    assert_int_equal(fault_pc_count, MOST_FRAMES);
    ju_function function;
    assert_true(ju_lookup(ju_return_pc(fault_pcs[MOST_FRAMES - 1]), &function));
    assert_int_equal(function.id, recursive.handle);
}

static gen_function trapper;
static size_t after_trap;
static int nesting;
static char kinds[MOST_FRAMES];

static void trap_again(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    ju_cursor cursor;
    if (--nesting) {
        sigset_t none; /* ThreadSanitizer ignores SA_NODEFER */
        sigemptyset(&none);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
        gen_run(trapper, 0, 0, 0);
    } else {
        size_t length = 0;
        ju_status status;
        ju_cursor_init(&cursor);
        while ((status = ju_step(&cursor)) == JU_OK)
            if (frame_of(&cursor).kind != JU_FRAME_NATIVE)
                kinds[length++] = frame_of(&cursor).kind == JU_FRAME_SIGNAL ? 's' : 'j';
        kinds[length] = status == JU_END ? '.' : '!';
        fault_pc_count = ju_backtrace(fault_pcs, MOST_FRAMES);
    }
    ju_cursor_init_context(&cursor, context);
    ju_set_pc(&cursor, (uintptr_t)trapper.code + after_trap);
}

TEST(nested_signals_are_walked_on_either_stack) {
    gen_prologue(assembler, (gen_frame){.size = 48});
    gen_trap(assembler);
    after_trap = assembler->size;
    gen_return(assembler, gen_const(0));
    trapper = finish("trapper");
    stack_t old;
    sigaltstack(NULL, &old);
    use_alternate_stack();
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        handle_signal(SIGILL, trap_again, flags);
        nesting = 3;
        gen_run(trapper, 0, 0, 0);
        assert_string_equal(kinds, "sjsjsj.");
        note_real_pcs(0);
        assert_ptr_equal(fault_pcs[fault_pc_count - 1], real_pcs[real_pc_count - 1]);
    }
    sigaltstack(&old, NULL);
}

static gen_function on_fibre;
static size_t fibre_stack_used;
static ju_status fibre_reason;
static uint8_t *fibre_stack;

/* The deepest paths: nothing cached, and a rule that has an expression. */
static uintptr_t walk_fibre(uintptr_t unused) {
    ju_cursor cursor;
    ju_flush_cache();
    ju_cursor_init(&cursor);
    step_to(&cursor, on_fibre.handle);
    while ((fibre_reason = ju_step(&cursor)) == JU_OK)
        continue;
    ju_flush_cache();
    note_real_pcs(0);
    size_t untouched = 0;
    while (!fibre_stack[untouched])
        untouched++;
    fibre_stack_used = (size_t)((uint8_t *)&cursor - (fibre_stack + untouched));
    return unused;
}

static void run_fibre(void) {
    gen_run(on_fibre, (uintptr_t)walk_fibre, 0, 0);
}

TEST(a_fibre_is_walked_to_its_end_in_little_stack) {
    enum { DOCUMENTED_STACK_USE = 12 << 10 };
    gen_prologue(assembler, (gen_frame){.size = 9000, .saved = 1});
    uint8_t same_value[] = {0x92, (uint8_t)gen_saved_register(assembler, 1), 0}; /* DW_OP_bregx */
    ju_cfi_expression(assembler->builder, assembler->size, same_value[1], JU_RULE_VAL_EXPRESSION,
                      same_value, sizeof same_value);
    gen_call1(assembler, gen_argument(0), gen_const(0));
    gen_return(assembler, gen_result());
    on_fibre = finish("on_fibre");
    for (int attached = 0; attached < 2; attached++) {
        ucontext_t back;
        ucontext_t fibre;
        ju_thread *thread = NULL;
        getcontext(&fibre);
        fibre_stack = map_guarded(STACK_SIZE);
        fibre.uc_stack = (stack_t){.ss_sp = fibre_stack, .ss_size = STACK_SIZE};
        fibre.uc_link = &back;
        makecontext(&fibre, run_fibre, 0);
        if (attached)
            assert_int_equal(ju_attach_fibre(NULL, NULL, fibre_stack, STACK_SIZE, &thread), JU_OK);
        ju_switch_thread(thread);
        swapcontext(&back, &fibre);
        ju_detach_thread(thread);
        assert_int_equal(fibre_reason, JU_END);
        assert_in_range(real_pc_count, 3, 6);
#ifndef SANITIZED
        assert_in_range(fibre_stack_used, 1, DOCUMENTED_STACK_USE);
#endif
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_stacks_end_with_a_reason),
        cmocka_unit_test(a_backtrace_survives_corruption_of_the_live_stack),
        cmocka_unit_test(wrong_rules_cannot_make_a_walk_endless),
        cmocka_unit_test(a_null_call_stops_a_cursor_and_is_not_the_end_of_the_stack),
        cmocka_unit_test(an_overflowed_stack_is_walked_from_the_alternate_one),
        cmocka_unit_test(nested_signals_are_walked_on_either_stack),
        cmocka_unit_test(a_fibre_is_walked_to_its_end_in_little_stack),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
