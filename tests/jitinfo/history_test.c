/* Naming a function by its id after it has been removed, and its address reused. */
#include "jitunwind/source.h"
#include "tests/jitinfo/ranges.h"

#include <stdio.h>
#include <stdlib.h>

enum { CODE = 0x100000, PLENTY = 1 << 20 };

static size_t allocations;

static void *count_allocation(void *context, size_t size, size_t alignment) {
    (void)context;
    allocations++;
    return aligned_alloc(alignment, ju_align_up(size, alignment));
}

static void release(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

/* It has two fragments, and from offset 8 an inlined call. */
static ju_handle add_numbered(unsigned number) {
    char name[24];
    (void)snprintf(name, sizeof name, "f%u", number);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_source_location place = {.file = name, .line = number};
    place.site = ju_add_inlined_call(builder, "inlined", NULL, &place);
    ju_add_location(builder, 8, &place);
    ju_begin_fragment(builder, 4, 0);
    return index_function(builder, name, CODE, 16);
}

static ju_function_id removed(ju_handle handle) {
    size_t before = allocations;
    assert_ok(ju_deregister(handle));
    assert_int_equal(allocations, before);
    return handle;
}

/* False if it is forgotten. Otherwise the answer must be right. */
static bool recalls(ju_function_id id, unsigned number) {
    ju_source_frame frames[4];
    char buffer[64];
    size_t count;
    ju_status status = ju_recall_source_frames(id, 9, frames, 4, &count, buffer, sizeof buffer);
    assert_int_equal(count, status ? 0 : 2);
    if (status == JU_ERR_STALE)
        return false;
    assert_ok(status);
    assert_string_equal(frames[0].name, "inlined");
    assert_int_equal(frames[0].line, number);
    assert_int_equal(strtoul(frames[0].file + 1, NULL, 10), number);
    assert_string_equal(frames[1].name, frames[0].file);
    return true;
}

TEST(only_live_functions_are_recalled_until_asked) {
    ju_handle handle = add_numbered(1);
    assert_true(recalls(handle, 1));
    assert_false(recalls(removed(handle), 1));
    assert_false(recalls(0, 0));
}

TEST(the_functions_removed_last_are_kept_though_their_address_is_reused) {
    enum { KEPT = 7, ALL = 100 };
    ju_function_id ids[ALL];
    assert_ok(ju_keep_removed_functions(KEPT, PLENTY));
    for (unsigned last = 0; last < ALL; last++) {
        ids[last] = removed(add_numbered(last));
        for (unsigned i = 0; i <= last; i++)
            assert_int_equal(recalls(ids[i], i), last - i < KEPT);
    }
    assert_ok(ju_keep_removed_functions(2, PLENTY));
    for (unsigned i = 0; i < ALL; i++)
        assert_int_equal(recalls(ids[i], i), i >= ALL - 2);
    assert_nothing_is_held();
    assert_false(recalls(ids[ALL - 1], ALL - 1));
}

TEST(what_is_kept_stays_within_the_bytes_allowed) {
    enum { BYTES = 10000, ALL = 1000 };
    removed(add_numbered(0));
    assert_ok(ju_keep_removed_functions(ALL, BYTES));
    size_t before = ju_get_memory_usage().in_use;
    ju_function_id first = removed(add_numbered(0));
    ju_function_id last = 0;
    for (unsigned i = 1; i <= ALL / 2; i++)
        last = removed(add_numbered(i));
    /* The allowance is for the rounding of blocks and for the table of shared texts. */
    assert_in_range(ju_get_memory_usage().in_use - before, BYTES / 2, 2 * BYTES);
    assert_false(recalls(first, 0));

    static char long_name[BYTES + 2];
    memset(long_name, 'x', BYTES + 1);
    assert_false(
        recalls(removed(index_function(ju_builder_new(JU_ARCH_HOST), long_name, CODE, 16)), 0));
    assert_true(recalls(last, ALL / 2));
    assert_nothing_is_held();
}

TEST(a_function_that_was_never_registered_is_not_kept) {
    assert_ok(ju_keep_removed_functions(1, PLENTY));
    ju_function_id kept = removed(add_numbered(1));
    ju_batch *batch = ju_batch_new(0);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_function_id abandoned = ju_batch_add(batch, builder, "abandoned", ju_pointer(CODE), 16);
    ju_builder_free(builder);
    ju_batch_free(batch);
    assert_false(recalls(abandoned, 0));
    assert_true(recalls(kept, 1));
    assert_ok(ju_keep_removed_functions(0, 0));
    assert_false(recalls(kept, 1));
}

TEST(strings_are_cut_to_fit_and_bad_sizes_are_refused) {
    ju_handle handle = add_numbered(123);
    ju_source_frame frames[2];
    char buffer[23];
    size_t count;
    assert_ok(ju_recall_source_frames(handle, 9, frames, 2, &count, buffer, sizeof buffer));
    assert_string_equal(frames[0].name, "inlined");
    assert_string_equal(frames[1].file, "f123");
    assert_ok(ju_recall_source_frames(handle, 9, frames, 2, &count, buffer, 12));
    assert_string_equal(frames[0].name, "in");
    assert_string_equal(frames[1].file, "f1");
    assert_status(ju_recall_source_frames(handle, 9, frames, 2, &count, buffer, 3),
                  JU_ERR_ARGUMENT);
    assert_status(ju_keep_removed_functions(SIZE_MAX, 0), JU_ERR_LIMIT);
    removed(handle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_live_functions_are_recalled_until_asked),
        cmocka_unit_test(the_functions_removed_last_are_kept_though_their_address_is_reused),
        cmocka_unit_test(what_is_kept_stays_within_the_bytes_allowed),
        cmocka_unit_test(a_function_that_was_never_registered_is_not_kept),
        cmocka_unit_test(strings_are_cut_to_fit_and_bad_sizes_are_refused),
    };
    if (ju_set_allocator(&(ju_allocator){.allocate = count_allocation, .release = release}))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
