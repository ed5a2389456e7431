/* Registering unwind data that a compiler wrote. Each FDE becomes a function that keeps its own
 * personality routine, and the call sites of its LSDA become its clauses. Empty FDEs are ignored.
 *
 * The bytes are copied, and need not be at the address they were linked for. What they point to
 * must be in place: LSDAs and type tables are read now, and borrowed until deregistration.
 * Threads: any, one at a time for each batch. Signals: unsafe. */
#ifndef JITUNWIND_IMPORT_H
#define JITUNWIND_IMPORT_H

#include "lsda.h"
#include "register.h"

JU_BEGIN_DECLS

/* One import reads at most this many call sites and actions, and 64 more for each byte of FDE. */
#define JU_MAX_IMPORT_STEPS (1 << 22)

typedef struct ju_import_options {
    /* The name of the function at `start`, or NULL. It is copied before the next callback.
     * `*user_data` is NULL and may be set. */
    const char *(*name)(void *context, uint64_t start, void **user_data);
    /* Mono's LSDA gives only the number of an IL clause, in `clause->filter`. This may set the kind
     * and the type from it; otherwise the clause is a catch without a type. */
    void (*resolve_mono_clause)(void *context, uint64_t start, ju_clause *clause);
    void *context;
    /* Under JU_LSDA_DETECT an LSDA that does not decode gives no clauses, and is left to the
     * personality routine. Under a named format it is an error. */
    ju_lsda_format lsda_format;
    /* Called after `name`, with the builder that holds the function's rules and clauses. It may add
     * source locations or anything else but rules. An error in the builder fails the import. */
    void (*describe)(void *context, ju_builder *builder, uint64_t start, uint64_t size);
    uintptr_t reserved[3];
} ju_import_options;

/* Adds every FDE, up to a terminator or the end of the bytes. `options` may be NULL. The batch
 * keeps any error, whose message has the byte offset, so checking ju_register_batch is enough. */
JU_API ju_status ju_import_eh_frame(ju_batch *batch, const ju_section *eh_frame,
                                    const ju_import_options *options);

/* The same for one FDE, from ju_decode_fde or ju_decode_mono_fde. */
JU_API ju_status ju_import_fde(ju_batch *batch, const ju_fde *fde,
                               const ju_import_options *options);

/* Imports and registers in one call: all of the section or none. `handle` may be NULL. */
JU_API ju_status ju_register_eh_frame(const ju_section *eh_frame, const ju_import_options *options,
                                      ju_handle *handle);

/* How many bytes to leave free after a section of code, so that perf can unwind through it. Give
 * the size of the .eh_frame that describes it, or just of its FDEs, and register its functions in a
 * batch made with JU_BATCH_PERF_PADDED. 0 while JU_TOOL_JITDUMP is off. */
JU_API size_t ju_import_perf_padding(size_t eh_frame_size);

JU_END_DECLS
#endif
