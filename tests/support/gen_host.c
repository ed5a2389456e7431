/* The host's ucontext_t by the names in its headers, as an oracle for the numbers in arch/. */
#include "tests/support/gen.h"

#include <signal.h>
#include <ucontext.h>

const void *gen_in_context(const void *ucontext, ju_reg reg) {
    const mcontext_t *context = &((const ucontext_t *)ucontext)->uc_mcontext;
#if defined(__x86_64__)
    static const int places[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                 REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
    if (reg == GEN_PC)
        return &context->gregs[REG_RIP];
    if (reg >= JU_X64_XMM0)
        return &context->fpregs->_xmm[reg - JU_X64_XMM0];
    return &context->gregs[places[reg]];
#elif defined(__i386__)
    static const int places[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX,
                                 REG_ESP, REG_EBP, REG_ESI, REG_EDI};
    if (reg == GEN_PC)
        return &context->gregs[REG_EIP];
    if (reg >= JU_X86_XMM0)
        return &((const struct _fpstate *)context->fpregs)->_xmm[reg - JU_X86_XMM0];
    return &context->gregs[places[reg]];
#elif defined(__aarch64__)
    if (reg == GEN_PC)
        return &context->pc;
    if (reg >= JU_A64_V0)
        return &((const struct fpsimd_context *)context->__reserved)->vregs[reg - JU_A64_V0];
    return reg == JU_A64_SP ? &context->sp : &context->regs[reg];
#elif defined(__powerpc64__)
    if (reg == GEN_PC)
        return &context->regs->nip;
    if (reg >= JU_PPC_V20_HIGH)
        return &context->v_regs->vrregs[20 + reg - JU_PPC_V20_HIGH][2];
    if (reg >= JU_PPC_V0)
        return context->v_regs->vrregs[reg - JU_PPC_V0];
    if (reg >= JU_PPC_CR0)
        return &context->regs->ccr;
    if (reg >= JU_PPC_LR)
        return reg == JU_PPC_LR ? &context->regs->link : &context->regs->ctr;
    if (reg >= JU_PPC_F0)
        return &context->fp_regs[reg - JU_PPC_F0];
    return &context->gp_regs[reg];
#elif defined(__riscv)
    if (reg == GEN_PC)
        return &context->__gregs[REG_PC];
    if (reg >= JU_RV_F0)
        return &context->__fpregs.__d.__f[reg - JU_RV_F0];
    return reg == JU_RV_X0 ? NULL : &context->__gregs[reg];
#endif
}
