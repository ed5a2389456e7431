/* What only the host's own instructions can do. Each host_<cpu>.h defines:
 *
 * JU_HOST_CPU, JU_HOST_SP, JU_HOST_FP
 *     Its record, and two of its fields as constants for the hot paths.
 *
 * JU_HOST_EACH_SAVED(X)
 *     X(assembler's name, number) for each callee-saved register.
 *
 * JU_CAPTURING_ENTRY(name, target, count)
 *     The assembly of a function `name` with `count` (0 to 4) word arguments. It calls `target`
 *     with them and then a ju_registers * that holds its caller's pc, sp and callee-saved
 *     registers, and returns what that does. Its CFI says that the registers are saved in that
 *     block, and they are reloaded from it.
 *
 * JU_LANDING_ENTRY(name, target)
 *     Code that is jumped to, with a word in the first landing register and a return address in the
 *     second. It acts as a one-argument capturing entry that was called from that address.
 *
 * JU_FRAME_CALL(name, personality, caller)
 *     A function of type ju_frame_call. It calls `target` with the callee-saved registers of
 *     `frame` and keeps `frame` at JU_FRAME_CALL_SLOT from its sp. If `caller` is
 *     JU_CALLER_IS_FRAME, its CFI during that call names `frame` as its caller, which hides the
 *     frames in between from every unwinder. If it is JU_CALLER_IS_REAL, nothing is hidden.
 *
 * JU_HOST_JUMP_BODY
 *     The instructions of ju_host_jump.
 *
 * ju_host_strip(pc)
 *     A return address without its signature.
 *
 * A CPU whose shadow stack is supported also defines these:
 *
 * ju_host_shadow_pointer()
 *     The calling function's shadow stack pointer, or 0 if the thread has no shadow stack.
 *
 * JU_HOST_POP_SHADOW
 *     Instructions that pop the shadow stack until its pointer equals the second argument.
 *
 * JU_CALLER_IS_NEXT
 *     A `caller` for JU_FRAME_CALL that acts as JU_CALLER_IS_FRAME, and also pops the hidden
 *     frames' shadow stack entries, up to the pointer in the word that follows `frame`. So
 *     `target` must not return. The frame's pc is exact, not a return address. */
#ifndef JU_ARCH_HOST_H
#define JU_ARCH_HOST_H

#include "arch/cpu.h"

#define JU_TEXT_OF(tokens) #tokens
#define JU_TEXT(macro) JU_TEXT_OF(macro)

/* clang-format off */
/* Offsets in a ju_registers, as assembler expressions. */
#define JU_ASM_BLOCK_SIZE "1032"
#define JU_ASM_VALUE(reg) "(8 + 8 * " JU_TEXT(reg) ")"
_Static_assert(sizeof(ju_registers) == 1032 && offsetof(ju_registers, value) == 8, "see above");

#define JU_ASM_BEGIN(name) \
    ".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.p2align 4\n" \
    #name ":\n.cfi_startproc\n"
#define JU_ASM_BEGIN_HIDDEN(name) ".hidden " #name "\n" JU_ASM_BEGIN(name)
#define JU_ASM_END(name) ".cfi_endproc\n.size " #name ", . - " #name "\n.popsection\n"
#define JU_ASM_PERSONALITY(routine) ".cfi_personality 0x1b, " #routine "\n"

/* Six bytes of DWARF expression: the address of a field of the frame that JU_FRAME_CALL keeps. */
#define JU_ASM_FRAME_FIELD(offset) \
    "0x70 + " JU_TEXT(JU_HOST_SP) ", " JU_TEXT(JU_FRAME_CALL_SLOT) ", 0x06, 0x23, " \
    "(" offset " & 0x7f) | 0x80, " offset " >> 7"
#define JU_ASM_SAVED_IN_FRAME(reg, offset) \
    ".cfi_escape 0x10, " JU_TEXT(reg) ", 6, " JU_ASM_FRAME_FIELD(offset) "\n"
#define JU_ASM_CFA_IN_FRAME \
    ".cfi_escape 0x0f, 7, " JU_ASM_FRAME_FIELD(JU_ASM_VALUE(JU_HOST_SP)) ", 0x06\n"
#define JU_CALLER_IS_REAL ""
/* clang-format on */

#if defined(__x86_64__)
#include "arch/host_x86_64.h"
#elif defined(__aarch64__)
#include "arch/host_aarch64.h"
#elif defined(__i386__)
#include "arch/host_i386.h"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#include "arch/host_ppc64le.h"
#elif defined(__riscv) && defined(__LP64__) && defined(__riscv_float_abi_double)
#include "arch/host_riscv64.h"
#else
#error "jitunwind has no port to this CPU: see docs/porting.md"
#endif

#ifndef JU_HOST_POP_SHADOW
#define JU_HOST_POP_SHADOW ""
#define JU_CALLER_IS_NEXT JU_CALLER_IS_FRAME
JU_INLINE uintptr_t ju_host_shadow_pointer(void) {
    return 0;
}
#endif

/* A SystemTap probe under libgcc's name. gdb keeps a breakpoint on it, so that `next` and `finish`
 * stop in the frame where an exception lands. The note holds the addresses of the probe, of a base
 * symbol and of a semaphore, and then the provider, the name and where the arguments are. */
/* clang-format off */
#define JU_ANNOUNCE_LANDING(cfa, handler) \
    __asm__ volatile( \
        "990: nop\n" \
        ".pushsection .note.stapsdt, \"?\", \"note\"\n.balign 4\n" \
        ".4byte 8, 992f - 991f, 3\n.asciz \"stapsdt\"\n" \
        "991: .dc.a 990b, _.stapsdt.base, 0\n" \
        ".asciz \"libgcc\", \"unwind\", \"" JU_TEXT(__SIZEOF_POINTER__) "@%0 " \
            JU_TEXT(__SIZEOF_POINTER__) "@%1\"\n" \
        "992: .balign 4\n.popsection\n" \
        ".ifndef _.stapsdt.base\n" \
        ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n" \
        ".weak _.stapsdt.base\n.hidden _.stapsdt.base\n_.stapsdt.base: .space 1\n" \
        ".popsection\n.endif" \
        : : "r"(cfa), "r"(handler))
/* clang-format on */

typedef uintptr_t ju_frame_call(uintptr_t first, uintptr_t second, uintptr_t third,
                                uintptr_t target, ju_registers *frame);

/* Loads the callee-saved and landing registers and sp, and continues at pc. It reads all of
 * `registers` before it moves sp, since a signal may then overwrite them. */
JU_HIDDEN _Noreturn void ju_host_jump(const ju_registers *registers);

/* The same, after popping the shadow stack until its pointer is `shadow`. */
JU_HIDDEN _Noreturn void ju_host_pop_and_jump(const ju_registers *registers, uintptr_t shadow);

#endif
