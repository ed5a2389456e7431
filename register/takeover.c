/* Implements takeover.h. The index-only record's attachment points to a `takeover`, and the foreign
 * record is marked JU_RECORD_DISPLACED. */
#include "register/takeover.h"

#include "base/error.h"
#include "base/memory.h"
#include "jitinfo/table.h"
#include "register/tools.h"
#include "unwind/short_rules.h"

/* What the index-only record needs to stand alone again. */
typedef struct takeover {
    uint32_t theirs;
    uint32_t own_flags;
    const uint8_t *own_fde;
} takeover;

static takeover *takeover_of(uint32_t index) {
    bool is_index_only = JU_LOAD(ju_used_record(index)->flags) & JU_RECORD_INDEX_ONLY;
    return is_index_only ? *ju_attachment_at(index) : NULL;
}

const ju_record *ju_taken_over_by(uint32_t index) {
    const takeover *found = takeover_of(index);
    return found ? ju_used_record(found->theirs) : NULL;
}

const ju_record *ju_find_record_to_take_over(const ju_record *record) {
    uintptr_t start = JU_LOAD(record->start);
    size_t size = JU_LOAD(record->size);
    const ju_record *other = ju_table_overlap(start, size);
    bool matches = other && (JU_LOAD(other->flags) & JU_RECORD_FOREIGN) &&
                   JU_LOAD(other->start) == start && JU_LOAD(other->size) == size;
    return matches ? other : NULL;
}

ju_status ju_prepare_takeover(uint32_t index, const ju_record *theirs) {
    takeover *added = ju_allocate(sizeof *added);
    if (!added)
        return ju_fail_memory();
    ju_record *record = ju_used_record(index);
    *added =
        (takeover){ju_index_of(JU_LOAD(theirs->id)), JU_LOAD(record->flags), JU_LOAD(record->fde)};
    *ju_attachment_at(index) = added;
    /* Only its own FDE leads to our personality routine, which runs the clauses of such a record.
     */
    if (!(added->own_flags & JU_RECORD_DISPATCHED)) {
        JU_STORE(record->fde, JU_LOAD(theirs->fde));
        JU_STORE(record->flags,
                 (added->own_flags & ~(uint32_t)JU_RECORD_NO_RULES) | JU_RECORD_BORROWS_FDE);
    }
    JU_STORE(ju_used_record(added->theirs)->flags, JU_LOAD(theirs->flags) | JU_RECORD_DISPLACED);
    return JU_OK;
}

void ju_begin_takeovers(uint32_t first) {
    JU_EACH_INDEX (index, first) {
        const takeover *begun = takeover_of(index);
        if (!begun)
            continue;
        ju_table_replace(begun->theirs, index);
        ju_hide_foreign_record(begun->theirs);
        /* Cached rules would still lead walks to the nameless record. */
        ju_forget_rules_of(ju_used_record(index));
    }
}

/* Makes the two records independent again, and leaves the table alone. */
static void dissolve_takeover(uint32_t index) {
    takeover *ended = takeover_of(index);
    ju_record *record = ju_used_record(index);
    ju_record *theirs = ju_used_record(ended->theirs);
    JU_RELEASE(record->fde, ended->own_fde);
    JU_STORE(record->flags, ended->own_flags);
    JU_STORE(theirs->flags, JU_LOAD(theirs->flags) & ~(uint32_t)JU_RECORD_DISPLACED);
    *ju_attachment_at(index) = NULL;
    ju_free(ended, sizeof *ended);
}

static void give_place_back(uint32_t index) {
    ju_record *record = ju_used_record(index);
    uint32_t theirs = takeover_of(index)->theirs;
    if (ju_id_is_live(JU_LOAD(record->id))) {
        ju_table_replace(index, theirs);
        ju_show_foreign_record(theirs);
    }
    /* The record is marked dead first, so that no reader goes on to use its own FDE, which is about
     * to be freed. */
    ju_kill_record(record);
    dissolve_takeover(index);
}

/* The foreign FDE is about to be freed. A walk may have been reading it for the record that stays.
 */
static void lose_foreign_record(const ju_record *theirs) {
    const ju_record *ours = ju_table_overlap(JU_LOAD(theirs->start), 1);
    if (ours == theirs)
        return; /* A fork interrupted the takeover. */
    uint32_t index = ju_index_of(JU_LOAD(ours->id));
    while (ju_used_record(index) != ours) /* A function's fragments share its id. */
        index = ju_used_record(index)->next;
    dissolve_takeover(index);
    ju_forget_rules_of(ours);
}

void ju_end_takeovers(uint32_t first) {
    JU_EACH_INDEX (index, first) {
        const ju_record *record = ju_used_record(index);
        if (takeover_of(index))
            give_place_back(index);
        else if (JU_LOAD(record->flags) & JU_RECORD_DISPLACED)
            lose_foreign_record(record);
    }
}
