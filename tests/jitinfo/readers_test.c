/* Readers beside writers: in other threads, in a signal handler, and with either one suspended. */
#include "tests/jitinfo/churn.h"
#include "tests/jitinfo/ranges.h"

#include <signal.h>
#include <unistd.h>

enum { AREAS = 2 };

static churn *areas[AREAS];
static atomic_bool stop;

static int make_areas(void **state) {
    (void)state;
    stop = false;
    for (size_t i = 0; i < AREAS; i++)
        areas[i] = churn_new(i);
    return 0;
}

static int free_areas(void **state) {
    (void)state;
    for (size_t i = 0; i < AREAS; i++)
        churn_free(areas[i]);
    assert_nothing_is_held();
    return 0;
}

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

static atomic_uint rounds_written;

static void *write_until_stopped(void *area) {
    for (; !stop; rounds_written++)
        churn_round(area);
    return NULL;
}

static void *read_until_stopped(void *reader) {
    for (unsigned i = 0; !JU_LOAD(stop); i++)
        churn_check(areas[i % AREAS], reader);
    return NULL;
}

TEST(readers_are_right_beside_two_writers) {
    churn_reader readers[2] = {{.random = {1}}, {.random = {2}}};
    pthread_t threads[] = {start(write_until_stopped, areas[0]),
                           start(write_until_stopped, areas[1]),
                           start(read_until_stopped, &readers[1])};
    for (unsigned i = 0; rounds_written < 300 || readers->copies < 20000; i++)
        churn_check(areas[i % AREAS], readers);
    stop = true;
    for (size_t i = 0; i < JU_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_true(readers->anchors > 0);
}

static churn_reader interrupter;
static volatile sig_atomic_t interruptions;

static void read_in_handler(int signal) {
    (void)signal;
    for (int i = 0; i < 8; i++)
        churn_check(areas[0], &interrupter);
    interruptions++;
}

/* The thread does nothing but write, so a reader that waited for a writer would hang. */
TEST(a_signal_handler_reads_while_its_own_thread_writes) {
    interrupt_every(200, read_in_handler);
    while (interruptions < 2000)
        churn_round(areas[0]);
    interrupt_every(0, SIG_IGN);
    assert_true(interrupter.anchors > 0 && interrupter.copies > 0);
}

TEST(readers_go_on_while_a_writer_is_suspended) {
    churn_reader reader = {0};
    pthread_t writer = start(write_until_stopped, areas[0]);
    for (int i = 0; i < 50 || !reader.anchors; i++) {
        for (unsigned seen = rounds_written; rounds_written == seen;)
            usleep(100);
        suspend_thread(writer);
        for (int check = 0; check < 500; check++)
            churn_check(areas[0], &reader);
        resume_thread();
    }
    stop = true;
    pthread_join(writer, NULL);
}

/* Each time the reader wakes in the middle of a lookup, all that it was reading has been reused. */
TEST(memory_stays_level_while_a_reader_is_suspended) {
    enum { ROUNDS = 20, SUSPENSIONS = 20 };
    churn_reader reader = {0};
    pthread_t thread = start(read_until_stopped, &reader);
    for (int i = 0; i < 2 * ROUNDS; i++)
        churn_round(areas[0]);
    size_t level = ju_get_memory_usage().held;
    for (int suspension = 0; suspension < SUSPENSIONS; suspension++) {
        suspend_thread(thread);
        for (int i = 0; i < ROUNDS; i++)
            churn_round(areas[0]);
        resume_thread();
        churn_round(areas[0]);
    }
    stop = true;
    pthread_join(thread, NULL);
    /* Without reuse it would have grown by 400 rounds of 150 functions: 10 MB. */
    assert_in_range(ju_get_memory_usage().held, 1, level + (256 << 10));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(readers_are_right_beside_two_writers, make_areas,
                                        free_areas),
        cmocka_unit_test_setup_teardown(a_signal_handler_reads_while_its_own_thread_writes,
                                        make_areas, free_areas),
        cmocka_unit_test_setup_teardown(readers_go_on_while_a_writer_is_suspended, make_areas,
                                        free_areas),
        cmocka_unit_test_setup_teardown(memory_stays_level_while_a_reader_is_suspended, make_areas,
                                        free_areas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
