/* Unwind rules and clauses as text, for people. docs/decoding.md explains the notation.
 *
 * Like snprintf, these write at most `size` bytes, terminator included, and return the length of
 * the whole text. What cannot be decoded ends the text with a line that says why.
 * Threads: any. Signals: unsafe. */
#ifndef JITUNWIND_DUMP_H
#define JITUNWIND_DUMP_H

#include "decode.h"
#include "function.h"

JU_BEGIN_DECLS

/* Every fragment's rules, then the clauses with their holes, the value locations, the inlined
 * calls and the source locations. */
JU_API size_t ju_dump_function(ju_function_id id, char *buffer, size_t size);

/* The rows of a decoded FDE. */
JU_API size_t ju_dump_fde(const ju_fde *fde, char *buffer, size_t size);

JU_END_DECLS
#endif
