/* Large foreign tables, whose functions share records (jitinfo/series.h), against a plain list. */
#include "base/dwarf_constants.h"
#include "base/lock.h"
#include "gdbjit/image_set.h"
#include "jitunwind/jitunwind.h"
#include "register/accel.h"
#include "register/foreign_series.h"
#include "remote/root.h"
#include "tests/jitinfo/ranges.h"
#include "tests/jitinfo/structure.h"
#include "tests/remote/own_memory.h"
#include "tests/support/gen.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { COUNT = 3000, TABLE_ROOM = 1 << 18, SPACE = 1 << 28 };

static struct listed {
    uintptr_t start;
    size_t size;
    const uint8_t *fde;
} listed[COUNT];

static uint32_t usual_size = 600;
static uint8_t *table; /* The functions, which never run, lie in the reserved space after it. */

static uint8_t *put(uint8_t *at, uintptr_t value, size_t size) {
    return mempcpy(at, &value, size);
}

static uint8_t *put_cie(uint8_t *at, uint8_t encoding) {
    const uint8_t cie[] = {16,  0, 0, 0,    0, 0, 0,        0, 1, 'z',
                           'R', 0, 1, 0x7c, 8, 1, encoding, 0, 0, 0};
    return mempcpy(at, cie, sizeof cie);
}

static uint8_t *put_fde(uint8_t *at, const uint8_t *cie, const struct listed *function,
                        size_t padding) {
    bool is_relative = cie[16] != DW_EH_PE_absptr;
    size_t width = is_relative ? 4 : sizeof(uintptr_t);
    at = put(at, 8 + 2 * width + padding, 4);
    at = put(at, (uintptr_t)(at - cie), 4);
    at = put(at, function->start - (is_relative ? (uintptr_t)at : 0), width);
    at = put(at, function->size, width);
    return (uint8_t *)memset(at, 0, 4 + padding) + 4 + padding;
}

/* One function in `rarity` has each of the things that end a block or a series. */
static void write_table(uint64_t seed, uint32_t rarity) {
    const uint8_t encodings[] = {DW_EH_PE_absptr, DW_EH_PE_pcrel | DW_EH_PE_sdata4};
    gen_random random = {seed};
    size_t encoding = seed % 2;
    uint8_t *cies[3] = {table, table, table};
    uint8_t *at = put_cie(table, encodings[encoding]);
    uintptr_t code = (uintptr_t)table + TABLE_ROOM;
    for (size_t i = 0; i < COUNT; i++) {
        encoding ^= gen_random_one_in(&random, rarity);
        size_t which = gen_random_below(&random, 3);
        for (bool more = gen_random_one_in(&random, 50) || cies[which][16] != encodings[encoding];
             more; more = gen_random_one_in(&random, rarity / 50))
            at = put_cie(cies[which] = at, encodings[encoding]);
        code += gen_random_below(&random, gen_random_one_in(&random, rarity) ? 4096 : 32);
        size_t size = 1 + gen_random_below(
                              &random, gen_random_one_in(&random, rarity) ? 12 << 20 : usual_size);
        listed[i] = (struct listed){code, size, at};
        at = put_fde(at, cies[which], &listed[i], 4 * (size_t)gen_random_below(&random, 4));
        code += size;
    }
    put(at, 0, 4);
    assert_true(at < table + TABLE_ROOM && code < (uintptr_t)table + SPACE);
}

static bool take(void *bytes) {
    return ju_accel_take(bytes, NULL, &(ju_unwinder_calls){0});
}

static void drop(const void *bytes) {
    assert_true(ju_accel_drop(bytes, &(ju_libgcc_object *){NULL}));
}

static const void *find_nothing(void *pc, ju_fde_bases *bases) {
    (void)pc;
    (void)bases;
    return NULL;
}

static bool is_found(const struct listed *wanted, uintptr_t address) {
    ju_function function;
    ju_fde_bases bases;
    return ju_lookup(ju_exact_pc(ju_pointer(address)), &function) &&
           function.start == wanted->start && function.size == wanted->size &&
           function.offset == address - wanted->start &&
           ju_accel_find(ju_pointer(address), &bases, find_nothing) == wanted->fde &&
           (uintptr_t)bases.function == wanted->start;
}

static bool is_next_after(const struct listed *wanted, uintptr_t address) {
    ju_function function;
    return ju_lookup_next(address, &function) && function.start == wanted->start &&
           function.size == wanted->size && !function.offset;
}

static void check_local_view(void) {
    for (const struct listed *one = listed; one < listed + COUNT; one++) {
        uintptr_t previous_end = one == listed ? 0 : one[-1].start + one[-1].size;
        assert_true(is_found(one, one->start) && is_found(one, one->start + one->size - 1));
        assert_true(previous_end == one->start || !owner_of(one->start - 1));
        assert_true(is_next_after(one, previous_end) && is_next_after(one, one->start));
        assert_true(one == listed || is_next_after(one, one[-1].start + 1));
        ju_function by_id;
        char text[256];
        char range[64];
        assert_true(ju_lookup_id(owner_of(one->start), &by_id));
        assert_int_equal(by_id.start, one->start);
        assert_ok(ju_copy_name(&by_id, text, sizeof text));
        ju_dump_function(by_id.id, text, sizeof text);
        snprintf(range, sizeof range, "%#zx..%#zx\n", (size_t)one->start,
                 (size_t)(one->start + one->size));
        assert_non_null(strstr(text, range));
    }
    check_table_structure();
}

static bool count_remote_function(void *count, const ju_remote_function *function) {
    ju_function local = function_at((uintptr_t)function->start);
    assert_true(local.id == function->id && local.size == function->size);
    ++*(size_t *)count;
    return true;
}

static ju_remote *open_self(void) {
    ju_remote *remote;
    assert_ok(
        ju_remote_new(JU_ARCH_HOST, &(ju_accessors){.read_memory = read_own_memory}, &remote));
    assert_ok(ju_remote_add_root(remote, (uintptr_t)&ju_own_root));
    return remote;
}

static void check_remote_view(void) {
    ju_remote *remote = open_self();
    size_t count = 0;
    assert_ok(ju_remote_each_function(remote, count_remote_function, &count));
    assert_int_equal(count, COUNT);
    for (const struct listed *one = listed + 1; one < listed + COUNT; one += 7) {
        ju_remote_function function;
        char name[8];
        assert_ok(ju_remote_lookup(remote, one->start + one->size - 1, &function));
        assert_true(function.start == one->start && function.offset == one->size - 1);
        assert_ok(ju_remote_copy_name(remote, &function, name, sizeof name));
        if (one[-1].start + one[-1].size < one->start)
            assert_status(ju_remote_lookup(remote, one->start - 1, &function), JU_NOT_FOUND);
    }
    ju_remote_free(remote);
}

static bool is_compact(void) {
    return ju_get_memory_usage().in_use < COUNT * sizeof(ju_record) / 2;
}

TEST(every_function_is_found_as_if_it_had_a_record) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        write_table(seed, seed < 2 ? 1000000 : 600);
        assert_true(take(table));
        assert_true(seed >= 2 || is_compact());
        check_local_view();
        check_remote_view();
        ju_function last = function_at(listed[COUNT - 1].start);
        drop(table);
        assert_true(take(table));
        assert_false(ju_lookup_id(last.id, &(ju_function){0}));
        assert_status(ju_copy_name(&last, &(char){0}, 1), JU_ERR_STALE);
        drop(table);
        assert_int_equal(check_table_structure(), 0);
    }
    assert_nothing_is_held();
}

TEST(a_lookup_does_not_read_the_table) {
    write_table(0, 1000000);
    assert_true(take(table));
    assert_int_equal(mprotect(table, TABLE_ROOM, PROT_NONE), 0);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(function_at(listed[i].start).size, listed[i].size);
    assert_int_equal(mprotect(table, TABLE_ROOM, PROT_READ | PROT_WRITE), 0);
    drop(table);
}

static uintptr_t byte_between_functions(void) {
    const struct listed *one = &listed[COUNT / 2];
    while (one->start + one->size == one[1].start)
        one++;
    return one->start + one->size;
}

TEST(other_code_may_lie_between_the_functions_whichever_comes_first) {
    write_table(1, 1000000);
    for (int table_first = 0; table_first < 2; table_first++) {
        assert_true(!table_first || take(table));
        ju_handle ours = index_range(byte_between_functions(), 1);
        assert_true(table_first || take(table));
        assert_int_equal(owner_of(byte_between_functions()), ours);
        assert_ok(ju_deregister(ours));
        check_local_view();
        drop(table);
    }
    assert_nothing_is_held();
}

TEST(one_function_can_be_given_a_name_and_debuggers_get_them_all) {
    write_table(0, 1000000);
    assert_true(take(table));
    const struct listed *one = &listed[COUNT / 3];
    ju_handle named = index_function(ju_builder_new(JU_ARCH_HOST), "named", one->start, one->size);
    assert_string_equal(function_at(one->start).name, "named");
    assert_ok(ju_deregister(named));
    check_local_view();
    drop(table);

    assert_true(take(table));
    assert_ok(ju_enable_tools(JU_TOOL_DEBUGGER));
    for (size_t i = 0; i < COUNT; i++)
        assert_true(ju_image_set_has(function_at(listed[i].start).internal));
    ju_disable_tools(JU_TOOL_DEBUGGER);
    drop(table);
    assert_nothing_is_held();
}

static atomic_bool is_breaking_up;
static atomic_uint searches, misses;

static bool has_procedure(const struct listed *wanted) {
    ju_cursor cursor;
    ju_procedure procedure;
    ju_cursor_init_registers(&cursor, &(ju_registers){.pc = wanted->start}, false);
    return ju_get_procedure(&cursor, &procedure) == JU_OK;
}

static void *search_while_breaking_up(void *unused) {
    for (gen_random random = {3}; is_breaking_up; searches++) {
        const struct listed *one = &listed[1 + gen_random_below(&random, COUNT - 2)];
        /* In one place, the next function is the byte that is being registered. */
        misses += !is_found(one, one->start) || !has_procedure(one) ||
                  (one[-1].start + one[-1].size != byte_between_functions() &&
                   !is_next_after(one, one[-1].start + 1));
    }
    return unused;
}

TEST(readers_miss_nothing_while_a_series_is_broken_up) {
    write_table(0, 1000000);
    for (int round = 0; round < 40; round++) {
        pthread_t reader;
        assert_true(take(table));
        is_breaking_up = true;
        searches = 0;
        assert_int_equal(pthread_create(&reader, NULL, search_while_breaking_up, NULL), 0);
        while (!searches)
            sched_yield();
        ju_handle ours = index_range(byte_between_functions(), 1);
        is_breaking_up = false;
        assert_int_equal(pthread_join(reader, NULL), 0);
        assert_ok(ju_deregister(ours));
        drop(table);
    }
    assert_int_equal(misses, 0);
    assert_nothing_is_held();
}

static long allocations_left = -1;
static void (*before_allocating)(void);

static void *allocate_some(void *context, size_t size, size_t alignment) {
    (void)context;
    void *memory;
    if (before_allocating)
        before_allocating();
    if (!allocations_left)
        return NULL;
    allocations_left--;
    return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static void release_some(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

TEST(a_table_stays_whole_if_memory_runs_out_while_it_is_broken_up) {
    write_table(0, 1000000);
    ju_status status = JU_ERR_MEMORY;
    long allowed = 0;
    for (; status; allowed++) {
        assert_true(take(table));
        allocations_left = allowed;
        ju_lock();
        status = ju_break_up_all_series();
        ju_unlock();
        allocations_left = -1;
        assert_true(status == JU_OK || status == JU_ERR_MEMORY);
        check_local_view();
        drop(table);
        assert_nothing_is_held();
    }
    assert_true(allowed > 2);
}

/* Putting these functions back takes many buckets: each is alone in a cell of a split. */
static ju_handle register_awkward_batch(uintptr_t start, uintptr_t last_function) {
    enum { PAGES = 600, NEIGHBOURS = 15 };
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    for (uintptr_t i = 0; i < 2 * PAGES; i++)
        ju_batch_add(batch, builder, NULL, ju_pointer(start + i / 2 * 4096 + i % 2 * 512), 4);
    ju_batch_add(batch, builder, NULL, ju_pointer(last_function), 1);
    ju_handle handle;
    assert_ok(ju_register_batch(batch, &handle));
    for (uintptr_t page = start; page < start + PAGES * 4096; page += 4096) {
        for (uintptr_t i = 0; i < NEIGHBOURS; i++)
            index_range(page + 1024 + 8 * i, 4);
        assert_ok(ju_deregister_range(ju_pointer(page + 1024), 1024));
    }
    ju_batch_free(batch);
    ju_builder_free(builder);
    return handle;
}

TEST(a_move_into_a_series_fails_cleanly_without_memory) {
    enum { DISTANCE = (64 << 20) - 1800 };
    write_table(0, 1000000);
    uintptr_t start = (uintptr_t)table + SPACE / 2;
    ju_status status = JU_ERR_MEMORY;
    for (long allowed = 0; status; allowed++) {
        ju_handle handle = register_awkward_batch(start, byte_between_functions() + DISTANCE);
        assert_true(take(table));
        allocations_left = allowed;
        status = ju_move(handle, ju_pointer(start - DISTANCE));
        allocations_left = -1;
        assert_true(status == JU_OK || status == JU_ERR_MEMORY);
        assert_int_equal(owner_of(status ? start : start - DISTANCE), handle);
        assert_ok(ju_deregister(handle));
        check_local_view();
        drop(table);
        assert_nothing_is_held();
    }
}

static _Atomic enum { WRITER_RUNS, WRITER_WAITS, WRITER_GOES_ON } writer_state;

static void wait_in_the_middle_of_breaking_up(void) {
    if (!JU_LOAD(ju_table.lifted) || writer_state != WRITER_RUNS)
        return;
    for (writer_state = WRITER_WAITS; writer_state == WRITER_WAITS;)
        usleep(1000);
}

static void *break_up(void *unused) {
    ju_lock();
    ju_break_up_all_series();
    ju_unlock();
    writer_state = WRITER_GOES_ON;
    return unused;
}

static size_t count_missing(void) {
    size_t missing = 0;
    for (size_t i = 0; i < COUNT; i++)
        missing += !is_found(&listed[i], listed[i].start + listed[i].size / 2);
    return missing;
}

TEST(other_processes_and_forked_children_miss_nothing_in_the_middle_of_a_break_up) {
    usual_size = 8000; /* Large functions fill whole cells, and take many buckets. */
    write_table(0, 1000000);
    usual_size = 600;
    assert_true(take(table));
    ju_remote *remote = open_self();
    assert_ok(ju_remote_lookup(remote, listed[1].start, &(ju_remote_function){0}));
    before_allocating = wait_in_the_middle_of_breaking_up;
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, break_up, NULL), 0);
    while (writer_state == WRITER_RUNS)
        usleep(1000);
    assert_int_equal(writer_state, WRITER_WAITS);
    for (size_t i = 0; i < COUNT; i += 5)
        assert_ok(ju_remote_lookup(remote, listed[i].start, &(ju_remote_function){0}));
    pid_t child = fork();
    if (!child)
        _exit(ju_enable_tools(JU_TOOL_DEBUGGER) || !index_range(4096, 4) || count_missing());
    int outcome = -1;
    waitpid(child, &outcome, 0);
    writer_state = WRITER_GOES_ON;
    assert_int_equal(pthread_join(writer, NULL), 0);
    before_allocating = NULL;
    assert_int_equal(outcome, 0);
    assert_int_equal(count_missing(), 0);
    ju_remote_free(remote);
    drop(table);
    assert_nothing_is_held();
}

/* ---- Code that runs. ---- */

static gen_function running;
static ju_remote *self;

static uintptr_t check_walks(uintptr_t depth_outside) {
    void *pcs[64];
    for (int round = 0; round < 20; round++) {
        ju_cursor local;
        ju_cursor remote;
        ju_frame frames[2];
        ju_cursor_init(&local);
        assert_ok(ju_step(&local));
        ju_remote_registers registers = registers_of(&local);
        ju_remote_cursor_init_registers(self, &remote, &registers, NULL);
        for (int step = 0; step < 2; step++) {
            ju_get_frame(&local, &frames[0]);
            ju_get_frame(&remote, &frames[1]);
            assert_int_equal(frames[0].function, step ? 0 : owner_of((uintptr_t)running.code));
            assert_true(frames[1].function == frames[0].function && frames[1].pc == frames[0].pc);
            assert_true(step || (ju_step(&local) == JU_OK && ju_step(&remote) == JU_OK));
        }
        assert_in_range(ju_backtrace(pcs, JU_COUNT(pcs)), depth_outside + 2, depth_outside + 3);
    }
    return 0;
}

TEST(walks_get_each_function_s_own_rules_and_id) {
    enum { FUNCTIONS = 200 };
    static gen_function functions[FUNCTIONS];
    gen_arena arena = gen_arena_new(1 << 17, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    ju_encoder *encoder = ju_encoder_new();
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        gen_write_caller(g, (gen_frame){.size = 16 * (1 + i % 37)});
        functions[i] = gen_place(g, &arena);
        assert_ok(ju_encode(encoder, g->builder, (uintptr_t)functions[i].code, functions[i].size));
    }
    void *bytes = ju_pointer((uintptr_t)ju_encoder_section(encoder).bytes);
    assert_true(take(bytes));
    assert_ptr_equal(function_at((uintptr_t)functions[1].code).internal,
                     function_at((uintptr_t)functions[FUNCTIONS - 1].code).internal);
    self = open_self();
    void *pcs[64];
    size_t depth = ju_backtrace(pcs, JU_COUNT(pcs));
    for (size_t i = 0; i < FUNCTIONS; i++) {
        running = functions[i];
        gen_run(running, (uintptr_t)check_walks, depth, 0);
    }
    ju_remote_free(self);
    drop(bytes);
    ju_encoder_free(encoder);
    gen_free(g);
    gen_arena_free(&arena);
    assert_nothing_is_held();
}

int main(void) {
    table = mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED || mprotect(table, TABLE_ROOM, PROT_READ | PROT_WRITE) ||
        ju_set_allocator(&(ju_allocator){.allocate = allocate_some, .release = release_some}))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_is_found_as_if_it_had_a_record),
        cmocka_unit_test(a_lookup_does_not_read_the_table),
        cmocka_unit_test(other_code_may_lie_between_the_functions_whichever_comes_first),
        cmocka_unit_test(one_function_can_be_given_a_name_and_debuggers_get_them_all),
        cmocka_unit_test(readers_miss_nothing_while_a_series_is_broken_up),
        cmocka_unit_test(a_table_stays_whole_if_memory_runs_out_while_it_is_broken_up),
        cmocka_unit_test(a_move_into_a_series_fails_cleanly_without_memory),
        cmocka_unit_test(
            other_processes_and_forked_children_miss_nothing_in_the_middle_of_a_break_up),
        cmocka_unit_test(walks_get_each_function_s_own_rules_and_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
