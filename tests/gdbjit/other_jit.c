/* LLVM's MCJIT, which tells debuggers about its code through its own copy of the two symbols. */
#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/Target.h>

#include <stdlib.h>

/* Makes from_llvm(x), which returns callback(x). */
void *other_jit_compile(void *callback);

void *other_jit_compile(void *callback) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMLinkInMCJIT();
    LLVMModuleRef module = LLVMModuleCreateWithName("other");
    LLVMTypeRef word = LLVMIntType(8 * sizeof(uintptr_t));
    LLVMTypeRef type = LLVMFunctionType(word, &word, 1, 0);
    LLVMValueRef function = LLVMAddFunction(module, "from_llvm", type);
    LLVMValueRef target =
        LLVMConstIntToPtr(LLVMConstInt(word, (uintptr_t)callback, 0), LLVMPointerType(type, 0));
    LLVMValueRef argument = LLVMGetParam(function, 0);
    LLVMBuilderRef builder = LLVMCreateBuilder();
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlock(function, ""));
    LLVMBuildRet(builder, LLVMBuildCall2(builder, type, target, &argument, 1, ""));
    LLVMDisposeBuilder(builder);

    LLVMExecutionEngineRef engine;
    char *error;
    if (LLVMCreateMCJITCompilerForModule(&engine, module, NULL, 0, &error))
        abort();
    return (void *)(uintptr_t)LLVMGetFunctionAddress(engine, "from_llvm");
}
