/* _Unwind_Find_FDE gives FDEs that say where their function is, which Wine's unwinder relies on.
 * Without the accelerator the answers are libgcc's own, so that run checks the test. */
#include "jitunwind/decode.h"
#include "tests/jitinfo/churn.h"
#include "tests/jitinfo/ranges.h"
#include "tests/register/system_fde.h"
#include "tests/support/gen.h"

#include <pthread.h>
#include <stdlib.h>

static bool holds_range(const uint8_t *fde, uintptr_t start, size_t size) {
    const uintptr_t range[] = {start, size};
    return fde && !memcmp(fde + 2 * sizeof(uint32_t), range, sizeof range);
}

static void assert_true_fde(uintptr_t start, size_t size) {
    assert_true(holds_range(system_fde_at(start), start, size));
    assert_true(holds_range(system_fde_at(start + size - 1), start, size));
    assert_int_equal(start_found_by(_Unwind_Find_FDE, start + size - 1), start);
}

/* Decodes an FDE where it lies, with its CIE. */
static ju_fde decode_in_place(const uint8_t *fde) {
    uint32_t head[2];
    memcpy(head, fde, sizeof head);
    size_t offset = head[1] - sizeof(uint32_t);
    ju_section section = {.bytes = fde - offset,
                          .size = offset + sizeof(uint32_t) + head[0],
                          .address = (uintptr_t)fde - offset};
    ju_fde decoded;
    assert_ok(ju_decode_fde(&section, offset, &decoded, NULL));
    return decoded;
}

static ju_handle register_range(ju_builder *builder, uintptr_t start, size_t size) {
    ju_handle handle;
    REQUIRE(!ju_register(builder, NULL, ju_pointer(start), size, &handle));
    return handle;
}

TEST(functions_of_one_shape_have_their_own_fdes_which_stay_put) {
    enum { COUNT = 3000 }; /* They fill more than one segment. */
    static ju_handle handles[COUNT];
    static const void *fdes[COUNT];
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    for (size_t i = 0; i < COUNT; i++) {
        handles[i] = register_range(builder, UNUSED_ADDRESS + 64 * i, 4 + i % 15 * 4);
        fdes[i] = system_fde_at(UNUSED_ADDRESS + 64 * i);
    }
    for (size_t i = COUNT; i-- > 0;) {
        assert_ptr_equal(system_fde_at(UNUSED_ADDRESS + 64 * i), fdes[i]);
        assert_true_fde(UNUSED_ADDRESS + 64 * i, 4 + i % 15 * 4);
        assert_int_equal(decode_in_place(fdes[i]).start, UNUSED_ADDRESS + 64 * i);
        assert_ok(ju_deregister(handles[i]));
    }
    ju_builder_free(builder);
    assert_nothing_is_held();
}

TEST(each_fragment_has_one_and_they_follow_a_move) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_begin_fragment(builder, 32, 0);
    ju_begin_funclet(builder, 48);
    ju_handle handle = register_range(builder, UNUSED_ADDRESS, 112);
    for (uintptr_t start = UNUSED_ADDRESS; start < UNUSED_ADDRESS + 64; start += 16) {
        assert_ok(ju_move(handle, ju_pointer(start)));
        assert_true_fde(start, 32);
        assert_true_fde(start + 32, 16);
        assert_true_fde(start + 48, 64);
        assert_null(system_fde_at(start - 1));
    }
    assert_ok(ju_deregister(handle));
    ju_builder_free(builder);
    assert_nothing_is_held();
}

static void assert_same_bytes(const ju_fde *a, ju_extent in_a, const ju_fde *b, ju_extent in_b) {
    const uint8_t *bytes[] = {(const uint8_t *)a->section.bytes + in_a.offset,
                              (const uint8_t *)b->section.bytes + in_b.offset};
    size_t sizes[] = {in_a.size, in_b.size};
    for (size_t i = 0; i < JU_COUNT(sizes); i++) /* The padding may differ. */
        while (sizes[i] && !bytes[i][sizes[i] - 1])
            sizes[i]--;
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(bytes[0], bytes[1], sizes[0]);
}

/* The same seed gives the same function, and higher seeds tend to give longer rules. */
static gen_function place_random_function(gen *g, gen_arena *arena, uint32_t seed,
                                          bool is_signal_frame) {
    gen_random random = {seed};
    arena->used = 16 * (size_t)gen_random_below(&random, 2);
    gen_prologue(g, gen_random_frame(&random, 64));
    for (uint32_t returns = gen_random_below(&random, 1 + seed / 20); returns > 0; returns--)
        gen_return_early(g, gen_const(0));
    gen_return(g, gen_const(0));
    if (is_signal_frame)
        ju_set_signal_frame(g->builder);
    return gen_place(g, arena);
}

/* One record is used again and again, for rules that grow and shrink and for different CIEs. */
TEST(a_reused_record_gives_the_rules_of_its_new_function) {
    gen_random random = {13};
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    for (uint32_t round = 0; round < 300; round++) {
        bool is_signal_frame = gen_random_one_in(&random, 4) && round > 10;
        gen_function function = place_random_function(g, &arena, round, is_signal_frame);
        uintptr_t start = (uintptr_t)function.code;
        ju_encoder *encoder = ju_encoder_new();
        assert_ok(ju_encode(encoder, g->builder, start, function.size));
        ju_section section = ju_encoder_section(encoder);
        ju_fde expected;
        assert_ok(ju_next_fde(&section, &(size_t){0}, &expected, NULL));

        place_random_function(g, &arena, round, is_signal_frame);
        ju_handle handle = register_range(g->builder, start, function.size);
        assert_true_fde(start, function.size);
        ju_fde found = decode_in_place(system_fde_at(start));
        assert_int_equal(found.cie.signal_frame, is_signal_frame);
        assert_same_bytes(&found, found.program, &expected, expected.program);
        assert_same_bytes(&found, found.cie.program, &expected, expected.cie.program);
        assert_ok(ju_deregister(handle));
        ju_encoder_free(encoder);
    }
    gen_free(g);
    gen_arena_free(&arena);
    assert_nothing_is_held();
}

/* Readers race to be the first to ask for each new function, which then stays until all have. */
enum { READERS = 3, ROUND_SIZE = 512, ROUNDS = 12 };

static pthread_barrier_t barrier;
static _Thread_local volatile uintptr_t being_asked_for;
static atomic_uint interruptions;

static size_t size_at(uintptr_t start) {
    return 4 + start / 64 % 13 * 4;
}

static uintptr_t start_in_round(size_t round, size_t i) {
    return UNUSED_ADDRESS + 64 * (round + i);
}

static void ask_from_a_handler(int signal_number) {
    (void)signal_number;
    uintptr_t start = being_asked_for;
    if (start) {
        REQUIRE(holds_range(system_fde_at(start), start, size_at(start)));
        interruptions++;
    }
}

static void ask_for_round(size_t round) {
    for (size_t i = 0; i < ROUND_SIZE; i++) {
        uintptr_t start = being_asked_for = start_in_round(round, i);
        REQUIRE(holds_range(system_fde_at(start), start, size_at(start)));
    }
    being_asked_for = 0;
}

static void *read_rounds(void *unused) {
    for (size_t round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&barrier);
        ask_for_round(round);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void with_round_registered(size_t round, void (*body)(size_t round)) {
    ju_handle handles[ROUND_SIZE];
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    for (size_t i = 0; i < ROUND_SIZE; i++)
        handles[i] =
            register_range(builder, start_in_round(round, i), size_at(start_in_round(round, i)));
    body(round);
    for (size_t i = ROUND_SIZE; i-- > 0;)
        assert_ok(ju_deregister(handles[i]));
    ju_builder_free(builder);
}

static void let_readers_ask(size_t round) {
    (void)round;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
}

TEST(threads_ask_for_new_functions_at_once) {
    pthread_t threads[READERS];
    pthread_barrier_init(&barrier, NULL, READERS + 1);
    for (size_t i = 0; i < READERS; i++)
        pthread_create(&threads[i], NULL, read_rounds, NULL);
    for (size_t round = 0; round < ROUNDS; round++)
        with_round_registered(round, let_readers_ask);
    for (size_t i = 0; i < READERS; i++)
        pthread_join(threads[i], NULL);
    assert_nothing_is_held();
}

TEST(a_signal_handler_asks_for_the_fde_that_its_thread_is_making) {
    interrupt_every(100, ask_from_a_handler);
    for (size_t round = 0; interruptions < 100; round++)
        with_round_registered(round % 64, ask_for_round);
    interrupt_every(0, ask_from_a_handler);
    assert_nothing_is_held();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_of_one_shape_have_their_own_fdes_which_stay_put),
        cmocka_unit_test(each_fragment_has_one_and_they_follow_a_move),
        cmocka_unit_test(a_reused_record_gives_the_rules_of_its_new_function),
        cmocka_unit_test(threads_ask_for_new_functions_at_once),
    };
    const struct CMUnitTest lock_free[] = {
        cmocka_unit_test(a_signal_handler_asks_for_the_fde_that_its_thread_is_making)};
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (getenv("JU_TEST_ACCEL") ? cmocka_run_group_tests(lock_free, NULL, NULL) : 0);
}
