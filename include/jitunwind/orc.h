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

/* One object that JITLink is linking into this process. ju::JITLinkPlugin in jitlink.hpp makes
 * these calls, so only a plug-in of your own needs them. A link keeps its first error. */
typedef struct ju_orc_link ju_orc_link;

/* Starts a link, or returns NULL, which the other calls accept. `object` is the file being linked,
 * and is read for its debug info if it is ELF. It may be NULL. Threads: any. */
JU_API ju_orc_link *ju_orc_link_new(const void *object, size_t size);

/* Withdraws the link's functions, if it has registered them, and frees it. Threads: its last user.
 */
JU_API void ju_orc_link_free(ju_orc_link *link);

/* Says where a section of the object was placed. The section is the one whose contents are at
 * `file_offset` in the object or, if that is 0, the only one with this name. Threads: one at a
 * time. */
JU_API void ju_orc_link_place_section(ju_orc_link *link, size_t file_offset, const char *name,
                                      LLVMOrcExecutorAddress address);

enum {
    JU_ORC_LOCAL = 1, /* Another name for the same code is better. */
    JU_ORC_STUB = 2   /* It only jumps on, and leaves the stack and the return address alone. */
};

/* Names a function. The name is copied. Threads: one at a time. */
JU_API void ju_orc_link_add_function(ju_orc_link *link, const char *name,
                                     LLVMOrcExecutorAddress start, size_t size, unsigned flags);

/* Registers the named functions and every FDE, once the memory is final. Nobody else may register
 * this .eh_frame, whose size may be 0. `is_perf_padded` says that ju_import_perf_padding's bytes
 * follow each section of code. Threads: one at a time. */
JU_API LLVMErrorRef ju_orc_link_register(ju_orc_link *link, LLVMOrcExecutorAddress eh_frame,
                                         size_t eh_frame_size, bool is_perf_padded);

JU_END_DECLS
#endif
