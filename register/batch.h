/* Error handling for code outside register.c that adds functions to a batch, such as the
 * importer. */
#ifndef JU_REGISTER_BATCH_H
#define JU_REGISTER_BATCH_H

#include "jitunwind/register.h"

/* Keeps the failure that ju_fail has just described, if it is the batch's first. */
void ju_batch_fail(ju_batch *batch, ju_status status);

/* Returns the batch's first failure, and makes its text the thread's error message. A NULL batch
 * counts as JU_ERR_MEMORY. */
ju_status ju_batch_status(const ju_batch *batch);

#endif
