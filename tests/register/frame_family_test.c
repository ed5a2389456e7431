/* A JIT that knows nothing of us mixes libgcc's calls for frames. It runs on libgcc alone, which
 * shows that the mixes are allowed, and then under the preload. */
#define JU_NO_HANDOVER
#include "tests/jitinfo/ranges.h"
#include "tests/register/system_fde.h"

#include <dlfcn.h>
#include <stdlib.h>

void __register_frame_info(const void *table, ju_libgcc_object *object);
void __register_frame_table(void *tables);
void __register_frame_info_table(void *tables, ju_libgcc_object *object);
void *__deregister_frame_info(const void *table);
void *__deregister_frame_info_bases(const void *table);

typedef enum way_to_add { ADD_PLAIN, ADD_INFO, ADD_BASES, WAYS_TO_ADD } way_to_add;
typedef enum way_to_remove {
    REMOVE_PLAIN,
    REMOVE_INFO,
    REMOVE_BASES,
    WAYS_TO_REMOVE
} way_to_remove;

typedef struct registration {
    plain_table table;
    ju_libgcc_object *object; /* from malloc, since __deregister_frame frees it */
} registration;

static void add(registration *entry, way_to_add way, uintptr_t offset, size_t size) {
    entry->table = make_plain_table(UNUSED_ADDRESS + offset, size);
    entry->object = way == ADD_PLAIN ? NULL : malloc(sizeof *entry->object);
    if (way == ADD_PLAIN)
        __register_frame(&entry->table);
    else if (way == ADD_INFO)
        __register_frame_info(&entry->table, entry->object);
    else
        __register_frame_info_bases(&entry->table, entry->object, NULL, NULL);
}

static void withdraw(registration *entry, way_to_remove way) {
    if (way == REMOVE_PLAIN) {
        __deregister_frame(&entry->table);
        return;
    }
    void *object = way == REMOVE_INFO ? __deregister_frame_info(&entry->table)
                                      : __deregister_frame_info_bases(&entry->table);
    assert_non_null(object);
    if (entry->object)
        assert_ptr_equal(object, entry->object);
    free(object);
}

static void assert_found(const registration *entry, uintptr_t offset) {
    uintptr_t address = UNUSED_ADDRESS + offset;
    assert_ptr_equal(system_fde_at(address), entry ? &entry->table.fde_length : NULL);
    assert_int_equal((uintptr_t)_Unwind_FindEnclosingFunction(ju_pointer(address + 1)),
                     entry ? entry->table.start : 0);
}

TEST(the_preload_takes_tables_if_it_is_there) {
    bool (*lookup)(ju_pc, ju_function *) = (__typeof__(lookup))dlsym(RTLD_DEFAULT, "ju_lookup");
    assert_int_equal(lookup != NULL, getenv("JU_TEST_ACCEL") != NULL);
    registration entry;
    add(&entry, ADD_PLAIN, 0, 64);
    assert_true(!lookup || lookup(ju_exact_pc(ju_pointer(UNUSED_ADDRESS)), &(ju_function){0}));
    withdraw(&entry, REMOVE_PLAIN);
}

TEST(any_call_removes_what_any_other_has_added) {
    for (way_to_add adding = 0; adding < WAYS_TO_ADD; adding++) {
        for (way_to_remove removing = 0; removing < WAYS_TO_REMOVE; removing++) {
            registration entry;
            add(&entry, adding, 0, 64);
            assert_found(&entry, 63);
            assert_found(NULL, 64);
            withdraw(&entry, removing);
            assert_found(NULL, 0);
        }
    }
}

TEST(an_empty_table_is_ignored) {
    uint32_t terminator = 0;
    ju_libgcc_object object;
    __register_frame(&terminator);
    __deregister_frame(&terminator);
    __register_frame_info(&terminator, &object);
    assert_null(__deregister_frame_info(&terminator));
    __register_frame_info(NULL, &object);
    assert_null(__deregister_frame_info(NULL));
}

static void overlap_two_tables(unsigned mix, size_t first_to_come, size_t first_to_go) {
    registration entries[2];
    const uintptr_t own_offset[] = {0, 95};
    way_to_remove removing = mix / WAYS_TO_ADD / WAYS_TO_ADD;
    add(&entries[first_to_come], mix % WAYS_TO_ADD, 32 * first_to_come, 64);
    add(&entries[!first_to_come], mix / WAYS_TO_ADD % WAYS_TO_ADD, first_to_come ? 0 : 32, 64);
    for (size_t i = 0; i < JU_COUNT(entries); i++)
        assert_found(&entries[i], own_offset[i]);
    withdraw(&entries[first_to_go], removing);
    assert_found(NULL, own_offset[first_to_go]);
    assert_found(&entries[!first_to_go], 48);
    withdraw(&entries[!first_to_go], removing);
    assert_found(NULL, 48);
}

/* libgcc's b-tree copes only if the lower table comes last and goes first. */
TEST(overlapping_tables_are_both_found_in_each_order_that_libgcc_allows) {
    for (unsigned mix = 0; mix < WAYS_TO_ADD * WAYS_TO_ADD * WAYS_TO_REMOVE; mix++) {
        overlap_two_tables(mix, 1, 0);
        if (libgcc_keeps_a_list()) {
            overlap_two_tables(mix, 1, 1);
            overlap_two_tables(mix, 0, 0);
            overlap_two_tables(mix, 0, 1);
        }
    }
}

/* libgcc 12 cannot remove such an array once it has sorted it, so these stay. */
TEST(arrays_of_tables_are_found) {
    static registration entries[2];
    static void *arrays[2][2] = {{&entries[0].table}, {&entries[1].table}};
    static ju_libgcc_object object;
    entries[0].table = make_plain_table(UNUSED_ADDRESS + 4096, 64);
    entries[1].table = make_plain_table(UNUSED_ADDRESS + 8192, 64);
    __register_frame_table((void *)arrays[0]);
    __register_frame_info_table((void *)arrays[1], &object);
    assert_found(&entries[0], 4096);
    assert_found(&entries[1], 8192);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_preload_takes_tables_if_it_is_there),
        cmocka_unit_test(any_call_removes_what_any_other_has_added),
        cmocka_unit_test(an_empty_table_is_ignored),
        cmocka_unit_test(overlapping_tables_are_both_found_in_each_order_that_libgcc_allows),
        cmocka_unit_test(arrays_of_tables_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
