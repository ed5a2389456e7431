/* ppc64le's part of arch/host.h, for the ELFv2 ABI and POWER8 or later. A register's "name" is its
 * number within its bank; a vector's is its VSX number. */
#ifndef JU_ARCH_HOST_PPC64LE_H
#define JU_ARCH_HOST_PPC64LE_H

#include <stdint.h>

#define JU_HOST_CPU ju_cpu_ppc64le
#define JU_HOST_SP 1
#define JU_HOST_FP 31
#define JU_FRAME_CALL_SLOT 32

static inline uint64_t ju_host_strip(uint64_t pc) {
    return pc;
}

/* clang-format off */
#define PPC_EACH_INTEGER(X) \
    X(14, 14) X(15, 15) X(16, 16) X(17, 17) X(18, 18) X(19, 19) X(20, 20) X(21, 21) X(22, 22) \
    X(23, 23) X(24, 24) X(25, 25) X(26, 26) X(27, 27) X(28, 28) X(29, 29) X(30, 30) X(31, 31)
#define PPC_EACH_FLOAT(X) \
    X(14, 46) X(15, 47) X(16, 48) X(17, 49) X(18, 50) X(19, 51) X(20, 52) X(21, 53) X(22, 54) \
    X(23, 55) X(24, 56) X(25, 57) X(26, 58) X(27, 59) X(28, 60) X(29, 61) X(30, 62) X(31, 63)
#define PPC_EACH_FIELD(X) X(2, 70) X(3, 71) X(4, 72)
#define PPC_EACH_VECTOR(X) \
    X(52, 97) X(53, 98) X(54, 99) X(55, 100) X(56, 101) X(57, 102) X(58, 103) X(59, 104) \
    X(60, 105) X(61, 106) X(62, 107) X(63, 108)
#define PPC_EACH_HIGH_HALF(X) \
    X(52, 116) X(53, 117) X(54, 118) X(55, 119) X(56, 120) X(57, 121) X(58, 122) X(59, 123) \
    X(60, 124) X(61, 125) X(62, 126) X(63, 127)
#define PPC_EACH_NARROW(X) X(2, 2) PPC_EACH_INTEGER(X) PPC_EACH_FLOAT(X) PPC_EACH_FIELD(X)
#define JU_HOST_EACH_SAVED(X) PPC_EACH_NARROW(X) PPC_EACH_VECTOR(X) PPC_EACH_HIGH_HALF(X)

/* Both kinds of stub keep their caller's registers in a block. CFI can only point at a vector that
 * is in one piece, so there are two more places: for the caller's vectors, and for `frame`'s. */
#define PPC_VECTOR_AT(name) "(48 + 16 * (" #name " - 52))"
#define PPC_FRAMES_VECTOR_AT(name) "(240 + 16 * (" #name " - 52))"
#define PPC_BLOCK "432"
#define PPC_FRAME_SIZE "1472"
#define PPC_IN_BLOCK(reg) "(" PPC_BLOCK " + " JU_ASM_VALUE(reg) ")"
#define PPC_HIGH_HALF(reg) "(" JU_ASM_VALUE(reg) " + 8 * (116 - 97))"

#define PPC_SAVE_WITH(instruction, name, reg) \
    instruction " " #name ", " PPC_IN_BLOCK(reg) "(1)\n.cfi_rel_offset " #reg ", " PPC_IN_BLOCK(reg) "\n"
#define PPC_WITH_VECTOR(instruction, name, offset) "li 0, " offset "\n" instruction " " #name " - 32, 1, 0\n"
#define PPC_SAVE(name, reg) PPC_SAVE_WITH("std", name, reg)
#define PPC_SAVE_FLOAT(name, reg) PPC_SAVE_WITH("stfd", name, reg)
#define PPC_SAVE_FIELD(name, reg) PPC_SAVE_WITH("std", 0, reg)
#define PPC_SAVE_VECTOR(name, reg) \
    PPC_WITH_VECTOR("stvx", name, PPC_VECTOR_AT(name)) ".cfi_rel_offset " #reg ", " PPC_VECTOR_AT(name) "\n"
#define PPC_SPLIT_VECTOR(name, reg) \
    "xxswapd 0, " #name "\nstfd 0, " PPC_IN_BLOCK(reg) "(1)\n" \
    "mfvsrd 0, " #name "\nstd 0, " PPC_BLOCK " + " PPC_HIGH_HALF(reg) "(1)\n"

/* These read the ju_registers at r7. */
#define PPC_LOAD(name, reg) "ld " #name ", " JU_ASM_VALUE(reg) "(7)\n"
#define PPC_LOAD_FLOAT(name, reg) "lfd " #name ", " JU_ASM_VALUE(reg) "(7)\n"
#define PPC_LOAD_FIELD(name, reg) PPC_LOAD(0, reg) "mtocrf 128 >> " #name ", 0\n"
#define PPC_LOAD_VECTOR(name, reg) \
    "lfd 0, " PPC_HIGH_HALF(reg) "(7)\n" PPC_LOAD_FLOAT(1, reg) "xxmrghd " #name ", 0, 1\n"
#define PPC_LOAD_SCALARS PPC_EACH_INTEGER(PPC_LOAD) PPC_EACH_FLOAT(PPC_LOAD_FLOAT) PPC_EACH_FIELD(PPC_LOAD_FIELD)
#define PPC_LOAD_SAVED PPC_LOAD(2, 2) PPC_LOAD_SCALARS PPC_EACH_VECTOR(PPC_LOAD_VECTOR)

/* The return address is in r0. */
#define PPC_ENTER \
    "stdu 1, -" PPC_FRAME_SIZE "(1)\n.cfi_def_cfa_offset " PPC_FRAME_SIZE "\n" \
    PPC_SAVE_WITH("std", 0, 65) \
    PPC_EACH_INTEGER(PPC_SAVE) PPC_EACH_FLOAT(PPC_SAVE_FLOAT) \
    "mfcr 0\n" PPC_EACH_FIELD(PPC_SAVE_FIELD) PPC_EACH_VECTOR(PPC_SAVE_VECTOR)
#define PPC_RELOAD_VECTOR(name, reg) PPC_WITH_VECTOR("lvx", name, PPC_VECTOR_AT(name))
#define PPC_RESTORED(name, reg) ".cfi_restore " #reg "\n"
#define PPC_LEAVE \
    "addi 7, 1, " PPC_BLOCK "\n" \
    PPC_LOAD_SCALARS PPC_EACH_VECTOR(PPC_RELOAD_VECTOR) PPC_LOAD(0, 65) "mtlr 0\n" \
    PPC_EACH_NARROW(PPC_RESTORED) PPC_EACH_VECTOR(PPC_RESTORED) ".cfi_restore 65\n" \
    "addi 1, 1, " PPC_FRAME_SIZE "\n.cfi_def_cfa_offset 0\nblr\n"

/* Tools that follow the back chain look for the return address in the caller's frame. */
#define PPC_ENTER_FROM_CALL "mflr 0\nstd 0, 16(1)\n" PPC_ENTER

/* r2 = the TOC, given that r12 is the address of the label `1` before. */
#define PPC_FIND_TOC "addis 2, 12, .TOC. - 1b@ha\naddi 2, 2, .TOC. - 1b@l\n"

#define PPC_CALL_WITH_BLOCK(target, count) \
    PPC_EACH_VECTOR(PPC_SPLIT_VECTOR) \
    "ld 0, " PPC_IN_BLOCK(65) "(1)\nstd 0, " PPC_BLOCK "(1)\n" \
    "addi 0, 1, " PPC_FRAME_SIZE "\nstd 0, " PPC_IN_BLOCK(1) "(1)\n" \
    "addi 3 + " #count ", 1, " PPC_BLOCK "\n" \
    "bl " #target "\nnop\n"

/* The caller's r2 is ours, unless the next instruction is `ld r2, 24(r1)`. Unwinders look for that
 * themselves, but only while r2 has no rule. */
#define JU_CAPTURING_ENTRY(name, target, count) \
    JU_ASM_BEGIN(name) \
    "1:\n" PPC_FIND_TOC ".localentry " #name ", . - 1b\n" \
    PPC_ENTER_FROM_CALL \
    "mflr 11\nlwz 11, 0(11)\nxoris 11, 11, 0xe841\ncmplwi 11, 24\n" \
    "ld 11, " PPC_FRAME_SIZE " + 24(1)\nisel 11, 11, 2, 2\nstd 11, " PPC_IN_BLOCK(2) "(1)\n" \
    PPC_CALL_WITH_BLOCK(target, count) \
    PPC_LEAVE JU_ASM_END(name)

#define JU_LANDING_ENTRY(name, target) \
    JU_ASM_BEGIN_HIDDEN(name) \
    ".cfi_register 65, 4\n" \
    "mr 0, 4\n" PPC_ENTER PPC_SAVE(2, 2) \
    "bcl 20, 31, 1f\n1:\nmflr 12\n" PPC_FIND_TOC \
    PPC_CALL_WITH_BLOCK(target, 1) \
    "ld 2, " PPC_IN_BLOCK(2) "(1)\n" \
    PPC_LEAVE JU_ASM_END(name)

#define PPC_JOIN_VECTOR(name, reg) PPC_WITH_VECTOR("stvx", name, PPC_FRAMES_VECTOR_AT(name))
#define PPC_SAVED_IN_FRAME(name, reg) JU_ASM_SAVED_IN_FRAME(reg, JU_ASM_VALUE(reg))
/* DW_CFA_expression: DW_OP_breg1. */
#define PPC_VECTOR_OF_FRAME(name, reg) \
    ".cfi_escape 0x10, " #reg ", 3, 0x71, (" PPC_FRAMES_VECTOR_AT(name) " & 0x7f) | 0x80, " \
    PPC_FRAMES_VECTOR_AT(name) " >> 7\n"
#define JU_CALLER_IS_FRAME \
    JU_ASM_CFA_IN_FRAME JU_ASM_SAVED_IN_FRAME(65, "0") \
    PPC_EACH_NARROW(PPC_SAVED_IN_FRAME) PPC_EACH_VECTOR(PPC_VECTOR_OF_FRAME)

/* `target` gets both its own address in r12 and the frame's r2, so either entry point will do. */
#define JU_FRAME_CALL(name, personality, caller) \
    JU_ASM_BEGIN_HIDDEN(name) JU_ASM_PERSONALITY(personality) \
    PPC_ENTER_FROM_CALL \
    "std 2, 24(1)\n.cfi_rel_offset 2, 24\n" \
    "std 7, " JU_TEXT(JU_FRAME_CALL_SLOT) "(1)\n" \
    PPC_LOAD_SAVED PPC_EACH_VECTOR(PPC_JOIN_VECTOR) \
    "mr 12, 6\nmtctr 12\n" \
    ".cfi_remember_state\n" caller \
    "bctrl\n.cfi_restore_state\n" \
    "ld 2, 24(1)\n" \
    PPC_LEAVE JU_ASM_END(name)

#define JU_HOST_JUMP_BODY \
    "mr 7, 3\n" \
    ".cfi_undefined 65\n" \
    "ld 12, 0(7)\nmtctr 12\n" \
    PPC_LOAD(5, 1) PPC_LOAD(3, 3) PPC_LOAD(4, 4) PPC_LOAD_SAVED \
    "mr 1, 5\n" \
    "bctr\n"
/* clang-format on */

#endif
