/* Showing a batch of records to the table, the system unwinders and the tools, and taking it away
 * again. `first` is the index of its first record. Callers hold the lock. */
#ifndef JU_REGISTER_PUBLISH_H
#define JU_REGISTER_PUBLISH_H

#include "base/lock.h"
#include "gdbjit/debugger.h"
#include "jitinfo/record.h"
#include "jitunwind/register.h"

JU_COLD void ju_undo_interrupted_change(void);

/* Takes the lock in order to call the functions below. */
static inline void ju_lock_for_change(void) {
    ju_lock_briefly();
    if (JU_UNLIKELY(ju_change_was_interrupted))
        ju_undo_interrupted_change();
}

/* JU_OK if the handle names a live batch that its caller may change. */
ju_status ju_check_handle(ju_handle handle);

/* Readies the table for one insertion, of this range of `record`, or says what is in the way. */
ju_status ju_make_room(const ju_record *record, uintptr_t start, size_t size);

/* On failure the records are discarded. The second takes ownership of `object`, which may be NULL,
 * even if it fails. */
ju_status ju_publish(uint32_t first);
ju_status ju_publish_with_object(uint32_t first, ju_debug_object *object);

/* Also discards the records. */
void ju_withdraw(uint32_t first);

/* Adds `distance` to every start, wrapping around, or fails and changes nothing. */
ju_status ju_relocate(uint32_t first, uintptr_t distance);

/* Makes a JU_RECORD_FOREIGN give way to new code, and returns whether it could. It is set before
 * there is such a record. */
extern JU_HIDDEN bool (*ju_evict_foreign)(const ju_record *record);

#endif
