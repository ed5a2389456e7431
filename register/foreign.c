/* Implements foreign.h, and ju_accel_take and ju_accel_drop of accel.h. */
#include "register/foreign.h"

#include "base/map.h"
#include "base/start_up.h"
#include "jitinfo/shape.h"
#include "jitinfo/table.h"
#include "register/accel.h"
#include "register/foreign_series.h"
#include "register/prepare.h"
#include "register/publish.h"
#include "register/tools.h"

static struct {
    /* Maps a table's address to the index of its first record. The attachment of each of its
     * records holds that address. */
    ju_map tables;
    ju_map objects; /* Maps a table's address to its ju_libgcc_object, if it came with one. */
    ju_unwinder_calls real;
} foreign;

/* Decodes the next FDE that covers something, from `*next` on, and moves past it. It fails for a
 * table that must be left to libgcc: one with 64-bit lengths, with a CIE after its FDE, or with a
 * CIE at its end. register/system/table.c ends a table with a CIE to say that its FDEs will change.
 */
static ju_status next_foreign_fde(const uint8_t **next, ju_fde *fde) {
    for (bool follows_cie = false;;) {
        const uint8_t *record = *next;
        size_t length = ju_frame_record_size(record) - sizeof(uint32_t);
        if (!length || length > INT32_MAX)
            return length || follows_cie ? JU_ERR_UNSUPPORTED : JU_END;
        *next += sizeof(uint32_t) + length;
        if ((follows_cie = ju_is_cie(record)))
            continue;
        ju_status status = ju_decode_fde_at(record, fde);
        if (status || (fde->start && fde->size))
            return status;
    }
}

/* The first function always has a record of its own, which stands for the table. */
static bool prepare_foreign(ju_record_list *records, void *table, bool allows_series) {
    const uint8_t *next = table;
    const uint8_t *scanned = next; /* No series begins before this. */
    ju_fde fde;
    ju_status status;
    while ((status = next_foreign_fde(&next, &fde)) == JU_OK) {
        if (allows_series && records->first && next > scanned &&
            ju_append_series(records, &fde, &scanned)) {
            next = scanned;
            continue;
        }
        if (fde.start + fde.size > UINTPTR_MAX ||
            ju_append_record(records, (uintptr_t)fde.start, (size_t)fde.size, JU_RECORD_FOREIGN,
                             &(ju_function_id){0}))
            return false;
        JU_STORE(ju_record_at(records->last)->fde, ju_bytes_of_fde(&fde));
        *ju_attachment_at(records->last) = table;
    }
    return status == JU_END && records->first;
}

static uintptr_t remove_from_map(ju_map *map, const void *table) {
    size_t probes = 0;
    uintptr_t value = ju_map_next(map, (uintptr_t)table, &probes);
    if (value)
        ju_map_remove(map, (uintptr_t)table, value);
    return value;
}

static bool evict_table_of(const ju_record *record) {
    if (!foreign.real.add || !ju_id_is_live(JU_LOAD(record->id)))
        return false;
    void *table = *ju_attachment_at(ju_index_of(JU_LOAD(record->id)));
    ju_libgcc_object *object = ju_pointer(remove_from_map(&foreign.objects, table));
    /* The real unwinder gets it first, so that a throw in another thread always finds it. */
    ju_begin_outside_call(JU_CALLING_UNWINDER);
    if (object)
        foreign.real.add_with_object(table, object);
    else
        foreign.real.add(table);
    ju_end_outside_call();
    ju_withdraw((uint32_t)remove_from_map(&foreign.tables, table));
    return true;
}

/* A new table that overlaps older ones is left to libgcc. The older ones are handed to libgcc
 * first, or our records of them would hide the new one. This happens because some JITs reuse
 * addresses and never deregister. */
static JU_COLD void evict_tables_in_the_way(void *table) {
    const uint8_t *next = table;
    for (ju_fde fde; next_foreign_fde(&next, &fde) == JU_OK;) {
        const ju_record *other;
        while ((other = ju_table_overlap((uintptr_t)fde.start, (size_t)fde.size)) &&
               (JU_LOAD(other->flags) & JU_RECORD_FOREIGN) && evict_table_of(other))
            continue;
    }
}

static ju_status take_table(void *table, ju_libgcc_object *object, bool allows_series) {
    ju_record_list records = {0};
    uintptr_t key = (uintptr_t)table;
    ju_status status = JU_ERR_MEMORY;
    bool is_mapped = prepare_foreign(&records, table, allows_series) &&
                     ju_map_add(&foreign.tables, key, records.first);
    bool has_object = is_mapped && object && ju_map_add(&foreign.objects, key, (uintptr_t)object);
    if (!is_mapped || (object && !has_object))
        ju_discard_records(records.first);
    else
        status = ju_publish(records.first);
    if (status && is_mapped)
        ju_map_remove(&foreign.tables, key, records.first);
    if (status && has_object)
        ju_map_remove(&foreign.objects, key, (uintptr_t)object);
    return status;
}

/* If this thread holds the lock, the call comes from an unwinder or an allocator that we have
 * called, and the table is left to libgcc. */
bool ju_accel_take(void *table, ju_libgcc_object *object, const ju_unwinder_calls *real) {
    if (ju_holds_lock())
        return false;
    if (JU_UNLIKELY(!JU_LOAD(ju_records.end)))
        ju_start_up();
    ju_lock_for_change();
    foreign.real = *real;
    ju_evict_foreign = evict_table_of;
    /* If the same table is registered twice, the older registration is handed to libgcc. It cannot
     * be given both, because from version 13 on it holds only one for each address. */
    size_t probes = 0;
    uint32_t older = (uint32_t)ju_map_next(&foreign.tables, (uintptr_t)table, &probes);
    if (JU_UNLIKELY(older))
        evict_table_of(ju_record_at(older));
    /* Tools need a record for each function. So does a table with other code between its own. */
    bool allows_series = !JU_LOAD(ju_tool_switches);
    ju_status status = take_table(table, object, allows_series);
    if (status == JU_ERR_OVERLAP && allows_series)
        status = take_table(table, object, false);
    if (status == JU_ERR_OVERLAP)
        evict_tables_in_the_way(table);
    ju_unlock();
    return status == JU_OK;
}

bool ju_accel_drop(const void *table, ju_libgcc_object **object) {
    if (ju_holds_lock())
        return false;
    ju_lock_for_change();
    uint32_t first = (uint32_t)remove_from_map(&foreign.tables, table);
    if (first) {
        *object = ju_pointer(remove_from_map(&foreign.objects, table));
        ju_withdraw(first);
    }
    ju_unlock();
    return first;
}

void ju_forget_foreign(void) {
    ju_map_free(&foreign.tables);
    ju_map_free(&foreign.objects);
}
