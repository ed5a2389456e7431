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

JU_API size_t ju_dump_fde(const ju_fde *fde, char *buffer, size_t size);

JU_END_DECLS
#endif
