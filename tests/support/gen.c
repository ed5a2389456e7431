/* The part of the assembler that all CPUs share. */
#include "tests/support/gen_cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNBOUND SIZE_MAX
enum { STACK_ALIGNMENT = 16, STORED_ARGUMENTS = 3, MAX_ARGUMENTS = 4 };

/* A label, or the end of a branch to one. */
struct gen_mark {
    size_t offset;
    bool is_branch;
    gen_branch kind;
    gen_label target;
};

static const gen_cpu *const cpus[] = {&gen_x86_64, &gen_aarch64, &gen_i386, &gen_ppc64le,
                                      &gen_riscv64};

void gen_require(bool condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "code generator: %s\n", message);
    abort();
}

static void *grow(void *array, size_t *capacity, size_t needed, size_t element_size) {
    if (needed <= *capacity)
        return array;
    *capacity = 2 * needed + 64;
    void *grown = realloc(array, *capacity * element_size);
    gen_require(grown, "out of memory");
    return grown;
}

gen *gen_new(ju_arch arch) {
    gen *g = calloc(1, sizeof *g);
    gen_require(g, "out of memory");
    for (size_t i = 0; i < sizeof cpus / sizeof cpus[0]; i++)
        if (cpus[i]->arch == (arch == JU_ARCH_HOST ? ju_host_arch() : arch))
            g->cpu = cpus[i];
    gen_require(g->cpu, "no such CPU");
    g->builder = ju_builder_new(arch);
    gen_require(g->builder, "no builder");
    return g;
}

void gen_free(gen *g) {
    ju_builder_free(g->builder);
    free(g->code);
    free(g->marks);
    free(g);
}

static void forget_code(gen *g) {
    g->size = g->mark_count = g->pushed = 0;
}

void gen_reset(gen *g) {
    forget_code(g);
    ju_builder_reset(g->builder);
}

void gen_bytes(gen *g, const void *bytes, size_t size) {
    g->code = grow(g->code, &g->capacity, g->size + size, 1);
    memcpy(g->code + g->size, bytes, size);
    g->size += size;
}

void gen_put(gen *g, uint64_t value, unsigned size) {
    uint8_t bytes[8];
    for (unsigned i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    gen_bytes(g, bytes, size);
}

void gen_or32(uint8_t *at, uint32_t bits) {
    for (unsigned i = 0; i < 4; i++)
        at[i] |= (uint8_t)(bits >> 8 * i);
}

/* ---- Registers and slots ---- */

unsigned gen_saved_count(const gen *g) {
    return g->cpu->saved_count - g->frame.frame_pointer;
}

unsigned gen_float_count(const gen *g) {
    return g->cpu->float_count;
}

ju_reg gen_saved_register(const gen *g, unsigned index) {
    gen_require(index < g->cpu->saved_count, "no such callee-saved register");
    return g->cpu->saved[index];
}

ju_reg gen_float_register(const gen *g, unsigned index) {
    gen_require(index < g->cpu->float_count, "no such floating-point register");
    return g->cpu->saved_float(index);
}

ju_reg gen_stack_pointer(const gen *g) {
    return g->cpu->sp;
}

ju_reg gen_frame_pointer(const gen *g) {
    return g->cpu->saved[g->cpu->saved_count - 1];
}

int32_t gen_slot_offset(const gen *g, int slot) {
    return (int32_t)(g->cpu->call_area + (unsigned)(slot - GEN_SLOT_ARGUMENT) * g->cpu->word_size);
}

/* The slot's distance from sp now. */
static int32_t own_slot(const gen *g, int64_t slot) {
    gen_require(slot >= GEN_SLOT_ARGUMENT &&
                    (slot + 1) * g->cpu->word_size <= (int64_t)g->frame.size,
                "the frame has no such slot");
    return gen_slot_offset(g, (int)slot) + (int32_t)g->pushed;
}

/* Puts an operand in `reg`, which is `work` or `second`. */
static void fetch(gen *g, ju_reg reg, gen_operand from) {
    const gen_cpu *cpu = g->cpu;
    switch (from.kind) {
    case GEN_CONST:
        cpu->constant(g, reg, from.value);
        break;
    case GEN_RESULT:
        cpu->add(g, reg, cpu->result, 0);
        break;
    case GEN_SAVED:
        cpu->add(g, reg, gen_saved_register(g, (unsigned)from.value), 0);
        break;
    case GEN_FLOAT:
        cpu->store(g, gen_float_register(g, (unsigned)from.value), cpu->sp,
                   own_slot(g, GEN_SLOT_TEMPORARY));
        cpu->load(g, reg, cpu->sp, own_slot(g, GEN_SLOT_TEMPORARY));
        break;
    case GEN_SP:
        cpu->add(g, reg, cpu->sp, 0);
        break;
    case GEN_SLOT:
        cpu->load(g, reg, cpu->sp, own_slot(g, from.value));
        break;
    case GEN_SLOT_ADDRESS:
        cpu->add(g, reg, cpu->sp, own_slot(g, from.value));
        break;
    case GEN_PARENT_SLOT:
        cpu->load(g, reg, cpu->sp, own_slot(g, GEN_SLOT_ARGUMENT + 1));
        cpu->load(g, reg, reg, gen_slot_offset(g, (int)from.value));
        break;
    }
}

/* Puts `work` in an operand. */
static void deliver(gen *g, gen_operand to) {
    const gen_cpu *cpu = g->cpu;
    switch (to.kind) {
    case GEN_RESULT:
        cpu->add(g, cpu->result, cpu->work, 0);
        break;
    case GEN_SAVED:
        cpu->add(g, gen_saved_register(g, (unsigned)to.value), cpu->work, 0);
        break;
    case GEN_FLOAT:
        cpu->store(g, cpu->work, cpu->sp, own_slot(g, GEN_SLOT_TEMPORARY));
        cpu->load(g, gen_float_register(g, (unsigned)to.value), cpu->sp,
                  own_slot(g, GEN_SLOT_TEMPORARY));
        break;
    case GEN_SLOT:
        cpu->store(g, cpu->work, cpu->sp, own_slot(g, to.value));
        break;
    case GEN_PARENT_SLOT:
        fetch(g, cpu->second, gen_argument(1));
        cpu->store(g, cpu->work, cpu->second, gen_slot_offset(g, (int)to.value));
        break;
    default:
        gen_require(false, "that operand cannot be written");
    }
}

/* ---- Frames ---- */

static int32_t aligned(size_t size) {
    return (int32_t)((size + STACK_ALIGNMENT - 1) / STACK_ALIGNMENT * STACK_ALIGNMENT);
}

static int32_t locals_size(const gen *g) {
    return aligned((size_t)gen_slot_offset(g, 0) + g->frame.size);
}

void gen_adjust_stack(gen *g, int32_t delta) {
    if (delta == 0)
        return;
    g->cpu->add(g, g->cpu->sp, g->cpu->sp, delta);
    ju_emit_adjust_stack(g->builder, g->size, delta);
}

/* Lists the registers that the frame saves, and returns how many. */
static int32_t list_saved(const gen *g, ju_reg *registers) {
    int32_t count = 0;
    for (unsigned i = 0; i < gen_saved_count(g); i++)
        if (g->frame.saved >> i & 1)
            registers[count++] = gen_saved_register(g, i);
    for (unsigned i = 0; i < gen_float_count(g); i++)
        if (g->frame.saved_float >> i & 1)
            registers[count++] = gen_float_register(g, i);
    return count;
}

int32_t gen_save_area(const gen *g) {
    ju_reg registers[JU_MAX_REGISTERS];
    return aligned(8 * (size_t)list_saved(g, registers));
}

void gen_save_register(gen *g, ju_reg reg, int32_t offset) {
    g->cpu->store(g, reg, g->cpu->sp, offset);
    ju_emit_save(g->builder, g->size, reg, offset);
}

void gen_restore_register(gen *g, ju_reg reg, int32_t offset) {
    g->cpu->load(g, reg, g->cpu->sp, offset);
    ju_emit_restore(g->builder, g->size, reg);
}

void gen_save_registers(gen *g, int32_t offset) {
    ju_reg registers[JU_MAX_REGISTERS];
    for (int32_t i = 0, count = list_saved(g, registers); i < count; i++)
        gen_save_register(g, registers[i], offset + 8 * i);
}

void gen_restore_registers(gen *g, int32_t offset) {
    ju_reg registers[JU_MAX_REGISTERS];
    for (int32_t i = 0, count = list_saved(g, registers); i < count; i++)
        gen_restore_register(g, registers[i], offset + 8 * i);
}

/* Right after the frame is built: the register with an incoming argument. */
static ju_reg receive(gen *g, int index) {
    const gen_cpu *cpu = g->cpu;
    if (cpu->arguments)
        return cpu->arguments[index];
    cpu->load(g, cpu->work, cpu->sp,
              cpu->frame_size(g, locals_size(g)) + index * (int32_t)cpu->word_size);
    return cpu->work;
}

void gen_prologue(gen *g, gen_frame frame) {
    const gen_cpu *cpu = g->cpu;
    g->frame = frame;
    g->frame.saved &= (1u << gen_saved_count(g)) - 1;
    g->frame.saved_float &= (1u << gen_float_count(g)) - 1;
    g->pushed = 0;
    cpu->enter(g, locals_size(g));
    for (int i = 0; i < STORED_ARGUMENTS; i++)
        cpu->store(g, receive(g, i), cpu->sp, own_slot(g, GEN_SLOT_ARGUMENT + i));
}

void gen_return(gen *g, gen_operand value) {
    gen_require(g->pushed == 0, "a return between gen_push and gen_pop");
    if (value.kind != GEN_RESULT)
        gen_move(g, gen_result(), value);
    g->cpu->leave(g, locals_size(g));
}

void gen_return_early(gen *g, gen_operand value) {
    ju_emit_remember_state(g->builder, g->size);
    gen_return(g, value);
    ju_emit_restore_state(g->builder, g->size);
}

static void set_pushed(gen *g, size_t pushed) {
    gen_adjust_stack(g, (int32_t)g->pushed - (int32_t)pushed);
    g->pushed = pushed;
    ju_cfi_args_size(g->builder, g->size, pushed);
}

void gen_push(gen *g) {
    set_pushed(g, g->pushed + STACK_ALIGNMENT);
}

void gen_pop(gen *g) {
    gen_require(g->pushed > 0, "nothing to pop");
    set_pushed(g, g->pushed - STACK_ALIGNMENT);
}

/* ---- Instructions ---- */

void gen_add(gen *g, gen_operand to, gen_operand from, int32_t amount) {
    fetch(g, g->cpu->work, from);
    if (amount != 0)
        g->cpu->add(g, g->cpu->work, g->cpu->work, amount);
    deliver(g, to);
}

void gen_move(gen *g, gen_operand to, gen_operand from) {
    gen_add(g, to, from, 0);
}

size_t gen_load(gen *g, gen_operand to, gen_operand address) {
    fetch(g, g->cpu->work, address);
    size_t at = g->size;
    g->cpu->load(g, g->cpu->work, g->cpu->work, 0);
    deliver(g, to);
    return at;
}

size_t gen_store(gen *g, gen_operand address, gen_operand from) {
    fetch(g, g->cpu->work, from);
    fetch(g, g->cpu->second, address);
    size_t at = g->size;
    g->cpu->store(g, g->cpu->work, g->cpu->second, 0);
    return at;
}

size_t gen_trap(gen *g) {
    size_t at = g->size;
    g->cpu->trap(g);
    return at;
}

bool gen_division_traps(const gen *g) {
    return g->cpu->divide_by_zero != NULL;
}

size_t gen_divide_by_zero(gen *g) {
    gen_require(gen_division_traps(g), "division does not trap on this CPU");
    return g->cpu->divide_by_zero(g);
}

void gen_nop(gen *g) {
    g->cpu->nop(g);
}

/* Last to first, since the first may share its register with the result of the previous call. */
static void pass_arguments(gen *g, const gen_operand *arguments, unsigned count) {
    gen_require(count <= MAX_ARGUMENTS, "too many arguments");
    const gen_cpu *cpu = g->cpu;
    while (count-- > 0) {
        fetch(g, cpu->work, arguments[count]);
        if (cpu->arguments)
            cpu->add(g, cpu->arguments[count], cpu->work, 0);
        else
            cpu->store(g, cpu->work, cpu->sp, (int32_t)(count * cpu->word_size));
    }
}

void gen_call(gen *g, gen_operand target, const gen_operand *arguments, unsigned count) {
    gen_require(target.kind != GEN_RESULT || count == 0, "move the result before calling it");
    pass_arguments(g, arguments, count);
    fetch(g, g->cpu->work, target);
    g->cpu->call(g);
}

void gen_call0(gen *g, gen_operand target) {
    gen_call(g, target, NULL, 0);
}

void gen_call1(gen *g, gen_operand target, gen_operand a) {
    gen_call(g, target, &a, 1);
}

void gen_call2(gen *g, gen_operand target, gen_operand a, gen_operand b) {
    gen_call(g, target, (gen_operand[]){a, b}, 2);
}

void gen_call3(gen *g, gen_operand target, gen_operand a, gen_operand b, gen_operand c) {
    gen_call(g, target, (gen_operand[]){a, b, c}, 3);
}

/* ---- Labels ---- */

static size_t add_mark(gen *g, struct gen_mark mark) {
    g->marks = grow(g->marks, &g->mark_capacity, g->mark_count + 1, sizeof mark);
    g->marks[g->mark_count] = mark;
    return g->mark_count++;
}

gen_label gen_new_label(gen *g) {
    return add_mark(g, (struct gen_mark){.offset = UNBOUND});
}

size_t gen_bind(gen *g, gen_label label) {
    gen_require(label < g->mark_count && g->marks[label].offset == UNBOUND, "not a free label");
    return g->marks[label].offset = g->size;
}

static void branch(gen *g, gen_branch kind, gen_label label) {
    g->cpu->branch(g, kind);
    add_mark(g, (struct gen_mark){g->size, true, kind, label});
}

void gen_jump(gen *g, gen_label label) {
    branch(g, GEN_ALWAYS, label);
}

void gen_jump_if_zero(gen *g, gen_operand value, gen_label label) {
    fetch(g, g->cpu->work, value);
    branch(g, GEN_IF_ZERO, label);
}

void gen_jump_unless_zero(gen *g, gen_operand value, gen_label label) {
    fetch(g, g->cpu->work, value);
    branch(g, GEN_UNLESS_ZERO, label);
}

void gen_call_label(gen *g, gen_label label, const gen_operand *arguments, unsigned count) {
    pass_arguments(g, arguments, count);
    branch(g, GEN_CALL, label);
}

/* ---- Handlers ---- */

size_t gen_handler_entry(gen *g) {
    const gen_cpu *cpu = g->cpu;
    size_t at = g->size;
    if (cpu->jump_target)
        cpu->jump_target(g);
    cpu->store(g, cpu->landing[0], cpu->sp, own_slot(g, GEN_SLOT_CAUGHT));
    cpu->store(g, cpu->landing[1], cpu->sp, own_slot(g, GEN_SLOT_CLAUSE));
    return at;
}

size_t gen_funclet(gen *g, gen_frame frame) {
    size_t at = g->size;
    ju_begin_funclet(g->builder, at);
    gen_prologue(g, frame);
    return at;
}

/* ---- Finishing ---- */

void gen_link(gen *g) {
    for (size_t i = 0; i < g->mark_count; i++) {
        const struct gen_mark *mark = &g->marks[i];
        if (!mark->is_branch)
            continue;
        size_t target = g->marks[mark->target].offset;
        gen_require(target != UNBOUND, "a label was never bound");
        g->cpu->aim(g->code + mark->offset, mark->kind, (int32_t)target - (int32_t)mark->offset);
    }
}

gen_function gen_place(gen *g, gen_arena *arena) {
    gen_function function = {.code = gen_arena_take(arena, g->size), .size = g->size};
    gen_link(g);
    gen_write_code(function.code, g->code, g->size);
    forget_code(g);
    return function;
}

gen_function gen_register(gen *g, gen_arena *arena, const char *name) {
    gen_function function = gen_place(g, arena);
    if (ju_register(g->builder, name, function.code, function.size, &function.handle) != JU_OK)
        gen_require(false, ju_error_message());
    return function;
}

void gen_deregister(const gen_function *functions, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ju_deregister(functions[i].handle) != JU_OK)
            gen_require(false, ju_error_message());
}
