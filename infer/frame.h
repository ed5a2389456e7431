/* What is known of a function's frame before one instruction, and how instructions change it.
 *
 * The analysis follows three kinds of value through registers: those that the caller needs back,
 * addresses on the stack, and constants, which can become a frame's size. It assumes that code
 * reaches the slots where it has saved registers only through addresses that are followed. */
#ifndef JU_INFER_FRAME_H
#define JU_INFER_FRAME_H

#include "infer/instruction.h"

#include <stddef.h>
#include <string.h>

/* A value is its origin plus an offset. Each origin from FIRST_UNKNOWN_SP up stands for the value
 * that sp got at one place in the code, such as an alloca, whose distance from the CFA varies. */
enum {
    ORIGIN_NONE,
    ORIGIN_CALLER, /* the offset is the number of the caller's register */
    ORIGIN_ZERO,
    ORIGIN_CFA,
    FIRST_UNKNOWN_SP
};

typedef struct value {
    uint32_t origin;
    int32_t offset;
} value;

enum { MOST_PRESERVED = 21 };

typedef struct frame {
    register_mask known;  /* the registers that `values` holds; sp is always one */
    register_mask intact; /* preserved registers that have the caller's value */
    register_mask saved;  /* those whose value is at the address in `slots` */
    register_mask
        reloaded;        /* the saved ones that were loaded again, so their slots may be reused */
    int32_t lowest_slot; /* no slot has an offset outside these two */
    int32_t highest_slot;
    value cfa_slot;     /* where an address relative to the CFA is stored, if anywhere */
    int32_t cfa_stored; /* the offset of that address */
    uint32_t function;  /* the number of the function whose frame this is */
    uint32_t lender;    /* the call of a subroutine that runs in this frame, or 0 */
    bool is_signed;
    uint8_t signing_key;
    value slots[MOST_PRESERVED];
    value values[MOST_REGISTERS]; /* last, so that a CPU with fewer registers stores less */
} frame;

/* What an operation on a frame has changed. */
enum { CHANGED_VALUES = 1, CHANGED_RULES = 2 | CHANGED_VALUES };

static inline size_t frame_size(const instruction_set *cpu) {
    return offsetof(frame, values) + cpu->register_count * sizeof(value);
}

static inline bool same_value(value a, value b) {
    return a.origin == b.origin && a.offset == b.offset;
}

/* The bound keeps sums of two offsets, and the rules made from them, within 32 bits. */
static inline value offset_by(value from, int64_t distance) {
    enum { FARTHEST = 1 << 30 };
    int64_t offset = from.offset + distance;
    if (distance && (from.origin < ORIGIN_ZERO || offset <= -FARTHEST || offset >= FARTHEST))
        return (value){ORIGIN_NONE, 0};
    return (value){from.origin, (int32_t)offset};
}

static inline value value_of(const frame *in, unsigned reg) {
    if (in->known >> reg & 1)
        return in->values[reg];
    return (value){in->intact >> reg & 1 ? ORIGIN_CALLER : ORIGIN_NONE, (int32_t)reg};
}

static inline value slot_of(const instruction_set *cpu, const frame *in, unsigned reg) {
    return in->slots[reg - cpu->first_preserved];
}

/* The preserved registers that are neither in place nor on the stack. */
static inline register_mask displaced(const instruction_set *cpu, const frame *in) {
    return cpu->preserved & ~(in->intact | in->saved);
}

/* Whether the rules may rest on registers other than sp and the frame pointer. */
static inline bool needs_other_registers(const instruction_set *cpu, const frame *in) {
    return displaced(cpu, in) || in->values[cpu->sp].origin != ORIGIN_CFA;
}

static inline bool may_reach_slots(const frame *in, value address, unsigned width) {
    return address.origin >= ORIGIN_CFA && address.offset + (int32_t)width > in->lowest_slot &&
           address.offset - WORD < in->highest_slot;
}

/* The first of the registers `among` that holds `wanted`, or NO_REGISTER. */
unsigned ju_find_value(const frame *in, register_mask among, value wanted);

/* The frame at the start of a function, and whether a frame is like that. */
void ju_frame_at_entry(const instruction_set *cpu, frame *result);
bool ju_frame_is_empty(const instruction_set *cpu, const frame *in);

/* Notes that the caller's `reg` is stored at `address`. */
void ju_frame_save(const instruction_set *cpu, frame *in, unsigned reg, value address);

/* Forgets all that another way into the same frame could have changed. */
void ju_frame_generalize(const instruction_set *cpu, frame *in);

/* These return what they have changed. `unknown_sp` is the origin that sp gets if it is lost. */
unsigned ju_frame_clobber(const instruction_set *cpu, frame *in, register_mask registers,
                          uint32_t unknown_sp);
unsigned ju_frame_set(const instruction_set *cpu, frame *in, unsigned reg, value to,
                      uint32_t unknown_sp);
unsigned ju_frame_execute(const instruction_set *cpu, frame *in, const instruction *next,
                          uint32_t unknown_sp);

/* A callee may overwrite `registers`, and everything below sp. */
unsigned ju_frame_call(const instruction_set *cpu, frame *in, register_mask registers);

/* Keeps what is true of `other` too. Returns whether anything was forgotten. */
bool ju_frame_merge(const instruction_set *cpu, frame *in, const frame *other, uint32_t unknown_sp);

/* The registers that both frames have in place or on the stack, but nowhere in common. */
register_mask ju_frames_disagree(const instruction_set *cpu, const frame *a, const frame *b);

#endif
