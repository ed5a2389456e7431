/* What only POWER preserves: the TOC pointer, three condition fields and twelve whole vectors.
 * Every kind of handler must see its own frame's, however the exception came. */
#include "tests/support/gen_cpu.h"
#include "tests/throw/harness.h"

#include <signal.h>
#include <stdalign.h>
#include <string.h>

enum { VECTORS = 12, SAVED_FIELDS = 0x00fff000 };

typedef struct power_state {
    alignas(16) uint64_t vectors[VECTORS][2];
    uint64_t toc;
    uint64_t condition;
} power_state;

enum { STATE_SLOTS = sizeof(power_state) / 8, PAD_SLOT = STATE_SLOTS };
enum { IN_FILTER, IN_FINALLY, IN_PAD, IN_CATCH, PLACES };
static power_state outer, inner, seen[PLACES];
static int thrown;

/* Between the registers and the state at r3. */
static void move_state(gen_operand address, bool to_memory) {
    enum { LVX = 0x7c0000ce, STVX = 0x7c0001ce };
    gen_move(assembler, gen_result(), address);
    for (uint32_t i = 0; i < VECTORS; i++) {
        gen_put(assembler, (to_memory ? STVX : LVX) | (20 + i) << 21 | 3 << 11, 4);
        gen_add(assembler, gen_result(), gen_result(), 16);
    }
    static const uint32_t stores[] = {0xf8430000, 0x7c000026,
                                      0xf8030008};                        /* std 2; mfcr 0; std 0 */
    static const uint32_t loads[] = {0xe8430000, 0xe8030008, 0x7c038120}; /* ld 2; ld 0; mtcrf 56 */
    gen_bytes(assembler, to_memory ? stores : loads, sizeof loads);
}

/* A frame that saves its caller's state and takes on another. r2 has no rule, as the ABI has it. */
static void enter_with_state(const power_state *state) {
    gen_prologue(assembler, (gen_frame){.size = 8 * (size_t)(PAD_SLOT + GEN_PAD_SLOTS)});
    move_state(gen_slot_address(0), true);
    for (unsigned i = 0; i < VECTORS; i++)
        ju_emit_save(assembler->builder, assembler->size, JU_PPC_V0 + 20 + i,
                     gen_slot_offset(assembler, 2 * (int)i));
    for (unsigned field = 2; field <= 4; field++)
        ju_emit_save(assembler->builder, assembler->size, JU_PPC_CR0 + field,
                     gen_slot_offset(assembler, STATE_SLOTS - 1));
    move_state(gen_pointer(state), false);
}

static void return_with_callers_state(void) {
    move_state(gen_slot_address(0), false);
    gen_return_early(assembler, gen_const(0));
}

static void keep_toc(void) {
    gen_put(assembler, 0xf8410018, 4); /* std r2, 24(r1) */
}

static void reload_toc(void) {
    gen_put(assembler, 0xe8410018, 4); /* ld r2, 24(r1) */
}

static void call_argument_in_another_module(void) {
    keep_toc();
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    reload_toc();
}

static size_t write_funclet(int place) {
    size_t at = gen_funclet(assembler, (gen_frame){0});
    move_state(gen_pointer(&seen[place]), true);
    gen_return(assembler, gen_const(1));
    return at;
}

/* A local call reloads nothing, so r2 comes from the frame that it made. */
static gen_function write_outer(bool calls_locally) {
    gen_label helper = gen_new_label(assembler);
    enter_with_state(&outer);
    size_t start = assembler->size;
    if (calls_locally)
        gen_call_label(assembler, helper, (gen_operand[]){gen_argument(0), gen_argument(1)}, 2);
    else
        call_argument_in_another_module();
    size_t end = assembler->size;
    return_with_callers_state();

    size_t pad = gen_handler_entry(assembler);
    move_state(gen_pointer(&seen[IN_PAD]), true);
    keep_toc();
    gen_end_pad(assembler, PAD_SLOT);
    reload_toc();
    size_t handler = gen_handler_entry(assembler);
    move_state(gen_pointer(&seen[IN_CATCH]), true);
    return_with_callers_state();

    size_t finally = write_funclet(IN_FINALLY);
    ju_add_finally(assembler->builder, start, end, finally, assembler->size);
    gen_add_pad(assembler, JU_CLAUSE_FAULT, start, end, pad, handler, PAD_SLOT);
    ju_add_filter(assembler->builder, start, end, handler, write_funclet(IN_FILTER));
    gen_bind(assembler, helper);
    gen_funclet(assembler, (gen_frame){0});
    call_argument_in_another_module();
    gen_return(assembler, gen_const(0));
    return finish("outer");
}

static gen_function write_inner(void) {
    enter_with_state(&inner);
    keep_toc();
    gen_call1(assembler, gen_argument(0), gen_pointer(&thrown));
    reload_toc();
    return_with_callers_state();
    return finish("inner");
}

static void check_handlers_of(gen_function function, void *callee, void *argument) {
    for (size_t i = 0; i < sizeof outer; i++) {
        ((uint8_t *)&outer)[i] = (uint8_t)(i + 1);
        ((uint8_t *)&inner)[i] = (uint8_t)~(i + 1);
    }
    memset(seen, 0, sizeof seen);
    gen_run(function, (uintptr_t)callee, (uintptr_t)argument, 0);
    for (int place = 0; place < PLACES; place++) {
        assert_memory_equal(seen[place].vectors, outer.vectors, sizeof outer.vectors);
        assert_int_equal(seen[place].toc, outer.toc);
        assert_int_equal(seen[place].condition & SAVED_FIELDS, outer.condition & SAVED_FIELDS);
    }
}

static void check_thrower(void (*thrower)(void *object)) {
    gen_function between = write_inner();
    for (int locally = 0; locally < 2; locally++) {
        gen_function function = write_outer(locally);
        check_handlers_of(function, between.code, (void *)thrower);
        check_handlers_of(function, (void *)thrower, &thrown);
    }
}

static void throw_ours(void *object) {
    ju_throw(NULL, object, NULL);
    fail();
}

static void throw_ours_from_a_destructors_scope(void) {
    throw_ours(&thrown);
}

static void do_nothing(void) {}

static void throw_through_destructor(void *object) {
    (void)object;
    cxx_destructor(throw_ours_from_a_destructors_scope, do_nothing);
}

TEST(the_dispatcher_restores_them) {
    check_thrower(throw_ours);
}

TEST(the_personality_restores_them) {
    check_thrower(cxx_throw);
}

TEST(they_pass_through_the_system_unwinder_and_back) {
    check_thrower(throw_through_destructor);
}

static char alternate_stack[1 << 16];

static void throw_after(int number, siginfo_t *info, void *ucontext) {
    (void)number;
    ju_throw_after_signal(NULL, &thrown, NULL, info, ucontext, 0);
}

/* The signal's frame has moved, since a later signal may overwrite the alternate stack. */
static bool read_after_wiping(void *context, const void *type, const ju_exception *exception) {
    (void)context, (void)type, (void)exception;
    memset(alternate_stack, 0, sizeof alternate_stack);
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    do {
        assert_int_equal(ju_step(&cursor), JU_OK);
        ju_get_frame(&cursor, &frame);
    } while (!frame.function);
    for (unsigned i = 0; i < VECTORS; i++) {
        assert_int_equal(ju_get_register(&cursor, JU_PPC_V0 + 20 + i, &seen[0].vectors[i][0]),
                         JU_OK);
        assert_int_equal(ju_get_register(&cursor, JU_PPC_V20_HIGH + i, &seen[0].vectors[i][1]),
                         JU_OK);
    }
    return true;
}

TEST(a_signal_on_an_alternate_stack_keeps_them) {
    sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
    sigaction(SIGILL,
              &(struct sigaction){.sa_sigaction = throw_after, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
    gen_trap(assembler);
    gen_function leaf = finish("leaf");
    check_thrower((void (*)(void *))(uintptr_t)leaf.code);

    static const ju_runtime runtime = {.matches = read_after_wiping};
    ju_set_runtime(assembler->builder, &runtime);
    enter_with_state(&outer);
    size_t trap = gen_trap(assembler);
    size_t handler = gen_handler_entry(assembler);
    ju_add_catch(assembler->builder, trap, handler, handler, "type");
    return_with_callers_state();
    memset(seen, 0, sizeof seen);
    gen_run(finish("trapping"), 0, 0, 0);
    assert_memory_equal(seen[0].vectors, outer.vectors, sizeof outer.vectors);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dispatcher_restores_them),
        cmocka_unit_test(the_personality_restores_them),
        cmocka_unit_test(they_pass_through_the_system_unwinder_and_back),
        cmocka_unit_test(a_signal_on_an_alternate_stack_keeps_them),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
