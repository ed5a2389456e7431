/* A running process as a target. */
#ifndef JU_TOOLS_STACK_LIVE_H
#define JU_TOOLS_STACK_LIVE_H

#include "tools/stack/target.h"

/* Reads what there is to know without stopping it. NULL, with a warning, on failure. */
ju_process *live_open(stack_target *target);

/* Warns of the library's latest failure, and says what to do if it was for lack of permission. */
void live_explain_failure(stack_target *target, ju_status status);

/* A string in the target's pool, or NULL. */
const char *live_thread_name(stack_target *target, int32_t thread_id);

#endif
