/* The few instructions that help to guess the caller of a frame without rules: calls, and on x86
 * the plainest prologues and epilogues. This is no decoder, and it says so when it cannot tell. */
#ifndef JU_ARCH_INSTRUCTIONS_H
#define JU_ARCH_INSTRUCTIONS_H

#include "arch/cpu.h"

enum { JU_LONGEST_CALL = 8, JU_CODE_SAMPLE = 32 };

/* Where a call or a jump goes. Both are 0 if that depends on a register. */
typedef struct ju_branch {
    uint64_t target;
    uint64_t target_slot; /* the address of a pointer to the target */
} ju_branch;

/* Whether `bytes`, which end at `pc`, end in a call. */
bool ju_ends_in_call(const ju_cpu *cpu, const uint8_t bytes[JU_LONGEST_CALL], uint64_t pc,
                     ju_branch *call);

/* The rest is for CPUs whose calls push the return address. `code` was copied from `address`. */

/* The slot that a PLT stub at `address` jumps through, or 0. */
uint64_t ju_slot_of_stub(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE], uint64_t address);

/* Where a frame keeps its return address, and its caller's frame pointer, as offsets from sp. */
typedef struct ju_frame_depth {
    uint32_t return_at;
    uint32_t fp_at; /* the same as `return_at` if it is still in its register */
} ju_frame_depth;

/* From the code at an interrupted pc alone: the start of a prologue, or a straight way out. */
bool ju_depth_from_next_code(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE],
                             ju_frame_depth *depth);

/* From the pushes with which a function begins, once it has run `distance` bytes. False if it has
 * set up a frame pointer, after which its sp may be anywhere. */
bool ju_depth_from_prologue(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE],
                            uint64_t distance, ju_frame_depth *depth);

#endif
