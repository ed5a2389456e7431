/* riscv64, without compressed instructions. */
#include "tests/support/gen_cpu.h"

enum { WORK = 6, SECOND = 7, FAR_OFFSET = 28, A0 = 10 };
enum { ADDI = 0x13, SLLI = 0x1013, ADD = 0x33, LD = 0x3003, SD = 0x3023, JAL = 0x6f, JALR = 0x67 };

static const ju_reg saved[] = {9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, JU_RV_FP};

static ju_reg saved_float(unsigned index) {
    return JU_RV_F0 + (index < 2 ? 8 : 16) + index;
}

/* `last` is the immediate, or the second source register. */
static void put(gen *g, uint32_t opcode, ju_reg to, ju_reg from, int32_t last) {
    gen_put(g, opcode | to << 7 | from << 15 | (uint32_t)last << 20, 4);
}

static bool is_short(int64_t value) {
    return value >= -2048 && value < 2048;
}

/* Eleven bits at a time, from the highest that is not just the sign. */
static void constant(gen *g, ju_reg to, int64_t value) {
    unsigned shift = 0;
    while (!is_short(value >> shift))
        shift += 11;
    put(g, ADDI, to, JU_RV_X0, (int32_t)(value >> shift));
    while (shift > 0) {
        shift -= 11;
        put(g, SLLI, to, to, 11);
        put(g, ADDI, to, to, (int32_t)(value >> shift & 2047));
    }
}

static void add(gen *g, ju_reg to, ju_reg from, int32_t amount) {
    if (is_short(amount)) {
        put(g, ADDI, to, from, amount);
    } else {
        constant(g, FAR_OFFSET, amount);
        put(g, ADD, to, from, FAR_OFFSET);
    }
}

static void with_memory(gen *g, uint32_t opcode, ju_reg reg, ju_reg base, int32_t offset) {
    if (!is_short(offset)) {
        add(g, FAR_OFFSET, base, offset);
        base = FAR_OFFSET;
        offset = 0;
    }
    uint32_t is_float = reg >= JU_RV_F0 ? 4 : 0;
    if (opcode == LD)
        put(g, LD | is_float, reg % 32, base, offset);
    else
        put(g, SD | is_float, (ju_reg)offset % 32, base, (offset & ~31) | (int32_t)(reg % 32));
}

static void load(gen *g, ju_reg to, ju_reg base, int32_t offset) {
    with_memory(g, LD, to, base, offset);
}

static void store(gen *g, ju_reg from, ju_reg base, int32_t offset) {
    with_memory(g, SD, from, base, offset);
}

static void enter(gen *g, int32_t locals) {
    gen_adjust_stack(g, -16);
    gen_save_register(g, JU_RV_RA, 8);
    if (g->frame.frame_pointer) {
        gen_save_register(g, JU_RV_FP, 0);
        add(g, JU_RV_FP, JU_RV_SP, 16);
        ju_emit_set_frame_pointer(g->builder, g->size, JU_RV_FP, 16);
    }
    gen_adjust_stack(g, -gen_save_area(g) - locals);
    gen_save_registers(g, locals);
}

static void leave(gen *g, int32_t locals) {
    gen_restore_registers(g, locals);
    gen_adjust_stack(g, gen_save_area(g) + locals);
    if (g->frame.frame_pointer)
        gen_restore_register(g, JU_RV_FP, 0);
    gen_restore_register(g, JU_RV_RA, 8);
    gen_adjust_stack(g, 16);
    put(g, JALR, JU_RV_X0, JU_RV_RA, 0);
}

static void call(gen *g) {
    put(g, JALR, JU_RV_RA, WORK, 0);
}

/* A conditional branch reaches only 4 KiB, so its opposite skips a jump. */
static void branch(gen *g, gen_branch kind) {
    enum { BEQ = 0x63, BNE = 0x1063, OVER_THE_JUMP = 8 };
    if (kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO)
        put(g, kind == GEN_IF_ZERO ? BNE : BEQ, OVER_THE_JUMP, WORK, JU_RV_X0);
    put(g, JAL, kind == GEN_CALL ? JU_RV_RA : JU_RV_X0, 0, 0);
}

static void aim(uint8_t *end, gen_branch kind, int32_t distance) {
    (void)kind;
    uint32_t bits = (uint32_t)(distance + 4);
    gen_or32(end - 4, (bits & 0x100000) << 11 | (bits & 0x7fe) << 20 | (bits & 0x800) << 9 |
                          (bits & 0xff000));
}

static void nop(gen *g) {
    put(g, ADDI, JU_RV_X0, JU_RV_X0, 0);
}

static void trap(gen *g) {
    gen_put(g, 0xc0001073, 4); /* unimp */
}

const gen_cpu gen_riscv64 = {
    .arch = JU_ARCH_RISCV64,
    .word_size = 8,
    .sp = JU_RV_SP,
    .result = A0,
    .landing = {A0, A0 + 1},
    .arguments = (const ju_reg[]){A0, A0 + 1, A0 + 2, A0 + 3},
    .work = WORK,
    .second = SECOND,
    .saved = saved,
    .saved_count = sizeof saved / sizeof saved[0],
    .saved_float = saved_float,
    .float_count = 12,
    .enter = enter,
    .leave = leave,
    .call = call,
    .constant = constant,
    .add = add,
    .load = load,
    .store = store,
    .branch = branch,
    .aim = aim,
    .nop = nop,
    .trap = trap,
};
