/* Reads registers from NT_PRSTATUS, the layout that ptrace and core files use, for every CPU. */
#include "arch/prstatus.h"

#include <string.h>

/* Where one CPU's registers are in that layout. Positions count in words. */
typedef struct prstatus_layout {
    uint8_t words;
    uint8_t pc;
    uint8_t debugger_pc_column;
    struct prstatus_run {
        uint8_t position;
        uint8_t first;
        uint8_t count;
    } runs[17]; /* ended by a count of 0 */
} prstatus_layout;

/* clang-format off */
static const prstatus_layout prstatus_layouts[] = {
    [JU_ARCH_X86_64] = {27, 16, JU_X64_RIP,
        {{0, JU_X64_R15, 1}, {1, JU_X64_R14, 1}, {2, JU_X64_R13, 1}, {3, JU_X64_R12, 1},
         {4, JU_X64_RBP, 1}, {5, JU_X64_RBX, 1}, {6, JU_X64_R11, 1}, {7, JU_X64_R10, 1},
         {8, JU_X64_R9, 1}, {9, JU_X64_R8, 1}, {10, JU_X64_RAX, 1}, {11, JU_X64_RCX, 1},
         {12, JU_X64_RDX, 1}, {13, JU_X64_RSI, 2}, {19, JU_X64_RSP, 1}}},
    [JU_ARCH_I386] = {17, 12, JU_X86_EIP,
        {{0, JU_X86_EBX, 1}, {1, JU_X86_ECX, 2}, {3, JU_X86_ESI, 2}, {5, JU_X86_EBP, 1},
         {6, JU_X86_EAX, 1}, {15, JU_X86_ESP, 1}}},
    [JU_ARCH_AARCH64] = {34, 32, 32, {{0, JU_A64_X0, 32}}},
    [JU_ARCH_PPC64LE] = {48, 32, 0,
        {{0, JU_PPC_R0, 32}, {35, JU_PPC_CTR, 1}, {36, JU_PPC_LR, 1}, {38, JU_PPC_CR0 + 2, 1},
         {38, JU_PPC_CR0 + 3, 1}, {38, JU_PPC_CR0 + 4, 1}}},
    [JU_ARCH_RISCV64] = {32, 0, 0, {{1, JU_RV_RA, 31}}},
};
/* clang-format on */

static uint64_t prstatus_word(const ju_cpu *cpu, const uint8_t *bytes, size_t position) {
    uint64_t word = 0;
    memcpy(&word, bytes + position * cpu->word_size, cpu->word_size);
    return word;
}

ju_register_set ju_read_prstatus(const ju_cpu *cpu, const uint8_t *bytes, size_t size,
                                 ju_registers *registers) {
    const prstatus_layout *layout = &prstatus_layouts[cpu->arch];
    ju_register_set known = {{0}};
    if (size != (size_t)layout->words * cpu->word_size)
        return known;
    registers->pc = prstatus_word(cpu, bytes, layout->pc);
    for (const struct prstatus_run *run = layout->runs; run->count; run++) {
        for (unsigned i = 0; i < run->count; i++) {
            registers->value[run->first + i] = prstatus_word(cpu, bytes, run->position + i);
            ju_set_add(&known, run->first + i);
        }
    }
    return known;
}

ju_reg ju_debugger_pc_column(const ju_cpu *cpu) {
    return prstatus_layouts[cpu->arch].debugger_pc_column;
}
