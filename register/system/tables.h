/* The .eh_frame tables that system unwinders are given. A batch, named by the index of its first
 * record, has one for each contiguous run of its code: libgcc takes a table for one span, and loses
 * whatever another table puts inside it. Callers hold the lock. */
#ifndef JU_REGISTER_SYSTEM_TABLES_H
#define JU_REGISTER_SYSTEM_TABLES_H

#include "jitunwind/status.h"

/* Gives the batch to every unwinder that needs it and lacks it. On failure some may have it. */
ju_status ju_give_batch(uint32_t first);

/* Takes the batch back from all unwinders. It needs no memory. */
void ju_take_back_batch(uint32_t first);

/* Gives the batch again at `distance` from where its records still are, or fails and changes
 * nothing. */
ju_status ju_shift_given_batch(uint32_t first, uintptr_t distance);

/* Gives unwinders [old_end, end) of the batch's fragment at `start`, whose shape is now `fde`, or
 * fails and changes nothing. They keep what they have, which frames may be using. */
ju_status ju_extend_given_batch(uint32_t first, const uint8_t *fde, uintptr_t start,
                                uintptr_t old_end, uintptr_t end);

/* Catches up after an unwinder has joined. What fails is tried again at the next registration. */
ju_status ju_give_all_batches(bool unwinder_joined);

/* The unwinder with this number is leaving, and can still be called. */
void ju_take_back_all_tables(unsigned number);

/* These unwinders, a bit for each, must not be called again. They may still read what they have, so
 * that is never freed. */
void ju_abandon_unwinders(uint64_t unwinders);

/* Forgets the libraries that have been unloaded. */
void ju_drop_unloaded_unwinders(void);

/* Abandons all unwinders, for good. */
void ju_stop_giving_tables(void);

/* Frees scratch memory. False if an abandoned unwinder still refers to the pool. */
bool ju_forget_system_tables(void);

#endif
