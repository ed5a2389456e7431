/* A row of CFI reduced to the few offsets that nearly every frame needs, so that it can be cached
 * and applied without interpreting anything. */
#ifndef JU_UNWIND_RULE_H
#define JU_UNWIND_RULE_H

#include "arch/cpu.h"
#include "jitunwind/decode.h"

enum {
    JU_STEP_KIND_MASK = 3,       /* a ju_frame_kind, up to JU_FRAME_NATIVE */
    JU_STEP_OUTERMOST = 1 << 2,  /* there is no caller */
    JU_STEP_GENERAL = 1 << 3,    /* the offsets are not enough, so the row must be interpreted */
    JU_STEP_SIGRETURN = 1 << 4,  /* the caller is in a ucontext_t at sp + cfa_offset */
    JU_STEP_SIGNAL = 1 << 5,     /* the caller was interrupted, so its pc is exact */
    JU_STEP_NEEDS_WALK = 1 << 6, /* a loop that follows only pc, sp and fp cannot pass the frame */
    JU_STEP_VALUES = 1 << 7,     /* its function has value locations */
    JU_STEP_ARGS_SIZE = 1 << 8,  /* the frame has pushed arguments that a handler must pop */
    JU_STEP_RELOADS = 1 << 9,    /* its next instruction is cpu->reload */
    /* The frame has a personality routine, and ju_annotate_rule has not been called for it. */
    JU_STEP_UNEXAMINED = 1 << 10,
    /* This bit and those above it belong to the caller of ju_annotate_rule. */
    JU_STEP_FIRST_MARK = 1 << 11
};

enum { JU_MOST_SAVES = 26 };

/* What a backtrace needs. The last two offsets count from the CFA. */
typedef struct ju_step_rule {
    int32_t cfa_offset;
    int32_t return_offset;
    int32_t fp_offset; /* the same as return_offset if the frame pointer is not saved */
    uint8_t cfa_register;
    uint8_t save_count;
    uint16_t flags;
} ju_step_rule;

/* A ju_step_rule as it applies to one frame. */
typedef struct ju_frame_places {
    uintptr_t cfa;
    uintptr_t pc; /* where the return address is */
    uintptr_t fp; /* where the frame pointer is, or `pc` if it is not saved */
} ju_frame_places;

JU_INLINE ju_frame_places ju_places_by_rule(const ju_step_rule *rule, uintptr_t cfa) {
    return (ju_frame_places){cfa, cfa + (uintptr_t)rule->return_offset,
                             cfa + (uintptr_t)rule->fp_offset};
}

/* What a walk needs besides, if it follows every register. */
typedef struct ju_full_rule {
    uint64_t annotation[4]; /* the data that ju_annotate_rule was given */
    /* The offsets of the saves, and of the return address, lie between these two. */
    int32_t lowest_save;
    int32_t highest_save;
    int32_t saves[JU_MOST_SAVES]; /* offset * 256 + register */
} ju_full_rule;

/* What a personality routine needs to know about a frame's code. */
typedef struct ju_handler_data {
    uint64_t code_start;
    ju_encoded_pointer personality;
    ju_encoded_pointer lsda;
} ju_handler_data;

JU_INLINE ju_reg ju_saved_register(int32_t save) {
    return (uint8_t)save;
}

JU_INLINE int32_t ju_save_offset(int32_t save) {
    return save >> 8;
}

/* Adds to `rule->flags`, and sets the rest of `rule` and the saves of `full`. */
void ju_reduce_row(const ju_cpu *cpu, const ju_fde *fde, const ju_row *row, ju_step_rule *rule,
                   ju_full_rule *full);

/* Turns a rule back into a row, of which only the registers' rules are set. The rule must not have
 * JU_STEP_GENERAL. */
void ju_expand_rule(const ju_cpu *cpu, const ju_step_rule *rule, const ju_full_rule *full,
                    ju_row *row);

#endif
