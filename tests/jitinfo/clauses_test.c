/* The clause search against a linear scan. */
#include "tests/jitinfo/ranges.h"

#include <stdlib.h>

enum { CODE = 0x100000 };

/* The one-letter types of the clauses at `pc`, in order. */
static const char *letters_at(ju_pc pc) {
    static char letters[8];
    ju_function function;
    ju_clause clauses[7];
    assert_true(ju_lookup(pc, &function));
    size_t count = ju_find_clauses(&function, clauses, JU_COUNT(clauses));
    for (size_t i = 0; i < count; i++)
        letters[i] = *(clauses[i].kind == JU_CLAUSE_FINALLY ? "F" : (const char *)clauses[i].type);
    letters[count] = '\0';
    return letters;
}

static const char *letters_at_offset(size_t offset) {
    return letters_at(ju_exact_pc(ju_pointer(CODE + offset)));
}

TEST(a_return_address_belongs_to_the_function_that_ends_in_the_call) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_add_catch(builder, 32, 40, 8, "f");
    ju_handle f = index_function(builder, "F", CODE, 40);
    builder = ju_builder_new(JU_ARCH_HOST);
    ju_add_catch(builder, 0, 8, 8, "g");
    ju_handle g = index_function(builder, "G", CODE + 40, 40);

    ju_function found;
    assert_true(ju_lookup(ju_return_pc(ju_pointer(CODE + 40)), &found));
    assert_int_equal(found.id, f);
    assert_string_equal(letters_at(ju_return_pc(ju_pointer(CODE + 40))), "f");
    assert_int_equal(owner_of(CODE + 40), g);
    assert_string_equal(letters_at_offset(40), "g");
    assert_false(ju_lookup(ju_return_pc(ju_pointer(CODE)), &found));
    assert_false(ju_lookup(ju_return_pc(NULL), &found));
    assert_ok(ju_deregister(f));
    assert_ok(ju_deregister(g));
}

TEST(a_hole_lifts_only_its_own_clause) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_add_hole(builder, ju_add_catch(builder, 10, 50, 100, "C"), 40, 50);
    ju_add_hole(builder, ju_add_finally(builder, 10, 80, 104, 108), 40, 50);
    ju_add_catch(builder, 0, 100, 108, "O");
    ju_handle handle = index_function(builder, NULL, CODE, 112);
    assert_string_equal(letters_at_offset(9), "O");
    assert_string_equal(letters_at_offset(39), "CFO");
    assert_string_equal(letters_at_offset(40), "O");
    assert_string_equal(letters_at_offset(49), "O");
    assert_string_equal(letters_at_offset(50), "FO");
    assert_string_equal(letters_at_offset(100), "");
    assert_ok(ju_deregister(handle));
}

TEST(a_fragment_keeps_its_offsets_wherever_it_lies) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_place_fragment(builder, ju_begin_fragment(builder, 64, 0), ju_pointer(CODE), 32);
    ju_add_catch(builder, 0, 16, 32, "H");
    ju_add_catch(builder, 72, 80, 32, "C");
    ju_handle handle = index_function(builder, NULL, CODE + 4096, 64);
    assert_string_equal(letters_at_offset(4096 + 8), "H");
    assert_string_equal(letters_at_offset(7), "");
    assert_string_equal(letters_at_offset(8), "C");
    assert_ok(ju_deregister(handle));
}

TEST(a_removed_function_gives_no_name_and_no_clauses) {
    ju_function old = {0};
    for (int round = 0; round < 2; round++) { /* the second takes over the memory of the first */
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_add_catch(builder, 0, 8, 8, "C");
        ju_handle handle = index_function(builder, "seven b", CODE, 16);
        char name[4];
        ju_clause clause;
        if (round) {
            assert_int_equal(ju_copy_name(&old, name, sizeof name), JU_ERR_STALE);
            assert_string_equal(name, "");
            assert_int_equal(ju_get_clause(&old, 0, &clause), JU_ERR_STALE);
            assert_int_equal(ju_find_clauses(&old, &clause, 1), 0);
        }
        old = function_at(CODE);
        assert_int_equal(ju_copy_name(&old, name, sizeof name), JU_OK);
        assert_string_equal(name, "sev");
        assert_int_equal(ju_get_clause(&old, 0, &clause), JU_OK);
        assert_int_equal(ju_get_clause(&old, 1, &clause), JU_END);
        assert_int_equal(ju_find_clauses(&old, NULL, 0), 1);
        assert_ok(ju_deregister(handle));
    }
}

typedef struct interval {
    uint32_t start;
    uint32_t end;
    uint32_t clause;
} interval;

/* Inside `outer`, and of any order of length, 0 included. */
static interval random_interval(gen_random *random, interval outer) {
    uint32_t start = outer.start + gen_random_below(random, outer.end - outer.start);
    uint32_t length = gen_random_below(random, outer.end - start) >> gen_random_below(random, 12);
    return (interval){start, start + length + (start < outer.end && gen_random_below(random, 16)),
                      outer.clause};
}

static bool holds(interval range, uint32_t offset) {
    return range.start <= offset && offset < range.end;
}

static void compare_with_scan(uint32_t clause_count, uint32_t hole_count, uint32_t size,
                              unsigned probes) {
    gen_random random = {clause_count + hole_count};
    uint32_t total = clause_count + hole_count;
    interval *ranges = calloc(total, sizeof *ranges);
    bool *protects = calloc(clause_count, sizeof *protects);
    ju_clause *found = calloc(clause_count, sizeof *found);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    for (uint32_t i = 0; i < clause_count; i++) {
        ranges[i] = random_interval(&random, (interval){0, size, i});
        ju_add_catch(builder, ranges[i].start, ranges[i].end, i % size, ju_pointer(i + 1));
    }
    for (uint32_t i = clause_count; i < total; i++) {
        interval outer = ranges[gen_random_below(&random, clause_count)];
        if (gen_random_one_in(&random, 4)) /* it may reach outside its clause */
            outer = (interval){0, size, outer.clause};
        ranges[i] = random_interval(&random, outer);
        ju_add_hole(builder, ranges[i].clause, ranges[i].start, ranges[i].end);
    }
    ju_handle handle = index_function(builder, NULL, CODE, size);

    for (unsigned probe = 0; probe < probes; probe++) {
        interval near = ranges[gen_random_below(&random, total)];
        uint32_t offset = ((probe & 1 ? near.start : near.end) - (probe >> 1 & 1)) % size;
        for (uint32_t i = 0; i < total; i++)
            if (i < clause_count || holds(ranges[i], offset))
                protects[ranges[i].clause] = i < clause_count && holds(ranges[i], offset);
        ju_function function = function_at(CODE + (uintptr_t)offset);
        size_t count = ju_find_clauses(&function, found, clause_count);
        size_t expected = 0;
        for (uint32_t i = 0; i < clause_count; i++) {
            if (!protects[i])
                continue;
            assert_int_equal(found[expected].id, i);
            assert_int_equal(found[expected++].type_bits, i + 1);
        }
        assert_int_equal(count, expected);
    }
    assert_ok(ju_deregister(handle));
    free(found);
    free(protects);
    free(ranges);
}

TEST(random_clauses_around_each_size_of_index) {
    static const uint32_t counts[] = {1, 2, 3, 7, 63, 64, 65, 128, 129, 1000, 4095, 4096, 4097};
    for (size_t i = 0; i < JU_COUNT(counts); i++) {
        compare_with_scan(counts[i], 0, 64, 60);
        compare_with_scan(counts[i], counts[i] / 2 + 1, 1000, 100);
        compare_with_scan(counts[i], counts[i] * 3, UINT32_MAX - CODE - 1, 100);
    }
}

TEST(as_many_clauses_and_holes_as_the_limits_allow) {
    compare_with_scan(JU_MAX_CLAUSES, JU_MAX_HOLES, 1 << 24, 8);
    assert_nothing_is_held();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_return_address_belongs_to_the_function_that_ends_in_the_call),
        cmocka_unit_test(a_hole_lifts_only_its_own_clause),
        cmocka_unit_test(a_fragment_keeps_its_offsets_wherever_it_lies),
        cmocka_unit_test(a_removed_function_gives_no_name_and_no_clauses),
        cmocka_unit_test(random_clauses_around_each_size_of_index),
        cmocka_unit_test(as_many_clauses_and_holes_as_the_limits_allow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
