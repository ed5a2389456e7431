/* CPUs and their registers. Registers go by their DWARF numbers everywhere. */
#ifndef JITUNWIND_ARCH_H
#define JITUNWIND_ARCH_H

#include "status.h"

JU_BEGIN_DECLS

typedef enum ju_arch {
    JU_ARCH_HOST = 0,
    JU_ARCH_X86_64,
    JU_ARCH_AARCH64,
    JU_ARCH_I386,
    JU_ARCH_PPC64LE,
    JU_ARCH_RISCV64
} ju_arch;

/* Register numbers are below this. No ABI preserves a higher one across calls. */
#define JU_MAX_REGISTERS 128

typedef unsigned ju_reg;

/* Where only the first of a bank is named, add to it: JU_A64_X0 + 19, JU_X64_XMM0 + 6. */
enum {
    JU_X64_RAX = 0,
    JU_X64_RDX,
    JU_X64_RCX,
    JU_X64_RBX,
    JU_X64_RSI,
    JU_X64_RDI,
    JU_X64_RBP,
    JU_X64_RSP,
    JU_X64_R8,
    JU_X64_R9,
    JU_X64_R10,
    JU_X64_R11,
    JU_X64_R12,
    JU_X64_R13,
    JU_X64_R14,
    JU_X64_R15,
    JU_X64_RIP,
    JU_X64_XMM0,
};
enum {
    JU_X86_EAX = 0,
    JU_X86_ECX,
    JU_X86_EDX,
    JU_X86_EBX,
    JU_X86_ESP,
    JU_X86_EBP,
    JU_X86_ESI,
    JU_X86_EDI,
    JU_X86_EIP,
    JU_X86_XMM0 = 21,
};
enum { JU_A64_X0 = 0, JU_A64_FP = 29, JU_A64_LR = 30, JU_A64_SP = 31, JU_A64_V0 = 64 };
enum {
    JU_PPC_R0 = 0,
    JU_PPC_SP = 1,
    JU_PPC_TOC = 2,
    JU_PPC_FP = 31,
    JU_PPC_F0 = 32,
    JU_PPC_LR = 65,
    JU_PPC_CTR = 66,
    JU_PPC_CR0 = 68, /* each field's value is a whole CR, of which only that field counts */
    JU_PPC_V0 = 77,
    JU_PPC_V20_HIGH = 116, /* the upper halves of v20 to v31, which follow their rules */
};
enum { JU_RV_X0 = 0, JU_RV_RA = 1, JU_RV_SP = 2, JU_RV_FP = 8, JU_RV_F0 = 32 };

/* A vector register is represented by its low 64 bits. */
typedef struct ju_registers {
    uint64_t pc;
    uint64_t value[JU_MAX_REGISTERS];
} ju_registers;

/* A code address, and how to read it. A return address belongs to the instruction before it, which
 * may be in another function or try block; an exact pc, from a signal say, belongs to itself. */
typedef struct ju_pc {
    uintptr_t address;
    bool is_return;
} ju_pc;

/* The pc of an instruction itself. Threads: any. Signals: safe. */
static inline ju_pc ju_exact_pc(const void *address) {
    ju_pc pc = {(uintptr_t)address, false};
    return pc;
}

/* The pc of a return address. Threads: any. Signals: safe. */
static inline ju_pc ju_return_pc(const void *address) {
    ju_pc pc = {(uintptr_t)address, true};
    return pc;
}

/* What JU_ARCH_HOST stands for. Threads: any. Signals: safe. */
JU_API ju_arch ju_host_arch(void);

/* A constant such as "rbp", or NULL if the CPU has no such register. Threads: any. Signals: safe.
 */
JU_API const char *ju_register_name(ju_arch arch, ju_reg reg);

/* The integer register that instructions encode as `number`, which is what assemblers call its id.
 * On x86-64 that is not its DWARF number: rbp is 5 in instructions and 6 here. JU_MAX_REGISTERS,
 * which a builder refuses, if there is none. Threads: any. Signals: safe. */
JU_API ju_reg ju_hardware_register(ju_arch arch, unsigned number);

JU_END_DECLS
#endif
