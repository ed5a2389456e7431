/* For those that add to a batch in steps of their own. */
#ifndef JU_REGISTER_BATCH_H
#define JU_REGISTER_BATCH_H

#include "jitunwind/register.h"

/* Keeps the failure that ju_fail has just described, if it is the batch's first. */
void ju_batch_fail(ju_batch *batch, ju_status status);

/* That failure, as the thread's message too. NULL counts as JU_ERR_MEMORY. */
ju_status ju_batch_status(const ju_batch *batch);

#endif
