/* Converts the numbers that instructions give to registers into DWARF's numbers. */
#include "arch/cpu.h"

ju_reg ju_hardware_register(ju_arch arch, unsigned number) {
    /* Only x86-64's first eight are in another order. */
    static const uint8_t x86_64[] = {JU_X64_RAX, JU_X64_RCX, JU_X64_RDX, JU_X64_RBX,
                                     JU_X64_RSP, JU_X64_RBP, JU_X64_RSI, JU_X64_RDI};
    const ju_cpu *cpu = ju_cpu_of(arch);
    if (!cpu)
        return JU_MAX_REGISTERS;
    if (cpu->arch == JU_ARCH_X86_64 && number < JU_COUNT(x86_64))
        return x86_64[number];
    /* On x86 the pc's column follows the integer registers; the other CPUs have 32 of them. */
    unsigned count = cpu->call_pushes_return_address ? cpu->return_column : 32;
    return number < count ? number : JU_MAX_REGISTERS;
}
