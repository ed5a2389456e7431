/* LLVM's ORC JIT, through LLVM-C. Link jitunwind-orc and your own LLVM. See docs/orc.md.
 *
 * Failures come back as LLVM's errors, whose text names the cause. Signals: unsafe. */
#ifndef JITUNWIND_ORC_H
#define JITUNWIND_ORC_H

#include "status.h"

#include <llvm-c/LLJIT.h>

JU_BEGIN_DECLS

typedef struct ju_orc_options {
    /* The adapter occupies the JIT's object transform, and calls this one first. May be NULL. */
    LLVMOrcObjectTransformLayerTransformFunction object_transform;
    void *object_transform_context;
    uintptr_t reserved[4];
} ju_orc_options;

/* LLVMOrcCreateLLJIT for a JIT whose functions are registered, with their names, clauses and debug
 * info, until their resource tracker is removed or the JIT is disposed of. Takes `builder`, even on
 * failure, and replaces its linking layer. `builder` and `options` may be NULL. LLVM 14 and 15
 * cannot do this and give an error. Threads: any. */
JU_API LLVMErrorRef ju_orc_create_lljit(LLVMOrcLLJITRef *jit, LLVMOrcLLJITBuilderRef builder,
                                        const ju_orc_options *options);

/* For any other LLJIT, where LLVM goes on telling the system unwinder: functions that were put in
 * our table one by one, and that leave it together. */
typedef struct ju_orc_index ju_orc_index;

/* NULL if there is no memory, which the other calls accept. Threads: any. */
JU_API ju_orc_index *ju_orc_index_new(void);

/* Withdraws the functions. Call it before LLVM frees any of them. Threads: the index's last user.
 */
JU_API void ju_orc_index_free(ju_orc_index *index);

/* Adds the function that starts at `address`, under a copy of `name`. It does nothing for data,
 * native code, a function that is already registered, or one that has no unwind data.
 * Threads: any. */
JU_API LLVMErrorRef ju_orc_index_add(ju_orc_index *index, LLVMOrcExecutorAddress address,
                                     const char *name);

/* LLVMOrcLLJITLookup, then ju_orc_index_add. Threads: any. */
JU_API LLVMErrorRef ju_orc_index_lookup(ju_orc_index *index, LLVMOrcLLJITRef jit,
                                        LLVMOrcExecutorAddress *address, const char *name);

JU_END_DECLS
#endif
