/* A plug-in for gdb's `jit-reader-load`. It unwinds and names JIT frames by reading the target's
 * table, so the target need never have published anything. gdb does the native frames. */
#include "arch/prstatus.h"
#include "jitinfo/view.h"
#include "jitunwind/remote.h"
#include "remote/root.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* gdb loads no plug-in that does not say so. The MIT licence is compatible with the GPL. */
#pragma GCC visibility push(default)
#include <gdb/jit-reader.h>
GDB_DECLARE_GPL_COMPATIBLE_READER
#pragma GCC visibility pop

/* gdb has one reader at a time, on one thread. */
static ju_remote *target;
static const ju_cpu *target_cpu;
static gdb_target_read *read_target;

static bool read_through_gdb(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    return size <= INT_MAX && read_target((GDB_CORE_ADDR)address, buffer, (int)size) == GDB_SUCCESS;
}

static bool start_target(const ju_cpu *cpu) {
    ju_remote_free(target);
    target = NULL;
    target_cpu = cpu;
    return !ju_remote_new(cpu->arch, &(ju_accessors){.read_memory = read_through_gdb}, &target);
}

/* gdb never says that a target has gone, so the roots of earlier ones pile up to the limit. */
static bool adopt_root(const ju_cpu *cpu, uint64_t root) {
    if ((!target || cpu != target_cpu) && !start_target(cpu))
        return false;
    ju_remote_flush(target);
    ju_status status = ju_remote_add_root(target, root);
    if (status == JU_ERR_LIMIT && start_target(cpu))
        status = ju_remote_add_root(target, root);
    return status == JU_OK;
}

typedef struct naming {
    struct gdb_symbol_callbacks *gdb;
    struct gdb_object *object;
    struct gdb_symtab *symtab;
    uint64_t root;
    ju_writer label;
} naming;

static bool name_function(void *context, const ju_remote_function *function) {
    naming *names = context;
    if (function->root != names->root)
        return true;
    static char name[JU_MAX_NAME_LENGTH + 1];
    ju_remote_copy_name(target, function, name, sizeof name); /* It is empty on failure. */
    ju_writer_clear(&names->label);
    ju_put_label_of(&names->label, name, function->start, function->fragment);
    ju_put_u8(&names->label, 0);
    if (names->label.failed)
        return false;
    if (!names->symtab)
        names->symtab = names->gdb->symtab_open(names->gdb, names->object, "jit");
    names->gdb->block_open(names->gdb, names->symtab, NULL, (GDB_CORE_ADDR)function->start,
                           (GDB_CORE_ADDR)(function->start + function->size),
                           JU_ITEMS(names->label, char));
    return true;
}

/* gdb lets a plug-in create symbols only during this call. It reads an entry that we decline as
 * ELF. */
static enum gdb_status read_entry(struct gdb_reader_funcs *self, struct gdb_symbol_callbacks *gdb,
                                  void *image, long size) {
    (void)self;
    ju_root_signpost signpost;
    size_t header_size = (size_t)size - sizeof signpost;
    if (header_size != sizeof(Elf32_Ehdr) && header_size != sizeof(Elf64_Ehdr))
        return GDB_FAIL;
    memcpy(&signpost, (const char *)image + header_size, sizeof signpost);
    const ju_cpu *cpu = ju_cpu_of((ju_arch)signpost.arch);
    read_target = gdb->target_read;
    if (memcmp(signpost.magic, JU_ROOT_MAGIC, sizeof signpost.magic) != 0 || !cpu)
        return GDB_FAIL;
    if (!adopt_root(cpu, signpost.root)) {
        fprintf(stderr, "jitunwind: %s\n", ju_error_message());
        return GDB_FAIL;
    }
    naming names = {.gdb = gdb, .object = gdb->object_open(gdb), .root = signpost.root};
    ju_remote_each_function(target, name_function, &names); /* It names what it can reach. */
    if (names.symtab)
        gdb->symtab_close(gdb, names.symtab);
    gdb->object_close(gdb, names.object);
    ju_writer_free(&names.label);
    return GDB_SUCCESS;
}

static bool get_gdb_register(struct gdb_unwind_callbacks *gdb, ju_reg reg, uint64_t *value) {
    struct gdb_reg_value *given = gdb->reg_get(gdb, (int)reg);
    bool is_known = given->defined && given->size == target_cpu->word_size;
    *value = 0;
    if (is_known)
        memcpy(value, (const char *)given + offsetof(struct gdb_reg_value, value),
               target_cpu->word_size);
    given->free(given);
    return is_known;
}

static void free_gdb_register(struct gdb_reg_value *value) {
    free(value);
}

static void set_gdb_register(struct gdb_unwind_callbacks *gdb, ju_reg reg, uint64_t value) {
    struct gdb_reg_value *given = calloc(1, sizeof *given + sizeof value);
    if (!given)
        return;
    given->size = target_cpu->word_size;
    given->defined = 1;
    given->free = free_gdb_register;
    memcpy((char *)given + offsetof(struct gdb_reg_value, value), &value, sizeof value);
    gdb->reg_set(gdb, (int)reg, given);
}

/* gdb leaves a return address signed if the target does not tell it which bits the signature has.
 */
static uint64_t without_signature(uint64_t pc) {
    return target_cpu->signs_return_addresses ? pc & ~JU_USUAL_SIGNATURE_MASK : pc;
}

/* gdb does not say whether the pc is a return address, so we take it for one if it is in the link
 * register or in the word below sp. If an exact pc happens to be there too, it has just been
 * returned to, and the rules of the call still hold. */
static bool looks_returned_to(const ju_registers *registers) {
    uint64_t source = 0;
    if (target_cpu->call_pushes_return_address)
        read_through_gdb(NULL, registers->value[target_cpu->sp] - target_cpu->word_size, &source,
                         target_cpu->word_size);
    else
        source = registers->value[target_cpu->return_column];
    return without_signature(source) == registers->pc;
}

/* False unless the frame is a JIT function's. The integer registers come before the pc's number. */
static bool open_gdb_frame(struct gdb_unwind_callbacks *gdb, ju_cursor *cursor, ju_frame *frame) {
    ju_reg pc = target ? ju_debugger_pc_column(target_cpu) : 0;
    ju_remote_registers given = {.unknown = {UINT64_MAX, UINT64_MAX}};
    read_target = gdb->target_read;
    if (!pc || !get_gdb_register(gdb, pc, &given.registers.pc))
        return false;
    given.registers.pc = without_signature(given.registers.pc);
    /* Asking for registers makes gdb unwind them, so native frames are turned away first. */
    ju_remote_function function;
    if (ju_remote_lookup(target, given.registers.pc, &function) &&
        ju_remote_lookup(target, given.registers.pc - 1, &function))
        return false;
    for (ju_reg reg = 0; reg < pc; reg++)
        if (get_gdb_register(gdb, reg, &given.registers.value[reg]))
            given.unknown[0] &= ~JU_BIT(reg);
    given.pc_is_return = looks_returned_to(&given.registers);
    ju_remote_cursor_init_registers(target, cursor, &given, NULL);
    ju_get_frame(cursor, frame);
    return frame->function && frame->cfa;
}

static enum gdb_status unwind_frame(struct gdb_reader_funcs *self,
                                    struct gdb_unwind_callbacks *gdb) {
    (void)self;
    ju_cursor cursor;
    ju_frame frame;
    if (!open_gdb_frame(gdb, &cursor, &frame) || ju_step(&cursor))
        return GDB_FAIL;
    ju_get_frame(&cursor, &frame);
    ju_reg pc = ju_debugger_pc_column(target_cpu);
    for (ju_reg reg = 0; reg < pc; reg++) {
        uint64_t value;
        if (ju_get_register(&cursor, reg, &value) == JU_OK)
            set_gdb_register(gdb, reg, value);
        else if (reg == target_cpu->return_column && frame.pc_is_return)
            set_gdb_register(gdb, reg, frame.pc);
    }
    set_gdb_register(gdb, pc, frame.pc);
    return GDB_SUCCESS;
}

static struct gdb_frame_id identify_frame(struct gdb_reader_funcs *self,
                                          struct gdb_unwind_callbacks *gdb) {
    (void)self;
    ju_cursor cursor;
    ju_frame frame = {0};
    ju_procedure procedure = {0};
    if (open_gdb_frame(gdb, &cursor, &frame))
        ju_get_procedure(&cursor, &procedure);
    return (struct gdb_frame_id){(GDB_CORE_ADDR)procedure.start, (GDB_CORE_ADDR)frame.cfa};
}

static void destroy_reader(struct gdb_reader_funcs *self) {
    (void)self;
    ju_remote_free(target);
    target = NULL;
}

struct gdb_reader_funcs *gdb_init_reader(void) {
    static struct gdb_reader_funcs reader = {.reader_version = GDB_READER_INTERFACE_VERSION,
                                             .read = read_entry,
                                             .unwind = unwind_frame,
                                             .get_frame_id = identify_frame,
                                             .destroy = destroy_reader};
    return &reader;
}
