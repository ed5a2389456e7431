/* x86-64 and i386, System V. */
#include "tests/support/gen_cpu.h"

enum { STORE = 0x89, LOAD = 0x8b, LEA = 0x8d, PUSH = 0x50, POP = 0x58, TEST = 0x85 };

static bool is_64(const gen *g) {
    return g->cpu->word_size == 8;
}

/* On x86-64, instructions number the first eight registers differently from DWARF. */
static unsigned number(const gen *g, ju_reg reg) {
    static const uint8_t first[] = {0, 2, 1, 3, 6, 7, 5, 4};
    return is_64(g) && reg < 8 ? first[reg] : reg;
}

/* `field` is a register's number or more of the opcode; `mode` is the top of the ModRM byte. */
static void with_operands(gen *g, unsigned opcode, unsigned mode, unsigned field, ju_reg operand) {
    if (is_64(g))
        gen_put(g, 0x48 | field >> 3 << 2 | number(g, operand) >> 3, 1);
    gen_put(g, opcode, 1);
    gen_put(g, mode | (field & 7) << 3 | (number(g, operand) & 7), 1);
}

static void with_memory(gen *g, unsigned opcode, ju_reg reg, ju_reg base, int32_t offset) {
    bool is_short = offset == (int8_t)offset;
    with_operands(g, opcode, is_short ? 0x40 : 0x80, number(g, reg), base);
    if ((number(g, base) & 7) == 4)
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
    if (wide || number(g, reg) >= 8)
        gen_put(g, (wide ? 0x48 : 0x40) | number(g, reg) >> 3, 1);
    gen_put(g, opcode | (number(g, reg) & 7), 1);
}

static void constant(gen *g, ju_reg to, int64_t value) {
    bool wide = is_64(g) && (uint64_t)value > UINT32_MAX;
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
    gen_put(g, is_64(g) ? 0xfa1e0ff3 : 0xfb1e0ff3, 4); /* endbr64, endbr32 */
}

/* With the return address. */
static int32_t pushed_bytes(const gen *g) {
    return (__builtin_popcount(g->frame.saved) + g->frame.frame_pointer + 1) *
           (int32_t)g->cpu->word_size;
}

static int32_t frame_size(const gen *g, int32_t locals) {
    return locals + (pushed_bytes(g) + 15) / 16 * 16;
}

static void enter(gen *g, int32_t locals) {
    ju_reg fp = gen_frame_pointer(g);
    jump_target(g);
    if (g->frame.frame_pointer) {
        push(g, fp);
        with_operands(g, STORE, 0xc0, number(g, g->cpu->sp), fp); /* mov */
        ju_emit_set_frame_pointer(g->builder, g->size, fp, 0);
    }
    for (unsigned i = 0; i < gen_saved_count(g); i++)
        if (g->frame.saved >> i & 1)
            push(g, g->cpu->saved[i]);
    gen_adjust_stack(g, pushed_bytes(g) - frame_size(g, locals));
}

static void leave(gen *g, int32_t locals) {
    gen_adjust_stack(g, frame_size(g, locals) - pushed_bytes(g));
    for (unsigned i = gen_saved_count(g); i-- > 0;)
        if (g->frame.saved >> i & 1)
            pop(g, g->cpu->saved[i]);
    if (g->frame.frame_pointer) {
        gen_put(g, 0xc9, 1); /* leave */
        ju_emit_leave_frame_pointer(g->builder, g->size, 0);
        ju_emit_pop(g->builder, g->size, gen_frame_pointer(g));
    }
    gen_put(g, 0xc3, 1); /* ret */
}

static void call(gen *g) {
    with_operands(g, 0xff, 0xc0, 2, g->cpu->work);
}

static void branch(gen *g, gen_branch kind) {
    if (kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO) {
        with_operands(g, TEST, 0xc0, number(g, g->cpu->work), g->cpu->work);
        gen_put(g, kind == GEN_IF_ZERO ? 0x840f : 0x850f, 2); /* jz, jnz */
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
    constant(g, g->cpu->work, 0);
    size_t at = g->size;
    with_operands(g, 0xf7, 0xc0, 6, g->cpu->work); /* div */
    return at;
}

#define INSTRUCTIONS                                                                               \
    .enter = enter, .leave = leave, .call = call, .constant = constant, .add = add, .load = load,  \
    .store = store, .branch = branch, .aim = aim, .jump_target = jump_target, .nop = nop,          \
    .trap = trap, .divide_by_zero = divide_by_zero

const gen_cpu gen_x86_64 = {
    .arch = JU_ARCH_X86_64,
    .word_size = 8,
    .sp = JU_X64_RSP,
    .result = JU_X64_RAX,
    .landing = {JU_X64_RAX, JU_X64_RDX},
    .arguments = (const ju_reg[]){JU_X64_RDI, JU_X64_RSI, JU_X64_RDX, JU_X64_RCX},
    .work = JU_X64_R11,
    .second = JU_X64_R10,
    .saved =
        (const ju_reg[]){JU_X64_RBX, JU_X64_R12, JU_X64_R13, JU_X64_R14, JU_X64_R15, JU_X64_RBP},
    .saved_count = 6,
    INSTRUCTIONS,
};

const gen_cpu gen_i386 = {
    .arch = JU_ARCH_I386,
    .word_size = 4,
    .call_area = 16,
    .sp = JU_X86_ESP,
    .result = JU_X86_EAX,
    .landing = {JU_X86_EAX, JU_X86_EDX},
    .frame_size = frame_size,
    .work = JU_X86_ECX,
    .second = JU_X86_EDX,
    .saved = (const ju_reg[]){JU_X86_EBX, JU_X86_ESI, JU_X86_EDI, JU_X86_EBP},
    .saved_count = 4,
    INSTRUCTIONS,
};
