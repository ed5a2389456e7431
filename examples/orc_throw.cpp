// Compiles IR with LLVM's ORC JIT and throws through it. One call, ju_orc_create_lljit, puts every
// function in jitunwind's table with its name and clauses.
#include <jitunwind/jitunwind.h>
#include <jitunwind/orc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>

namespace {

const char program[] = R"(
declare i32 @__gxx_personality_v0(...)
declare i32 @puts(ptr)
@message = private constant [25 x i8] c"the cleanup pad has run.\00"

define internal void @relay(ptr %callback) {
  call void %callback()
  ret void
}

define void @guarded(ptr %callback) personality ptr @__gxx_personality_v0 {
  invoke void @relay(ptr %callback) to label %done unwind label %pad
done:
  ret void
pad:
  %exception = landingpad { ptr, i32 } cleanup
  call i32 @puts(ptr @message)
  resume { ptr, i32 } %exception
}
)";

void check(LLVMErrorRef error) {
    if (error) {
        std::fprintf(stderr, "%s\n", LLVMGetErrorMessage(error));
        std::exit(1);
    }
}

LLVMOrcThreadSafeModuleRef parse_program() {
#if LLVM_VERSION_MAJOR >= 21
    LLVMContextRef context = LLVMContextCreate();
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
#else
    LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContext();
    LLVMContextRef context = LLVMOrcThreadSafeContextGetContext(owner);
#endif
    LLVMMemoryBufferRef text =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(program, std::strlen(program), "program");
    LLVMModuleRef parsed;
    char *message;
    if (LLVMParseIRInContext(context, text, &parsed, &message))
        check(LLVMCreateStringError(message));
    LLVMOrcThreadSafeModuleRef result = LLVMOrcCreateNewThreadSafeModule(parsed, owner);
    LLVMOrcDisposeThreadSafeContext(owner);
    return result;
}

// Lists the JIT frames on the stack, and throws how many there are.
void list_frames_and_throw() {
    void *pcs[16];
    int frames = 0;
    for (size_t i = 0, count = ju_backtrace(pcs, 16); i < count; i++) {
        ju_function function;
        if (ju_lookup(ju_return_pc(pcs[i]), &function))
            std::printf("#%d %s+%zu, clauses here: %zu\n", frames++, function.name, function.offset,
                        ju_find_clauses(&function, nullptr, 0));
    }
    throw int{frames};
}

} // namespace

int main() {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();

    LLVMOrcLLJITRef jit;
    check(ju_orc_create_lljit(&jit, LLVMOrcCreateLLJITBuilder(), nullptr));
    check(LLVMOrcLLJITAddLLVMIRModule(jit, LLVMOrcLLJITGetMainJITDylib(jit), parse_program()));
    LLVMOrcExecutorAddress guarded;
    check(LLVMOrcLLJITLookup(jit, &guarded, "guarded"));

    int crossed = 0;
    try {
        reinterpret_cast<void (*)(void (*)())>(guarded)(list_frames_and_throw);
    } catch (int frames) {
        crossed = frames;
        std::printf("caught in C++, across %d JIT frames.\n", frames);
    }
    check(LLVMOrcDisposeLLJIT(jit));
    return crossed == 2 ? 0 : 1;
}
