/* ppc64le, ELFv2. The code has no TOC and lets its callees change r2, as a function that is called
 * through a pointer may. */
#include "tests/support/gen_cpu.h"

/* A function that is called through a pointer finds its TOC from r12. */
enum { WORK = 12, SECOND = 11, FAR_OFFSET = 10, R3 = 3, RETURN_ADDRESS_SLOT = 16 };
enum { ADDI = 14, ADDIS = 15, ORI = 24, ORIS = 25, LFD = 50, STFD = 54, LD = 58, STD = 62 };
enum { INDEXED = 31, ADD = 266 << 1, STDUX = 181 << 1 };

static const ju_reg saved[] = {14, 15, 16, 17, 18, 19, 20, 21, 22,
                               23, 24, 25, 26, 27, 28, 29, 30, JU_PPC_FP};

static ju_reg saved_float(unsigned index) {
    return JU_PPC_F0 + 14 + index;
}

static void put(gen *g, uint32_t opcode, ju_reg first, ju_reg second, int64_t rest) {
    gen_put(g, opcode << 26 | first << 21 | second << 16 | (uint16_t)rest, 4);
}

static void constant(gen *g, ju_reg to, int64_t value) {
    if (value == (int32_t)value) {
        put(g, ADDIS, to, 0, value >> 16);
    } else {
        put(g, ADDIS, to, 0, value >> 48);
        put(g, ORI, to, to, value >> 32);
        put(g, 30, to, to, 0x07c6); /* sldi 32 */
        put(g, ORIS, to, to, value >> 16);
    }
    put(g, ORI, to, to, value);
}

static void add_plainly(gen *g, ju_reg to, ju_reg from, int32_t amount) {
    if (amount == (int16_t)amount) {
        put(g, ADDI, to, from, amount);
    } else {
        constant(g, FAR_OFFSET, amount);
        put(g, INDEXED, to, from, FAR_OFFSET << 11 | ADD);
    }
}

static void with_memory(gen *g, uint32_t opcode, ju_reg reg, ju_reg base, int32_t offset) {
    if (offset != (int16_t)offset || offset % 4 != 0) {
        add_plainly(g, FAR_OFFSET, base, offset);
        base = FAR_OFFSET;
        offset = 0;
    }
    put(g, opcode, reg % 32, base, offset);
}

static void load(gen *g, ju_reg to, ju_reg base, int32_t offset) {
    with_memory(g, to >= JU_PPC_F0 ? LFD : LD, to, base, offset);
}

static void store(gen *g, ju_reg from, ju_reg base, int32_t offset) {
    with_memory(g, from >= JU_PPC_F0 ? STFD : STD, from, base, offset);
}

/* The word at sp is always the caller's sp. */
static void move_stack(gen *g, ju_reg back_chain, int32_t amount) {
    constant(g, FAR_OFFSET, amount);
    put(g, INDEXED, back_chain, JU_PPC_SP, FAR_OFFSET << 11 | STDUX);
}

static void add(gen *g, ju_reg to, ju_reg from, int32_t amount) {
    if (to == JU_PPC_SP) {
        load(g, JU_PPC_R0, JU_PPC_SP, 0);
        move_stack(g, JU_PPC_R0, amount);
    } else {
        add_plainly(g, to, from, amount);
    }
}

/* The frame pointer's slot is the last. */
static int32_t frame_size(const gen *g, int32_t locals) {
    return locals + gen_save_area(g) + 16;
}

static void enter(gen *g, int32_t locals) {
    int32_t size = frame_size(g, locals);
    gen_put(g, 0x7c0802a6, 4); /* mflr r0 */
    store(g, JU_PPC_R0, JU_PPC_SP, RETURN_ADDRESS_SLOT);
    ju_emit_save(g->builder, g->size, JU_PPC_LR, RETURN_ADDRESS_SLOT);
    move_stack(g, JU_PPC_SP, -size);
    ju_emit_adjust_stack(g->builder, g->size, -size);
    if (g->frame.frame_pointer) {
        gen_save_register(g, JU_PPC_FP, size - 8);
        add(g, JU_PPC_FP, JU_PPC_SP, 0);
        ju_emit_set_frame_pointer(g->builder, g->size, JU_PPC_FP, 0);
    }
    gen_save_registers(g, locals);
}

static void leave(gen *g, int32_t locals) {
    int32_t size = frame_size(g, locals);
    gen_restore_registers(g, locals);
    if (g->frame.frame_pointer)
        gen_restore_register(g, JU_PPC_FP, size - 8);
    add_plainly(g, JU_PPC_SP, JU_PPC_SP, size);
    ju_emit_adjust_stack(g->builder, g->size, size);
    load(g, JU_PPC_R0, JU_PPC_SP, RETURN_ADDRESS_SLOT);
    gen_put(g, 0x7c0803a6, 4); /* mtlr r0 */
    ju_emit_restore(g->builder, g->size, JU_PPC_LR);
    gen_put(g, 0x4e800020, 4); /* blr */
}

static void call(gen *g) {
    gen_put(g, 0x7d8903a6, 4); /* mtctr r12 */
    gen_put(g, 0x4e800421, 4); /* bctrl */
}

static void branch(gen *g, gen_branch kind) {
    static const uint32_t opcodes[] = {[GEN_ALWAYS] = 0x48000000,
                                       [GEN_IF_ZERO] = 0x41820000,
                                       [GEN_UNLESS_ZERO] = 0x40820000,
                                       [GEN_CALL] = 0x48000001};
    if (kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO)
        gen_put(g, 0x2c2c0000, 4); /* cmpdi r12, 0 */
    gen_put(g, opcodes[kind], 4);
}

static void aim(uint8_t *end, gen_branch kind, int32_t distance) {
    bool conditional = kind == GEN_IF_ZERO || kind == GEN_UNLESS_ZERO;
    gen_or32(end - 4, (uint32_t)(distance + 4) & (conditional ? 0xfffc : 0x3fffffc));
}

static void nop(gen *g) {
    put(g, ORI, 0, 0, 0);
}

static void trap(gen *g) {
    gen_put(g, 0, 4);
}

const gen_cpu gen_ppc64le = {
    .arch = JU_ARCH_PPC64LE,
    .word_size = 8,
    .call_area = 96, /* the header, and room for a variadic callee to store its arguments */
    .sp = JU_PPC_SP,
    .result = R3,
    .landing = {R3, R3 + 1},
    .arguments = (const ju_reg[]){R3, R3 + 1, R3 + 2, R3 + 3},
    .work = WORK,
    .second = SECOND,
    .saved = saved,
    .saved_count = sizeof saved / sizeof saved[0],
    .saved_float = saved_float,
    .float_count = 18,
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
