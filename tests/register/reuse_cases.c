/* Addresses that are freed and used again, as the system unwinder's own lookup sees them. */
#include "tests/register/cases.h"

enum { SPACE = 8192, PIECES = 160, MOST_PER_PIECE = 3 };

/* Functions that follow each other and go together. */
typedef struct piece {
    size_t bounds[MOST_PER_PIECE + 1];
    size_t count;
    ju_handle handle;
    ju_encoder *bare; /* if it went to __register_frame without us */
} piece;

static uintptr_t expected_starts[SPACE];

static uintptr_t address_of(size_t offset) {
    return (uintptr_t)arena.start + offset;
}

static void *table_of(const piece *p) {
    return ju_pointer((uintptr_t)ju_encoder_section(p->bare).bytes);
}

static void expect(const piece *p, bool present) {
    for (size_t i = 0; i < p->count; i++)
        for (size_t at = p->bounds[i]; at < p->bounds[i + 1]; at++)
            expected_starts[at] = present ? address_of(p->bounds[i]) : 0;
}

static void add_piece(piece *p, bool bare) {
    ju_batch *batch = ju_batch_new(0);
    p->bare = bare ? ju_encoder_new() : NULL;
    for (size_t i = 0; i < p->count; i++) {
        uintptr_t start = address_of(p->bounds[i]);
        size_t size = p->bounds[i + 1] - p->bounds[i];
        if (bare)
            assert_ok(ju_encode(p->bare, g->builder, start, size));
        else
            ju_batch_add(batch, g->builder, NULL, ju_pointer(start), size);
    }
    if (bare)
        __register_frame(table_of(p));
    assert_ok(ju_register_batch(batch, &p->handle));
    ju_batch_free(batch);
    expect(p, true);
}

static void remove_piece(piece *p) {
    expect(p, false);
    if (p->bare)
        __deregister_frame(table_of(p));
    ju_encoder_free(p->bare);
    assert_ok(ju_deregister(p->handle));
    *p = (piece){0};
}

static size_t count_wrong_bytes(size_t from, size_t to) {
    size_t wrong = 0;
    for (size_t at = from; at < to; at++)
        wrong += system_start_of(address_of(at)) != expected_starts[at];
    return wrong;
}

TEST(a_range_across_the_start_of_a_removed_one_is_found_whole) {
    piece pieces[11];
    for (size_t i = 0; i < JU_COUNT(pieces); i++) {
        pieces[i] = (piece){.bounds = {16 * i, 16 * i + 10}, .count = 1};
        add_piece(&pieces[i], false);
    }
    remove_piece(&pieces[5]);
    pieces[5] = (piece){.bounds = {16 * 5 - 4, 16 * 5 + 4}, .count = 1};
    add_piece(&pieces[5], false);
    assert_int_equal(count_wrong_bytes(0, 16 * JU_COUNT(pieces)), 0);
    for (size_t at = 0; at < 16 * JU_COUNT(pieces); at++)
        assert_int_equal(owner_of(address_of(at)) ? function_at(address_of(at)).start : 0,
                         expected_starts[at]);
    for (size_t i = 0; i < JU_COUNT(pieces); i++)
        remove_piece(&pieces[i]);
}

/* Shifts the piece to a random free place. */
static void find_room(piece *p, gen_random *random) {
    size_t size = p->bounds[p->count] - p->bounds[0];
    size_t start = 0;
    for (size_t free_bytes = 0; free_bytes < size;) {
        start = gen_random_below(random, (uint32_t)(SPACE - size));
        for (free_bytes = 0; free_bytes < size && !expected_starts[start + free_bytes];)
            free_bytes++;
    }
    for (size_t i = p->count + 1; i-- > 0;)
        p->bounds[i] += start - p->bounds[0];
}

static size_t count_wrong_bytes_in_churn(bool bare) {
    static piece pieces[PIECES];
    gen_random random = {119151};
    size_t wrong = 0;
    for (unsigned step = 1; step <= 3000; step++) {
        piece *p = &pieces[gen_random_below(&random, PIECES)];
        if (p->handle && gen_random_one_in(&random, 4)) {
            expect(p, false);
            find_room(p, &random);
            assert_ok(ju_move(p->handle, ju_pointer(address_of(p->bounds[0]))));
            expect(p, true);
        } else {
            remove_piece(p);
            p->count = 1 + gen_random_below(&random, MOST_PER_PIECE);
            for (size_t i = 0; i < p->count; i++)
                p->bounds[i + 1] = p->bounds[i] + 1 + gen_random_below(&random, 20);
            find_room(p, &random);
            add_piece(p, bare);
        }
        wrong += step % 1000 ? count_wrong_bytes(p->bounds[0], p->bounds[p->count])
                             : count_wrong_bytes(0, SPACE);
    }
    for (size_t i = 0; i < PIECES; i++)
        remove_piece(&pieces[i]);
    return wrong + count_wrong_bytes(0, SPACE);
}

TEST(no_byte_is_lost_as_batches_come_move_and_go) {
    assert_int_equal(count_wrong_bytes_in_churn(false), 0);
}

/* The control. */
TEST(without_us_bytes_are_lost_exactly_where_we_report_a_repair) {
    unsigned routes = ju_routes();
    if (routes & JU_ROUTE_LLVM) {
        print_message("LLVM's __register_frame does not take tables\n");
        skip();
    }
    assert_int_equal(count_wrong_bytes_in_churn(true) > 0, (routes & JU_ROUTE_REUSE_REPAIR) != 0);
}

int run_reuse_cases(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_range_across_the_start_of_a_removed_one_is_found_whole),
        CASE(no_byte_is_lost_as_batches_come_move_and_go),
        CASE(without_us_bytes_are_lost_exactly_where_we_report_a_repair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
