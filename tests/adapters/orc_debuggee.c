/* usage: orc_debuggee plain|adapted|jitlink FILE NUMBER|locations
 * Links a file of IR or an object, and prints what its entry(NUMBER) returns, or else the source
 * frames at each byte of its code. Then it removes the code and calls after_removal, for a debugger
 * to stop in. */
#include "jitunwind/jitunwind.h"
#include "tests/adapters/jitlink.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static __attribute__((noinline)) void after_removal(void) {
    __asm__ volatile("");
}

static void print_locations(void) {
    enum { MOST_FRAMES = 8 };
    ju_function function = {0};
    while (ju_lookup_next(function.start + function.size, &function)) {
        for (size_t offset = 0; offset < function.size; offset++) {
            ju_function at;
            ju_source_frame frames[MOST_FRAMES];
            ju_lookup(ju_exact_pc((char *)function.start + offset), &at);
            size_t count = ju_find_source_frames(&at, frames, MOST_FRAMES);
            printf("%s\t%zu", function.name, offset);
            for (const ju_source_frame *f = frames; f < frames + count && count <= MOST_FRAMES; f++)
                printf("\t%s\t%s:%u:%u", f->name, f->file, f->line, f->column);
            putchar('\n');
        }
    }
}

int main(int argc, char **argv) {
    LLVMMemoryBufferRef file;
    char *message;
    if (argc != 4 || LLVMCreateMemoryBufferWithContentsOfFile(argv[2], &file, &message))
        return 2;
    lljit_start_llvm();
    LLVMOrcLLJITRef jit = strcmp(argv[1], "plain") == 0     ? lljit_new_plain(NULL)
                          : strcmp(argv[1], "adapted") == 0 ? lljit_new_adapted(NULL, NULL)
                                                            : jitlink_new(JITLINK_DEFAULT);
    bool is_ir = strstr(argv[2], ".ll");
    LLVMOrcResourceTrackerRef tracker =
        is_ir ? lljit_add_tracked(jit, LLVMGetBufferStart(file)) : lljit_add_object(jit, file);
    int (*entry)(int) = (int (*)(int))lljit_lookup(jit, "entry");
    if (strcmp(argv[3], "locations") == 0)
        print_locations();
    else
        printf("result: %d\n", entry((int)strtol(argv[3], NULL, 10)));
    lljit_remove(tracker);
    after_removal();
    if (is_ir)
        LLVMDisposeMemoryBuffer(file);
    lljit_check(LLVMOrcDisposeLLJIT(jit));
    return 0;
}
