/* Implements change.h. */
#include "register/change.h"

#include "jitinfo/table.h"
#include "register/system/tables.h"

/* Runs in a child that was forked while another thread was registering. That thread does not exist
 * here, so its unpublished records are taken out of the table and the unwinders. Their memory is
 * lost, like the rest of that thread's. */
void ju_undo_interrupted_change(void) {
    ju_change_was_interrupted = false;
    for (uint32_t index = JU_LOAD(ju_records.end); index; index--) {
        ju_record *record = ju_used_record(index);
        JU_STORE(record->flags, JU_LOAD(record->flags) & ~(uint32_t)JU_RECORD_MOVING);
        if (JU_LOAD(record->id) & JU_ID_PENDING) {
            ju_take_back_batch(index);
            ju_table_remove(index);
        }
    }
    ju_table_put_back_lifted();
    ju_give_all_batches(true);
}
