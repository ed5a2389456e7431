/* Showing batches to debuggers. `first` is the index of a batch's first record. Callers hold the
 * lock, but to make and free an object that no batch has adopted. */
#ifndef JU_GDBJIT_DEBUGGER_H
#define JU_GDBJIT_DEBUGGER_H

#include "jitinfo/record.h"

ju_status ju_debugger_show(uint32_t first);

/* Shows whatever is live and not yet shown. */
ju_status ju_debugger_show_all(void);

/* Also frees the batch's object, whether or not anything is shown. Needs no memory. */
void ju_debugger_hide(uint32_t first);

/* Objects stay with their batches. */
void ju_debugger_hide_all(void);

/* Frees what is left when no function is. */
void ju_debugger_forget(void);

/* A copy of a ready-made ELF file, which stands in for our own description of a batch. */
typedef struct ju_debug_object ju_debug_object;

ju_status ju_new_debug_object(const void *elf, size_t size, ju_debug_object **object);
void ju_free_debug_object(ju_debug_object *object);

/* Before the batch is shown. On failure the object is still the caller's. */
ju_status ju_adopt_debug_object(uint32_t first, ju_debug_object *object);

#endif
