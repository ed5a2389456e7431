/* The record that describes riscv64: its registers, its signal context and its system stubs. */
#include "arch/cpu.h"

#include <elf.h>

/* uc_mcontext is at 176. It has the pc in place of x0, and the f registers after x31. */
static const ju_context_run riscv64_context[] = {
    {JU_RV_RA, 63, 8, 176 + 8, 0},
    {0},
};

/* li a7, 139; ecall */
#define RV_SIGRETURN {0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00}

static const ju_system_stub riscv64_system_stubs[] = {
    {JU_STUB_SIGRETURN, RV_SIGRETURN, 8, 0, 128},
    {JU_STUB_SIGRETURN, RV_SIGRETURN, 8, 4, 128},
    {0},
};

/* s0 to s11, or fs0 to fs11. */
#define RV_SAVED_BANK(first)                                                                       \
    (JU_BITS((first) + 8, (first) + 9) | JU_BITS((first) + 18, (first) + 27))

const ju_cpu ju_cpu_riscv64 = {
    .arch = JU_ARCH_RISCV64,
    .name = "riscv64",
    .elf_machine = EM_RISCV,
    /* These are EF_RISCV_RVC and EF_RISCV_FLOAT_ABI_DOUBLE, which musl does not define. */
    .elf_flags = 0x1 | 0x4,
    .word_size = 8,
    .sp = JU_RV_SP,
    .fp = JU_RV_FP,
    .frame_link = {.ends_frame = true, .next_at = -16, .pc_at = -8},
    .return_column = JU_RV_RA,
    .code_align = 2,
    .data_align = -8,
    .first_register_is_zero = true,
    .landing = {JU_RV_X0 + 10, JU_RV_X0 + 11},
    .callee_saved = {{RV_SAVED_BANK(JU_RV_X0) | RV_SAVED_BANK(JU_RV_F0)}},
    .register_names = {"zero", "ra",  "sp",   "gp",  "tp",  "t0",  "t1",  "t2",  "s0",   "s1",
                       "a0",   "a1",  "a2",   "a3",  "a4",  "a5",  "a6",  "a7",  "s2",   "s3",
                       "s4",   "s5",  "s6",   "s7",  "s8",  "s9",  "s10", "s11", "t3",   "t4",
                       "t5",   "t6",  "ft0",  "ft1", "ft2", "ft3", "ft4", "ft5", "ft6",  "ft7",
                       "fs0",  "fs1", "fa0",  "fa1", "fa2", "fa3", "fa4", "fa5", "fa6",  "fa7",
                       "fs2",  "fs3", "fs4",  "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11",
                       "ft8",  "ft9", "ft10", "ft11"},
    .system_stubs = riscv64_system_stubs,
    /* auipc t3; ld t3, n(t3); jalr t1, t3 */
    .plt = {3, {0xfff, 0xfffff, 0xffffffff}, {0xe17, 0xe3e03, 0xe0367}, 0},
    .context_pc = 176,
    .context_runs = riscv64_context,
};
