/* Implements publish.h. */
#include "register/publish.h"

#include "elf/module.h"
#include "jitinfo/series.h"
#include "jitinfo/shape.h"
#include "jitinfo/table.h"
#include "register/foreign_series.h"
#include "register/prepare.h"
#include "register/system/tables.h"
#include "register/takeover.h"
#include "register/tools.h"
#include "unwind/short_rules.h"

#include <inttypes.h>

bool (*ju_evict_foreign)(const ju_record *record);

static JU_COLD ju_status refuse_overlap(const ju_record *record, uintptr_t start, size_t size,
                                        const ju_record *other) {
    uintptr_t other_start = JU_LOAD(other->start);
    return ju_fail(JU_ERR_OVERLAP,
                   "\"%.80s\" at [%#" PRIxPTR ", %#" PRIxPTR ") overlaps \"%.80s\" at [%#" PRIxPTR
                   ", %#" PRIxPTR ")",
                   JU_LOAD(record->name), start, start + size, JU_LOAD(other->name), other_start,
                   other_start + JU_LOAD(other->size));
}

static bool is_live_series(const ju_record *record) {
    return (JU_LOAD(record->flags) & JU_RECORD_SERIES) && ju_id_is_live(JU_LOAD(record->id));
}

ju_status ju_make_room(const ju_record *record, uintptr_t start, size_t size) {
    for (const ju_record *other; (other = ju_table_overlap(start, size));) {
        if (is_live_series(other)) { /* The range may lie between two of its members. */
            ju_status status = ju_break_up_series(ju_series_of(other)->batch);
            if (status)
                return status;
            continue;
        }
        /* Without the accelerator, another JIT's table would not block our registration. So it is
         * handed to libgcc to make room. */
        bool other_is_foreign = JU_LOAD(other->flags) & JU_RECORD_FOREIGN;
        if (!other_is_foreign || (JU_LOAD(record->flags) & JU_RECORD_FOREIGN) ||
            !ju_evict_foreign(other))
            return refuse_overlap(record, start, size, other);
    }
    return ju_table_reserve(1) ? JU_OK : ju_fail_memory();
}

static void remove_from_table(uint32_t first) {
    JU_EACH_INDEX (index, first)
        ju_table_remove(index);
}

JU_INLINE ju_status add_record(uint32_t index) {
    const ju_record *record = ju_used_record(index);
    ju_status status = ju_make_room(record, JU_LOAD(record->start), JU_LOAD(record->size));
    if (status == JU_OK)
        ju_table_insert(index);
    return status;
}

/* Records that replace no foreign record (takeover.h) are added first, because adding them may
 * evict foreign tables. */
static JU_NOINLINE ju_status add_index_only_batch(uint32_t first) {
    JU_EACH_INDEX (index, first) {
        const ju_record *record = ju_used_record(index);
        const ju_record *other = ju_table_overlap(JU_LOAD(record->start), 1);
        ju_status status =
            other && is_live_series(other) ? ju_break_up_series(ju_series_of(other)->batch) : JU_OK;
        if (status == JU_OK && !ju_find_record_to_take_over(record))
            status = add_record(index);
        if (status)
            return status;
    }
    JU_EACH_INDEX (index, first) {
        const ju_record *record = ju_used_record(index);
        uintptr_t start = JU_LOAD(record->start);
        const ju_record *theirs = ju_find_record_to_take_over(record);
        ju_status status = JU_OK;
        /* A record that is displaced already shows that the batch has this range twice. */
        if (theirs && (JU_LOAD(theirs->flags) & JU_RECORD_DISPLACED))
            status = refuse_overlap(record, start, JU_LOAD(record->size), theirs);
        else if (theirs)
            status = ju_prepare_takeover(index, theirs);
        else if (ju_table_overlap(start, 1) != record)
            status = add_record(index);
        if (status)
            return status;
    }
    return JU_OK;
}

static bool batch_is(uint32_t first, uint32_t flags) {
    return JU_LOAD(ju_used_record(first)->flags) & flags;
}

static ju_status add_to_table(uint32_t first) {
    if (JU_UNLIKELY(batch_is(first, JU_RECORD_INDEX_ONLY) && ju_evict_foreign))
        return add_index_only_batch(first);
    JU_EACH_INDEX (index, first) {
        ju_status status = add_record(index);
        if (status)
            return status;
    }
    return JU_OK;
}

static void remove_and_discard(uint32_t first) {
    ju_take_back_batch(first);
    if (batch_is(first, JU_RECORD_INDEX_ONLY | JU_RECORD_FOREIGN))
        ju_end_takeovers(first);
    remove_from_table(first);
    ju_discard_records(first);
}

/* If this is compiled code in a module, walks may have cached its rules as native ones. Testing the
 * first record is enough, because such a batch begins with such code. */
static void forget_native_rules(uint32_t first) {
    if (ju_has_native_rules(JU_LOAD(ju_used_record(first)->start)))
        JU_EACH_RECORD (record, ju_used_record(first))
            ju_forget_rules_of(record);
}

ju_status ju_publish(uint32_t first) {
    ju_status status = add_to_table(first);
    if (status == JU_OK)
        status = ju_give_batch(first);
    if (status) {
        remove_and_discard(first);
        return status;
    }
    ju_make_records_live(first);
    if (JU_UNLIKELY(batch_is(first, JU_RECORD_INDEX_ONLY)))
        ju_begin_takeovers(first);
    forget_native_rules(first);
    ju_show_to_tools(first);
    return JU_OK;
}

ju_status ju_publish_with_object(uint32_t first, ju_debug_object *object) {
    ju_status status = object ? ju_attach_debug_object(first, object) : JU_OK;
    if (status)
        ju_discard_records(first);
    else if ((status = ju_publish(first)) && object)
        ju_debugger_hide(first);
    return status;
}

void ju_withdraw(uint32_t first) {
    ju_prefetch_shape(JU_LOAD(ju_used_record(first)->fde));
    ju_hide_from_tools(first);
    remove_and_discard(first);
}

static void flip_moving(uint32_t first) {
    JU_EACH_RECORD (record, ju_record_at(first))
        JU_STORE(record->flags, JU_LOAD(record->flags) ^ JU_RECORD_MOVING);
}

/* Does the part of a move that can fail, by inserting placeholder records at the new addresses.
 * Readers never see them. */
static ju_status reserve_new_ranges(uint32_t first, uintptr_t distance,
                                    ju_record_list *placeholders) {
    size_t count = 0;
    /* Making room can use spare nodes, so it comes before any are set aside for the move. */
    JU_EACH_RECORD (record, ju_record_at(first)) {
        uintptr_t start = JU_LOAD(record->start) + distance;
        if (!start || JU_LOAD(record->size) > UINTPTR_MAX - start)
            return ju_fail(JU_ERR_ARGUMENT, "\"%.80s\" would leave the address space",
                           JU_LOAD(record->name));
        ju_status status = ju_make_room(record, start, JU_LOAD(record->size));
        if (status)
            return status;
        count++;
    }
    JU_EACH_RECORD (record, ju_record_at(first)) {
        if (!ju_table_reserve_for_move(count))
            return ju_fail_memory();
        ju_status status = ju_append_record(placeholders, JU_LOAD(record->start) + distance,
                                            JU_LOAD(record->size), 0, &(ju_function_id){0});
        if (status)
            return status;
        ju_table_insert(placeholders->last);
    }
    return JU_OK;
}

static void shift_record(ju_record *record, uintptr_t distance) {
    uintptr_t old_start = JU_LOAD(record->start);
    JU_STORE(record->start, old_start + distance);
    /* The rule cache compares only the low 32 bits of a function's start, so it is flushed if
     * higher bits have changed. */
    if ((uint64_t)(old_start ^ JU_LOAD(record->start)) >> 32)
        ju_cache_flush(&ju_local_cache);
    ju_forget_short_rules(old_start, JU_LOAD(record->size));
}

ju_status ju_relocate(uint32_t first, uintptr_t distance) {
    /* A foreign record cannot move along with the function that has replaced it (takeover.h), so
     * its table is handed to libgcc. */
    JU_EACH_INDEX (index, first) {
        const ju_record *theirs = ju_taken_over_by(index);
        if (theirs && !ju_evict_foreign(theirs))
            return refuse_overlap(ju_used_record(index), JU_LOAD(theirs->start),
                                  JU_LOAD(theirs->size), theirs);
    }
    ju_record_list placeholders = {0};
    flip_moving(first);
    ju_status status = reserve_new_ranges(first, distance, &placeholders);
    flip_moving(first);
    if (!placeholders.first)
        return status;
    if (status == JU_OK)
        status = ju_shift_given_batch(first, distance);
    bool moves = status == JU_OK && distance;
    if (moves)
        ju_hide_from_tools(first);

    /* The table has now held the old ranges and any new ones together, and it keeps its nodes, so
     * with what was reserved for the move it needs no memory to take either set alone. */
    remove_from_table(first);
    remove_from_table(placeholders.first);
    ju_discard_records(placeholders.first);
    JU_EACH_INDEX (index, first) {
        if (moves)
            shift_record(ju_used_record(index), distance);
        ju_table_insert(index);
    }
    if (moves) {
        forget_native_rules(first);
        ju_show_to_tools(first);
    }
    return status;
}

ju_status ju_check_handle(ju_handle handle) {
    const ju_record *record = ju_record_of(handle);
    if (!record)
        return ju_fail(JU_ERR_STALE, "nothing is registered under handle %#" PRIx64, handle);
    if ((JU_LOAD(record->flags) & (JU_RECORD_HEAD | JU_RECORD_FOREIGN)) != JU_RECORD_HEAD)
        return ju_fail(
            JU_ERR_ARGUMENT,
            "\"%.80s\" has no handle of its own: it came in a batch or through __register_frame",
            JU_LOAD(record->name));
    return JU_OK;
}

ju_status ju_check_range(uintptr_t start, size_t size) {
    return size > UINTPTR_MAX - start
               ? ju_fail(JU_ERR_ARGUMENT, "the range leaves the address space")
               : JU_OK;
}
