/* The table against a plain list of ranges, with its structure checked after every step. */
#include "arch/lanes.h"
#include "tests/jitinfo/ranges.h"
#include "tests/jitinfo/structure.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANGES = 400, MOST_PER_BATCH = 12, FRAGMENT_STRIDE = 1 << 20 };

typedef struct range {
    uintptr_t start;
    size_t size;
    size_t offset;   /* in its function */
    unsigned number; /* of its function, which is named after it */
    ju_function_id id;
    ju_handle handle;
} range;

/* Ranges start in one of `areas`, each `width` bytes, and have up to 2^size_bits bytes. */
typedef struct landscape {
    uintptr_t areas[4];
    uintptr_t width;
    unsigned size_bits;
    unsigned steps;
} landscape;

static struct {
    range ranges[MOST_RANGES + MOST_PER_BATCH];
    size_t count;
    unsigned functions;
    unsigned refusals;
    unsigned moves_onto_self;
    gen_random random;
    const landscape *land;
    ju_builder *builder;
    ju_batch *batch;
} model;

static uintptr_t random_below(uintptr_t limit) {
    return (uintptr_t)(gen_random_next(&model.random) % limit);
}

static size_t random_size(unsigned bits) {
    return 1 + random_below((uintptr_t)1 << random_below(bits + 1));
}

static uintptr_t random_address(void) {
    if (model.count && random_below(3) == 0) {
        const range *neighbour = &model.ranges[random_below(model.count)];
        return neighbour->start + neighbour->size;
    }
    return model.land->areas[random_below(4)] + random_below(model.land->width);
}

static bool fits(uintptr_t start, size_t size) {
    return start && size <= UINTPTR_MAX - start;
}

static bool overlap(const range *a, uintptr_t start, size_t size) {
    return a->start < start + size && start < a->start + a->size;
}

static void check_address(uintptr_t address) {
    const range *expected = NULL;
    const range *next = NULL;
    for (const range *r = model.ranges; r < model.ranges + model.count; r++) {
        if (address - r->start < r->size)
            expected = r;
        if (r->start >= address && (!next || r->start < next->start))
            next = r;
    }
    ju_function found;
    assert_int_equal(ju_lookup_next(address, &found) ? found.start : 0, next ? next->start : 0);
    assert_int_equal(ju_lookup(ju_exact_pc(ju_pointer(address)), &found), expected != NULL);
    if (!expected)
        return;
    assert_int_equal(found.id, expected->id);
    assert_int_equal(found.start, expected->start);
    assert_int_equal(found.size, expected->size);
    assert_int_equal(found.offset, expected->offset + (address - expected->start));
    assert_int_equal((uintptr_t)found.user_data, expected->number);
    assert_int_equal(strtoul(found.name + 1, NULL, 10), expected->number);
}

static void check_around(const range *r) {
    check_address(r->start - 1);
    check_address(r->start);
    check_address(r->start + random_below(r->size));
    check_address(r->start + r->size - 1);
    check_address(r->start + r->size);
}

static void check_iteration(void) {
    size_t seen = 0;
    ju_function found;
    for (uintptr_t at = 0; ju_lookup_next(at, &found); at = found.start + found.size, seen++) {
        assert_true(found.start >= at);
        assert_int_equal(owner_of(found.start + found.size - 1), found.id);
    }
    assert_int_equal(seen, model.count);
}

/* The first `count` ranges that are not under `except` and overlap the given one. If the library
 * has refused, its message must name one of them. */
static bool is_in_the_way(size_t count, ju_handle except, uintptr_t start, size_t size,
                          bool *named) {
    bool any = false;
    for (const range *r = model.ranges; r < model.ranges + count; r++) {
        if ((except && r->handle == except) || !overlap(r, start, size))
            continue;
        char text[96];
        snprintf(text, sizeof text, "overlaps \"f%u\" at [%#" PRIxPTR ", %#" PRIxPTR ")", r->number,
                 r->start, r->start + r->size);
        *named |= strstr(ju_error_message(), text) != NULL;
        any = true;
    }
    return any;
}

/* Appends to the model from `end` on, and returns its new end. */
static size_t add_function(size_t end, size_t room) {
    size_t fragments = random_below(5) ? 1 : 1 + random_below(room < 3 ? room : 3);
    unsigned number = ++model.functions;
    range *parts = &model.ranges[end];
    for (size_t i = 0; i < fragments; i++) {
        unsigned bits = model.land->size_bits;
        parts[i] = (range){.offset = i * FRAGMENT_STRIDE, .number = number};
        do {
            parts[i].start = random_address();
            parts[i].size = random_size(i + 1 < fragments && bits > 20 ? 20 : bits);
        } while (!fits(parts[i].start, parts[i].size));
        if (i)
            ju_place_fragment(model.builder, ju_begin_fragment(model.builder, parts[i].offset, 0),
                              ju_pointer(parts[i].start), parts[i].size);
    }
    char name[16];
    snprintf(name, sizeof name, "f%u", number);
    ju_set_user_data(model.builder, ju_pointer(number));
    ju_function_id id =
        ju_batch_add(model.batch, model.builder, name, ju_pointer(parts->start), parts->size);
    assert_int_not_equal(id, 0);
    for (size_t i = 0; i < fragments; i++)
        parts[i].id = id;
    return end + fragments;
}

static void add_batch(void) {
    size_t wanted = model.count + (random_below(4) ? 3 : MOST_PER_BATCH);
    size_t end = model.count;
    do
        end = add_function(end, wanted - end);
    while (end < wanted && random_below(3));
    ju_handle handle;
    ju_status status = ju_register_batch(model.batch, &handle);
    bool overlaps = false;
    bool named = false;
    for (size_t i = model.count; i < end; i++) {
        overlaps |= is_in_the_way(i, 0, model.ranges[i].start, model.ranges[i].size, &named);
        model.ranges[i].handle = handle;
    }
    assert_status(status, overlaps ? JU_ERR_OVERLAP : JU_OK);
    assert_true(named || !overlaps);
    assert_int_equal(handle, overlaps ? 0 : model.ranges[model.count].id);
    model.refusals += overlaps;
    size_t first = model.count;
    model.count = overlaps ? first : end;
    for (size_t i = first; i < end; i++)
        check_around(&model.ranges[i]);
}

static void remove_batch(ju_handle handle) {
    assert_ok(ju_deregister(handle));
    size_t before = model.count;
    for (size_t i = before; i-- > 0;) {
        range removed = model.ranges[i];
        if (removed.handle == handle) {
            model.ranges[i] = model.ranges[--model.count];
            model.ranges[model.count] = removed;
        }
    }
    for (size_t i = model.count; i < before; i++) {
        ju_function found;
        assert_false(ju_lookup_id(model.ranges[i].id, &found));
        check_around(&model.ranges[i]);
    }
}

static void move_batch(const range *some) {
    ju_handle handle = some->handle;
    uintptr_t nudge = 1 + random_below(some->size + 8);
    uintptr_t distance = !random_below(3)  ? random_address() - some->start
                         : random_below(2) ? nudge
                                           : -nudge;
    ju_function head;
    assert_true(ju_lookup_id(handle, &head));
    ju_status status = ju_move(handle, ju_pointer(head.start + distance));
    bool leaves = false;
    bool overlaps = false;
    bool named = false;
    for (const range *r = model.ranges; r < model.ranges + model.count; r++) {
        if (r->handle == handle && !fits(r->start + distance, r->size))
            leaves = true;
        else if (r->handle == handle)
            overlaps |= is_in_the_way(model.count, handle, r->start + distance, r->size, &named);
    }
    assert_true(status == JU_ERR_ARGUMENT  ? leaves
                : status == JU_ERR_OVERLAP ? named
                                           : status == JU_OK && !leaves && !overlaps);
    model.moves_onto_self += !status && overlap(some, some->start + distance, some->size);
    for (range *r = model.ranges; !status && r < model.ranges + model.count; r++)
        r->start += r->handle == handle ? distance : 0;
    for (const range *r = model.ranges; r < model.ranges + model.count; r++) {
        if (r->handle != handle)
            continue;
        check_around(r);
        check_address(status ? r->start + distance : r->start - distance);
    }
}

static void check_structure(void) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < model.count; i++)
        bytes += model.ranges[i].size;
    assert_int_equal(check_table_structure(), bytes);
}

static void explore(landscape land) {
    memset(&model, 0, sizeof model);
    model.random.state = land.width + land.size_bits;
    model.land = &land;
    model.builder = ju_builder_new(JU_ARCH_HOST);
    model.batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    for (unsigned step = 0; step < land.steps; step++) {
        bool growing = step * 6 / land.steps % 3 != 2;
        const range *some = model.count ? &model.ranges[random_below(model.count)] : NULL;
        if (some && random_below(4) == 0)
            move_batch(some);
        else if (some && (model.count >= MOST_RANGES || random_below(8) < (growing ? 1U : 7U)))
            remove_batch(some->handle);
        else
            add_batch();
        check_structure();
        check_address(random_address());
        if (step % 64 == 0)
            check_iteration();
    }
    while (model.count) {
        remove_batch(model.ranges[0].handle);
        check_structure();
    }
    assert_true(model.refusals && model.moves_onto_self);
    ju_batch_free(model.batch);
    ju_builder_free(model.builder);
    assert_nothing_is_held();
}

#define HIGHEST(bytes) (UINTPTR_MAX - (bytes) + 1)
/* On a 64-bit host, regions this far apart share a shortcut. */
#define ALIAS(n) ((uintptr_t)((uint64_t)(n) << (sizeof(uintptr_t) == 8 ? 36 : 30)) + 0x200000)

TEST(one_byte_functions_packed_across_a_page_boundary) {
    explore((landscape){{0x7f80, 0x7f80, 0x8000, 0x8000}, 128, 0, 3000});
}

TEST(dense_pages) {
    explore((landscape){{0x10000, 0x10400, 0x1ffc00, 0x200000}, 1024, 5, 3000});
}

TEST(ordinary_sizes_in_regions_that_share_a_shortcut) {
    explore((landscape){{ALIAS(0), ALIAS(1), ALIAS(2), ALIAS(3)}, 1 << 16, 13, 1500});
}

TEST(gigabyte_ranges_among_small_ones) {
    uintptr_t width = sizeof(uintptr_t) == 8 ? (uintptr_t)(UINT64_C(1) << 34) : 1U << 31;
    explore((landscape){{0, 0, width / 2, width}, width, sizeof(uintptr_t) == 8 ? 33 : 30, 500});
}

TEST(sparse_addresses_and_sizes_of_every_magnitude) {
    explore((landscape){{0}, UINTPTR_MAX, 8 * sizeof(uintptr_t) - 2, 250});
}

TEST(lowest_middle_and_highest_addresses) {
    explore((landscape){{0, UINTPTR_MAX / 2 - 300, HIGHEST(600), HIGHEST(600)}, 600, 7, 1000});
}

/* Its pages keep the nodes of a denser past. They lose them in the move and need buckets instead.
 */
TEST(moving_a_batch_out_of_thinned_pages) {
    enum { PAGES = 200, PAGE = 2048, CROWD = 17, BASE = 1 << 24, ELSEWHERE = 1 << 25 };
    static ju_handle handles[PAGES * CROWD];
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    for (uintptr_t i = 0; i < 2 * PAGES; i++)
        ju_batch_add(batch, builder, NULL, ju_pointer(BASE + i / 2 * PAGE + 1024 + i % 2 * 512), 8);
    ju_handle moved;
    for (uintptr_t i = 0; i < PAGES * CROWD; i++)
        handles[i] = index_range(BASE + i / CROWD * PAGE + i % CROWD * 28, 8);
    assert_ok(ju_register_batch(batch, &moved));
    /* The crowd goes where it takes up the buckets that it frees. */
    for (uintptr_t i = 0; i < PAGES * CROWD; i++) {
        assert_ok(ju_deregister(handles[i]));
        handles[i] = index_range(ELSEWHERE + i * 1024, 8);
    }

    assert_ok(ju_move(moved, ju_pointer(BASE)));
    assert_int_equal(check_table_structure(), 8 * PAGES * (CROWD + 2));
    assert_int_equal(owner_of(BASE), moved);

    assert_ok(ju_deregister(moved));
    for (size_t i = 0; i < JU_COUNT(handles); i++)
        assert_ok(ju_deregister(handles[i]));
    ju_batch_free(batch);
    ju_builder_free(builder);
    assert_nothing_is_held();
}

TEST(vector_and_portable_lanes_agree_with_the_definition) {
    static const uint8_t edges[] = {0, 1, 126, 127, 128, 129, 254, 255};
    gen_random random = {1};
    for (unsigned round = 0; round < 20000; round++) {
        uint8_t keys[2 * JU_LANES + 2];
        for (size_t i = 0; i < JU_COUNT(keys); i++)
            keys[i] = round % 2 ? edges[gen_random_below(&random, JU_COUNT(edges))]
                                : (uint8_t)gen_random_below(&random, 256);
        uint8_t low = keys[2 * JU_LANES];
        uint8_t high = round % 3 ? low : keys[2 * JU_LANES + 1];
        ju_lanes lanes;
        unsigned expected = 0;
        for (unsigned i = 0; i < JU_LANES; i++) {
            uint8_t first = keys[i];
            uint8_t last = keys[JU_LANES + i];
            atomic_init(&lanes.first[i], first);
            atomic_init(&lanes.last[i], last);
            expected |= (unsigned)(first <= last && low <= high && first <= high && low <= last)
                        << i;
        }
        assert_int_equal(ju_lanes_meeting_portable(&lanes, low, high), expected);
        assert_int_equal(ju_lanes_meeting(&lanes, low, high), expected);
    }
}

/* Functions of every magnitude grow by steps of every magnitude, up to their neighbours. */
TEST(functions_grow_into_the_gaps_between_them) {
    enum { FUNCTIONS = 48 };
    gen_random random = {16};
    for (unsigned magnitude = 2; magnitude < 25; magnitude++) {
        uintptr_t starts[FUNCTIONS + 1] = {0x10000000};
        size_t sizes[FUNCTIONS];
        ju_handle handles[FUNCTIONS];
        for (size_t i = 0; i < FUNCTIONS; i++) {
            sizes[i] = 1;
            handles[i] = index_range(starts[i], 1);
            starts[i + 1] = starts[i] + 2 + (size_t)gen_random_below(&random, 1U << magnitude);
        }
        for (int round = 0; round < 8 * FUNCTIONS; round++) {
            size_t i = (size_t)gen_random_below(&random, FUNCTIONS);
            size_t room = starts[i + 1] - starts[i] - sizes[i];
            if (!room)
                continue;
            size_t old_size = sizes[i];
            sizes[i] += 1 + ((size_t)gen_random_below(&random, room) >> round % 8);
            assert_ok(ju_grow(handles[i], NULL, sizes[i]));
            assert_int_equal(owner_of(starts[i] + old_size - 1), handles[i]);
            assert_int_equal(owner_of(starts[i] + old_size), handles[i]);
            assert_int_equal(owner_of(starts[i] + sizes[i] - 1), handles[i]);
            assert_int_not_equal(owner_of(starts[i] + sizes[i]), handles[i]);
        }
        uint64_t total = 0;
        for (size_t i = 0; i < FUNCTIONS; i++)
            total += sizes[i];
        assert_int_equal(check_table_structure(), total);
        assert_ok(ju_deregister_range(ju_pointer(starts[0]), starts[FUNCTIONS] - starts[0]));
        assert_int_equal(check_table_structure(), 0);
    }
    assert_nothing_is_held();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_byte_functions_packed_across_a_page_boundary),
        cmocka_unit_test(dense_pages),
        cmocka_unit_test(functions_grow_into_the_gaps_between_them),
        cmocka_unit_test(ordinary_sizes_in_regions_that_share_a_shortcut),
        cmocka_unit_test(gigabyte_ranges_among_small_ones),
        cmocka_unit_test(sparse_addresses_and_sizes_of_every_magnitude),
        cmocka_unit_test(lowest_middle_and_highest_addresses),
        cmocka_unit_test(moving_a_batch_out_of_thinned_pages),
        cmocka_unit_test(vector_and_portable_lanes_agree_with_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
