/* The state of suspended threads, as cursors and the fork handlers need it. */
#ifndef JU_INSPECT_SUSPEND_H
#define JU_INSPECT_SUSPEND_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the thread has stayed stopped since the suspension with this ticket. */
bool ju_still_suspended(uint64_t ticket);

/* Forgets every suspension. It is for the child of a fork, which has no other threads. */
void ju_forget_suspensions(void);

#endif
