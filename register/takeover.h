/* Naming a function whose FDE another JIT has given to the accelerator's __register_frame.
 *
 * The table has one record for each address. A JU_BATCH_INDEX_ONLY function with exactly the range
 * of such a foreign record takes over that record's place, and the rest of the foreign table stays.
 * The foreign record stays live, and gets its place back when the function is removed.
 *
 * The code is not the function's own, so another thread may be throwing through it at any time. The
 * function therefore uses the foreign FDE, which outlives it, and a reader whose record dies looks
 * again. Callers hold the library's lock. */
#ifndef JU_REGISTER_TAKEOVER_H
#define JU_REGISTER_TAKEOVER_H

#include "jitinfo/record.h"

/* The foreign record whose place this index-only record could take, or NULL. */
const ju_record *ju_find_record_to_take_over(const ju_record *record);

/* Prepares an unpublished record to take the foreign one's place. It fails only for lack of
 * memory. */
ju_status ju_prepare_takeover(uint32_t index, const ju_record *theirs);

/* Puts the batch's prepared records into the table. They are live by now. */
void ju_begin_takeovers(uint32_t first);

/* Ends or cancels every takeover that a record of the batch is part of, on either side. The batch
 * is about to be removed, and the other side is left in the table. It needs no memory. */
void ju_end_takeovers(uint32_t first);

/* The foreign record whose place this record has, or NULL. */
const ju_record *ju_taken_over_by(uint32_t index);

#endif
