/* Beginning a change of the table. In a forked child, another may have been left unfinished. */
#ifndef JU_REGISTER_CHANGE_H
#define JU_REGISTER_CHANGE_H

#include "base/lock.h"

JU_COLD void ju_undo_interrupted_change(void);

/* The holder of the lock calls this before it changes the table. */
static inline void ju_begin_change(void) {
    if (JU_UNLIKELY(ju_change_was_interrupted))
        ju_undo_interrupted_change();
}

static inline void ju_lock_for_change(void) {
    ju_lock_briefly();
    ju_begin_change();
}

#endif
