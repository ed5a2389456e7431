/* The record that describes i386: its registers, its signal context and its system stubs. */
#include "arch/cpu.h"

#include <elf.h>

/* uc_mcontext.gregs starts at 20, in the kernel's order; the saved FPU state has its xmm at 272. */
#define X86_GREG(reg, index) {reg, 1, 4, 20 + 4 * (index), 0}

static const ju_context_run i386_context[] = {
    X86_GREG(JU_X86_EDI, 4),       X86_GREG(JU_X86_ESI, 5),
    X86_GREG(JU_X86_EBP, 6),       X86_GREG(JU_X86_ESP, 7),
    X86_GREG(JU_X86_EBX, 8),       X86_GREG(JU_X86_EDX, 9),
    X86_GREG(JU_X86_ECX, 10),      X86_GREG(JU_X86_EAX, 11),
    {JU_X86_XMM0, 8, 16, 272, 96}, {0},
};

/* mov ebx or edx, [esp]; ret. PIC calls the copies in crti.o and crtbegin.o, which have no CFI. */
#define X86_PC_THUNK(reg) {0x8b, (reg) << 3 | 4, 0x24, 0xc3}

/* A handler without SA_SIGINFO gets only its number and then a uc_mcontext, so the ucontext_t that
 * would hold that starts below sp. */
static const ju_system_stub i386_system_stubs[] = {
    /* mov eax, 173; int 0x80 */
    {JU_STUB_SIGRETURN, {0xb8, 173, 0, 0, 0, 0xcd, 0x80}, 7, 0, 140},
    /* pop eax; mov eax, 119; int 0x80 */
    {JU_STUB_SIGRETURN, {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80}, 8, 0, -16},
    /* makecontext's lea esp, [esp + 4 * ebx] */
    {JU_STUB_EXIT, {0x8d, 0x24, 0x9c}, 3, 0, 0},
    {JU_STUB_LEAF, X86_PC_THUNK(JU_X86_EBX), 4, 0, 0},
    {JU_STUB_LEAF, X86_PC_THUNK(JU_X86_EBX), 4, 3, 0},
    {JU_STUB_LEAF, X86_PC_THUNK(JU_X86_EDX), 4, 0, 0},
    {JU_STUB_LEAF, X86_PC_THUNK(JU_X86_EDX), 4, 3, 0},
    {0},
};

const ju_cpu ju_cpu_i386 = {
    .arch = JU_ARCH_I386,
    .name = "i386",
    .elf_machine = EM_386,
    .word_size = 4,
    .sp = JU_X86_ESP,
    .fp = JU_X86_EBP,
    .frame_link = {.ends_frame = true, .pc_at = 4, .sp_at = 8},
    .return_column = JU_X86_EIP,
    .code_align = 1,
    .data_align = -4,
    .call_pushes_return_address = true,
    .landing = {JU_X86_EAX, JU_X86_EDX},
    .callee_saved = {{JU_BIT(JU_X86_EBX) | JU_BITS(JU_X86_EBP, JU_X86_EDI)}},
    .register_names = {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi",
                       "eip", [JU_X86_XMM0] = "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",
                       "xmm6", "xmm7"},
    .system_stubs = i386_system_stubs,
    .context_pc = 20 + 4 * 14,
    .single_step = {20 + 4 * 16,
                    0x100,
                    JU_X86_EAX,
                    {JU_X86_EBX, JU_X86_ECX, JU_X86_EDX, JU_X86_ESI}},
    .context_runs = i386_context,
};
