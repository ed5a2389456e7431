/* Unwind rules from x86-64 or AArch64 machine code. Link jitunwind-infer. See docs/infer.md.
 *
 * The rules hold at every instruction, or the code is refused and ju_error_message gives the offset
 * and the reason. Threads: one at a time for each builder. Signals: unsafe. */
#ifndef JITUNWIND_INFER_H
#define JITUNWIND_INFER_H

#include "register.h"

JU_BEGIN_DECLS

#define JU_MAX_INFERRED_SIZE (1 << 24)

/* Reads the code and registers it where it is. `name` and `handle` may be NULL. Threads: any. */
JU_API ju_status ju_register_code(const char *name, const void *code, size_t size,
                                  ju_handle *handle);

/* Gives a builder that has no rules yet those of the code, which is called at its first byte. It
 * may hold further functions and constants, and may be a copy. The builder keeps a failure:
 * JU_ERR_MALFORMED or JU_ERR_TRUNCATED if a path leads to what is no instruction,
 * JU_ERR_UNSUPPORTED if the stack cannot be followed, or JU_ERR_LIMIT. */
JU_API ju_status ju_describe_code(ju_builder *builder, const void *code, size_t size);

typedef enum ju_entry_kind {
    JU_ENTRY_CALLED = 0, /* the start of a function */
    JU_ENTRY_LIKE,       /* entered with the frame that the instruction at `like` has */
    JU_ENTRY_RULES       /* entered with the frame that `rules` and `depth` describe */
} ju_entry_kind;

/* A place where control arrives from outside the code. */
typedef struct ju_code_entry {
    size_t offset;
    ju_entry_kind kind;

    size_t like;
    /* Set for an exception handler that protects [like, try_end), so that the arguments pushed for
     * a call in that range are popped on the way to it. */
    size_t try_end;
    /* These parts of the row are read: the CFA, as a register and an offset, the signing state, and
     * the registers' rules, which must have no expression. */
    const ju_row *rules;
    /* The CFA minus sp, where the CFA is in another register; 0 if that varies. */
    size_t depth;
    uintptr_t reserved[2];
} ju_code_entry;

/* What the bytes do not show. All zero gives ju_describe_code. */
typedef struct ju_code_options {
    /* Where the code will run, if that is not where it is read. */
    uint64_t address;
    /* The first byte is called unless it has an entry here or is data. */
    const ju_code_entry *entries;
    size_t entry_count;
    /* Ranges that hold no instructions. */
    const ju_extent *data;
    size_t data_count;
    /* The code has a convention of its own, and may return with other values in the registers that
     * the ABI preserves. They get JU_RULE_UNDEFINED. */
    bool changes_preserved_registers;
    /* If not NULL, receives the offset at which the code is refused. */
    size_t *refused_at;
    uintptr_t reserved[4];
} ju_code_options;

/* ju_describe_code with options, which may be NULL. */
JU_API ju_status ju_describe_code_with(ju_builder *builder, const void *code, size_t size,
                                       const ju_code_options *options);

JU_END_DECLS
#endif
