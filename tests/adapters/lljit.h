/* Driving any version of LLVM, for tests and benchmarks. A failure that the caller cannot expect
 * prints LLVM's message and aborts. */
#ifndef JU_TESTS_ADAPTERS_LLJIT_H
#define JU_TESTS_ADAPTERS_LLJIT_H

#include "jitunwind/orc.h"

#include <llvm-c/Core.h>

/* Typed pointers, which LLVM 14 needs and later versions still read. */
#define IR_CALLBACK "i64 (i64)*"
#define IR_PARAMETERS "(" IR_CALLBACK " %next, i64 %x)"

/* Defines a function that returns next(x) + 1, or callee(next, x) + 1. */
#define IR_CALLER(linkage, name, attributes)                                                       \
    "define " linkage " i64 @" name IR_PARAMETERS " " attributes " {\n"                            \
    "  %r = call i64 %next(i64 %x)\n  %s = add i64 %r, 1\n  ret i64 %s\n}\n"
#define IR_FORWARDER(name, callee)                                                                 \
    "define i64 @" name IR_PARAMETERS " {\n"                                                       \
    "  %r = call i64 @" callee IR_PARAMETERS "\n  %s = add i64 %r, 1\n  ret i64 %s\n}\n"
#define IR_DECLARE(name) "declare i64 @" name IR_PARAMETERS "\n"

JU_BEGIN_DECLS

void lljit_check(LLVMErrorRef error);

/* Consumes the error. The text lasts until the next call, and is "" for no error. */
const char *lljit_message(LLVMErrorRef error);

void lljit_start_llvm(void);

/* Both see the process's symbols. */
LLVMOrcLLJITRef lljit_new_adapted(LLVMOrcLLJITBuilderRef builder, const ju_orc_options *options);
LLVMOrcLLJITRef lljit_new_plain(LLVMOrcLLJITBuilderRef builder);

LLVMOrcThreadSafeModuleRef lljit_parse(const char *ir);

/* Each adds under a new tracker, for lljit_remove or LLVMOrcReleaseResourceTracker. */
LLVMOrcResourceTrackerRef lljit_add_object(LLVMOrcLLJITRef jit, LLVMMemoryBufferRef object);
LLVMOrcResourceTrackerRef lljit_add_tracked(LLVMOrcLLJITRef jit, const char *ir);
void lljit_remove(LLVMOrcResourceTrackerRef tracker);

/* Under the default tracker. */
void lljit_add(LLVMOrcLLJITRef jit, const char *ir);

void *lljit_lookup(LLVMOrcLLJITRef jit, const char *name);

/* For position-independent code in the small code model. */
LLVMTargetMachineRef lljit_small_pic_machine(void);

/* With such a machine of its own, so any thread may. */
LLVMMemoryBufferRef lljit_compile(const char *ir);

JU_END_DECLS
#endif
