/* The list of images always describes exactly the live functions. They need no code for that. */
#include "jitunwind/jitunwind.h"
#include "tests/gdbjit/shown.h"
#include "tests/support/random.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { BASE = 0x10000000, STRIDE = 64, SIZE = 48 };

static ju_builder *builder;
static ju_batch *batch;

/* The allocator refuses once, when this counts down to 0. */
static _Atomic long allocations_left = -1;

static void *allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    void *memory = NULL;
    return allocations_left-- == 0 || posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static void release(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

static int set_up(void **state) {
    (void)state;
    assert_int_equal(ju_set_allocator(&(ju_allocator){.allocate = allocate, .release = release}),
                     JU_OK);
    builder = ju_builder_new(JU_ARCH_HOST);
    batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    return ju_enable_tools(JU_TOOL_DEBUGGER);
}

static int tear_down(void **state) {
    (void)state;
    assert_int_equal(read_shown()->images, 0);
    assert_int_equal(ju_tools_status(), JU_OK);
    ju_builder_free(builder);
    ju_batch_free(batch);
    assert_int_equal(ju_release_memory(), JU_OK);
    assert_int_equal(ju_get_memory_usage().held, 0);
    return 0;
}

static const void *address_of(size_t slot) {
    return (const void *)(BASE + slot * STRIDE);
}

static void add_to(ju_batch *to, ju_builder *from, size_t slot) {
    char name[24];
    snprintf(name, sizeof name, "f%zu", slot);
    if (slot % 5) {
        ju_set_source_file(from, slot % 7 ? "one.toy" : "other.toy");
        ju_source_location place = {.line = (uint32_t)slot};
        if (slot % 2)
            place.site = ju_add_inlined_call(from, "inlined", NULL, &place);
        ju_add_location(from, 0, &place);
    }
    ju_batch_add(to, from, name, address_of(slot), slot % 3 ? SIZE : STRIDE);
}

static ju_handle register_batch(void) {
    ju_handle handle;
    assert_int_equal(ju_register_batch(batch, &handle), JU_OK);
    return handle;
}

static ju_handle register_at(size_t slot) {
    add_to(batch, builder, slot);
    return register_batch();
}

static void remove_without_memory(ju_handle handle) {
    long before = allocations_left;
    assert_int_equal(ju_deregister(handle), JU_OK);
    assert_int_equal(allocations_left, before);
}

/* The table is the model. Returns the number of images. */
static size_t check_all_are_shown(void) {
    const shown *all = read_shown();
    size_t count = 0;
    for (ju_function f = {0}; ju_lookup_next(f.start + f.size, &f); count++) {
        assert_true(count < all->symbols.count && count < all->frames.count);
        assert_string_equal(all->symbols.items[count].name, f.name);
        assert_int_equal(all->symbols.items[count].start, f.start);
        assert_int_equal(all->symbols.items[count].size, f.size);
        assert_int_equal(all->frames.items[count].start, f.start);
        assert_int_equal(all->frames.items[count].size, f.size);
    }
    assert_int_equal(all->symbols.count, count);
    assert_int_equal(all->frames.count, count);
    return all->images;
}

static void follows_random_changes(void **state) {
    (void)state;
    enum { HANDLES = 150, SLOTS = 3000, STEPS = 700 };
    ju_handle handles[HANDLES] = {0};
    gen_random random = {6};
    size_t moves = 0;
    for (size_t step = 0; step < STEPS; step++) {
        ju_handle *handle = &handles[gen_random_below(&random, HANDLES)];
        size_t slot = gen_random_below(&random, SLOTS);
        ju_status status = JU_OK;
        if (!*handle) {
            for (size_t left = gen_random_one_in(&random, 3) ? 8 : 1; left; left--)
                add_to(batch, builder, slot + gen_random_below(&random, 400));
            status = ju_register_batch(batch, handle);
        } else if (gen_random_one_in(&random, 2)) {
            status = ju_move(*handle, address_of(slot));
            moves += status == JU_OK;
        } else {
            remove_without_memory(*handle);
            *handle = 0;
        }
        assert_true(status == JU_OK || status == JU_ERR_OVERLAP);
        assert_in_range(check_all_are_shown(), 0, 40);
    }
    assert_true(moves > STEPS / 10);
    for (size_t i = 0; i < HANDLES; i++)
        remove_without_memory(handles[i]);
}

/* Registers `count` functions, each `step` slots after the last, modulo `count`. */
static void check_few_images(size_t count, size_t step, size_t most) {
    ju_handle *handles = calloc(count, sizeof *handles);
    for (size_t i = 0; i < count; i++)
        handles[i] = register_at(i * step % count);
    assert_in_range(check_all_are_shown(), 1, most);
    for (size_t i = 0; i < count; i++)
        remove_without_memory(handles[i]);
    free(handles);
}

static void keeps_images_few_in_any_order(void **state) {
    (void)state;
    check_few_images(20000, 1, 100);
    check_few_images(2000, 1999, 30);
    check_few_images(1000, 383, 45);
}

static void switching_on_shows_what_is_live(void **state) {
    (void)state;
    ju_disable_tools(JU_TOOL_DEBUGGER);
    ju_handle gone = register_at(0);
    ju_handle single = register_at(1);
    for (size_t slot = 1000; slot > 1; slot--)
        add_to(batch, builder, slot);
    ju_handle many = register_batch();
    remove_without_memory(gone);
    add_to(batch, builder, 0); /* not registered yet */
    assert_int_equal(read_shown()->images, 0);

    assert_int_equal(ju_debug(), JU_OK);
    assert_int_equal(ju_enabled_tools(), JU_TOOL_DEBUGGER);
    assert_in_range(check_all_are_shown(), 1, 10);
    assert_int_equal(ju_enable_tools(JU_TOOL_SHARED_LIST), JU_OK);
    check_all_are_shown();
    ju_disable_tools(JU_TOOL_SHARED_LIST);
    check_all_are_shown();
    ju_disable_tools(JU_TOOL_DEBUGGER);
    assert_int_equal(ju_enabled_tools(), 0);
    assert_int_equal(read_shown()->images, 0);
    remove_without_memory(single);
    remove_without_memory(many);
}

static void no_section_spans_room_for_a_library(void **state) {
    (void)state;
    add_to(batch, builder, 1);
    add_to(batch, builder, 3);
    add_to(batch, builder, 3 + 8192 / STRIDE);
    ju_handle handle = register_batch();
    assert_int_equal(read_shown()->sections.count, 2);
    remove_without_memory(handle);
}

typedef struct object {
    char bytes[2048];
    size_t size;
} object;

/* An image that calls the function in `slot` "ready_made". */
static object make_object(size_t slot) {
    ju_batch_add(batch, builder, "ready_made", address_of(slot), SIZE);
    ju_handle handle = register_batch();
    const shown *all = read_shown();
    object made = {.size = all->newest_size};
    assert_in_range(made.size, 1, sizeof made.bytes);
    memcpy(made.bytes, all->newest_image, made.size);
    remove_without_memory(handle);
    return made;
}

static ju_handle register_with_object(size_t slot, object copy) {
    ju_batch_set_debug_object(batch, copy.bytes, copy.size);
    memset(copy.bytes, 0, copy.size);
    return register_at(slot);
}

static void assert_shown_as(size_t position, const char *name) {
    const shown *all = read_shown();
    assert_true(position < all->symbols.count);
    assert_string_equal(all->symbols.items[position].name, name);
}

static void object_stands_in_for_its_batch(void **state) {
    (void)state;
    object made = make_object(2);
    add_to(batch, builder, 1);
    add_to(batch, builder, 4);
    ju_handle around = register_batch();
    ju_handle handle = register_with_object(2, made);
    assert_shown_as(1, "ready_made");

    ju_disable_tools(JU_TOOL_DEBUGGER);
    assert_int_equal(read_shown()->images, 0);
    remove_without_memory(handle);
    handle = register_with_object(2, made);
    assert_int_equal(read_shown()->images, 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_DEBUGGER), JU_OK);
    assert_shown_as(1, "ready_made");

    remove_without_memory(handle);
    check_all_are_shown();
    handle = register_with_object(2, made);
    assert_int_equal(ju_move(handle, address_of(3)), JU_OK);
    check_all_are_shown();
    remove_without_memory(handle);
    remove_without_memory(around);
}

static void unused_and_bad_objects_leave_nothing(void **state) {
    (void)state;
    object made = make_object(2);
    ju_batch_set_debug_object(batch, made.bytes, made.size);
    ju_batch_set_debug_object(batch, made.bytes, made.size);
    assert_int_equal(register_batch(), 0);

    ju_handle first = register_at(2);
    ju_batch_set_debug_object(batch, made.bytes, made.size);
    add_to(batch, builder, 2);
    assert_int_equal(ju_register_batch(batch, NULL), JU_ERR_OVERLAP);
    check_all_are_shown();
    remove_without_memory(first);

    ju_batch_set_debug_object(batch, made.bytes + 1, made.size - 1);
    add_to(batch, builder, 2);
    assert_int_equal(ju_register_batch(batch, NULL), JU_ERR_MALFORMED);
    ju_batch_set_debug_object(batch, made.bytes, 100);
    assert_int_equal(ju_register_batch(batch, NULL), JU_ERR_TRUNCATED);
    ju_batch_set_debug_object(batch, made.bytes, made.size); /* goes with the batch */
}

static void lack_of_memory_is_reported_and_made_up_for(void **state) {
    (void)state;
    ju_handle old[] = {register_at(1), register_at(200)};
    size_t reported = 0;
    for (long allowed = 0;; allowed++) {
        for (size_t slot = 2; slot < 150; slot++)
            add_to(batch, builder, slot);
        ju_handle handle;
        allocations_left = allowed;
        ju_status status = ju_register_batch(batch, &handle);
        bool refused = allocations_left < 0;
        allocations_left = -1;

        if (status == JU_OK && refused) {
            assert_int_equal(ju_tools_status(), JU_ERR_MEMORY);
            assert_int_equal(read_shown()->symbols.count, 2);
            assert_int_equal(ju_enable_tools(JU_TOOL_DEBUGGER), JU_OK);
            reported++;
        }
        check_all_are_shown();
        remove_without_memory(handle);
        if (!refused)
            break;
    }
    assert_true(reported > 10);
    remove_without_memory(old[0]);
    remove_without_memory(old[1]);
}

enum { THREADS = 3, EACH = 150 };

static void *churn(void *handles_and_number) {
    ju_handle *handles = handles_and_number;
    size_t number = (size_t)handles[0];
    ju_builder *own_builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *own_batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    for (size_t i = 0; i < EACH; i++) {
        add_to(own_batch, own_builder, i * THREADS + number);
        ju_register_batch(own_batch, &handles[i]);
        if (i % 3 == 0 && ju_deregister(handles[i]) == JU_OK)
            handles[i] = 0;
    }
    ju_builder_free(own_builder);
    ju_batch_free(own_batch);
    return NULL;
}

static void switches_work_while_threads_register(void **state) {
    (void)state;
    pthread_t threads[THREADS];
    ju_handle handles[THREADS][EACH];
    for (size_t i = 0; i < THREADS; i++) {
        handles[i][0] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, churn, handles[i]), 0);
    }
    for (int round = 0; round < 50; round++) {
        ju_disable_tools(JU_TOOL_DEBUGGER);
        assert_int_equal(ju_enable_tools(JU_TOOL_DEBUGGER), JU_OK);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check_all_are_shown();
    assert_int_equal(read_shown()->symbols.count, THREADS * (EACH - EACH / 3));
    for (size_t i = 0; i < (size_t)THREADS * EACH; i++)
        remove_without_memory(handles[i / EACH][i % EACH]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(follows_random_changes),
        TEST(keeps_images_few_in_any_order),
        TEST(switching_on_shows_what_is_live),
        TEST(no_section_spans_room_for_a_library),
        TEST(object_stands_in_for_its_batch),
        TEST(unused_and_bad_objects_leave_nothing),
        TEST(lack_of_memory_is_reported_and_made_up_for),
        TEST(switches_work_while_threads_register),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
