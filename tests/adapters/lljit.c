/* Implements lljit.h. */
#include "tests/adapters/lljit.h"

#include <llvm-c/IRReader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void die_if(bool failed, char *const *message) {
    if (failed) {
        fprintf(stderr, "LLVM: %s\n", *message);
        abort();
    }
}

void lljit_check(LLVMErrorRef error) {
    die_if(error, &(char *){error ? LLVMGetErrorMessage(error) : NULL});
}

const char *lljit_message(LLVMErrorRef error) {
    static char text[1024];
    if (!error)
        return "";
    char *message = LLVMGetErrorMessage(error);
    snprintf(text, sizeof text, "%s", message);
    LLVMDisposeErrorMessage(message);
    return text;
}

void lljit_start_llvm(void) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

static LLVMOrcLLJITRef with_process_symbols(LLVMOrcLLJITRef jit) {
    LLVMOrcDefinitionGeneratorRef symbols;
    lljit_check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&symbols, 0, NULL, NULL));
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), symbols);
    return jit;
}

LLVMOrcLLJITRef lljit_new_adapted(LLVMOrcLLJITBuilderRef builder, const ju_orc_options *options) {
    LLVMOrcLLJITRef jit;
    lljit_check(ju_orc_create_lljit(&jit, builder, options));
    return with_process_symbols(jit);
}

LLVMOrcLLJITRef lljit_new_plain(LLVMOrcLLJITBuilderRef builder) {
    LLVMOrcLLJITRef jit;
    lljit_check(LLVMOrcCreateLLJIT(&jit, builder));
    return with_process_symbols(jit);
}

static LLVMModuleRef parse(LLVMContextRef context, const char *ir) {
    LLVMMemoryBufferRef text = LLVMCreateMemoryBufferWithMemoryRangeCopy(ir, strlen(ir), "ir");
    LLVMModuleRef module;
    char *message;
    die_if(LLVMParseIRInContext(context, text, &module, &message), &message);
    return module;
}

LLVMOrcThreadSafeModuleRef lljit_parse(const char *ir) {
#if LLVM_VERSION_MAJOR >= 21
    LLVMContextRef context = LLVMContextCreate();
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
#else
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContext();
    LLVMContextRef context = LLVMOrcThreadSafeContextGetContext(owner);
#endif
    LLVMOrcThreadSafeModuleRef module = LLVMOrcCreateNewThreadSafeModule(parse(context, ir), owner);
    LLVMOrcDisposeThreadSafeContext(owner);
    return module;
}

static LLVMOrcResourceTrackerRef new_tracker(LLVMOrcLLJITRef jit) {
    return LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
}

LLVMOrcResourceTrackerRef lljit_add_object(LLVMOrcLLJITRef jit, LLVMMemoryBufferRef object) {
    LLVMOrcResourceTrackerRef tracker = new_tracker(jit);
    lljit_check(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object));
    return tracker;
}

LLVMOrcResourceTrackerRef lljit_add_tracked(LLVMOrcLLJITRef jit, const char *ir) {
    LLVMOrcResourceTrackerRef tracker = new_tracker(jit);
    lljit_check(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, lljit_parse(ir)));
    return tracker;
}

void lljit_remove(LLVMOrcResourceTrackerRef tracker) {
    lljit_check(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
}

void lljit_add(LLVMOrcLLJITRef jit, const char *ir) {
    lljit_check(
        LLVMOrcLLJITAddLLVMIRModule(jit, LLVMOrcLLJITGetMainJITDylib(jit), lljit_parse(ir)));
}

void *lljit_lookup(LLVMOrcLLJITRef jit, const char *name) {
    LLVMOrcExecutorAddress address;
    lljit_check(LLVMOrcLLJITLookup(jit, &address, name));
    return (void *)(uintptr_t)address;
}

LLVMTargetMachineRef lljit_small_pic_machine(void) {
    char *triple = LLVMGetDefaultTargetTriple();
    char *message;
    LLVMTargetRef target;
    die_if(LLVMGetTargetFromTriple(triple, &target, &message), &message);
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, triple, "", "", LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMDisposeMessage(triple);
    return machine;
}

LLVMMemoryBufferRef lljit_compile(const char *ir) {
    LLVMTargetMachineRef machine = lljit_small_pic_machine();
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = parse(context, ir);
    char *triple = LLVMGetTargetMachineTriple(machine);
    LLVMSetTarget(module, triple);
    char *message;
    LLVMMemoryBufferRef object;
    die_if(LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object),
           &message);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
    LLVMDisposeMessage(triple);
    return object;
}
