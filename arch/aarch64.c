/* The record that describes AArch64: its registers, its signal context and its system stubs. */
#include "arch/cpu.h"

#include <elf.h>

/* uc_mcontext has x0 to x30 and sp at 184. Linux puts its fpsimd record first in __reserved. */
static const ju_context_run aarch64_context[] = {
    {JU_A64_X0, 32, 8, 184, 0},
    {JU_A64_V0, 32, 16, 480, 0},
    {0},
};

/* mov x8, #139; svc #0 */
#define A64_SIGRETURN {0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}

static const ju_system_stub aarch64_system_stubs[] = {
    {JU_STUB_SIGRETURN, A64_SIGRETURN, 8, 0, 128},
    {JU_STUB_SIGRETURN, A64_SIGRETURN, 8, 4, 128},
    {0},
};

const ju_cpu ju_cpu_aarch64 = {
    .arch = JU_ARCH_AARCH64,
    .name = "AArch64",
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .sp = JU_A64_SP,
    .fp = JU_A64_FP,
    .frame_link = {.pc_at = 8, .sp_at = 16},
    .return_column = JU_A64_LR,
    .code_align = 4,
    .data_align = -8,
    .signs_return_addresses = true,
    .vector_granules = 46,
    .landing = {JU_A64_X0, JU_A64_X0 + 1},
    .callee_saved = {{JU_BITS(19, JU_A64_FP), JU_BITS(JU_A64_V0 + 8, JU_A64_V0 + 15)}},
    .register_names = {JU_THIRTY_NAMES("x"), "x30",
                       "sp", [46] = "vg", [JU_A64_V0] = JU_THIRTY_NAMES("v"), "v30", "v31"},
    .system_stubs = aarch64_system_stubs,
    /* adrp x16; ldr x17, [x16, n]; add x16, x16, n; br x17. The push is stp x16, x30, [sp, -16]! */
    .plt = {4,
            {0x9f00001f, 0xffc003ff, 0xffc003ff, 0xffffffff},
            {0x90000010, 0xf9400211, 0x91000210, 0xd61f0220},
            0xa9bf7bf0},
    .context_pc = 440,
    .context_runs = aarch64_context,
};
