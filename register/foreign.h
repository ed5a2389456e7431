/* Tables that other code passed to the accelerator's __register_frame. Callers hold the lock. */
#ifndef JU_REGISTER_FOREIGN_H
#define JU_REGISTER_FOREIGN_H

#include "jitinfo/record.h"

/* Hands the record's whole table to the real unwinder, and withdraws it from ours. */
void ju_evict_foreign(const ju_record *record);

/* Frees the map of tables when there are none. */
void ju_forget_foreign(void);

#endif
