/* Every allocation fails in turn: those from the allocator, and those from the pool in between. */
#include "base/pool.h"
#include "jitunwind/jitunwind.h"
#include "register/accel.h"
#include "tests/jitinfo/ranges.h"
#include "tests/jitinfo/structure.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SPACE = 8 << 20, FAR = 4 << 20, SIZE = 24, MEMBERS = 20, RESIDENTS = 12, ARENA_ALIGN = 64 };

static struct {
    long until_failure; /* the allocation that finds this 0 fails */
    bool keeps_failing;
    bool refuses_arenas;
    size_t refused;
    size_t live_bytes;
    uintptr_t arena_end;
} heap = {.until_failure = -1};

static void *allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    bool fails = heap.until_failure == 0 || (heap.refuses_arenas && alignment >= ARENA_ALIGN);
    heap.until_failure -=
        heap.until_failure > 0 || (heap.until_failure == 0 && !heap.keeps_failing);
    heap.refused += fails;
    void *memory;
    if (fails || posix_memalign(&memory, alignment, size))
        return NULL;
    heap.live_bytes += size;
    if (alignment >= ARENA_ALIGN)
        heap.arena_end = (uintptr_t)memory + size;
    return memory;
}

static void release(void *context, void *memory, size_t size) {
    (void)context;
    heap.live_bytes -= size;
    free(memory);
}

static uint8_t *code;
static uint8_t eh_frame[4096];
static size_t eh_frame_size;

static bool system_finds(size_t offset) {
    return ju_unwinder_finds(
        &(ju_unwinder_calls){.find = (ju_fde_finder *)ju_linked_Unwind_Find_FDE},
        (uintptr_t)code + offset);
}

static void assert_present(size_t offset, bool present) {
    for (size_t at = offset; at < offset + SIZE; at += SIZE - 1) {
        assert_int_equal(owner_of((uintptr_t)code + at) != 0, present);
        assert_int_equal(system_finds(at), present);
    }
}

/* Members are in twos, with gaps between, and fill more than a bucket. */
static size_t member_at(size_t number) {
    return FAR + number * SIZE + number / 2 * 8;
}

static void assert_members(size_t distance, bool present) {
    for (size_t i = 0; i < MEMBERS; i++)
        assert_present(member_at(i) + distance, present);
}

static bool succeeded(ju_status status) {
    if (status) {
        assert_status(status, JU_ERR_MEMORY);
        assert_true(heap.refused > 0);
        if (!strstr(ju_error_message(), "NULL"))
            assert_message_has("memory");
    }
    return !status;
}

static void remove_without_memory(ju_handle handle) {
    __typeof__(heap) before = heap;
    heap.until_failure = 0;
    heap.keeps_failing = true;
    assert_ok(ju_deregister(handle));
    assert_int_equal(heap.refused, before.refused);
    heap.until_failure = before.until_failure;
    heap.keeps_failing = before.keeps_failing;
}

static void describe(ju_builder *builder, size_t variety) {
    ju_emit_adjust_stack(builder, 4, -16 * (int64_t)(1 + variety % 4));
    if (variety % 8)
        return;
    for (int i = 0; i < 70; i++)
        ju_add_hole(builder, ju_add_catch(builder, 4, 16, 16, NULL), 8, 12);
    ju_set_source_file(builder, "source");
    ju_add_line(builder, 4, 1);
    ju_source_location place = {.file = "another source", .line = 2};
    place.site = ju_add_inlined_call(builder, "inlined", NULL, &place);
    ju_add_location(builder, 8, &place);
    ju_add_value_location(builder, &(ju_value_location){.end = 8});
}

static void register_one(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    describe(builder, 0);
    ju_place_fragment(builder, ju_begin_fragment(builder, SIZE, 4), code + FAR, SIZE);
    ju_handle handle;
    bool present = succeeded(ju_register(builder, "one", code + 1024, SIZE, &handle));
    assert_int_equal(handle != 0, present);
    assert_present(1024, present);
    assert_present(FAR, present);
    remove_without_memory(handle);
    ju_builder_free(builder);
}

static void register_and_move_a_batch(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch *batch = ju_batch_new(0);
    for (size_t i = MEMBERS; i-- > 0;) {
        describe(builder, i);
        ju_batch_add(batch, builder, "member", code + member_at(i), SIZE);
    }
    ju_handle handle;
    bool present = succeeded(ju_register_batch(batch, &handle));
    assert_members(0, present);
    size_t at = 0;
    for (size_t to = 12; present && to < FAR; to += FAR / 2) {
        bool moved = succeeded(ju_move(handle, code + member_at(MEMBERS - 1) + to));
        if (to - at > 1024)
            assert_members(moved ? at : to, false);
        at = moved ? to : at;
        assert_members(at, true);
    }
    remove_without_memory(handle);
    assert_members(at, false);
    ju_batch_free(batch);
    ju_builder_free(builder);
}

static void import_a_table(void) {
    ju_section section = {.bytes = eh_frame, .size = eh_frame_size};
    ju_handle handle;
    assert_members(0, succeeded(ju_register_eh_frame(&section, NULL, &handle)));
    remove_without_memory(handle);
}

static void take_a_foreign_table(void) {
    bool taken = ju_accel_take(eh_frame, NULL, &(ju_unwinder_calls){0});
    assert_true(taken || heap.refused);
    for (size_t i = 0; i < MEMBERS; i++)
        assert_int_equal(owner_of((uintptr_t)code + member_at(i)) != 0, taken);
    assert_int_equal(ju_accel_drop(eh_frame, &(ju_libgcc_object *){NULL}), taken);
}

static void register_for_a_debugger(void) {
    succeeded(ju_enable_tools(JU_TOOL_DEBUGGER));
    register_one();
    succeeded(ju_tools_status());
    ju_disable_tools(JU_TOOL_DEBUGGER);
}

static void attach_a_thread_and_a_fibre(void) {
    static uint8_t stack[4096];
    ju_thread *thread;
    bool attached = succeeded(ju_attach_thread(NULL, NULL, &thread));
    assert_int_equal(ju_current_thread() != NULL, attached);
    if (attached)
        ju_detach_thread(thread);
    if (succeeded(ju_attach_fibre(NULL, NULL, stack, sizeof stack, &thread)))
        ju_detach_thread(thread);
}

static size_t count_fdes(ju_section section) {
    size_t count = 0;
    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&section, &offset, &fde, NULL) == JU_OK;)
        count++;
    return count;
}

static void encode_members(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_encoder *encoder = ju_encoder_new();
    size_t count = 0;
    for (size_t i = 0; i < MEMBERS; i++) {
        describe(builder, i);
        count += succeeded(ju_encode(encoder, builder, (uintptr_t)code + member_at(i), SIZE));
    }
    ju_section section = encoder ? ju_encoder_section(encoder) : (ju_section){0};
    assert_int_equal(count_fdes(section), count);
    if (count == MEMBERS)
        memcpy(eh_frame, section.bytes, eh_frame_size = section.size);
    ju_encoder_free(encoder);
    ju_builder_free(builder);
}

static void assert_nothing_leaked(void) {
    assert_int_equal(check_table_structure(), 0);
    assert_nothing_is_held();
    assert_int_equal(heap.live_bytes, 0);
}

static void sweep_the_allocator(void (*scenario)(void), bool keeps_failing) {
    long allowed = 0;
    do {
        heap.until_failure = allowed++;
        heap.keeps_failing = keeps_failing;
        heap.refused = 0;
        scenario();
        heap.until_failure = -1;
        assert_nothing_leaked();
    } while (heap.refused);
    assert_true(allowed > 1);
}

static void leave_in_the_pool(size_t bytes) {
    for (uintptr_t old_end = heap.arena_end; heap.arena_end == old_end;)
        ju_pool_carve(512, 8);
    uintptr_t next = (uintptr_t)ju_pool_carve(8, 8) + 8;
    assert_true(heap.arena_end - next > bytes);
    ju_pool_carve(heap.arena_end - next - bytes, 8);
}

/* The pool has a little more room each time. The residents must come through, and the ones that
 * are removed leave libgcc 13 and 14 in need of repairs. */
static void sweep_the_pool(void (*scenario)(void)) {
    size_t room = 0;
    do {
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_handle residents[2 * RESIDENTS];
        for (size_t i = 0; i < RESIDENTS; i++) {
            assert_ok(ju_register(builder, NULL, code + i * SIZE, SIZE, &residents[i]));
            assert_ok(
                ju_register(builder, NULL, code + FAR + 4 + i * 40, 8, &residents[RESIDENTS + i]));
        }
        for (size_t i = 0; i < RESIDENTS; i++)
            assert_ok(ju_deregister(residents[RESIDENTS + i]));
        leave_in_the_pool(room);
        heap.refuses_arenas = true;
        heap.refused = 0;
        scenario();
        heap.refuses_arenas = false;
        for (size_t i = 0; i < RESIDENTS; i++) {
            assert_present(i * SIZE, true);
            assert_ok(ju_deregister(residents[i]));
        }
        ju_builder_free(builder);
        assert_nothing_leaked();
        room += 24; /* no block but a short name is smaller */
    } while (heap.refused);
}

static void sweep(void **state) {
    void (*scenario)(void) = (void (*)(void))*state;
    sweep_the_allocator(scenario, false);
    sweep_the_allocator(scenario, true);
    sweep_the_pool(scenario);
}

#define SWEEP(scenario) {"failures_in_" #scenario, sweep, NULL, NULL, (void *)(scenario)}

int main(void) {
    code = mmap(NULL, 2 * SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code = ju_pointer(ju_align_up((uintptr_t)code, SPACE));
    if (ju_set_allocator(&(ju_allocator){.allocate = allocate, .release = release}))
        return 1;
    encode_members();
    const struct CMUnitTest tests[] = {
        SWEEP(register_one),
        SWEEP(register_and_move_a_batch),
        SWEEP(import_a_table),
        SWEEP(take_a_foreign_table),
        SWEEP(register_for_a_debugger),
        SWEEP(attach_a_thread_and_a_fibre),
        SWEEP(encode_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
