/* Finding out how an unwinder behaves by trying it. Symbols and versions cannot tell: a copy that
 * is linked statically has neither, and distributions backport fixes. Nothing stays registered. */
#ifndef JU_REGISTER_SYSTEM_SELF_TEST_H
#define JU_REGISTER_SYSTEM_SELF_TEST_H

#include "register/system/unwinder.h"

/* Whether `other` finds what is added to `known`. Only `other->find` is called. */
bool ju_unwinders_share_frames(const ju_unwinder_calls *known, const ju_unwinder_calls *other);

/* Whether its calls that take an object work, and belong to the same unwinder as the others. */
bool ju_unwinder_takes_objects(const ju_unwinder_calls *calls);

/* libgcc reads a whole table; LLVM's libunwind takes one FDE. */
bool ju_unwinder_takes_tables(const ju_unwinder_calls *calls);

/* GCC bug 119151, in libgcc 13 and 14: see repair_lost_tail in table.c. */
bool ju_unwinder_loses_reused_addresses(const ju_unwinder_calls *calls);

/* libgcc up to 12 reads a table only at the next lookup: see settle_table in table.c. */
bool ju_unwinder_sorts_late(const ju_unwinder_calls *calls);

#endif
