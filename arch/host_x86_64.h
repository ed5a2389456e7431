/* x86-64's part of arch/host.h. */
#ifndef JU_ARCH_HOST_X86_64_H
#define JU_ARCH_HOST_X86_64_H

#include "base/compiler.h"

#include <stdint.h>

#define JU_HOST_CPU ju_cpu_x86_64
#define JU_HOST_SP 7
#define JU_HOST_FP 6
#define JU_FRAME_CALL_SLOT 0

static inline uint64_t ju_host_strip(uint64_t pc) {
    return pc;
}

JU_INLINE uintptr_t ju_host_shadow_pointer(void) {
    uintptr_t pointer = 0;
    __asm__ volatile("rdsspq %0" : "+r"(pointer)); /* a no-op without a shadow stack */
    return pointer;
}

/* clang-format off */
#define X64_EACH_BUT_RBP(X) X(rbx, 3) X(r12, 12) X(r13, 13) X(r14, 14) X(r15, 15)
#define JU_HOST_EACH_SAVED(X) X(rbp, 6) X64_EACH_BUT_RBP(X)
#define X64_ARGUMENT_0 "%rdi"
#define X64_ARGUMENT_1 "%rsi"
#define X64_ARGUMENT_2 "%rdx"
#define X64_ARGUMENT_3 "%rcx"
#define X64_ARGUMENT_4 "%r8"

/* The block ends at rbp. Realigning sp lets a landing come from an interrupted frame. */
#define X64_IN_BLOCK(offset) offset " - " JU_ASM_BLOCK_SIZE "(%rbp)"
#define X64_SAVED_IN_BLOCK(reg) \
    ".cfi_offset " #reg ", " JU_ASM_VALUE(reg) " - " JU_ASM_BLOCK_SIZE " - 16\n"
#define X64_CAPTURE(name, reg) "mov %" #name ", " X64_IN_BLOCK(JU_ASM_VALUE(reg)) "\n" X64_SAVED_IN_BLOCK(reg)
#define X64_RELOAD(name, reg) "mov " X64_IN_BLOCK(JU_ASM_VALUE(reg)) ", %" #name "\n.cfi_restore " #reg "\n"
#define X64_CAPTURE_AND_CALL(target, count) \
    "mov %rbp, %rax\n" \
    "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset 6, -16\n" \
    "mov %rsp, %rbp\n.cfi_def_cfa_register 6\n" \
    "sub $" JU_ASM_BLOCK_SIZE ", %rsp\n" \
    "mov %rsp, " X64_ARGUMENT_##count "\n" \
    "and $-16, %rsp\n" \
    X64_CAPTURE(rax, 6) X64_EACH_BUT_RBP(X64_CAPTURE) \
    "mov 8(%rbp), %rax\nmov %rax, " X64_IN_BLOCK("0") "\n" \
    "lea 16(%rbp), %rax\nmov %rax, " X64_IN_BLOCK(JU_ASM_VALUE(7)) "\n" \
    "call " #target "\n" \
    X64_EACH_BUT_RBP(X64_RELOAD) \
    "mov " X64_IN_BLOCK(JU_ASM_VALUE(6)) ", %rcx\n.cfi_register 6, 2\n" \
    "lea 8(%rbp), %rsp\n.cfi_def_cfa 7, 8\n" \
    "mov %rcx, %rbp\n.cfi_restore 6\n" \
    "ret\n"

#define JU_CAPTURING_ENTRY(name, target, count) \
    JU_ASM_BEGIN(name) "endbr64\n" X64_CAPTURE_AND_CALL(target, count) JU_ASM_END(name)

/* The call gives the return address an entry on a shadow stack, so that frames can be counted. */
#define JU_LANDING_ENTRY(name, target) \
    JU_ASM_BEGIN_HIDDEN(name) \
    ".cfi_def_cfa_offset 0\n.cfi_register 16, 1\n" \
    "endbr64\n" \
    "call 1f\nint3\n1:\n.cfi_def_cfa_offset 8\n" \
    "mov %rdx, (%rsp)\n.cfi_offset 16, -8\n" \
    "mov %rax, %rdi\n" \
    X64_CAPTURE_AND_CALL(target, 1) JU_ASM_END(name)

#define X64_PUSH(name, reg) "push %" #name "\n.cfi_adjust_cfa_offset 8\n.cfi_rel_offset " #reg ", 0\n"
#define X64_POP(name, reg) "pop %" #name "\n.cfi_adjust_cfa_offset -8\n.cfi_restore " #reg "\n"
#define X64_LOAD(name, reg) "mov " JU_ASM_VALUE(reg) "(%r8), %" #name "\n"
#define X64_SAVED_IN_FRAME(name, reg) JU_ASM_SAVED_IN_FRAME(reg, JU_ASM_VALUE(reg))
#define JU_CALLER_IS_FRAME JU_ASM_CFA_IN_FRAME JU_ASM_SAVED_IN_FRAME(16, "0") JU_HOST_EACH_SAVED(X64_SAVED_IN_FRAME)

/* Up to the pointer in r10. One incssp pops at most 255 entries. */
#define X64_POP_SHADOW \
    "rdsspq %rax\nsub %rax, %r10\nshr $3, %r10\n" \
    "1: mov $255, %eax\ncmp %rax, %r10\ncmovb %r10, %rax\n" \
    "incsspq %rax\nsub %rax, %r10\njnz 1b\n"
#define JU_HOST_POP_SHADOW "endbr64\nmov %rsi, %r10\n" X64_POP_SHADOW

/* libgcc expects one entry between the call's own and the frame's. The frame may have made no call,
 * or not from its pc, so any is left there: after a signal frame, libgcc does not compare it. */
#define JU_CALLER_IS_NEXT \
    ".cfi_signal_frame\n" JU_CALLER_IS_FRAME \
    "mov " JU_ASM_BLOCK_SIZE "(%r8), %r10\nsub $8, %r10\n" X64_POP_SHADOW

#define JU_FRAME_CALL(name, personality, caller) \
    JU_ASM_BEGIN_HIDDEN(name) JU_ASM_PERSONALITY(personality) \
    "endbr64\n" \
    JU_HOST_EACH_SAVED(X64_PUSH) \
    "push %r8\n.cfi_adjust_cfa_offset 8\n" \
    JU_HOST_EACH_SAVED(X64_LOAD) \
    ".cfi_remember_state\n" caller \
    "call *%rcx\n.cfi_restore_state\n" \
    "endbr64\n" \
    "pop %rcx\n.cfi_adjust_cfa_offset -8\n" \
    X64_POP(r15, 15) X64_POP(r14, 14) X64_POP(r13, 13) X64_POP(r12, 12) X64_POP(rbx, 3) X64_POP(rbp, 6) \
    "ret\n" JU_ASM_END(name)

#define JU_HOST_JUMP_BODY \
    "endbr64\n" \
    "mov %rdi, %r8\n" \
    "mov (%r8), %rcx\n" \
    X64_LOAD(rsi, 7) X64_LOAD(rax, 0) X64_LOAD(rdx, 1) \
    ".cfi_undefined 16\n" \
    JU_HOST_EACH_SAVED(X64_LOAD) \
    "mov %rsi, %rsp\n" \
    "notrack jmp *%rcx\n"
/* clang-format on */

#endif
