/* Adding a batch of records to the lookup table, the system unwinders and the tools, and removing
 * it again. `first` is the index of its first record. Callers use ju_lock_for_change. */
#ifndef JU_REGISTER_PUBLISH_H
#define JU_REGISTER_PUBLISH_H

#include "gdbjit/debugger.h"
#include "jitinfo/record.h"
#include "jitunwind/register.h"
#include "register/change.h"

/* JU_OK if the handle names a live batch that its caller may change. */
ju_status ju_check_handle(ju_handle handle);

/* JU_OK if a range that a caller has given does not wrap around. It needs no lock. */
ju_status ju_check_range(uintptr_t start, size_t size);

/* Prepares the table for inserting this range of `record`, or fails and names what it overlaps. */
ju_status ju_make_room(const ju_record *record, uintptr_t start, size_t size);

/* Makes the batch live, or discards its records on failure. ju_publish_with_object takes ownership
 * of `object`, which may be NULL, even if it fails. */
ju_status ju_publish(uint32_t first);
ju_status ju_publish_with_object(uint32_t first, ju_debug_object *object);

/* Removes a live batch and frees its records. */
void ju_withdraw(uint32_t first);

/* Adds `distance` to every start, wrapping around, or fails and changes nothing. */
ju_status ju_relocate(uint32_t first, uintptr_t distance);

/* Hands the table of a JU_RECORD_FOREIGN record to libgcc to make room for new code, and returns
 * whether it could. The pointer is set before the first such record is made. */
extern JU_HIDDEN bool (*ju_evict_foreign)(const ju_record *record);

#endif
