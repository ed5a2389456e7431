/* The remote reader on this process, against the library's own answers. */
#include "remote/root.h"
#include "tests/jitinfo/ranges.h"
#include "tests/remote/own_memory.h"
#include "tests/support/gen.h"
#include "unwind/thread.h"

#include <stdlib.h>

enum { CODE = 0x100000 };

static ju_remote *remote;
static gen_arena arena;
static size_t read_count;
static ju_remote_registers thread_registers;

/* What the reader is shown in place of the truth. */
static struct {
    uint64_t address;
    uint64_t value;
    size_t size;
} lie;

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    read_count++;
    if (!read_own_memory(context, address, buffer, size))
        return false;
    for (size_t i = 0; i < lie.size; i++)
        if (lie.address + i - address < size)
            ((uint8_t *)buffer)[lie.address + i - address] = (uint8_t)(lie.value >> 8 * i);
    return true;
}

static bool write_memory(void *context, uint64_t address, const void *bytes, size_t size) {
    (void)context;
    return memcpy(ju_pointer(address), bytes, size);
}

static ju_status read_registers(void *context, int32_t id, ju_remote_registers *registers) {
    (void)context;
    (void)id;
    *registers = thread_registers;
    return JU_OK;
}

static const ju_accessors accessors = {
    .read_memory = read_memory, .write_memory = write_memory, .read_registers = read_registers};

static void tell_lie(const volatile void *address, uint64_t value, size_t size) {
    lie.address = (uintptr_t)address;
    lie.value = value;
    lie.size = size;
    ju_remote_flush(remote);
}
#define LIE(object, value) tell_lie(&(object), value, sizeof(__typeof__(object)))

static int set_up(void **state) {
    (void)state;
    lie.size = 0;
    arena = gen_arena_new(1 << 16, 0);
    return ju_remote_new(JU_ARCH_HOST, &accessors, &remote) || add_own_modules(remote);
}

static int tear_down(void **state) {
    (void)state;
    ju_remote_free(remote);
    gen_arena_free(&arena);
    return 0;
}

static ju_remote_function remote_function_at(uint64_t address) {
    ju_remote_function function;
    assert_ok(ju_remote_lookup(remote, address, &function));
    return function;
}

static void assert_same_frame(ju_cursor *inside, ju_cursor *outside) {
    ju_frame frames[2];
    ju_get_frame(inside, &frames[0]);
    ju_get_frame(outside, &frames[1]);
    assert_int_equal(frames[0].kind, frames[1].kind);
    assert_int_equal(frames[0].pc, frames[1].pc);
    assert_int_equal(frames[0].cfa, frames[1].cfa);
    assert_int_equal(frames[0].function, frames[1].function);
    assert_int_equal(frames[0].transition_address, frames[1].transition_address);
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++) {
        uint64_t values[2] = {0};
        assert_int_equal(ju_get_register(inside, reg, &values[0]),
                         ju_get_register(outside, reg, &values[1]));
        assert_int_equal(values[0], values[1]);
    }
    ju_procedure procedures[2] = {0};
    assert_int_equal(ju_get_procedure(inside, &procedures[0]),
                     ju_get_procedure(outside, &procedures[1]));
    assert_int_equal(procedures[0].start, procedures[1].start);
    assert_int_equal(procedures[0].personality, procedures[1].personality);
    assert_int_equal(procedures[0].lsda, procedures[1].lsda);
}

/* Returns how many frames are not native. */
static __attribute__((noinline)) uintptr_t compare_walks(uintptr_t count) {
    ju_cursor inside;
    ju_cursor outside;
    ju_cursor_init(&inside);
    thread_registers = registers_of(&inside);
    assert_ok(ju_remote_cursor_init(remote, &outside, 0));
    ju_status status;
    do {
        ju_frame frame;
        ju_get_frame(&outside, &frame);
        count += frame.kind != JU_FRAME_NATIVE;
        assert_same_frame(&inside, &outside);
        status = ju_step(&inside);
        assert_int_equal(ju_step(&outside), status);
    } while (status == JU_OK);
    assert_int_equal(status, JU_END);
    return count;
}

/* AddressSanitizer would move the record off the stack. */
JU_UNCHECKED_READS TEST(a_walk_equals_the_local_one_with_and_without_the_cache) {
    gen_function chain[20];
    ju_thread *thread;
    ju_transition record;
    gen_chain(&arena, "link", chain, JU_COUNT(chain));
    assert_ok(ju_attach_thread(NULL, NULL, &thread));
    ju_push_transition(thread, &record, JU_TRANSITION_SECURITY, 3);
    for (int round = 0; round < 3; round++) {
        ju_remote_set_caching(remote, round != 1);
        assert_int_equal(gen_run(chain[0], (uintptr_t)compare_walks, 0, 0), JU_COUNT(chain) + 1);
    }
    ju_detach_thread(thread);
    gen_deregister(chain, JU_COUNT(chain));
}

TEST(a_reused_address_is_never_walked_by_old_rules) {
    gen_random random = {1};
    size_t first = arena.used;
    for (int round = 0; round < 20; round++) {
        arena.used = first;
        gen_function function = gen_caller(&arena, "again", 16 * gen_random_below(&random, 6));
        assert_int_equal(gen_run(function, (uintptr_t)compare_walks, 0, 0), 1);
        gen_deregister(&function, 1);
    }
}

static __attribute__((noinline)) size_t reads_for_a_native_walk(ju_status expected) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_remote_registers registers = registers_of(&cursor);
    read_count = 0;
    ju_remote_cursor_init_registers(remote, &cursor, &registers, NULL);
    ju_status status;
    while ((status = ju_step(&cursor)) == JU_OK)
        continue;
    assert_int_equal(status, expected);
    return read_count;
}

TEST(the_cache_spares_reads_until_it_is_flushed_or_the_module_goes) {
    size_t cold = reads_for_a_native_walk(JU_END);
    reads_for_a_native_walk(JU_END);
    size_t warm = reads_for_a_native_walk(JU_END);
    assert_true(warm < cold);
    ju_remote_flush(remote);
    assert_true(reads_for_a_native_walk(JU_END) > warm);
    ju_remote_set_caching(remote, false);
    reads_for_a_native_walk(JU_END);
    assert_true(reads_for_a_native_walk(JU_END) > cold);
    ju_remote_set_caching(remote, true);
    reads_for_a_native_walk(JU_END);
    assert_ok(ju_remote_remove_module(remote, (uintptr_t)set_up));
    reads_for_a_native_walk(JU_ERR_NO_UNWIND_INFO);
    assert_status(ju_remote_remove_module(remote, (uintptr_t)set_up), JU_NOT_FOUND);
}

static __attribute__((noinline)) uintptr_t change_callers_register(uintptr_t reg) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_remote_registers registers = registers_of(&cursor);
    ju_remote_cursor_init_registers(remote, &cursor, &registers, NULL);
    assert_ok(ju_step(&cursor));
    assert_ok(ju_step(&cursor));
    assert_ok(ju_set_register(&cursor, (ju_reg)reg, 77));
    return 0;
}

TEST(a_saved_register_can_be_changed) {
    gen_function saver = gen_caller_with(&arena, "saver", (gen_frame){.saved = GEN_ALL});
    gen *g = gen_new(JU_ARCH_HOST);
    gen_prologue(g, (gen_frame){.saved = 1});
    gen_move(g, gen_saved(0), gen_const(5));
    gen_call2(g, gen_pointer(saver.code), gen_pointer(change_callers_register),
              gen_const(gen_saved_register(g, 0)));
    gen_return(g, gen_saved(0));
    gen_function functions[] = {saver, gen_register(g, &arena, "user")};
    assert_int_equal(gen_run(functions[1], 0, 0, 0), 77);
    gen_deregister(functions, 2);
    gen_free(g);
}

static bool count_function(void *count, const ju_remote_function *function) {
    *(size_t *)count += owner_of((uintptr_t)function->start) == function->id;
    return true;
}

TEST(lookups_equal_the_local_ones_for_every_shape_of_table) {
    static ju_handle handles[3000];
    static uintptr_t starts[JU_COUNT(handles)];
    gen_random random = {2};
    uintptr_t next = CODE;
    for (size_t i = 0; i < JU_COUNT(handles); i++) {
        static const unsigned scales[] = {2, 4, 8, 13, 22};
        size_t size = 1 + gen_random_below(&random, 1U << scales[i / 50 % JU_COUNT(scales)]);
        starts[i] = next + gen_random_below(&random, 3);
        handles[i] = index_range(starts[i], size);
        next = starts[i] + size;
    }
    for (size_t i = 0; i < JU_COUNT(handles); i += 3)
        assert_ok(ju_deregister(handles[i]));
    for (size_t i = 0; i < JU_COUNT(handles); i += 1 + gen_random_below(&random, 8)) {
        uintptr_t address = starts[i] - 2 + gen_random_below(&random, 5);
        ju_remote_function function;
        assert_status(ju_remote_lookup(remote, address, &function),
                      owner_of(address) ? JU_OK : JU_NOT_FOUND);
        if (owner_of(address)) {
            assert_int_equal(function.id, owner_of(address));
            assert_int_equal(function.offset, function_at(address).offset);
        }
    }
    size_t count = 0;
    assert_ok(ju_remote_each_function(remote, count_function, &count));
    assert_int_equal(count, JU_COUNT(handles) / 3 * 2);
    for (size_t i = 0; i < JU_COUNT(handles); i++)
        ju_deregister(handles[i]);
}

static ju_handle index_with_clauses(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_place_fragment(builder, ju_begin_fragment(builder, 400, 0), ju_pointer(2 * CODE), 400);
    for (size_t i = 0; i < 200; i++)
        ju_add_hole(builder, ju_add_catch(builder, 300 - i, 500 + i, 0, ju_pointer(i)), 400 + i,
                    410 + i);
    return index_function(builder, "guarded", CODE, 400);
}

TEST(names_and_clauses_are_read_until_the_function_goes) {
    ju_handle handle = index_with_clauses();
    ju_remote_function function;
    ju_clause clauses[2][200];
    size_t count;
    for (uintptr_t address = 2 * CODE; address < 2 * CODE + 400; address += 37) {
        ju_function local = function_at(address);
        function = remote_function_at(address);
        assert_ok(ju_remote_find_clauses(remote, &function, clauses[0], 200, &count));
        assert_int_equal(count, ju_find_clauses(&local, clauses[1], 200));
        assert_memory_equal(clauses[0], clauses[1], count * sizeof(ju_clause));
    }
    assert_ok(ju_remote_get_clause(remote, &function, 199, clauses[0]));
    assert_int_equal(clauses[0][0].type_bits, 199);
    assert_status(ju_remote_get_clause(remote, &function, 200, clauses[0]), JU_END);
    char name[6];
    assert_ok(ju_remote_copy_name(remote, &function, name, sizeof name));
    assert_string_equal(name, "guard");

    assert_ok(ju_move(handle, ju_pointer(3 * CODE)));
    assert_int_equal(remote_function_at(3 * CODE).id, handle);
    assert_status(ju_remote_lookup(remote, CODE, &(ju_remote_function){0}), JU_NOT_FOUND);
    assert_ok(ju_deregister(handle));
    assert_status(ju_remote_copy_name(remote, &function, name, sizeof name), JU_ERR_STALE);
    assert_status(ju_remote_find_clauses(remote, &function, NULL, 0, &count), JU_ERR_STALE);
}

static uint64_t prologue_size(ju_builder *builder) {
    ju_handle handle = index_function(builder, NULL, CODE, 100);
    uint64_t end;
    assert_ok(ju_remote_prologue_end(remote, CODE + 50, &end));
    assert_ok(ju_deregister(handle));
    return end - CODE;
}

TEST(a_prologue_ends_with_the_last_rule_that_builds_the_frame) {
    gen *g = gen_new(JU_ARCH_HOST);
    for (int ending = 0; ending < 3; ending++) {
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_emit_adjust_stack(builder, 4, -64);
        ju_emit_save(builder, 8, gen_frame_pointer(g), 16);
        if (ending == 1)
            ju_emit_set_frame_pointer(builder, 12, gen_frame_pointer(g), 16);
        if (ending == 2) {
            ju_emit_adjust_stack(builder, 20, -16);
            ju_cfi_args_size(builder, 20, 16);
        }
        ju_emit_remember_state(builder, 40);
        ju_emit_restore(builder, 44, gen_frame_pointer(g));
        ju_emit_restore_state(builder, 48);
        assert_int_equal(prologue_size(builder), ending == 1 ? 12 : 8);
    }
    assert_int_equal(prologue_size(ju_builder_new(JU_ARCH_HOST)), 0);
    gen_free(g);

    ju_cursor cursor;
    ju_frame here;
    ju_procedure procedure;
    uint64_t end;
    ju_cursor_init(&cursor);
    ju_get_frame(&cursor, &here);
    assert_ok(ju_get_procedure(&cursor, &procedure));
    assert_ok(ju_remote_prologue_end(remote, here.pc, &end));
    assert_in_range(end, procedure.start + 1, here.pc);
}

TEST(native_code_has_names) {
    ju_remote_symbol symbol;
    assert_ok(ju_remote_find_symbol(remote, (uintptr_t)tear_down + 1, &symbol));
    assert_string_equal(symbol.name, "tear_down");
    assert_int_equal(symbol.start, (uintptr_t)tear_down);
    assert_status(ju_remote_find_symbol(remote, (uintptr_t)arena.start, &symbol), JU_NOT_FOUND);
}

static bool count_thread(void *count, const ju_remote_thread *thread) {
    *(size_t *)count += thread->is_fibre && thread->user_data == 9 && thread->stack_low == CODE;
    return true;
}

TEST(another_version_garbage_and_cycles_give_errors) {
    ju_handle handle = index_with_clauses();
    ju_remote_function function = remote_function_at(CODE);
    ju_remote_function unused;
    const ju_record *record = function_at(CODE).internal;
    size_t count = 0;
    char name[8];

    LIE(ju_own_root.head.version, JU_ROOT_VERSION + 1);
    assert_status(ju_remote_lookup(remote, CODE, &unused), JU_ERR_VERSION);
    assert_message_has("layout 2.");
    reads_for_a_native_walk(JU_END);
    LIE(ju_own_root.head.format, 0);
    assert_status(ju_remote_add_root(remote, (uintptr_t)&ju_own_root), JU_ERR_VERSION);
    assert_status(ju_remote_add_root(remote, (uintptr_t)&lie), JU_ERR_MALFORMED);
    assert_status(ju_remote_add_module(remote, (uintptr_t)arena.start, NULL), JU_ERR_MALFORMED);

    ju_node *loop = (ju_node *)(void *)arena.start;
    for (size_t i = 0; i < 1 << JU_SPLIT_BITS; i++)
        JU_STORE(loop->slots[i], (uintptr_t)loop + JU_SLOT_SPLIT);
    LIE(ju_table.roots[0], (uintptr_t)loop + JU_SLOT_SPLIT);
    assert_status(ju_remote_lookup(remote, CODE, &unused), JU_ERR_MALFORMED);
    LIE(ju_table.roots[0], 64 + JU_SLOT_DIRECTORY);
    assert_status(ju_remote_lookup(remote, CODE, &unused), JU_ERR_UNREADABLE);
    LIE(((const uint32_t *)(const void *)record->name)[-1], UINT32_MAX);
    assert_status(ju_remote_copy_name(remote, &function, name, sizeof name), JU_ERR_MALFORMED);
    LIE(record->detail->lists[JU_LIST_CLAUSES].count, 1 << 20);
    assert_status(ju_remote_find_clauses(remote, &function, NULL, 0, &count), JU_ERR_MALFORMED);

    ju_thread *fibre;
    assert_ok(ju_attach_fibre(NULL, ju_pointer(9), ju_pointer(CODE), 64, &fibre));
    assert_ok(ju_remote_each_thread(remote, count_thread, &count));
    assert_int_equal(count, 1);
    tell_lie(&((ju_thread_state *)fibre)->next, (uintptr_t)fibre, sizeof(uintptr_t));
    assert_status(ju_remote_each_thread(remote, count_thread, &count), JU_ERR_MALFORMED);
    ju_detach_thread(fibre);
    assert_ok(ju_deregister(handle));
}

static size_t allocations_left;

static void *allocate_some(void *context, size_t size, size_t alignment) {
    void *memory = context;
    return allocations_left-- && !posix_memalign(&memory, alignment, size) ? memory : NULL;
}

static void release_any(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

TEST(each_allocation_can_fail) {
    assert_nothing_is_held();
    assert_ok(ju_set_allocator(&(ju_allocator){.allocate = allocate_some, .release = release_any}));
    ju_status status = JU_ERR_MEMORY;
    for (size_t limit = 0; status; limit++) {
        uint64_t address = (uintptr_t)set_up;
        ju_remote_symbol symbol = {0};
        allocations_left = limit;
        remote = NULL;
        if ((status = ju_remote_new(JU_ARCH_HOST, &accessors, &remote)) ||
            (status = add_own_modules(remote)) ||
            (status = ju_remote_find_symbol(remote, address, &symbol)) ||
            (status = ju_remote_prologue_end(remote, address, &address)))
            assert_int_equal(status, JU_ERR_MEMORY);
        else
            assert_string_equal(symbol.name, "set_up");
        ju_remote_free(remote);
        assert_nothing_is_held();
    }
    assert_ok(ju_set_allocator(NULL));
}

#define WITH_REMOTE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_can_fail),
        WITH_REMOTE(a_walk_equals_the_local_one_with_and_without_the_cache),
        WITH_REMOTE(a_reused_address_is_never_walked_by_old_rules),
        WITH_REMOTE(the_cache_spares_reads_until_it_is_flushed_or_the_module_goes),
        WITH_REMOTE(a_saved_register_can_be_changed),
        WITH_REMOTE(lookups_equal_the_local_ones_for_every_shape_of_table),
        WITH_REMOTE(names_and_clauses_are_read_until_the_function_goes),
        WITH_REMOTE(a_prologue_ends_with_the_last_rule_that_builds_the_frame),
        WITH_REMOTE(native_code_has_names),
        WITH_REMOTE(another_version_garbage_and_cycles_give_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
