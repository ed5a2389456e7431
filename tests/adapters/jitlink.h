/* LLJITs with ju::JITLinkPlugin, and what else the tests need of LLVM's C++ interface. Its headers
 * are slow to compile, so they are all in one file and the tests themselves are C. */
#ifndef JU_TESTS_ADAPTERS_JITLINK_H
#define JU_TESTS_ADAPTERS_JITLINK_H

#include "tests/adapters/lljit.h"

JU_BEGIN_DECLS

typedef enum jitlink_setup {
    JITLINK_DEFAULT,      /* LLVM's own frame registration comes before the plug-in. */
    JITLINK_LLVM_LAST,    /* It comes after the plug-in. */
    JITLINK_ALONE,        /* It is off. */
    JITLINK_SLABS,        /* Memory comes from slabs and is reused at once, as in Julia. */
    JITLINK_THREADS,      /* LLVM compiles and links on threads of its own. */
    JITLINK_OTHER_PROCESS /* The executor says that it is remote. */
} jitlink_setup;

/* The JIT sees the process's symbols. */
LLVMOrcLLJITRef jitlink_new(jitlink_setup setup);

/* Each function is compiled when it is first called. */
void jitlink_add_lazily(LLVMOrcLLJITRef jit, LLVMOrcThreadSafeModuleRef module);

typedef enum jitlink_stage {
    JITLINK_AFTER_FIXUPS,
    JITLINK_WHILE_FINALIZING,
    JITLINK_AFTER_EMITTING
} jitlink_stage;

/* Adds another plug-in, which fails the next link with the error "sabotage". */
void jitlink_fail_once(LLVMOrcLLJITRef jit, jitlink_stage stage);

/* Links a graph that comes from no object file. It defines `name` as a stub that jumps to `target`.
 */
void jitlink_add_stub(LLVMOrcLLJITRef jit, const char *name, const char *target);

JU_END_DECLS
#endif
