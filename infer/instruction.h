/* What an instruction does to the frame, in terms that are the same for every CPU. */
#ifndef JU_INFER_INSTRUCTION_H
#define JU_INFER_INSTRUCTION_H

#include "jitunwind/arch.h"

/* Registers below 32 have their DWARF numbers, and AArch64's d8 to d15 follow. */
enum {
    FIRST_VECTOR_REGISTER = 32,
    MOST_REGISTERS = 40,
    PC_REGISTER = 62, /* as a base, with `value` counted from the start of the instruction */
    NO_REGISTER = 63, /* also stands for any register that cannot matter to a frame */
    WORD = 8
};

typedef uint64_t register_mask;
#define REGISTER_BIT(reg) ((register_mask)1 << (reg))

/* `first`, `second`, `base`, `value`, `width` and `step` are the fields of an instruction. */
typedef enum operation {
    OP_INVALID,
    OP_OTHER,
    OP_NOP,
    OP_BRANCH_TARGET, /* endbr64 and bti */
    OP_UNUSUAL,       /* valid, but far likelier to be data than generated code */
    OP_ADD,           /* first = base + value */
    OP_ADD_REGISTER,  /* first = base + second * value */
    OP_CONSTANT,      /* first = value */
    OP_INSERT,        /* the 16 bits of first from bit `step` up = value */
    OP_COMPARE,       /* first with second */
    /* These two move `width` bytes for first, and as many for second if it is a pair, at base +
     * value. Then `updated` = base + step. */
    OP_LOAD,
    OP_STORE,
    OP_SIGN, /* the return address, with the ju_signing_key in value */
    OP_AUTHENTICATE,
    OP_STRIP_SIGNATURE,
    /* The rest transfer control. A direct target is at PC_REGISTER + value. */
    OP_BRANCH, /* on the condition in `step` */
    OP_JUMP,
    OP_INDIRECT_JUMP,
    OP_CALL,
    OP_INDIRECT_CALL,
    OP_RETURN, /* to the address in first, or else on the stack with `step` more bytes to pop */
    OP_TRAP
} operation;

typedef enum condition { IF_OTHER, IF_EQUAL, IF_NOT_EQUAL } condition;

typedef struct instruction {
    register_mask writes; /* those that the operation does not describe get unknown values */
    int32_t value;
    int32_t step;
    uint8_t operation;
    uint8_t length;
    uint8_t first;
    uint8_t second;
    uint8_t base;
    uint8_t updated;
    uint8_t width; /* not 0 if base + value is read or written, whatever the operation */
    bool is_pair : 1;
    bool authenticates : 1; /* a return that checks the address's signature first */
} instruction;

typedef struct instruction_set {
    ju_arch arch;
    /* Decodes the instruction at `bytes` and returns its length. What is none has OP_INVALID, and
     * the length `alignment`. */
    unsigned (*decode)(const uint8_t *bytes, size_t available, instruction *result);
    uint8_t alignment;
    uint8_t register_count;
    uint8_t sp;
    uint8_t fp;
    uint8_t return_column;
    uint8_t result; /* which also brings an exception to its handler */
    bool result_is_argument;
    uint8_t first_preserved;
    uint8_t return_address_size; /* that a call pushes; 0 where there is a link register */
    uint8_t red_zone;
    register_mask preserved; /* what the caller needs back, including the return column */
    register_mask call_clobbers;
} instruction_set;

extern const instruction_set ju_x86_64_instructions, ju_aarch64_instructions;

static inline instruction plain_instruction(operation kind, size_t length) {
    return (instruction){.operation = (uint8_t)kind,
                         .length = (uint8_t)length,
                         .first = NO_REGISTER,
                         .second = NO_REGISTER,
                         .base = NO_REGISTER,
                         .updated = NO_REGISTER};
}

/* Whether a subroutine that starts with this instruction moves its return address out of the way.
 */
static inline bool takes_return_address(const instruction_set *cpu, const instruction *first) {
    if (cpu->return_address_size)
        return first->base == cpu->sp && first->value == 0 &&
               (first->operation == OP_STORE || (first->operation == OP_LOAD && first->step));
    if (first->operation == OP_ADD)
        return first->base == cpu->return_column;
    return first->operation == OP_STORE && first->first == cpu->return_column && !first->step &&
           first->value >= 0 && first->base == cpu->sp;
}

static inline ju_reg dwarf_number(unsigned reg) {
    return reg < FIRST_VECTOR_REGISTER ? reg : reg - FIRST_VECTOR_REGISTER + JU_A64_V0 + 8;
}

/* Removes the lowest register from a mask that is not empty, and returns it. */
static inline unsigned take_register(register_mask *mask) {
    unsigned reg = (unsigned)__builtin_ctzll(*mask);
    *mask &= *mask - 1;
    return reg;
}

#endif
