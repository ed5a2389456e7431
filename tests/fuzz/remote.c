/* The remote reader, on this process's own table and modules with some bytes changed. So every
 * input reaches the depths, whatever the layout is today. An input is a list of changes, each made
 * at the reader's n-th read and seen by all later ones. */
#include "jitunwind/source.h"
#include "register/accel.h"
#include "tests/fuzz/fuzz.h"
#include "tests/remote/own_memory.h"
#include "tests/support/gen.h"

#include <string.h>
#include <sys/auxv.h>

enum { MOST_CHANGES = 16, MOST_READS = 1 << 12, FAKE_CODE = 0x100000, FOREIGN_CODE = 0x180000 };

typedef struct change {
    uint8_t read[2];
    uint8_t offset;
    uint8_t how; /* the size less one; 8: add; 16: the value is the address of an earlier read */
    uint8_t value[8];
} change;

static change changes[MOST_CHANGES];
static size_t change_count;
static struct {
    uint64_t address;
    uint64_t value;
    size_t size;
} made[MOST_CHANGES];
static uint64_t addresses[MOST_READS];
static size_t read_count;
static ju_remote_registers registers;

static void make_change(size_t i, uint64_t address, const uint8_t *bytes, size_t size) {
    size_t offset = changes[i].offset % size;
    uint64_t value;
    uint64_t old = 0;
    memcpy(&value, changes[i].value, sizeof value);
    memcpy(&old, bytes + offset, size - offset < sizeof old ? size - offset : sizeof old);
    if (changes[i].how & 16)
        value = addresses[(value >> 8) % (read_count + 1)] + (uint64_t)(int8_t)value;
    else if (changes[i].how & 8)
        value += old;
    made[i].address = address + offset;
    made[i].value = value;
    made[i].size = changes[i].how % 8 + 1U;
}

static bool read_memory(void *context, uint64_t address, void *buffer, size_t size) {
    if (read_count == MOST_READS || !read_own_memory(context, address, buffer, size))
        return false;
    addresses[read_count] = address;
    for (size_t i = 0; i < change_count; i++) {
        if ((changes[i].read[0] + 256U * changes[i].read[1]) % 1024 == read_count)
            make_change(i, address, buffer, size);
        for (size_t byte = 0; byte < made[i].size; byte++)
            if (made[i].address + byte - address < size)
                ((uint8_t *)buffer)[made[i].address + byte - address] =
                    (uint8_t)(made[i].value >> 8 * byte);
    }
    read_count++;
    return true;
}

static ju_status read_registers(void *context, int32_t id, ju_remote_registers *result) {
    (void)context;
    (void)id;
    *result = registers;
    return JU_OK;
}

static ju_status checked(ju_status status) {
    FUZZ_CHECK(change_count || status <= JU_NOT_FOUND);
    return status;
}

static void ask_about(ju_remote *remote, uint64_t address) {
    ju_remote_function function;
    uint64_t end;
    checked(ju_remote_prologue_end(remote, address, &end));
    if (checked(ju_remote_lookup(remote, address, &function)))
        return;
    FUZZ_CHECK(address - function.start < function.size && function.kind <= JU_FUNCTION_FUNCLET);
    char name[8];
    ju_clause clauses[2];
    size_t count;
    checked(ju_remote_copy_name(remote, &function, name, sizeof name));
    FUZZ_CHECK(strlen(name) < sizeof name);
    checked(ju_remote_find_clauses(remote, &function, clauses, 2, &count));
    checked(ju_remote_get_clause(remote, &function, 1, clauses));
    ju_remote_source_frame frames[2];
    if (checked(ju_remote_find_source_frames(remote, &function, frames, 2, &count)))
        return;
    FUZZ_CHECK(count >= 1 && count <= JU_MAX_INLINE_DEPTH + 1);
    for (size_t i = 0; i < count && i < 2; i++)
        FUZZ_CHECK(strlen(frames[i].name) + strlen(frames[i].file) <=
                       2 * (size_t)JU_MAX_NAME_LENGTH &&
                   frames[i].is_inlined == (i + 1 < count));
}

static bool take_a_few(void *count, const ju_remote_function *function) {
    FUZZ_CHECK(function->id && function->size);
    return ++*(int *)count < 4;
}

static __attribute__((noinline)) uintptr_t read_everything(uintptr_t module) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    registers = registers_of(&cursor);
    ju_accessors accessors = {.read_memory = read_memory, .read_registers = read_registers};
    static ju_remote *remote; /* making one takes a sanitizer longer than all the rest */
    FUZZ_CHECK(remote || ju_remote_new(JU_ARCH_HOST, &accessors, &remote) == JU_OK);
    ju_remote_set_caching(remote, false); /* so that a read is one field */
    checked(ju_remote_add_module(remote, module, NULL));
    ask_about(remote, FAKE_CODE + 9);
    ask_about(remote, FOREIGN_CODE + 16 * 40);
    checked(ju_remote_each_function(remote, take_a_few, &(int){0}));
    FUZZ_CHECK(ju_remote_cursor_init(remote, &cursor, 0) == JU_OK);
    for (int frames = 0; frames < 3 && !checked(ju_step(&cursor)); frames++) {
        ju_frame frame;
        ju_procedure procedure;
        uint64_t value;
        ju_get_frame(&cursor, &frame);
        checked(ju_get_procedure(&cursor, &procedure));
        checked(ju_get_value(&cursor, JU_VALUE_THIS, &value, NULL));
        if (frame.function)
            ask_about(remote, frame.pc - 1);
    }
    ju_remote_symbol symbol;
    uint64_t vdso = getauxval(AT_SYSINFO_EHDR); /* its symbols come through the accessors */
    if (vdso && !checked(ju_remote_add_module(remote, vdso, NULL)))
        checked(ju_remote_find_symbol(remote, vdso, &symbol));
    ju_remote_remove_module(remote, module);
    ju_remote_remove_module(remote, vdso);
    return 0;
}

/* It is large enough for its functions to share a record. */
static void add_foreign_table(ju_builder *builder) {
    static ju_encoder *encoder;
    encoder = ju_encoder_new();
    for (uint64_t i = 0; i < 150; i++)
        FUZZ_CHECK(ju_encode(encoder, builder, FOREIGN_CODE + 16 * i, 12) == JU_OK);
    void *table = ju_pointer((uintptr_t)ju_encoder_section(encoder).bytes);
    FUZZ_CHECK(ju_accel_take(table, NULL, &(ju_unwinder_calls){0}));
}

static gen_function populate(void) {
    static gen_arena arena;
    arena = gen_arena_new(4096, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    add_foreign_table(g->builder);
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    for (uintptr_t i = 0; i < 40; i++) {
        ju_place_fragment(g->builder, ju_begin_fragment(g->builder, 4, 0),
                          ju_pointer(FAKE_CODE + 8 * i), 4);
        ju_batch_add(batch, g->builder, "dense", ju_pointer(FAKE_CODE + 8 * i + 4), 4);
    }
    FUZZ_CHECK(ju_register_batch(batch, NULL) == JU_OK);
    ju_batch_free(batch);
    size_t call = gen_write_caller(g, (gen_frame){.frame_pointer = true, .saved = GEN_ALL});
    for (int i = 0; i < 70; i++)
        ju_add_catch(g->builder, 0, call, call, NULL);
    ju_source_location place = {.file = "script.toy"};
    for (place.line = 1; place.line < 40; place.line++) {
        if (place.line % 10 == 0)
            place.site = ju_add_inlined_call(g->builder, "inlined", &arena, &place);
        ju_add_location(g->builder, call * place.line / 40, &place);
    }
    ju_add_value_location(g->builder,
                          &(ju_value_location){.end = (uint32_t)call, .reg = gen_stack_pointer(g)});
    gen_function function = gen_register(g, &arena, "a function that runs");
    gen_free(g);
    FUZZ_CHECK(ju_attach_thread(NULL, NULL, NULL) == JU_OK);
    return function;
}

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

/* AddressSanitizer would move the record off the stack. */
JU_UNCHECKED_READS int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static gen_function caller;
    if (!caller.code)
        caller = populate();
    change_count = size / sizeof(change) < MOST_CHANGES ? size / sizeof(change) : MOST_CHANGES;
    if (change_count)
        memcpy(changes, data, change_count * sizeof(change));
    memset(made, 0, sizeof made);
    read_count = 0;
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_NATIVE_CALL, 0);
    gen_run(caller, (uintptr_t)read_everything, (uintptr_t)__ehdr_start, 0);
    ju_pop_transition(ju_current_thread(), &record);
    return 0;
}
