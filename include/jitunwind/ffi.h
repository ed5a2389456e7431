/* Names and unwind rules for libffi's closures. Link jitunwind-ffi. See docs/libffi.md.
 *
 * Where a status is listed below it is the whole cause, and ju_error_message is left alone.
 * Threads: any. Signals: unsafe. */
#ifndef JITUNWIND_FFI_H
#define JITUNWIND_FFI_H

#include "status.h"

JU_BEGIN_DECLS

/* Registers a trampoline after ffi_prep_closure_loc. `code` is the address that callers use, from
 * ffi_closure_alloc. `name` is copied and may be NULL. JU_ERR_UNSUPPORTED if `code` holds no
 * trampoline that we know; the closure still works. */
JU_API ju_status ju_ffi_register_closure(const void *code, const char *name);

/* Call it before freeing the closure or preparing it again. JU_ERR_STALE if no closure is
 * registered at `code`. */
JU_API ju_status ju_ffi_deregister_closure(const void *code);

JU_END_DECLS
#endif
