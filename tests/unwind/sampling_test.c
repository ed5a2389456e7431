/* Walking from a 5 kHz signal while its thread does everything that takes a lock. The argument is a
 * plug-in to load and unload. */
#include "tests/unwind/walks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 3000 };

static const char *plugin;
static gen_function resident;
static struct dl_find_object libc;
static volatile sig_atomic_t in_handler, samples, complete, lost_resident, allocations;

void *__libc_malloc(size_t size);

void *malloc(size_t size) {
    allocations = allocations + in_handler;
    return __libc_malloc(size);
}

static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    void *pcs[MOST_FRAMES];
    ju_status reason;
    ju_function function;
    in_handler = 1;
    size_t count = ju_backtrace_context(context, pcs, MOST_FRAMES, &reason);
    bool crossed = false;
    for (size_t i = 1; i < count; i++)
        crossed |= ju_lookup(ju_return_pc(pcs[i]), &function) && function.id == resident.handle;
    /* riscv64's C library has no rules for most of its functions. */
    struct dl_find_object module;
    bool counts = crossed || reason != JU_ERR_NO_UNWIND_INFO ||
                  _dl_find_object(pcs[count - 1], &module) ||
                  module.dlfo_link_map != libc.dlfo_link_map;
    complete = complete + (reason == JU_END && crossed);
    if (!ju_lookup(ju_exact_pc(resident.code), &function) || function.id != resident.handle)
        lost_resident = 1;
    samples = samples + counts;
    in_handler = 0;
}

static uintptr_t throw_one(uintptr_t unused) {
    return ju_throw(NULL, &resident, NULL) + unused;
}

static gen_function write_catcher(gen_arena *arena) {
    gen_prologue(assembler, (gen_frame){.size = 32, .saved = GEN_ALL});
    size_t start = assembler->size;
    gen_call1(assembler, gen_argument(0), gen_const(0));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_const(0));
    ju_add_catch(assembler->builder, start, end, gen_handler_entry(assembler), NULL);
    gen_return(assembler, gen_caught());
    return gen_register(assembler, arena, "catcher");
}

static uintptr_t work_while_sampled(uintptr_t unused) {
    gen_arena arena = gen_arena_new(1 << 12, 0);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec period = {{0, 200000}, {0, 200000}};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    assert_int_equal(timer_settime(timer, 0, &period, NULL), 0);
    for (unsigned round = 0; samples < SAMPLES; round++) {
        arena.used = 0;
        gen_function catcher = write_catcher(&arena);
        assert_int_equal(gen_run(catcher, (uintptr_t)throw_one, 0, 0), (uintptr_t)&resident);
        gen_deregister(&catcher, 1);
        void *volatile block = malloc(1 + round % 100000);
        free(block);
        if (round % 64 == 0)
            assert_int_equal(dlclose(dlopen(plugin, RTLD_NOW)), 0);
    }
    timer_delete(timer);
    gen_arena_free(&arena);
    return unused;
}

TEST(samples_never_hang_or_allocate_and_find_unchanged_code) {
    resident = finish_caller("resident", (gen_frame){.size = 16});
    assert_int_equal(_dl_find_object((void *)__libc_malloc, &libc), 0);
    handle_signal(SIGPROF, take_sample, SA_RESTART);
    gen_run(resident, (uintptr_t)work_while_sampled, 0, 0);
    assert_false(lost_resident);
    assert_int_equal(allocations, 0);
    /* The C library's start-up code in a plug-in has no rules. */
    assert_in_range(complete, SAMPLES * 3 / 4, samples);
}

static sem_t stopped, released;
static atomic_bool writer_is_done;

static void stop_here(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    sem_post(&stopped);
    while (sem_wait(&released))
        continue;
}

/* Index only: a writer stopped inside libgcc would hold the lock that the oracle needs. */
static void *write_neighbours(void *code) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    while (!writer_is_done) {
        ju_handle handle;
        for (size_t i = 0; i < 40; i++)
            ju_batch_add(batch, builder, "neighbour", (uint8_t *)code + 4 * i, 4);
        ju_register_batch(batch, &handle);
        ju_deregister(handle);
    }
    ju_batch_free(batch);
    ju_builder_free(builder);
    return NULL;
}

TEST(a_walk_goes_on_beside_a_writer_stopped_anywhere) {
    gen_function walked = finish_caller("walked", (gen_frame){.size = 16});
    sem_init(&stopped, 0, 0);
    sem_init(&released, 0, 0);
    handle_signal(SIGUSR1, stop_here, 0);
    pthread_t writer;
    assert_int_equal(
        pthread_create(&writer, NULL, write_neighbours, gen_arena_take(&code_arena, 160)), 0);
    for (int round = 0; round < 200; round++) {
        usleep(50);
        pthread_kill(writer, SIGUSR1);
        sem_wait(&stopped);
        ju_flush_cache();
        gen_run(walked, (uintptr_t)agree_with_libgcc, 0, 0);
        sem_post(&released);
    }
    writer_is_done = true;
    assert_int_equal(pthread_join(writer, NULL), 0);
}

int main(int argc, char **argv) {
    plugin = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_never_hang_or_allocate_and_find_unchanged_code),
        cmocka_unit_test(a_walk_goes_on_beside_a_writer_stopped_anywhere),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
