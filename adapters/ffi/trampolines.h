/* The code that libffi runs between a closure's caller and the first instruction that has an FDE.
 *
 * A dynamic trampoline is written into the closure and jumps straight there. A static one is in a
 * page mapped from the library: it pushes the closure's address and jumps to a stub, shared by all
 * closures, that pops it. */
#ifndef JU_ADAPTERS_FFI_TRAMPOLINES_H
#define JU_ADAPTERS_FFI_TRAMPOLINES_H

#include "jitunwind/arch.h"

enum { JU_FFI_PUSHED_BYTES = 16 };

typedef struct ju_ffi_code {
    ju_arch arch;
    const char *bytes; /* how it begins */
    size_t byte_count;
    size_t size;
    size_t pushed_from; /* the stack is deeper at offsets in [pushed_from, pushed_until) */
    size_t pushed_until;
    size_t stub_pointer; /* the offset of the word that holds its stub's address, or 0 */
} ju_ffi_code;

/* NULL if the bytes at `code` are not known. */
const ju_ffi_code *ju_ffi_match_trampoline(const void *code);
const ju_ffi_code *ju_ffi_match_stub(const void *code);

#endif
