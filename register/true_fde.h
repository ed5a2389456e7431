/* True FDEs, which hold their function's own address. Functions with the same rules share an FDE
 * that has no address, which is all that we and libgcc need. Other callers of _Unwind_Find_FDE read
 * the function's start from the FDE, so a true one is made when it is first asked for. */
#ifndef JU_REGISTER_TRUE_FDE_H
#define JU_REGISTER_TRUE_FDE_H

#include "jitinfo/record.h"

/* Returns the true FDE of the record whose id was `id`, or NULL if it is gone or has just moved.
 * The FDE lasts until the function is removed or moved. Without memory this returns the shared FDE.
 * It is lock-free and signal-safe. */
const uint8_t *ju_true_fde(const ju_record *record, uint64_t id);

/* Frees all true FDEs. There must be no records and no readers. */
void ju_forget_true_fdes(void);

#endif
