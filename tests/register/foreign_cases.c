/* Tables that another JIT gives to __register_frame while the accelerator is in the process. */
#include "tests/register/cases.h"

#include <dlfcn.h>

enum { TABLE_ROOM = 512, CACHE_SIZE = 1 << 16 };

static uint8_t *end_record(uint8_t *record, uint8_t *end) {
    while ((end - record) % 4)
        *end++ = 0;
    uint32_t length = (uint32_t)(end - record) - 4;
    memcpy(record, &length, sizeof length);
    return end;
}

/* Writes the rules in `g` as a compiler would, with a pc-relative address, for `size` bytes at
 * `code`. Returns the FDE, which every unwinder accepts in place of the table. */
static void *write_relative_table(uint8_t *table, const uint8_t *code, size_t size) {
    ju_encoder *encoder = ju_encoder_new();
    assert_ok(ju_encode(encoder, g->builder, (uintptr_t)code, size));
    ju_section section = ju_encoder_section(encoder);
    const uint8_t *bytes = section.bytes;
    ju_fde rules;
    assert_ok(ju_next_fde(&section, &(size_t){0}, &rules, NULL));

    memset(table, 0, TABLE_ROOM);
    const uint8_t factors[] = {(uint8_t)rules.cie.code_align, rules.cie.data_align & 0x7f,
                               (uint8_t)rules.cie.return_column};
    uint8_t *end = mempcpy(mempcpy(table + 8, "\1zR", 4), factors, sizeof factors);
    end = mempcpy(end, "\1\x1b", 2);
    uint8_t *fde =
        end_record(table, mempcpy(end, bytes + rules.cie.program.offset, rules.cie.program.size));
    const int32_t fields[] = {(int32_t)(fde + 4 - table), (int32_t)(code - (fde + 8)),
                              (int32_t)size};
    end = mempcpy(fde + 4, fields, sizeof fields);
    end_record(fde, mempcpy(end + 1, bytes + rules.program.offset, rules.program.size));
    ju_encoder_free(encoder);
    return fde;
}

static gen_function place_caller(void) {
    gen_write_caller(g, (gen_frame){.size = 96, .saved = GEN_ALL});
    return gen_place(g, &arena);
}

/* An accelerator that libgcc does not consult must leave the table to the real unwinder. */
static void check_foreign(gen_function function, void *fde) {
    uintptr_t start = (uintptr_t)function.code;
    __register_frame(fde);
    assert_int_equal(system_start_of(start + function.size - 1), start);
    ju_fde_bases bases;
    ju_fde_finder *volatile find = (ju_fde_finder *)ju_linked_Unwind_Find_FDE;
    assert_ptr_equal(find(function.code, &bases), fde);
    assert_true(throw_crosses(function, 0));
    assert_int_equal(owner_of(start) != 0, (ju_routes() & JU_ROUTE_ACCELERATOR) != 0);
    if (owner_of(start))
        assert_status(ju_deregister(owner_of(start)), JU_ERR_ARGUMENT);
    __deregister_frame(fde);
    assert_int_equal(system_start_of(start), 0);
    assert_int_equal(owner_of(start), 0);
}

TEST(a_pc_relative_table_is_borrowed_where_it_is) {
    gen_function function = place_caller();
    uint8_t *table = gen_arena_take(&arena, TABLE_ROOM);
    check_foreign(function, write_relative_table(table, function.code, function.size));
}

TEST(a_table_lies_inside_the_code_that_it_covers) {
    gen_function function = place_caller();
    uint8_t *table = gen_arena_take(&arena, TABLE_ROOM);
    function.size = CACHE_SIZE;
    check_foreign(function, write_relative_table(table, function.code, function.size));
}

TEST(a_table_that_is_registered_twice_lasts_until_it_is_removed_twice) {
    gen_function function = place_caller();
    void *fde =
        write_relative_table(gen_arena_take(&arena, TABLE_ROOM), function.code, function.size);
    __register_frame(fde);
    __register_frame(fde);
    __deregister_frame(fde);
    assert_true(throw_crosses(function, 0));
    __deregister_frame(fde);
    assert_int_equal(system_start_of((uintptr_t)function.code), 0);
}

TEST(our_function_lives_inside_one_fde_over_a_code_cache) {
    gen_function theirs = place_caller();
    void *fde = write_relative_table(gen_arena_take(&arena, TABLE_ROOM), theirs.code, CACHE_SIZE);
    for (int cache_first = 0; cache_first < 2; cache_first++) {
        if (cache_first)
            __register_frame(fde);
        gen_function ours = gen_caller(&arena, "inside", 512);
        if (!cache_first)
            __register_frame(fde);
        assert_true(throw_crosses(ours, 0));
        assert_true(throw_crosses(theirs, 0));
        assert_int_equal(owner_of((uintptr_t)ours.code), ours.handle);
        assert_ok(ju_deregister(ours.handle));
        assert_int_equal(system_start_of((uintptr_t)ours.code), (uintptr_t)theirs.code);
        __deregister_frame(fde);
        assert_int_equal(system_start_of((uintptr_t)theirs.code), 0);
    }
}

TEST(throws_cross_every_function_of_a_large_table) {
    gen_function functions[150];
    gen_arena large = gen_arena_new(1 << 17, 0);
    ju_encoder *encoder = ju_encoder_new();
    for (uint32_t i = 0; i < JU_COUNT(functions); i++) {
        gen_write_caller(g, (gen_frame){.size = 16 * (1 + i % 29), .saved = i % 4});
        functions[i] = gen_place(g, &large);
        assert_ok(ju_encode(encoder, g->builder, (uintptr_t)functions[i].code, functions[i].size));
    }
    void *table = ju_pointer((uintptr_t)ju_encoder_section(encoder).bytes);
    __register_frame(table);
    for (size_t i = 0; i < JU_COUNT(functions); i++)
        assert_true(throw_crosses(functions[i], 0));
    __deregister_frame(table);
    assert_int_equal(system_start_of((uintptr_t)functions[100].code), 0);
    ju_encoder_free(encoder);
    gen_arena_free(&large);
}

int run_foreign_cases(void) {
    const struct CMUnitTest loaded[] = {
        CASE(a_pc_relative_table_is_borrowed_where_it_is),
        CASE(a_table_lies_inside_the_code_that_it_covers),
    };
    const struct CMUnitTest consulted[] = {
        CASE(a_table_that_is_registered_twice_lasts_until_it_is_removed_twice),
        CASE(throws_cross_every_function_of_a_large_table),
        CASE(our_function_lives_inside_one_fde_over_a_code_cache),
    };
    unsigned routes = ju_routes();
    /* These two never see another JIT's tables, with or without us. */
    if (!dlsym(RTLD_DEFAULT, JU_ACCELERATOR_MARK) ||
        (routes & (JU_ROUTE_NONGNU | JU_ROUTE_PRIVATE_COPY)))
        return 0;
    return cmocka_run_group_tests(loaded, NULL, NULL) +
           (routes & JU_ROUTE_ACCELERATOR
                ? cmocka_run_group_tests(consulted, NULL, NULL) + run_takeover_cases()
                : 0);
}
