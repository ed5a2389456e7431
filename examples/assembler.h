/* Just enough of an assembler for the examples, for x86-64 and AArch64. It stands in for your own:
 * it writes instructions, and leaves describing them to its callers. Registers go by their DWARF
 * numbers, and each instruction's function returns the offset just after it, as ju_emit_* wants. */
#ifndef EXAMPLES_ASSEMBLER_H
#define EXAMPLES_ASSEMBLER_H

#include <jitunwind/arch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CODE_SPACE = 1 << 16 };

typedef struct assembler {
    bool is_x86;        /* otherwise calls leave the return address in JU_A64_LR */
    int pushed_by_call; /* with a function's own frame, this must make a multiple of 16 bytes */
    ju_reg sp, result;  /* a catch gets its exception in `result` too */
    ju_reg argument[3];
    ju_reg scratch;
    uint8_t *code, *limit; /* the function being written, and the end of the executable memory */
    size_t size;           /* of that function so far */
} assembler;

static inline void asm_require(bool condition, const char *problem) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", problem);
    exit(1);
}

static inline assembler asm_open(void) {
    static const assembler x86 = {.is_x86 = true,
                                  .pushed_by_call = 8,
                                  .sp = JU_X64_RSP,
                                  .result = JU_X64_RAX,
                                  .argument = {JU_X64_RDI, JU_X64_RSI, JU_X64_RDX},
                                  .scratch = JU_X64_RCX};
    static const assembler arm = {
        .sp = JU_A64_SP, .result = 0, .argument = {0, 1, 2}, .scratch = 9};
    asm_require(ju_host_arch() == JU_ARCH_X86_64 || ju_host_arch() == JU_ARCH_AARCH64,
                "The examples write machine code for x86-64 and AArch64 only.");
    assembler a = ju_host_arch() == JU_ARCH_X86_64 ? x86 : arm;
    a.code = mmap(NULL, CODE_SPACE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                  -1, 0);
    asm_require(a.code != MAP_FAILED, "cannot map executable memory");
    a.limit = a.code + CODE_SPACE;
    a.code += 16; /* clang's -fsanitize=function reads the bytes before a function. */
    return a;
}

/* Makes the function ready to run and returns it. The next one starts after it. */
static inline void *asm_finish(assembler *a, size_t *size) {
    char *code = (char *)a->code;
    __builtin___clear_cache(code, code + a->size);
    *size = a->size;
    a->code += (a->size + 15) / 16 * 16;
    a->size = 0;
    return code;
}

/* Writes the low `size` bytes of `bits`, lowest first. */
static inline size_t asm_put(assembler *a, uint64_t bits, size_t size) {
    asm_require(a->code + a->size + size <= a->limit, "too much code");
    memcpy(a->code + a->size, &bits, size);
    return a->size += size;
}

/* x86 instructions number the first eight registers in another order than DWARF does. */
static inline uint32_t x86_number(ju_reg reg) {
    return (const uint8_t[]){0, 2, 1, 3, 6, 7, 5, 4}[reg];
}

static inline size_t x86_with_address(assembler *a, uint32_t opcode, ju_reg reg, ju_reg base,
                                      int offset) {
    asm_put(a, 0x20840048 | opcode << 8 | x86_number(reg) << 19 | x86_number(base) << 24, 4);
    return asm_put(a, (uint32_t)offset, 4);
}

/* to = from + amount, which is below 4096 either way. */
static inline size_t asm_add(assembler *a, ju_reg to, ju_reg from, int amount) {
    if (a->is_x86)
        return x86_with_address(a, 0x8d, to, from, amount); /* lea */
    return asm_put(a, (amount < 0 ? 0xd1000000 : 0x91000000) | abs(amount) << 10 | from << 5 | to,
                   4);
}

/* These move the word at base + offset, where the offset is a multiple of 8 and not negative. */
static inline size_t asm_load(assembler *a, ju_reg to, ju_reg base, int offset) {
    return a->is_x86 ? x86_with_address(a, 0x8b, to, base, offset)
                     : asm_put(a, 0xf9400000 | offset / 8 << 10 | base << 5 | to, 4);
}

static inline size_t asm_store(assembler *a, ju_reg from, ju_reg base, int offset) {
    return a->is_x86 ? x86_with_address(a, 0x89, from, base, offset)
                     : asm_put(a, 0xf9000000 | offset / 8 << 10 | base << 5 | from, 4);
}

static inline size_t asm_constant(assembler *a, ju_reg to, const void *pointer) {
    uint64_t value = (uintptr_t)pointer;
    if (a->is_x86) {
        asm_put(a, 0xb848 | x86_number(to) << 8, 2); /* movabs */
        return asm_put(a, value, 8);
    }
    for (unsigned part = 0; part < 4; part++, value >>= 16) /* movz, then movk */
        asm_put(a, (part ? 0xf2800000 : 0xd2800000) | part << 21 | (value & 0xffff) << 5 | to, 4);
    return a->size;
}

static inline size_t asm_call(assembler *a, const void *function) {
    asm_constant(a, a->scratch, function);
    return a->is_x86 ? asm_put(a, 0xd0ff | x86_number(a->scratch) << 8, 2)
                     : asm_put(a, 0xd63f0000 | a->scratch << 5, 4);
}

static inline size_t asm_return(assembler *a) {
    return a->is_x86 ? asm_put(a, 0xc3, 1) : asm_put(a, 0xd65f03c0, 4);
}

/* These three go forward, to the place where their result is given to asm_bind. */
static inline size_t asm_call_forward(assembler *a) {
    return a->is_x86 ? asm_put(a, 0xe8, 5) : asm_put(a, 0x94000000, 4);
}

static inline size_t asm_jump(assembler *a) {
    return a->is_x86 ? asm_put(a, 0xe9, 5) : asm_put(a, 0x14000000, 4);
}

static inline size_t asm_jump_if_zero(assembler *a, ju_reg reg) {
    if (!a->is_x86)
        return asm_put(a, 0xb4000000 | reg, 4);
    asm_put(a, 0xc08548 | x86_number(reg) << 19 | x86_number(reg) << 16, 3); /* test */
    return asm_put(a, 0x840f, 6);
}

static inline size_t asm_bind(assembler *a, size_t branch) {
    uint32_t word;
    uint32_t distance = (uint32_t)(a->size - branch);
    memcpy(&word, a->code + branch - 4, 4);
    word |= a->is_x86 ? distance : (distance / 4 + 1) << (word >> 24 == 0xb4 ? 5 : 0);
    memcpy(a->code + branch - 4, &word, 4);
    return a->size;
}

#endif
