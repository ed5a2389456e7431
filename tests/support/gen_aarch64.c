/* AArch64. Signing and BTI use hints, which a CPU without them skips. */
#include "tests/support/gen_cpu.h"

enum { WORK = 9, SECOND = 10, FAR_OFFSET = 11 };
enum { NOP = 0, PACIASP = 25, PACIBSP = 27, AUTIASP = 29, AUTIBSP = 31, BTI_C = 34, BTI_J = 36 };

static const ju_reg saved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, JU_A64_FP};

static ju_reg saved_float(unsigned index) {
    return JU_A64_V0 + 8 + index;
}

static void put(gen *g, uint32_t instruction) {
    gen_put(g, instruction, 4);
}

static void hint(gen *g, uint32_t which) {
    put(g, 0xd503201f | which << 5);
}

static void constant(gen *g, ju_reg to, int64_t value) {
    for (uint32_t part = 0; part < 4; part++) {
        uint32_t bits = (uint16_t)((uint64_t)value >> 16 * part);
        if (part == 0 || bits != 0) /* movz, then movk */
            put(g, (part == 0 ? 0xd2800000 : 0xf2800000) | part << 21 | bits << 5 | to);
    }
}

static void add(gen *g, ju_reg to, ju_reg from, int32_t amount) {
    uint32_t subtract = amount < 0 ? 1u << 30 : 0;
    uint32_t magnitude = amount < 0 ? -(uint32_t)amount : (uint32_t)amount;
    if (magnitude < 4096) {
        put(g, 0x91000000 | subtract | magnitude << 10 | from << 5 | to);
    } else {
        constant(g, FAR_OFFSET, magnitude);
        put(g, 0x8b206000 | subtract | FAR_OFFSET << 16 | from << 5 | to); /* uxtx, to allow sp */
    }
}

static void with_memory(gen *g, uint32_t opcode, ju_reg reg, ju_reg base, int32_t offset) {
    if (offset < 0 || offset >= 8 * 4096 || offset % 8 != 0) {
        add(g, FAR_OFFSET, base, offset);
        base = FAR_OFFSET;
        offset = 0;
    }
    uint32_t is_float = reg >= JU_A64_V0 ? 1u << 26 : 0;
    put(g, opcode | is_float | (uint32_t)offset / 8 << 10 | base << 5 | reg % 32);
}

static void load(gen *g, ju_reg to, ju_reg base, int32_t offset) {
    with_memory(g, 0xf9400000, to, base, offset);
}

static void store(gen *g, ju_reg from, ju_reg base, int32_t offset) {
    with_memory(g, 0xf9000000, from, base, offset);
}

static void enter(gen *g, int32_t locals) {
    if (g->frame.signing == GEN_UNSIGNED) {
        hint(g, BTI_C);
    } else {
        bool key_a = g->frame.signing == GEN_KEY_A;
        hint(g, key_a ? PACIASP : PACIBSP);
        ju_emit_sign_return_address(g->builder, g->size, key_a ? JU_KEY_A : JU_KEY_B);
    }
    put(g, 0xa9bf7bfd); /* stp x29, x30, [sp, -16]! */
    ju_emit_adjust_stack(g->builder, g->size, -16);
    ju_emit_save(g->builder, g->size, JU_A64_LR, 8);
    if (g->frame.frame_pointer) {
        ju_emit_save(g->builder, g->size, JU_A64_FP, 0);
        add(g, JU_A64_FP, JU_A64_SP, 0);
        ju_emit_set_frame_pointer(g->builder, g->size, JU_A64_FP, 0);
    }
    gen_adjust_stack(g, -gen_save_area(g));
    gen_save_registers(g, 0);
    gen_adjust_stack(g, -locals);
}

static void leave(gen *g, int32_t locals) {
    gen_adjust_stack(g, locals);
    gen_restore_registers(g, 0);
    gen_adjust_stack(g, gen_save_area(g));
    put(g, 0xa8c17bfd); /* ldp x29, x30, [sp], 16 */
    if (g->frame.frame_pointer) {
        ju_emit_leave_frame_pointer(g->builder, g->size, 0);
        ju_emit_restore(g->builder, g->size, JU_A64_FP);
    }
    ju_emit_restore(g->builder, g->size, JU_A64_LR);
    ju_emit_adjust_stack(g->builder, g->size, 16);
    if (g->frame.signing != GEN_UNSIGNED) {
        hint(g, g->frame.signing == GEN_KEY_A ? AUTIASP : AUTIBSP);
        ju_emit_authenticate_return_address(g->builder, g->size);
    }
    put(g, 0xd65f03c0); /* ret */
}

static void call(gen *g) {
    put(g, 0xd63f0000 | WORK << 5); /* blr */
}

static void branch(gen *g, gen_branch kind) {
    static const uint32_t opcodes[] = {[GEN_ALWAYS] = 0x14000000,
                                       [GEN_IF_ZERO] = 0xb4000000 | WORK,
                                       [GEN_UNLESS_ZERO] = 0xb5000000 | WORK,
                                       [GEN_CALL] = 0x94000000};
    put(g, opcodes[kind]);
}

static void aim(uint8_t *end, gen_branch kind, int32_t distance) {
    uint32_t words = (uint32_t)(distance / 4 + 1);
    bool conditional = kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO;
    gen_or32(end - 4, conditional ? (words & 0x7ffff) << 5 : words & 0x3ffffff);
}

static void jump_target(gen *g) {
    hint(g, BTI_J);
}

static void nop(gen *g) {
    hint(g, NOP);
}

static void trap(gen *g) {
    put(g, 0); /* udf 0 */
}

const gen_cpu gen_aarch64 = {
    .arch = JU_ARCH_AARCH64,
    .word_size = 8,
    .sp = JU_A64_SP,
    .result = JU_A64_X0,
    .landing = {JU_A64_X0, JU_A64_X0 + 1},
    .arguments = (const ju_reg[]){JU_A64_X0, JU_A64_X0 + 1, JU_A64_X0 + 2, JU_A64_X0 + 3},
    .work = WORK,
    .second = SECOND,
    .saved = saved,
    .saved_count = sizeof saved / sizeof saved[0],
    .saved_float = saved_float,
    .float_count = 8,
    .enter = enter,
    .leave = leave,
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
    .divide_by_zero = NULL,
};
