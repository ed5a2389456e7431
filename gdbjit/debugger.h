/* Showing batches of functions to debuggers. `first` is the index of a batch's first record.
 * Callers hold the library's lock, except to make or free an object that no batch has adopted. */
#ifndef JU_GDBJIT_DEBUGGER_H
#define JU_GDBJIT_DEBUGGER_H

#include "jitinfo/record.h"

/* These show one batch, or every live one that is not yet shown. They leave out foreign batches,
 * which are those that the accelerator has taken from __register_frame. */
ju_status ju_debugger_show(uint32_t first);
ju_status ju_debugger_show_all(void);

/* These do the same for foreign batches alone. */
ju_status ju_debugger_show_foreign(uint32_t first);
ju_status ju_debugger_show_all_foreign(void);

/* Hides the batch if it is shown, and frees its object if it has one. It needs no memory. */
void ju_debugger_hide(uint32_t first);

/* These hide the functions in a range, and show those there that are not being written. */
void ju_debugger_hide_range(uintptr_t start, size_t size);
ju_status ju_debugger_show_range(uintptr_t start, size_t size, bool with_foreign);

/* Hides everything. Batches keep their objects, so that they can be shown again. */
void ju_debugger_hide_all(void);

/* Frees our own bookkeeping, once no function is registered. */
void ju_debugger_forget(void);

/* A copy of a ready-made ELF file, which stands in for our own description of a batch. */
typedef struct ju_debug_object ju_debug_object;

ju_status ju_new_debug_object(const void *elf, size_t size, ju_debug_object **object);
void ju_free_debug_object(ju_debug_object *object);

/* Gives the object to a batch that is not yet shown. On failure the caller still owns it. */
ju_status ju_adopt_debug_object(uint32_t first, ju_debug_object *object);

#endif
