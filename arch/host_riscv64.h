/* riscv64's part of arch/host.h, for the lp64d ABI. */
#ifndef JU_ARCH_HOST_RISCV64_H
#define JU_ARCH_HOST_RISCV64_H

#include <stdint.h>

#define JU_HOST_CPU ju_cpu_riscv64
#define JU_HOST_SP 2
#define JU_HOST_FP 8
#define JU_FRAME_CALL_SLOT 0

static inline uint64_t ju_host_strip(uint64_t pc) {
    return pc;
}

/* clang-format off */
#define RV_EACH_INTEGER(X) \
    X(s0, 8) X(s1, 9) X(s2, 18) X(s3, 19) X(s4, 20) X(s5, 21) X(s6, 22) X(s7, 23) X(s8, 24) \
    X(s9, 25) X(s10, 26) X(s11, 27)
#define RV_EACH_FLOAT(X) \
    X(fs0, 40) X(fs1, 41) X(fs2, 50) X(fs3, 51) X(fs4, 52) X(fs5, 53) X(fs6, 54) X(fs7, 55) \
    X(fs8, 56) X(fs9, 57) X(fs10, 58) X(fs11, 59)
#define JU_HOST_EACH_SAVED(X) RV_EACH_INTEGER(X) RV_EACH_FLOAT(X)

/* Both kinds of stub keep their caller's registers in a block at sp. */
#define RV_FRAME_SIZE "1040"
#define RV_SAVE(name, reg) "sd " #name ", " JU_ASM_VALUE(reg) "(sp)\n.cfi_rel_offset " #reg ", " JU_ASM_VALUE(reg) "\n"
#define RV_RELOAD(name, reg) "ld " #name ", " JU_ASM_VALUE(reg) "(sp)\n.cfi_restore " #reg "\n"
#define RV_SAVE_FLOAT(name, reg) "f" RV_SAVE(name, reg)
#define RV_RELOAD_FLOAT(name, reg) "f" RV_RELOAD(name, reg)
#define RV_ENTER \
    "addi sp, sp, -" RV_FRAME_SIZE "\n.cfi_def_cfa_offset " RV_FRAME_SIZE "\n" \
    RV_SAVE(ra, 1) RV_EACH_INTEGER(RV_SAVE) RV_EACH_FLOAT(RV_SAVE_FLOAT)
#define RV_LEAVE \
    RV_EACH_INTEGER(RV_RELOAD) RV_EACH_FLOAT(RV_RELOAD_FLOAT) RV_RELOAD(ra, 1) \
    "addi sp, sp, " RV_FRAME_SIZE "\n.cfi_def_cfa_offset 0\nret\n"

#define RV_CAPTURE_AND_CALL(target, count) \
    RV_ENTER \
    "sd ra, (sp)\n" \
    "addi t1, sp, " RV_FRAME_SIZE "\nsd t1, " JU_ASM_VALUE(2) "(sp)\n" \
    "mv a" #count ", sp\n" \
    "call " #target "\n" \
    RV_LEAVE

#define JU_CAPTURING_ENTRY(name, target, count) \
    JU_ASM_BEGIN(name) RV_CAPTURE_AND_CALL(target, count) JU_ASM_END(name)

#define JU_LANDING_ENTRY(name, target) \
    JU_ASM_BEGIN_HIDDEN(name) \
    ".cfi_register 1, 11\n" \
    "mv ra, a1\n.cfi_restore 1\n" \
    RV_CAPTURE_AND_CALL(target, 1) JU_ASM_END(name)

#define RV_LOAD(name, reg) "ld " #name ", " JU_ASM_VALUE(reg) "(a4)\n"
#define RV_LOAD_FLOAT(name, reg) "f" RV_LOAD(name, reg)
#define RV_LOAD_SAVED RV_EACH_INTEGER(RV_LOAD) RV_EACH_FLOAT(RV_LOAD_FLOAT)
#define RV_SAVED_IN_FRAME(name, reg) JU_ASM_SAVED_IN_FRAME(reg, JU_ASM_VALUE(reg))
#define JU_CALLER_IS_FRAME JU_ASM_CFA_IN_FRAME JU_ASM_SAVED_IN_FRAME(1, "0") JU_HOST_EACH_SAVED(RV_SAVED_IN_FRAME)

#define JU_FRAME_CALL(name, personality, caller) \
    JU_ASM_BEGIN_HIDDEN(name) JU_ASM_PERSONALITY(personality) \
    RV_ENTER \
    "sd a4, (sp)\n" \
    RV_LOAD_SAVED \
    ".cfi_remember_state\n" caller \
    "jalr a3\n.cfi_restore_state\n" \
    RV_LEAVE JU_ASM_END(name)

#define JU_HOST_JUMP_BODY \
    "mv a4, a0\n" \
    ".cfi_undefined 1\n" \
    "ld t2, (a4)\n" \
    RV_LOAD(a2, 2) RV_LOAD(a0, 10) RV_LOAD(a1, 11) RV_LOAD_SAVED \
    "mv sp, a2\n" \
    "jr t2\n"
/* clang-format on */

#endif
