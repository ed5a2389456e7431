/* Walking from a 5 kHz signal while its thread does everything that takes a lock. The argument is a
 * plug-in to load and unload. */
#include "tests/unwind/allocations.h"
#include "tests/unwind/walks.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 3000 };

static const char *plugin;
static gen_function resident;
static volatile sig_atomic_t samples, complete, lost, lost_resident, allocations;

static bool is_in_module(void *pc, const char *name) {
    struct dl_find_object module;
    return _dl_find_object(pc, &module) == 0 && strstr(module.dlfo_link_map->l_name, name);
}

static bool is_in_glibc(void *pc) {
    return is_in_module(pc, "/libc.so") || is_in_module(pc, "/ld-linux");
}

static bool is_in_function(void *pc, const char *prefix) {
    char name[32];
    ju_symbolize(ju_exact_pc(pc), &(ju_symbol){0}, name, sizeof name);
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Whether a walk ended early in native code whose rules are known to lead no further. */
static bool is_excused(void *const *pcs, size_t count, ju_status reason) {
    void *last = pcs[count - 1];
    bool lacks_rules = reason == JU_ERR_NO_UNWIND_INFO;
    /* The start-up code that the compiler links into a plug-in has no rules. */
    if (lacks_rules && is_in_module(last, plugin))
        return true;
    /* While a throw loads the handler's registers, the rules say that there is no caller. */
    if (reason == JU_END && count == 1 && is_in_function(last, "ju_host_jump"))
        return true;
    switch (ju_host_arch()) {
    case JU_ARCH_I386: /* The rules of some of glibc's assembly, such as memcpy, are wrong. */
        return is_in_glibc(pcs[0]);
    case JU_ARCH_PPC64LE: /* The linker's call stubs have no rules. */
        return lacks_rules && count == 1 && !ju_lookup(ju_exact_pc(last), &(ju_function){0});
    case JU_ARCH_RISCV64: /* Nor have most of glibc, or libgcc's arithmetic, such as __clzdi2. */
        return reason != JU_END && (is_in_glibc(last) || is_in_function(last, "__"));
    default:
        return false;
    }
}

/* Guesses may have led on from where the rules ended, so the excuse is judged without them. */
static bool is_excused_by_rules(void *context) {
    void *pcs[MOST_FRAMES];
    size_t count = 0;
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    ju_status reason;
    do
        pcs[count++] = (void *)(uintptr_t)frame_of(&cursor).pc;
    while ((reason = ju_step(&cursor)) == JU_OK && count < MOST_FRAMES);
    return is_excused(pcs, count, reason);
}

static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    void *pcs[MOST_FRAMES];
    ju_status reason;
    ju_function function;
    size_t allocations_before = allocation_count();
    size_t count = ju_backtrace_context(context, pcs, MOST_FRAMES, &reason);
    bool crossed = false;
    for (size_t i = 1; i < count; i++)
        crossed |= ju_lookup(ju_return_pc(pcs[i]), &function) && function.id == resident.handle;
    if (!ju_lookup(ju_exact_pc(resident.code), &function) || function.id != resident.handle)
        lost_resident = 1;
    allocations = allocations + (allocation_count() != allocations_before);
    if (reason == JU_END && crossed)
        complete = complete + 1;
    else if (!is_excused_by_rules(context) && lost++ < 5)
        ju_print_backtrace(STDERR_FILENO, pcs, count, true);
    samples = samples + 1;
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
    for (unsigned round = 0; complete < SAMPLES && samples < 20 * SAMPLES; round++) {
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
    handle_signal(SIGPROF, take_sample, SA_RESTART);
    gen_run(resident, (uintptr_t)work_while_sampled, 0, 0);
    assert_false(lost_resident);
    assert_int_equal(allocations, 0);
    assert_int_equal(lost, 0);
    assert_true(complete >= SAMPLES);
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
        cmocka_unit_test(the_librarys_own_allocations_are_counted),
        cmocka_unit_test(a_walk_goes_on_beside_a_writer_stopped_anywhere),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
