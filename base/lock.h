/* The one lock of everything that writes shared state. Readers never take it. It is held across
 * fork, so a child always finds that state whole. */
#ifndef JU_BASE_LOCK_H
#define JU_BASE_LOCK_H

#include <stdbool.h>

void ju_lock(void);
bool ju_try_lock(void);
void ju_unlock(void);

#endif
