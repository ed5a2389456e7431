/* What the assembler needs from a CPU. Registers go by their DWARF numbers. */
#ifndef JU_TESTS_SUPPORT_GEN_CPU_H
#define JU_TESTS_SUPPORT_GEN_CPU_H

#include "tests/support/gen.h"

typedef enum gen_branch { GEN_ALWAYS, GEN_IF_ZERO, GEN_UNLESS_ZERO, GEN_CALL } gen_branch;

typedef struct gen_cpu {
    ju_arch arch;
    unsigned word_size;
    unsigned call_area; /* bytes at sp that belong to callees: linkage, outgoing arguments */
    ju_reg sp;
    ju_reg result;
    ju_reg landing[2];
    const ju_reg *arguments; /* only the first may be `result`; NULL if they are on the stack */
    ju_reg work;   /* every value passes through it; not an argument, result or landing register */
    ju_reg second; /* holds the address of a store; neither `work` nor `result` */
    const ju_reg *saved; /* the frame pointer comes last */
    unsigned saved_count;
    ju_reg (*saved_float)(unsigned index);
    unsigned float_count;

    /* Build and take down g->frame, with `locals` bytes (a multiple of 16) at an aligned sp, and
     * describe each step. `leave` returns, and keeps `result`. */
    void (*enter)(gen *g, int32_t locals);
    void (*leave)(gen *g, int32_t locals);
    /* From sp to the incoming arguments, if they are on the stack. */
    int32_t (*frame_size)(const gen *g, int32_t locals);

    void (*call)(gen *g); /* to `work` */

    /* Only the last instruction of `add` writes `to`. `load` and `store` take saved floats too, and
     * are one instruction at offset 0. */
    void (*constant)(gen *g, ju_reg to, int64_t value);
    void (*add)(gen *g, ju_reg to, ju_reg from, int32_t amount);
    void (*load)(gen *g, ju_reg to, ju_reg base, int32_t offset);
    void (*store)(gen *g, ju_reg from, ju_reg base, int32_t offset);

    /* A branch on `work`, and aiming the one that ends at `end` at `distance` bytes from there. */
    void (*branch)(gen *g, gen_branch kind);
    void (*aim)(uint8_t *end, gen_branch kind, int32_t distance);

    void (*jump_target)(gen *g); /* what an indirect jump must land on, or NULL */
    void (*nop)(gen *g);
    void (*trap)(gen *g);
    size_t (*divide_by_zero)(gen *g); /* NULL where it does not trap */
} gen_cpu;

extern const gen_cpu gen_x86_64, gen_aarch64, gen_i386, gen_ppc64le, gen_riscv64;

/* The low `size` bytes of `value`, least significant first. */
void gen_put(gen *g, uint64_t value, unsigned size);
void gen_or32(uint8_t *at, uint32_t bits);

/* Adds to sp and describes it. */
void gen_adjust_stack(gen *g, int32_t delta);

/* Store a register at sp + `offset`, or reload it, and describe it. */
void gen_save_register(gen *g, ju_reg reg, int32_t offset);
void gen_restore_register(gen *g, ju_reg reg, int32_t offset);

/* For CPUs without a push: store the frame's saved registers from sp + `offset` up, or reload them,
 * and describe it. They take gen_save_area bytes, a multiple of 16. */
int32_t gen_save_area(const gen *g);
void gen_save_registers(gen *g, int32_t offset);
void gen_restore_registers(gen *g, int32_t offset);

/* Prints the message and aborts unless `condition` holds. */
void gen_require(bool condition, const char *message);

#endif
