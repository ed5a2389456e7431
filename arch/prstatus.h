/* Linux's NT_PRSTATUS register set, as ptrace gives it, for every CPU. */
#ifndef JU_ARCH_PRSTATUS_H
#define JU_ARCH_PRSTATUS_H

#include "arch/cpu.h"

enum { JU_LARGEST_PRSTATUS = 48 * 8 };

/* Sets the pc and the registers that the set has, and returns those. None if `size` is not that of
 * this CPU's set. */
ju_register_set ju_read_prstatus(const ju_cpu *cpu, const uint8_t *bytes, size_t size,
                                 ju_registers *registers);

/* The DWARF number under which gdb knows the pc, or 0 if it has none. */
ju_reg ju_debugger_pc_column(const ju_cpu *cpu);

#endif
