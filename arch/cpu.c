/* Finds a CPU's record, and answers questions about its registers from it. */
#include "arch/cpu.h"

#include "arch/host.h"

const ju_cpu *ju_cpu_of(ju_arch arch) {
    static const ju_cpu *const cpus[] = {
        [JU_ARCH_HOST] = &JU_HOST_CPU,       [JU_ARCH_X86_64] = &ju_cpu_x86_64,
        [JU_ARCH_AARCH64] = &ju_cpu_aarch64, [JU_ARCH_I386] = &ju_cpu_i386,
        [JU_ARCH_PPC64LE] = &ju_cpu_ppc64le, [JU_ARCH_RISCV64] = &ju_cpu_riscv64,
    };
    return (size_t)arch < JU_COUNT(cpus) ? cpus[arch] : NULL;
}

ju_register_set ju_all_registers(const ju_cpu *cpu) {
    ju_register_set all = cpu->callee_saved;
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        if (cpu->register_names[reg] && !ju_is_pc_column(cpu, reg))
            ju_set_add(&all, reg);
    return all;
}

size_t ju_context_offset(const ju_cpu *cpu, ju_reg reg) {
    const ju_context_run *run = cpu->context_runs;
    while (reg - run->first >= run->count)
        run++;
    return run->offset + (size_t)(reg - run->first) * run->stride;
}

ju_arch ju_host_arch(void) {
    return JU_HOST_CPU.arch;
}

const char *ju_register_name(ju_arch arch, ju_reg reg) {
    const ju_cpu *cpu = ju_cpu_of(arch);
    return cpu && reg < JU_MAX_REGISTERS ? cpu->register_names[reg] : NULL;
}
