/* x86-64, System V. */
#include "tests/support/gen_cpu.h"

#define WORK JU_X64_R11

enum { STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, PUSH = 0x50, POP = 0x58 };

static const ju_reg saved[] = {JU_X64_RBX, JU_X64_R12, JU_X64_R13,
                               JU_X64_R14, JU_X64_R15, JU_X64_RBP};
static const ju_reg arguments[] = {JU_X64_RDI, JU_X64_RSI, JU_X64_RDX, JU_X64_RCX};

/* Instructions number the first eight registers differently from DWARF. */
static unsigned number(ju_reg reg) {
    static const uint8_t first[] = {0, 2, 1, 3, 6, 7, 5, 4};
    return reg < 8 ? first[reg] : reg;
}

static void with_memory(gen *g, unsigned opcode, ju_reg reg, ju_reg base, int32_t offset) {
    bool is_short = offset == (int8_t)offset;
    gen_put(g, 0x48 | number(reg) >> 3 << 2 | number(base) >> 3, 1);
    gen_put(g, opcode, 1);
    gen_put(g, (is_short ? 0x40 : 0x80) | (number(reg) & 7) << 3 | (number(base) & 7), 1);
    if ((number(base) & 7) == 4)
        gen_put(g, 0x24, 1);
    gen_put(g, (uint32_t)offset, is_short ? 1 : 4);
}

static void add(gen *g, ju_reg to, ju_reg from, int32_t amount) {
    with_memory(g, LEA, to, from, amount);
}

static void load(gen *g, ju_reg to, ju_reg base, int32_t offset) {
    with_memory(g, LOAD, to, base, offset);
}

static void store(gen *g, ju_reg from, ju_reg base, int32_t offset) {
    with_memory(g, STORE, from, base, offset);
}

static void with_register(gen *g, unsigned opcode, ju_reg reg, bool wide) {
    if (wide || number(reg) >= 8)
        gen_put(g, (wide ? 0x48 : 0x40) | number(reg) >> 3, 1);
    gen_put(g, opcode | (number(reg) & 7), 1);
}

static void constant(gen *g, ju_reg to, int64_t value) {
    bool wide = (uint64_t)value > UINT32_MAX;
    with_register(g, 0xb8, to, wide);
    gen_put(g, (uint64_t)value, wide ? 8 : 4);
}

static void push(gen *g, ju_reg reg) {
    with_register(g, PUSH, reg, false);
    ju_emit_push(g->builder, g->size, reg);
}

static void pop(gen *g, ju_reg reg) {
    with_register(g, POP, reg, false);
    ju_emit_pop(g->builder, g->size, reg);
}

static void jump_target(gen *g) {
    gen_bytes(g, "\xf3\x0f\x1e\xfa", 4); /* endbr64 */
}

/* With the return address, an even number of pushes leaves sp misaligned. */
static int32_t padding(const gen *g) {
    return (__builtin_popcount(g->frame.saved) + g->frame.frame_pointer) % 2 ? 0 : 8;
}

static void enter(gen *g, int32_t locals) {
    jump_target(g);
    if (g->frame.frame_pointer) {
        push(g, JU_X64_RBP);
        gen_bytes(g, "\x48\x89\xe5", 3); /* mov rbp, rsp */
        ju_emit_set_frame_pointer(g->builder, g->size, JU_X64_RBP, 0);
    }
    for (unsigned i = 0; i < gen_saved_count(g); i++)
        if (g->frame.saved >> i & 1)
            push(g, saved[i]);
    gen_adjust_stack(g, -locals - padding(g));
}

static void leave(gen *g, int32_t locals) {
    gen_adjust_stack(g, locals + padding(g));
    for (unsigned i = gen_saved_count(g); i-- > 0;)
        if (g->frame.saved >> i & 1)
            pop(g, saved[i]);
    if (g->frame.frame_pointer) {
        gen_put(g, 0xc9, 1); /* leave */
        ju_emit_leave_frame_pointer(g->builder, g->size, 0);
        ju_emit_pop(g->builder, g->size, JU_X64_RBP);
    }
    gen_put(g, 0xc3, 1); /* ret */
}

static ju_reg receive(gen *g, unsigned index, int32_t locals) {
    (void)g, (void)locals;
    return arguments[index];
}

static void pass(gen *g, unsigned index) {
    add(g, arguments[index], WORK, 0);
}

static void call(gen *g) {
    gen_bytes(g, "\x41\xff\xd3", 3); /* call r11 */
}

static void branch(gen *g, gen_branch kind) {
    if (kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO) {
        gen_bytes(g, "\x4d\x85\xdb\x0f", 4); /* test r11, r11; the first byte of jz and jnz */
        gen_put(g, kind == GEN_IF_ZERO ? 0x84 : 0x85, 1);
    } else {
        gen_put(g, kind == GEN_CALL ? 0xe8 : 0xe9, 1);
    }
    gen_put(g, 0, 4);
}

static void aim(uint8_t *end, gen_branch kind, int32_t distance) {
    (void)kind;
    gen_or32(end - 4, (uint32_t)distance);
}

static void nop(gen *g) {
    gen_put(g, 0x90, 1);
}

static void trap(gen *g) {
    gen_bytes(g, "\x0f\x0b", 2); /* ud2 */
}

static size_t divide_by_zero(gen *g) {
    constant(g, WORK, 0);
    size_t at = g->size;
    gen_bytes(g, "\x49\xf7\xf3", 3); /* div r11 */
    return at;
}

const gen_cpu gen_x86_64 = {
    .arch = JU_ARCH_X86_64,
    .word_size = 8,
    .sp = JU_X64_RSP,
    .result = JU_X64_RAX,
    .landing = {JU_X64_RAX, JU_X64_RDX},
    .work = WORK,
    .second = JU_X64_R10,
    .saved = saved,
    .saved_count = sizeof saved / sizeof saved[0],
    .enter = enter,
    .leave = leave,
    .receive = receive,
    .pass = pass,
    .call = call,
    .constant = constant,
    .add = add,
    .load = load,
    .store = store,
    .branch = branch,
    .aim = aim,
    .jump_target = jump_target,
    .nop = nop,
    .trap = trap,
    .divide_by_zero = divide_by_zero,
};
