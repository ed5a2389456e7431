/* The rule cache under two threads and their signal handlers, while a third flushes it. */
#include "tests/unwind/walks.h"
#include "unwind/short_rules.h"

#include <pthread.h>
#include <unistd.h>

enum { WORKERS = 2, SIGNALS = 4000 };

static atomic_uint working, signals, failed_line;
static atomic_bool wants_signals[WORKERS];

#define EXPECT(condition) ((condition) ? (void)0 : (void)(failed_line = __LINE__))

/* Signals come only to a worker that has got on since the last, so they cannot starve it. */
static bool goes_on(void *worker) {
    JU_STORE(wants_signals[(uintptr_t)worker], true);
    return !JU_LOAD(failed_line) && JU_LOAD(signals) < SIGNALS;
}

static void run_interrupted(void *(*work)(void *), void (*handler)(int, siginfo_t *, void *),
                            ju_rule_cache *cache) {
    pthread_t workers[WORKERS];
    handle_signal(SIGUSR1, handler, SA_RESTART);
    handle_signal(SIGUSR2, handler, SA_RESTART);
    working = WORKERS;
    signals = failed_line = 0;
    for (uintptr_t i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i], NULL, work, (void *)i), 0);
    for (; working; usleep(100)) {
        ju_cache_flush(cache);
        for (size_t i = 0; i < WORKERS; i++) {
            if (!JU_LOAD(wants_signals[i]))
                continue;
            JU_STORE(wants_signals[i], false);
            pthread_kill(workers[i], SIGUSR1);
            pthread_kill(workers[i], SIGUSR2);
        }
    }
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_join(workers[i], NULL), 0);
    assert_int_equal(failed_line, 0);
}

/* ---- Entries that check themselves, in a cache too small for them. ---- */

static ju_cache_entry few_entries[JU_FIRST_CACHE_SIZE];
static ju_cache_extension few_extensions[JU_FIRST_CACHE_SIZE];
static ju_rule_cache small_cache = JU_RULE_CACHE(few_entries, few_extensions, JU_FIRST_CACHE_SIZE);
static atomic_uint hits;

static JU_UNCHECKED_READS void put_and_read(gen_random *random) {
    enum { KEYS = 2 * JU_FIRST_CACHE_SIZE };
    int32_t key = 1 + (int32_t)gen_random_below(random, KEYS);
    uint32_t epoch = ju_cache_epoch(&small_cache);
    ju_cached_rule code;
    ju_full_rule full;
    ju_handler_data handlers;
    if (ju_cache_read(&small_cache, ju_cache_candidate(&small_cache, (uint64_t)key), (uint64_t)key,
                      epoch, &(ju_loaded_modules){{0}}, &code, &full, &handlers)) {
        EXPECT(code.rule.cfa_offset == key && full.saves[JU_MOST_SAVES - 1] == key);
        EXPECT(handlers.code_start == epoch);
        JU_STORE(hits, JU_LOAD(hits) + 1);
        return;
    }
    code = (ju_cached_rule){&ju_no_record, 0, {.cfa_offset = key, .save_count = JU_MOST_SAVES}};
    full = (ju_full_rule){.saves[JU_MOST_SAVES - 1] = key};
    handlers = (ju_handler_data){.code_start = epoch};
    ju_cache_put(&small_cache, (uint64_t)key, epoch, &code, &full, &handlers);
}

static void put_from_handler(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    gen_random random = {++signals};
    for (int round = 0; round < 100; round++)
        put_and_read(&random);
}

static void *put_from_thread(void *number) {
    gen_random random = {(uintptr_t)number};
    while (goes_on(number))
        put_and_read(&random);
    working--;
    return NULL;
}

TEST(a_reader_never_gets_parts_of_two_entries) {
    run_interrupted(put_from_thread, put_from_handler, &small_cache);
    assert_true(hits > 0);
}

/* ---- Real walks and throws, through code that keeps being replaced and moved. ---- */

enum { DEPTH = 12, SLOT_SIZE = 1024, SLOTS = DEPTH + 1 };

typedef struct walker {
    gen_function links[DEPTH];
    void *returns[DEPTH];   /* into each link, as its callee saw it */
    volatile unsigned live; /* how many of those are on the stack */
    void *volatile last_pc; /* of a complete backtrace */
} walker;

static _Thread_local walker self;
static gen_arena slots;
static gen_function catcher;
static atomic_uint complete_samples;

static bool has_live_links(void *const *pcs, size_t count) {
    unsigned missing = self.live;
    for (size_t i = 0; i < count && missing; i++)
        missing -= pcs[i] == self.returns[missing - 1];
    return !missing;
}

/* It may interrupt code without rules, such as the C library's on riscv64. */
static void walk_from_handler(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    void *pcs[MOST_FRAMES];
    size_t count = ju_backtrace(pcs, MOST_FRAMES);
    if (pcs[count - 1] == self.last_pc) {
        EXPECT(has_live_links(pcs, count));
        complete_samples++;
    }
    signals += self.last_pc != NULL;
}

static void walk_and_throw(void) {
    void *pcs[MOST_FRAMES];
    for (int round = 0; round < 8; round++) {
        size_t count = ju_backtrace(pcs, MOST_FRAMES);
        EXPECT(pcs[count - 1] == self.last_pc && has_live_links(pcs, count));
    }
    ju_cursor cursor;
    unsigned missing = DEPTH;
    for (ju_cursor_init(&cursor); missing && ju_step(&cursor) == JU_OK;)
        missing -= frame_of(&cursor).function == self.links[missing - 1].handle;
    EXPECT(!missing);
    self.live = 0;
    EXPECT(ju_throw(NULL, &self, NULL) == JU_OK);
}

static uintptr_t descend(uintptr_t depth) {
    if (depth)
        self.returns[depth - 1] = __builtin_return_address(0);
    atomic_signal_fence(memory_order_release);
    self.live = (unsigned)depth;
    if (depth == DEPTH)
        walk_and_throw();
    else
        gen_run(self.links[depth], (uintptr_t)descend, depth + 1, 0);
    self.live = 0;
    return 0;
}

/* Only a longjmp makes ThreadSanitizer forget the frames that the throw dropped. */
static void descend_and_catch(void) {
    jmp_buf back;
    if (setjmp(back))
        return;
    EXPECT(gen_run(catcher, (uintptr_t)descend, 0, 0) == (uintptr_t)&self);
    longjmp(back, 1);
}

#ifdef JU_THREAD_SANITIZER
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#else
#define AnnotateIgnoreReadsBegin(file, line)
#define AnnotateIgnoreReadsEnd(file, line)
#endif

/* The other thread may be removing or moving the function that this is in. Its rules are then read
 * while they are overwritten, and rejected once its id has changed (record.h R4). */
static void walk_from_wild_pc(gen_random *random) {
    size_t slot = gen_random_below(random, WORKERS * SLOTS);
    ju_registers registers = {.pc = (uintptr_t)slots.start + slot * SLOT_SIZE +
                                    gen_random_below(random, 96)};
    registers.value[gen_stack_pointer(assembler)] = (uintptr_t)__builtin_frame_address(0);
    ju_cursor cursor;
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    ju_cursor_init_registers(&cursor, &registers, true);
    ju_step(&cursor);
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
}

/* Frames of different sizes, whose calls mostly return to the same offset. */
static gen_function write_link(gen *g, gen_random *random, uint8_t *slot) {
    gen_arena arena = {.start = slot, .size = SLOT_SIZE, .alignment = 16};
    gen_write_caller(g, (gen_frame){.size = 256 + 16 * gen_random_below(random, 8), .saved = 3});
    return gen_register(g, &arena, "link");
}

static void *walk_changing_code(void *number) {
    gen_random random = {(uintptr_t)number};
    gen *g = gen_new(JU_ARCH_HOST);
    uint8_t *spare = slots.start + (uintptr_t)number * SLOTS * SLOT_SIZE;
    for (size_t i = 0; i < DEPTH; i++, spare += SLOT_SIZE)
        self.links[i] = write_link(g, &random, spare);
    void *pcs[MOST_FRAMES];
    self.last_pc = pcs[ju_backtrace(pcs, MOST_FRAMES) - 1];
    while (goes_on(number)) {
        descend_and_catch();
        for (int i = 0; i < 8; i++)
            walk_from_wild_pc(&random);
        gen_function *link = &self.links[gen_random_below(&random, DEPTH)];
        uint8_t *slot = link->code;
        if (gen_random_one_in(&random, 4)) {
            gen_write_code(spare, slot, link->size);
            EXPECT(ju_move(link->handle, spare) == JU_OK);
            link->code = spare;
            spare = slot;
        } else {
            gen_deregister(link, 1);
            *link = write_link(g, &random, slot);
        }
    }
    self.last_pc = NULL;
    gen_deregister(self.links, DEPTH);
    gen_free(g);
    working--;
    return NULL;
}

TEST(walks_and_throws_stay_right_beside_removal_reuse_moves_and_flushes) {
    gen_prologue(assembler, (gen_frame){.saved = GEN_ALL});
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_const(0));
    ju_add_catch(assembler->builder, 0, end, gen_handler_entry(assembler), NULL);
    gen_return(assembler, gen_caught());
    catcher = finish("catcher");
    slots = gen_arena_new(WORKERS * SLOTS * SLOT_SIZE, 0);
    run_interrupted(walk_changing_code, walk_from_handler, &ju_local_cache);
    assert_true(complete_samples >
                (ju_host_arch() == JU_ARCH_RISCV64 ? signals / 2 : signals * 9 / 10));
    gen_arena_free(&slots);
}

/* ---- Short rules, which nothing checks when they are used. ---- */

static uintptr_t latest_return;

static NOINLINE uintptr_t walk_until_warm(uintptr_t unused) {
    void *pcs[MOST_FRAMES];
    latest_return = (uintptr_t)__builtin_return_address(0);
    for (int i = 0; i < JU_WALKS_BEFORE_SHORT_RULES + 2; i++)
        ju_backtrace(pcs, MOST_FRAMES);
    return unused;
}

static bool has_short_rule(uintptr_t key) {
    return ju_find_short_rule(key, &(uint64_t){0});
}

static uintptr_t warm_return_address(gen_function function) {
    gen_run(function, (uintptr_t)walk_until_warm, 0, 0);
    assert_true(has_short_rule(latest_return));
    return latest_return;
}

TEST(short_rules_go_with_their_code_and_no_other) {
    enum { LARGE = 8 * JU_SHORT_RULES };
    gen_arena arena = gen_arena_new(4 * LARGE, 0);
    gen_function other = finish_caller("other", (gen_frame){.size = 32});
    const size_t sizes[] = {0, LARGE};
    for (size_t i = 0; i < JU_COUNT(sizes); i++) {
        gen_write_caller(assembler, (gen_frame){.size = 48});
        gen_function function = gen_place(assembler, &arena);
        assert_int_equal(ju_register(assembler->builder, "changing", function.code,
                                     function.size + sizes[i], &function.handle),
                         JU_OK);
        uintptr_t key = warm_return_address(function);
        ju_flush_cache();
        assert_false(has_short_rule(key));

        warm_return_address(function);
        gen_write_code(function.code + 2 * LARGE, function.code, function.size);
        function.code += 2 * LARGE;
        assert_int_equal(ju_move(function.handle, function.code), JU_OK);
        assert_false(has_short_rule(key));

        key = warm_return_address(function);
        uintptr_t other_key = warm_return_address(other);
        gen_deregister(&function, 1);
        assert_false(has_short_rule(key));
        assert_true(has_short_rule(other_key));
    }
    gen_arena_free(&arena);
}

static NOINLINE uintptr_t native_caller(void) {
    walk_until_warm(0);
    return latest_return;
}

TEST(growing_over_native_code_forgets_its_short_rules) {
    enum { FIRST_SIZE = 4 };
    uintptr_t start = (uintptr_t)native_caller;
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_handle handle;
    ju_batch_add(batch, assembler->builder, "entry", ju_pointer(start), FIRST_SIZE);
    assert_int_equal(ju_register_batch(batch, &handle), JU_OK);
    ju_batch_free(batch);
    uintptr_t key = native_caller();
    assert_true(has_short_rule(key));
    assert_int_equal(ju_grow(handle, NULL, key - start), JU_OK);
    assert_false(has_short_rule(key));
    assert_int_equal(ju_deregister(handle), JU_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_never_gets_parts_of_two_entries),
        cmocka_unit_test(walks_and_throws_stay_right_beside_removal_reuse_moves_and_flushes),
        cmocka_unit_test(short_rules_go_with_their_code_and_no_other),
        cmocka_unit_test(growing_over_native_code_forgets_its_short_rules),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
