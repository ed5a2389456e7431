/* Showing a batch of records to the table, the system unwinders and the tools, and taking it away
 * again. `first` is the index of its first record. Callers hold the lock. */
#ifndef JU_REGISTER_PUBLISH_H
#define JU_REGISTER_PUBLISH_H

#include "jitinfo/record.h"

/* On failure the records are discarded. */
ju_status ju_publish(uint32_t first);

/* Also discards the records. */
void ju_withdraw(uint32_t first);

/* Adds `distance` to every start, wrapping around, or fails and changes nothing. */
ju_status ju_relocate(uint32_t first, uintptr_t distance);

#endif
