/* The names and source locations of removed functions, kept on request so that a profiler can name
 * its samples late. Callers hold the lock. */
#ifndef JU_JITINFO_HISTORY_H
#define JU_JITINFO_HISTORY_H

#include "jitinfo/detail.h"

/* Takes over the name and the detail of a function whose records have all been killed, and keeps
 * or frees them. `first` is its first record, which had this id. Needs no memory. */
void ju_retire_function(const ju_record *first, uint64_t id);

/* Frees all that is kept, and stops keeping more. */
void ju_forget_history(void);

#endif
