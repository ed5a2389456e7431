/* i386's part of arch/host.h. Arguments are on the stack, and only hidden functions are called, so
 * ebx need not point at the GOT. */
#ifndef JU_ARCH_HOST_I386_H
#define JU_ARCH_HOST_I386_H

#include <stdint.h>

#define JU_HOST_CPU ju_cpu_i386
#define JU_HOST_SP 4
#define JU_HOST_FP 5
#define JU_FRAME_CALL_SLOT 12

static inline uint64_t ju_host_strip(uint64_t pc) {
    return pc;
}

/* clang-format off */
#define X86_EACH_BUT_EBP(X) X(ebx, 3) X(esi, 6) X(edi, 7)
#define JU_HOST_EACH_SAVED(X) X(ebp, 5) X86_EACH_BUT_EBP(X)

/* The block ends at ebp. Its slots have 64 bits. */
#define X86_IN_BLOCK(offset) offset " - " JU_ASM_BLOCK_SIZE "(%ebp)"
#define X86_STORE(name, offset) "mov %" #name ", " X86_IN_BLOCK(offset) "\nmovl $0, " X86_IN_BLOCK(offset " + 4") "\n"
#define X86_CAPTURE(name, reg) \
    X86_STORE(name, JU_ASM_VALUE(reg)) ".cfi_offset " #reg ", " JU_ASM_VALUE(reg) " - " JU_ASM_BLOCK_SIZE " - 8\n"
#define X86_RELOAD(name, reg) "mov " X86_IN_BLOCK(JU_ASM_VALUE(reg)) ", %" #name "\n.cfi_restore " #reg "\n"

#define X86_COPY_ARGUMENT(index) "mov 8 + 4 * " #index "(%ebp), %ecx\nmov %ecx, 4 * " #index "(%esp)\n"
#define X86_COPY_ARGUMENTS_0 ""
#define X86_COPY_ARGUMENTS_1 X86_COPY_ARGUMENT(0)
#define X86_COPY_ARGUMENTS_2 X86_COPY_ARGUMENTS_1 X86_COPY_ARGUMENT(1)
#define X86_COPY_ARGUMENTS_3 X86_COPY_ARGUMENTS_2 X86_COPY_ARGUMENT(2)
#define X86_COPY_ARGUMENTS_4 X86_COPY_ARGUMENTS_3 X86_COPY_ARGUMENT(3)

/* Realigning sp also suits callers that keep it to 4 bytes only. eax is kept for `arguments`. */
#define X86_CAPTURE_AND_CALL(target, count, arguments) \
    "mov %ebp, %ecx\n" \
    "push %ebp\n.cfi_def_cfa_offset 8\n.cfi_offset 5, -8\n" \
    "mov %esp, %ebp\n.cfi_def_cfa_register 5\n" \
    "sub $" JU_ASM_BLOCK_SIZE " + 20, %esp\n" \
    "and $-16, %esp\n" \
    X86_CAPTURE(ecx, 5) X86_EACH_BUT_EBP(X86_CAPTURE) \
    "mov 4(%ebp), %ecx\n" X86_STORE(ecx, "0") \
    "lea 8(%ebp), %ecx\n" X86_STORE(ecx, JU_ASM_VALUE(4)) \
    arguments \
    "lea " X86_IN_BLOCK("0") ", %ecx\nmov %ecx, 4 * " #count "(%esp)\n" \
    "call " #target "\n" \
    X86_EACH_BUT_EBP(X86_RELOAD) \
    "mov " X86_IN_BLOCK(JU_ASM_VALUE(5)) ", %ecx\n.cfi_register 5, 1\n" \
    "lea 4(%ebp), %esp\n.cfi_def_cfa 4, 4\n" \
    "mov %ecx, %ebp\n.cfi_restore 5\n" \
    "ret\n"

#define JU_CAPTURING_ENTRY(name, target, count) \
    JU_ASM_BEGIN(name) "endbr32\n" X86_CAPTURE_AND_CALL(target, count, X86_COPY_ARGUMENTS_##count) JU_ASM_END(name)

#define JU_LANDING_ENTRY(name, target) \
    JU_ASM_BEGIN_HIDDEN(name) \
    ".cfi_def_cfa_offset 0\n.cfi_register 8, 2\n" \
    "endbr32\n" \
    "push %edx\n.cfi_def_cfa_offset 4\n.cfi_offset 8, -4\n" \
    X86_CAPTURE_AND_CALL(target, 1, "mov %eax, (%esp)\n") JU_ASM_END(name)

#define X86_PUSH(name, reg) "push %" #name "\n.cfi_adjust_cfa_offset 4\n.cfi_rel_offset " #reg ", 0\n"
#define X86_POP(name, reg) "pop %" #name "\n.cfi_adjust_cfa_offset -4\n.cfi_restore " #reg "\n"
#define X86_LOAD(name, reg) "mov " JU_ASM_VALUE(reg) "(%eax), %" #name "\n"
#define X86_SAVED_IN_FRAME(name, reg) JU_ASM_SAVED_IN_FRAME(reg, JU_ASM_VALUE(reg))
#define JU_CALLER_IS_FRAME JU_ASM_CFA_IN_FRAME JU_ASM_SAVED_IN_FRAME(8, "0") JU_HOST_EACH_SAVED(X86_SAVED_IN_FRAME)

/* Once sp is aligned, the incoming arguments start at 48. */
#define X86_PASS_ON(from, to) "mov 48 + " #from "(%esp), %eax\nmov %eax, " #to "(%esp)\n"
#define JU_FRAME_CALL(name, personality, caller) \
    JU_ASM_BEGIN_HIDDEN(name) JU_ASM_PERSONALITY(personality) \
    "endbr32\n" \
    JU_HOST_EACH_SAVED(X86_PUSH) \
    "sub $28, %esp\n.cfi_adjust_cfa_offset 28\n" \
    X86_PASS_ON(0, 0) X86_PASS_ON(4, 4) X86_PASS_ON(8, 8) X86_PASS_ON(16, 12) \
    JU_HOST_EACH_SAVED(X86_LOAD) \
    ".cfi_remember_state\n" caller \
    "call *48 + 12(%esp)\n.cfi_restore_state\n" \
    "endbr32\n" \
    "add $28, %esp\n.cfi_adjust_cfa_offset -28\n" \
    X86_POP(edi, 7) X86_POP(esi, 6) X86_POP(ebx, 3) X86_POP(ebp, 5) \
    "ret\n" JU_ASM_END(name)

/* One register is left for both the pc and sp, so the pc goes just below the new sp, where a call
 * would have put it. sp moves to that word first, which keeps it safe from signals. */
#define JU_HOST_JUMP_BODY \
    "endbr32\n" \
    "mov 4(%esp), %eax\n" \
    ".cfi_undefined 8\n" \
    JU_HOST_EACH_SAVED(X86_LOAD) X86_LOAD(ecx, 4) \
    "push (%eax)\n" \
    X86_LOAD(edx, 2) X86_LOAD(eax, 0) \
    "pop -4(%ecx)\n" \
    "lea -4(%ecx), %esp\n" \
    "pop %ecx\n" \
    "notrack jmp *%ecx\n"
/* clang-format on */

#endif
