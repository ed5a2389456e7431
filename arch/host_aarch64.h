/* AArch64's part of arch/host.h. Hints stand for instructions that older CPUs skip. */
#ifndef JU_ARCH_HOST_AARCH64_H
#define JU_ARCH_HOST_AARCH64_H

#include <stdint.h>

#define JU_HOST_CPU ju_cpu_aarch64
#define JU_HOST_SP 31
#define JU_HOST_FP 29
#define JU_FRAME_CALL_SLOT 0

static inline uint64_t ju_host_strip(uint64_t pc) {
    register uint64_t link __asm__("x30") = pc;
    __asm__("hint 7" : "+r"(link)); /* xpaclri */
    return link;
}

/* clang-format off */
#define A64_BTI_C "hint 34\n"
#define A64_BTI_J "hint 36\n"
#define A64_BTI_JC "hint 38\n"
#define JU_HOST_EACH_SAVED(X) \
    X(x19, 19) X(x20, 20) X(x21, 21) X(x22, 22) X(x23, 23) X(x24, 24) X(x25, 25) X(x26, 26) \
    X(x27, 27) X(x28, 28) X(x29, 29) \
    X(d8, 72) X(d9, 73) X(d10, 74) X(d11, 75) X(d12, 76) X(d13, 77) X(d14, 78) X(d15, 79)

/* Both kinds of stub keep their caller's registers in a block at sp. */
#define A64_FRAME_SIZE "1040"
#define A64_SAVE(name, reg) "str " #name ", [sp, " JU_ASM_VALUE(reg) "]\n.cfi_rel_offset " #reg ", " JU_ASM_VALUE(reg) "\n"
#define A64_RELOAD(name, reg) "ldr " #name ", [sp, " JU_ASM_VALUE(reg) "]\n.cfi_restore " #reg "\n"
#define A64_ENTER \
    "sub sp, sp, " A64_FRAME_SIZE "\n.cfi_def_cfa_offset " A64_FRAME_SIZE "\n" \
    A64_SAVE(x30, 30) JU_HOST_EACH_SAVED(A64_SAVE)
#define A64_LEAVE \
    JU_HOST_EACH_SAVED(A64_RELOAD) A64_RELOAD(x30, 30) \
    "add sp, sp, " A64_FRAME_SIZE "\n.cfi_def_cfa_offset 0\nret\n"

#define A64_CAPTURE_AND_CALL(target, count) \
    A64_ENTER \
    "str x30, [sp]\n" \
    "add x9, sp, " A64_FRAME_SIZE "\nstr x9, [sp, " JU_ASM_VALUE(31) "]\n" \
    "mov x" #count ", sp\n" \
    "bl " #target "\n" \
    A64_LEAVE

#define JU_CAPTURING_ENTRY(name, target, count) \
    JU_ASM_BEGIN(name) A64_BTI_C A64_CAPTURE_AND_CALL(target, count) JU_ASM_END(name)

#define JU_LANDING_ENTRY(name, target) \
    JU_ASM_BEGIN_HIDDEN(name) \
    ".cfi_register 30, 1\n" A64_BTI_JC \
    "mov x30, x1\n.cfi_restore 30\n" \
    A64_CAPTURE_AND_CALL(target, 1) JU_ASM_END(name)

#define A64_LOAD(name, reg) "ldr " #name ", [x4, " JU_ASM_VALUE(reg) "]\n"
#define A64_SAVED_IN_FRAME(name, reg) JU_ASM_SAVED_IN_FRAME(reg, JU_ASM_VALUE(reg))
#define JU_CALLER_IS_FRAME JU_ASM_CFA_IN_FRAME JU_ASM_SAVED_IN_FRAME(30, "0") JU_HOST_EACH_SAVED(A64_SAVED_IN_FRAME)

#define JU_FRAME_CALL(name, personality, caller) \
    JU_ASM_BEGIN_HIDDEN(name) JU_ASM_PERSONALITY(personality) \
    A64_BTI_C A64_ENTER \
    "str x4, [sp]\n" \
    JU_HOST_EACH_SAVED(A64_LOAD) \
    ".cfi_remember_state\n" caller \
    "blr x3\n.cfi_restore_state\n" \
    A64_BTI_J A64_LEAVE JU_ASM_END(name)

/* Unlike br, ret needs no BTI landing instruction at its target. */
#define JU_HOST_JUMP_BODY \
    A64_BTI_C \
    "mov x4, x0\n" \
    ".cfi_undefined 30\n" \
    "ldr x30, [x4]\n" \
    A64_LOAD(x2, 31) A64_LOAD(x0, 0) A64_LOAD(x1, 1) JU_HOST_EACH_SAVED(A64_LOAD) \
    "mov sp, x2\n" \
    "ret\n"
/* clang-format on */

#endif
