/* What other files need to know of suspension. */
#ifndef JU_INSPECT_SUSPEND_H
#define JU_INSPECT_SUSPEND_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the thread has stayed stopped since the suspension with this ticket. */
bool ju_still_suspended(uint64_t ticket);

/* In the child of a fork, which has no other threads. */
void ju_forget_suspensions(void);

#endif
