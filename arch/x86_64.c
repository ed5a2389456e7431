/* The record that describes x86-64: its registers, its signal context and its system stubs. */
#include "arch/cpu.h"

#include <elf.h>

/* uc_mcontext.gregs starts at 40, in the kernel's order; the fxsave area has its xmm at 160. */
#define X64_GREG(reg, index) {reg, 1, 8, 40 + 8 * (index), 0}

static const ju_context_run x86_64_context[] = {
    {JU_X64_R8, 8, 8, 40, 0},
    X64_GREG(JU_X64_RDI, 8),
    X64_GREG(JU_X64_RSI, 9),
    X64_GREG(JU_X64_RBP, 10),
    X64_GREG(JU_X64_RBX, 11),
    X64_GREG(JU_X64_RDX, 12),
    X64_GREG(JU_X64_RAX, 13),
    X64_GREG(JU_X64_RCX, 14),
    X64_GREG(JU_X64_RSP, 15),
    {JU_X64_XMM0, 16, 16, 160, 224},
    {0},
};

static const ju_system_stub x86_64_system_stubs[] = {
    /* mov rax, 15; syscall */
    {JU_STUB_SIGRETURN, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9, 0, 0},
    {0},
};

const ju_cpu ju_cpu_x86_64 = {
    .arch = JU_ARCH_X86_64,
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .sp = JU_X64_RSP,
    .fp = JU_X64_RBP,
    .frame_link = {.ends_frame = true, .pc_at = 8, .sp_at = 16},
    .return_column = JU_X64_RIP,
    .code_align = 1,
    .data_align = -8,
    .call_pushes_return_address = true,
    .landing = {JU_X64_RAX, JU_X64_RDX},
    .red_zone = 128,
    .callee_saved = {{JU_BIT(JU_X64_RBX) | JU_BIT(JU_X64_RBP) | JU_BITS(JU_X64_R12, JU_X64_R15)}},
    .register_names = {"rax",   "rdx",   "rcx",   "rbx",   "rsi",   "rdi",
                       "rbp",   "rsp",   "r8",    "r9",    "r10",   "r11",
                       "r12",   "r13",   "r14",   "r15",   "rip",   JU_TEN_NAMES("xmm"),
                       "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"},
    .system_stubs = x86_64_system_stubs,
    .context_pc = 40 + 8 * 16,
    .single_step = {40 + 8 * 17,
                    0x100,
                    JU_X64_RAX,
                    {JU_X64_RDI, JU_X64_RSI, JU_X64_RDX, JU_X64_R10}},
    .context_runs = x86_64_context,
};
