/* The ranges of code that a JIT is writing: see ju_begin_write. Tools leave such code alone until
 * the write ends. Callers hold the lock. */
#ifndef JU_JITINFO_WRITES_H
#define JU_JITINFO_WRITES_H

#include "jitinfo/record.h"

/* Returns false if there is no memory. */
bool ju_open_write(uintptr_t start, size_t size);

/* Returns false if no open write has exactly this range. */
bool ju_close_write(uintptr_t start, size_t size);

bool ju_is_being_written(uintptr_t start, size_t size);

/* Frees the list if it is empty. */
void ju_forget_writes(void);

#endif
