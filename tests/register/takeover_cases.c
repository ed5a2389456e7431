/* Index-only functions that name code whose table the accelerator has taken from another JIT. */
#include "jitunwind/import.h"
#include "jitunwind/walk.h"
#include "tests/register/cases.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

enum { COUNT = 3 };

static gen_function theirs[COUNT];
static ju_encoder *encoder;

static void *their_table(void) {
    return (void *)ju_encoder_section(encoder).bytes;
}

static void register_theirs(void) {
    encoder = ju_encoder_new();
    for (size_t i = 0; i < COUNT; i++) {
        gen_write_caller(g, (gen_frame){.size = 96, .saved = GEN_ALL});
        theirs[i] = gen_place(g, &arena);
        assert_ok(ju_encode(encoder, g->builder, (uintptr_t)theirs[i].code, theirs[i].size));
    }
    __register_frame(their_table());
}

static void deregister_theirs(void) {
    __deregister_frame(their_table());
    memset(their_table(), 0xff, ju_encoder_section(encoder).size);
    ju_encoder_free(encoder);
}

/* Names code without describing it. */
static void add_name(ju_batch *batch, const char *name, const uint8_t *code, size_t size) {
    ju_set_no_rules(g->builder);
    ju_batch_add(batch, g->builder, name, code, size);
}

static ju_status register_and_free(ju_batch *batch, ju_handle *handle) {
    ju_status status = ju_register_batch(batch, handle);
    ju_batch_free(batch);
    return status;
}

static ju_handle name_the_second(void) {
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    add_name(batch, "second", theirs[1].code, theirs[1].size);
    ju_handle handle;
    assert_ok(register_and_free(batch, &handle));
    return handle;
}

static ju_function_id owner_of_function(size_t i) {
    uintptr_t start = (uintptr_t)theirs[i].code;
    assert_int_equal(owner_of(start), owner_of(start + theirs[i].size - 1));
    return owner_of(start);
}

static void assert_all_work(void) {
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(system_start_of((uintptr_t)theirs[i].code), (uintptr_t)theirs[i].code);
        assert_unwinders_cross(theirs[i]);
    }
}

TEST(a_name_takes_one_place_and_gives_it_back) {
    register_theirs();
    assert_all_work();
    ju_function_id before[COUNT] = {owner_of_function(0), owner_of_function(1),
                                    owner_of_function(2)};
    assert_true(before[0] && before[1] && before[2]);
    ju_handle handle = name_the_second();
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(owner_of_function(i), i == 1 ? handle : before[i]);
    assert_all_work();
    assert_ok(ju_deregister(handle));
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(owner_of_function(i), before[i]);
    assert_all_work();
    deregister_theirs();
}

TEST(a_name_outlives_the_table_with_rules_of_its_own) {
    register_theirs();
    ju_section section = ju_encoder_section(encoder);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_eh_frame(batch, &section, NULL);
    ju_handle handle;
    assert_ok(register_and_free(batch, &handle));
    assert_all_work();
    deregister_theirs();
    assert_int_equal(owner_of_function(0), handle);
    assert_all_work();
    assert_ok(ju_deregister(handle));
    assert_int_equal(owner_of_function(0), 0);
}

TEST(a_batch_that_fails_takes_no_place) {
    register_theirs();
    ju_function_id before = owner_of_function(1);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    add_name(batch, "once", theirs[1].code, theirs[1].size);
    add_name(batch, "twice", theirs[1].code, theirs[1].size);
    assert_status(register_and_free(batch, NULL), JU_ERR_OVERLAP);
    assert_int_equal(owner_of_function(1), before);
    assert_all_work();
    assert_ok(ju_deregister(name_the_second()));
    deregister_theirs();
}

/* The table goes to the real unwinder, although the batch's first function could have kept it. */
TEST(a_different_range_still_evicts_the_table) {
    register_theirs();
    ju_handle earlier = name_the_second();
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    add_name(batch, "whole", theirs[0].code, theirs[0].size);
    add_name(batch, "part", theirs[2].code, 4);
    ju_handle handle;
    assert_ok(register_and_free(batch, &handle));
    assert_int_equal(owner_of_function(0), handle);
    assert_int_equal(owner_of_function(1), earlier);
    assert_ok(ju_deregister(handle));
    assert_ok(ju_deregister(earlier));
    assert_int_equal(owner_of_function(1), 0);
    assert_true(throw_crosses(theirs[1], 0));
    deregister_theirs();
}

TEST(a_name_that_moves_leaves_the_code_working) {
    register_theirs();
    ju_handle handle = name_the_second();
    void *elsewhere = gen_arena_take(&arena, theirs[1].size);
    assert_ok(ju_move(handle, elsewhere));
    assert_int_equal(owner_of((uintptr_t)elsewhere), handle);
    assert_true(throw_crosses(theirs[1], 0));
    assert_ok(ju_deregister(handle));
    deregister_theirs();
}

static atomic_uint throws;
static atomic_uint misses;
static atomic_bool is_over;

static void *keep_throwing(void *unused) {
    uintptr_t start = (uintptr_t)theirs[1].code;
    while (!is_over) {
        for (int i = 0; i < 20; i++)
            misses += !owner_of(start) || system_start_of(start) != start;
        misses += !throw_crosses(theirs[1], 0);
        throws++;
    }
    return unused;
}

TEST(throws_pass_while_a_name_comes_and_goes) {
    register_theirs();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_throwing, NULL), 0);
    for (int round = 0; round < 20000 || throws < 2000; round++)
        assert_ok(ju_deregister(name_the_second()));
    is_over = true;
    pthread_join(thread, NULL);
    assert_int_equal(misses, 0);
    deregister_theirs();
}

static _Atomic ju_handle doomed;

/* The interrupted thread only walks and looks up, so it holds no lock that this needs. */
static void remove_the_name(int signal) {
    (void)signal;
    ju_deregister(doomed);
    doomed = 0;
}

static uintptr_t walk_while_names_go(uintptr_t unused) {
    uintptr_t start = (uintptr_t)theirs[1].code;
    void *pcs[16];
    size_t depth = ju_backtrace(pcs, JU_COUNT(pcs));
    for (int round = 0; round < 3000; round++) {
        doomed = name_the_second();
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + round % 16}, NULL);
        while (doomed) {
            if (round % 4)
                ju_flush_cache();
            misses += round % 2 ? system_start_of(start) != start
                                : ju_backtrace(pcs, JU_COUNT(pcs)) != depth;
        }
    }
    return unused;
}

/* Threads on a busy machine seldom run at the same moment. A signal lands anywhere in a reader. */
TEST(a_reader_whose_record_dies_looks_again) {
#ifdef JU_THREAD_SANITIZER
    print_message("ThreadSanitizer holds signals back, and forbids free in a handler\n");
    skip();
#endif
    register_theirs();
    void (*earlier)(int) = signal(SIGALRM, remove_the_name);
    gen_run(theirs[1], (uintptr_t)walk_while_names_go, 0, 0);
    signal(SIGALRM, earlier);
    assert_int_equal(misses, 0);
    deregister_theirs();
}

int run_takeover_cases(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_name_takes_one_place_and_gives_it_back),
        CASE(a_name_outlives_the_table_with_rules_of_its_own),
        CASE(a_batch_that_fails_takes_no_place),
        CASE(a_different_range_still_evicts_the_table),
        CASE(a_name_that_moves_leaves_the_code_working),
        CASE(throws_pass_while_a_name_comes_and_goes),
        CASE(a_reader_whose_record_dies_looks_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
