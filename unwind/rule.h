/* A row of CFI boiled down to what nearly every frame needs, so that it can be cached and applied
 * without interpreting anything. */
#ifndef JU_UNWIND_RULE_H
#define JU_UNWIND_RULE_H

#include "arch/cpu.h"
#include "jitunwind/decode.h"

enum {
    JU_STEP_KIND_MASK = 3,        /* a ju_frame_kind, up to JU_FRAME_NATIVE */
    JU_STEP_OUTERMOST = 1 << 2,   /* there is no caller */
    JU_STEP_GENERAL = 1 << 3,     /* the offsets are not enough: interpret the row */
    JU_STEP_SIGRETURN = 1 << 4,   /* the caller is in a ucontext_t at sp + cfa_offset */
    JU_STEP_SIGNAL = 1 << 5,      /* the caller's pc is exact */
    JU_STEP_NEEDS_MORE = 1 << 6,  /* pc, sp and the frame pointer are not enough to step */
    JU_STEP_UNLOADABLE = 1 << 7,  /* from a module that dlclose may remove */
    JU_STEP_DISPATCHED = 1 << 8,  /* has our personality */
    JU_STEP_PERSONALITY = 1 << 9, /* has another */
    JU_STEP_VALUES = 1 << 10,     /* its function has value locations */
    JU_STEP_ARGS_SIZE = 1 << 11,
    /* What the clauses of a JU_STEP_DISPATCHED frame in this process do. */
    JU_STEP_MAY_CATCH = 1 << 12,
    JU_STEP_CLEANS_UP = 1 << 13,
    JU_STEP_IN_PAD = 1 << 14,
    JU_STEP_RELOADS = 1 << 15 /* its next instruction is cpu->reload */
};

enum { JU_MOST_SAVES = 26 };

/* The offsets but the first count from the CFA. */
typedef struct ju_step_rule {
    int32_t cfa_offset;
    int32_t return_offset;
    int32_t fp_offset; /* the same as return_offset if the frame pointer is not saved */
    uint8_t cfa_register;
    uint8_t save_count;
    uint16_t flags;
} ju_step_rule;

/* What a walk needs besides, if it follows every register. */
typedef struct ju_full_rule {
    int32_t lowest_save; /* these two bound the saves' offsets */
    int32_t highest_save;
    /* The clauses that apply, if they are all in one group of the index; else the mask is 0. */
    uint32_t clause_group;
    uint32_t unused;
    uint64_t clause_mask;
    int32_t saves[JU_MOST_SAVES]; /* offset * 256 + register */
} ju_full_rule;

/* Adds to `rule->flags` and sets the rest, and the saves of `full`. */
void ju_compact_row(const ju_cpu *cpu, const ju_fde *fde, const ju_row *row, ju_step_rule *rule,
                    ju_full_rule *full);

#endif
