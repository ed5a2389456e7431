/* usage: orc_debuggee adapted|plain FILE
 * Runs `entry` from a file of IR, removes it, and stops in after_removal. */
#include "tests/adapters/lljit.h"

#include <string.h>

static __attribute__((noinline)) void after_removal(void) {
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    LLVMMemoryBufferRef ir;
    char *message;
    if (argc != 3 || LLVMCreateMemoryBufferWithContentsOfFile(argv[2], &ir, &message))
        return 2;
    lljit_start_llvm();
    LLVMOrcLLJITRef jit =
        strcmp(argv[1], "plain") == 0 ? lljit_new_plain(NULL) : lljit_new_adapted(NULL, NULL);
    LLVMOrcResourceTrackerRef tracker = lljit_add_tracked(jit, LLVMGetBufferStart(ir));
    int result = ((int (*)(int))lljit_lookup(jit, "entry"))(6);
    lljit_remove(tracker);
    after_removal();
    LLVMDisposeMemoryBuffer(ir);
    lljit_check(LLVMOrcDisposeLLJIT(jit));
    return result != 43;
}
