/* The record that describes ppc64le: its registers, its signal context and its system stubs. */
#include "arch/cpu.h"

#include <elf.h>

/* uc_mcontext has gp_regs at 232, fp_regs at 616 and a pointer to the vectors at 880. */
#define PPC_GREG(index) (232 + 8 * (index))

static const ju_context_run ppc64le_context[] = {
    {JU_PPC_R0, 32, 8, PPC_GREG(0), 0},
    {JU_PPC_CTR, 1, 8, PPC_GREG(35), 0},
    {JU_PPC_LR, 1, 8, PPC_GREG(36), 0},
    {JU_PPC_CR0, 8, 0, PPC_GREG(38), 0},
    {JU_PPC_F0, 32, 8, 616, 0},
    {JU_PPC_V0, 32, 16, 0, 880},
    {JU_PPC_V20_HIGH, 12, 16, 20 * 16 + 8, 880},
    {0},
};

#define PPC_DROP_FRAME 0x80, 0x00, 0x21, 0x38                           /* addi r1, r1, 128 */
#define PPC_RT_SIGRETURN 0xac, 0x00, 0x00, 0x38, 0x02, 0x00, 0x00, 0x44 /* li r0, 172; sc */

/* ld r2, 24(r1); li r0, 1; sc */
#define PPC_END_OF_CLONE {0x18, 0x00, 0x41, 0xe8, 0x01, 0x00, 0x00, 0x38, 0x02, 0x00, 0x00, 0x44}

/* The shorter return from a signal is qemu-user's, whose signal frame is larger and is not popped
 * first. */
static const ju_system_stub ppc64le_system_stubs[] = {
    {JU_STUB_SIGRETURN, {PPC_DROP_FRAME, PPC_RT_SIGRETURN}, 12, 0, 128},
    {JU_STUB_SIGRETURN, {PPC_DROP_FRAME, PPC_RT_SIGRETURN}, 12, 4, 0},
    {JU_STUB_SIGRETURN, {PPC_DROP_FRAME, PPC_RT_SIGRETURN}, 12, 8, 0},
    {JU_STUB_SIGRETURN, {PPC_RT_SIGRETURN}, 8, 0, 144},
    {JU_STUB_SIGRETURN, {PPC_RT_SIGRETURN}, 8, 4, 144},
    {JU_STUB_EXIT, PPC_END_OF_CLONE, 12, 0, 0},
    {0},
};

const ju_cpu ju_cpu_ppc64le = {
    .arch = JU_ARCH_PPC64LE,
    .name = "ppc64le",
    .elf_machine = EM_PPC64,
    .elf_flags = 2, /* the ELFv2 ABI */
    .word_size = 8,
    .sp = JU_PPC_SP,
    .fp = JU_PPC_FP,
    .frame_link = {.is_back_chain = true, .ends_frame = true, .pc_at = 16},
    .return_column = JU_PPC_LR,
    .code_align = 4,
    .data_align = -8,
    .landing = {JU_PPC_R0 + 3, JU_PPC_R0 + 4},
    .red_zone = 512,
    .callee_saved = {{JU_BIT(JU_PPC_TOC) | JU_BITS(14, 31) |
                          JU_BITS(JU_PPC_F0 + 14, JU_PPC_F0 + 31),
                      JU_BITS(JU_PPC_CR0 + 2, JU_PPC_CR0 + 4) |
                          JU_BITS(JU_PPC_V0 + 20, JU_PPC_V0 + 31) |
                          JU_BITS(JU_PPC_V20_HIGH, JU_PPC_V20_HIGH + 11)}},
    .wide = {JU_PPC_V0 + 20, 12, JU_PPC_V20_HIGH},
    .reload = {0xe8410018, JU_PPC_TOC, 24}, /* ld r2, 24(r1) */
    .register_names = {JU_THIRTY_NAMES("r"), "r30", "r31", JU_THIRTY_NAMES("f"), "f30",
                       "f31", [JU_PPC_LR] = "lr", "ctr", [JU_PPC_CR0] = "cr0", "cr1", "cr2", "cr3",
                       "cr4", "cr5", "cr6", "cr7", [JU_PPC_V0] = JU_THIRTY_NAMES("v"), "v30",
                       "v31"},
    .system_stubs = ppc64le_system_stubs,
    .context_pc = PPC_GREG(32),
    .context_runs = ppc64le_context,
};
