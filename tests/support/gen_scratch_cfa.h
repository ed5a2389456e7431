/* x86-64 functions that keep their CFA in a scratch register across a call. One file includes it.
 */
#ifndef JU_TESTS_SUPPORT_GEN_SCRATCH_CFA_H
#define JU_TESTS_SUPPORT_GEN_SCRATCH_CFA_H

/* Each outer function realigns its stack, and only r11 remembers where that was. */
#define OUTER(name, leaf)                                                                          \
    ".type " name ", @function\n" name ": .cfi_startproc\n"                                        \
    "mov %rsp, %r11\n.cfi_def_cfa_register %r11\nand $-128, %rsp\ncall " leaf "\n"                 \
    "mov %r11, %rsp\n.cfi_def_cfa_register %rsp\nret\n.cfi_endproc\n"
#define LEAF(name, body) name ": .cfi_startproc\n" body "\nret\n.cfi_endproc\n"

void call_silent_leaf(void);
void call_destroying_leaf(void);
/* clang-format off */
__asm__(".pushsection .text\n"
        OUTER("call_silent_leaf", "silent_leaf") LEAF("silent_leaf", "int3")
        OUTER("call_destroying_leaf", "destroying_leaf")
        LEAF("destroying_leaf", "not %r11\nint3\nnot %r11")
        ".popsection");
/* clang-format on */

#endif
