/* Every CPU's registers as a debugger sees them: through ptrace's NT_PRSTATUS, or through gdb. */
#ifndef JU_ARCH_PRSTATUS_H
#define JU_ARCH_PRSTATUS_H

#include "arch/cpu.h"

/* Where nothing says otherwise, addresses on AArch64 have 48 bits. */
#define JU_USUAL_SIGNATURE_MASK (UINT64_MAX << 48)

enum { JU_LARGEST_PRSTATUS = 48 * 8 };

/* Reads the pc and the registers from an NT_PRSTATUS block, and returns which registers it set. It
 * sets none if `size` is not that of this CPU's block. */
ju_register_set ju_read_prstatus(const ju_cpu *cpu, const uint8_t *bytes, size_t size,
                                 ju_registers *registers);

/* The DWARF number under which gdb knows the pc, or 0 if it has none. */
ju_reg ju_debugger_pc_column(const ju_cpu *cpu);

#endif
