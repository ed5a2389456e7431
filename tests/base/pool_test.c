/* The pool's blocks never overlap, and it holds under twice the peak in use when sizes drift. */
#include "base/lock.h"
#include "base/pool.h"
#include "tests/jitinfo/ranges.h"

#include <stdio.h>

enum { LIVE = 1000 };

TEST(blocks_keep_their_bytes_while_others_are_merged_and_cut) {
    static struct {
        uint8_t *bytes;
        size_t size;
    } blocks[LIVE];
    gen_random random = {1};
    size_t spoiled = 0;
    ju_lock();
    for (uint32_t step = 0; step < 30 * LIVE; step++) {
        uint32_t i = gen_random_below(&random, LIVE);
        for (size_t at = 0; at < blocks[i].size; at++)
            spoiled += blocks[i].bytes[at] != (uint8_t)i;
        if (blocks[i].bytes)
            ju_pool_free(blocks[i].bytes, blocks[i].size);
        uint32_t usual = gen_random_one_in(&random, 2000) ? 50000 : 8U << step / (2 * LIVE) % 7;
        blocks[i].size = usual / 8 + gen_random_below(&random, usual);
        blocks[i].bytes = ju_pool_allocate(blocks[i].size);
        spoiled += (uintptr_t)memset(blocks[i].bytes, (uint8_t)i, blocks[i].size) % 8;
    }
    ju_pool_release();
    ju_unlock();
    assert_int_equal(spoiled, 0);
    assert_nothing_is_held();
}

enum { PHASES = 24 };

/* Functions are replaced at random. In each phase the new ones have about `clauses_in` clauses. */
static void assert_held_stays_under_twice_the_peak(uint32_t (*clauses_in)(uint32_t phase)) {
    enum { STRIDE = 2048 };
    ju_handle handles[LIVE] = {0};
    gen_random random = {2};
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    size_t peak = 0;
    for (uint32_t step = 0; step < PHASES * LIVE; step++) {
        uintptr_t i = gen_random_below(&random, LIVE);
        assert_ok(ju_deregister(handles[i]));
        size_t clauses = clauses_in(step / LIVE) + gen_random_below(&random, 2);
        for (size_t clause = 0; clause < clauses; clause++)
            ju_add_catch(builder, 8 * clause, 8 * clause + 4, STRIDE - 4, NULL);
        ju_batch_add(batch, builder, "f", ju_pointer((i + 1) * STRIDE), STRIDE);
        assert_ok(ju_register_batch(batch, &handles[i]));
        size_t in_use = ju_get_memory_usage().in_use;
        peak = in_use > peak ? in_use : peak;
    }
    size_t held = ju_get_memory_usage().held;
    printf("held %.2f times the peak of %zu bytes\n", (double)held / (double)peak, peak);
    assert_true(held < 2 * peak);
    for (size_t i = 0; i < LIVE; i++)
        assert_ok(ju_deregister(handles[i]));
    ju_batch_free(batch);
    ju_builder_free(builder);
    assert_nothing_is_held();
}

static uint32_t rising(uint32_t phase) {
    return 1 + 2 * phase;
}

static uint32_t falling(uint32_t phase) {
    return rising(PHASES - 1 - phase);
}

static uint32_t jumping(uint32_t phase) {
    return rising(phase * 7 % PHASES);
}

TEST(drifting_clause_counts_reuse_each_others_memory) {
    assert_held_stays_under_twice_the_peak(rising);
    assert_held_stays_under_twice_the_peak(falling);
    assert_held_stays_under_twice_the_peak(jumping);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_keep_their_bytes_while_others_are_merged_and_cut),
        cmocka_unit_test(drifting_clause_counts_reuse_each_others_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
