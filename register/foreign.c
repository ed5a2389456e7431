#include "register/foreign.h"

#include "base/lock.h"
#include "base/map.h"
#include "jitinfo/lookup.h"
#include "jitinfo/shape.h"
#include "register/accel.h"
#include "register/prepare.h"
#include "register/publish.h"

/* From a table's address to its first record's index. Each record's attachment is that address. */
static ju_map foreign_tables;
static ju_frame_registrar *foreign_fallback;

const void *ju_accel_core(void) {
    return &foreign_tables;
}

/* From the lowest CIE that the table uses, which may lie before it, to its terminator. Empty for
 * 64-bit lengths and for a CIE after its FDE, which are left to libgcc. */
static ju_section foreign_section(const uint8_t *table) {
    uintptr_t lowest = (uintptr_t)table;
    const uint8_t *record = table;
    for (uint32_t head[2]; memcpy(head, record, sizeof *head), head[0];
         record += sizeof *head + head[0]) {
        memcpy(head, record, sizeof head);
        if (head[0] > INT32_MAX || head[1] > INT32_MAX)
            return (ju_section){0};
        if (head[1] && (uintptr_t)ju_cie_of(record) < lowest)
            lowest = (uintptr_t)ju_cie_of(record);
    }
    return (ju_section){
        .bytes = ju_pointer(lowest), .size = (uintptr_t)record - lowest, .address = lowest};
}

static bool prepare_foreign(ju_record_list *records, void *table) {
    ju_section section = foreign_section(table);
    size_t offset = (uintptr_t)table - (uintptr_t)section.address;
    ju_fde fde;
    ju_status status;
    while ((status = ju_next_fde(&section, &offset, &fde, NULL)) == JU_OK) {
        ju_function_id id = 0;
        if (!fde.start || !fde.size)
            continue;
        if (fde.start + fde.size > UINTPTR_MAX ||
            ju_append_record(records, (uintptr_t)fde.start, (size_t)fde.size, JU_RECORD_FOREIGN,
                             &id))
            return false;
        JU_STORE(ju_record_at(records->last)->fde,
                 (const uint8_t *)section.bytes + fde.record.offset);
        *ju_attachment_at(records->last) = table;
    }
    return status == JU_END && records->first;
}

bool ju_accel_take(void *table, ju_frame_registrar *fallback) {
    ju_record_list records = {0};
    ju_lock();
    foreign_fallback = fallback;
    bool taken = prepare_foreign(&records, table) &&
                 ju_map_add(&foreign_tables, (uintptr_t)table, records.first);
    if (!taken) {
        ju_discard_records(records.first);
    } else if (ju_publish(records.first)) {
        ju_map_remove(&foreign_tables, (uintptr_t)table, records.first);
        taken = false;
    }
    ju_unlock();
    return taken;
}

static bool drop_foreign(const void *table) {
    size_t probes = 0;
    uint32_t first = (uint32_t)ju_map_next(&foreign_tables, (uintptr_t)table, &probes);
    if (first) {
        ju_map_remove(&foreign_tables, (uintptr_t)table, first);
        ju_withdraw(first);
    }
    return first;
}

bool ju_accel_drop(const void *table) {
    ju_lock();
    bool dropped = drop_foreign(table);
    ju_unlock();
    return dropped;
}

void ju_evict_foreign(const ju_record *record) {
    void *table = *ju_attachment_at(ju_index_of(JU_LOAD(record->id)));
    foreign_fallback(table); /* first, so that a throw in another thread always finds it */
    drop_foreign(table);
}

void ju_forget_foreign(void) {
    ju_map_free(&foreign_tables);
}

JU_INLINE const void *fde_of_record(const ju_record *record, uintptr_t pc, ju_fde_bases *bases) {
    uint64_t id = JU_ACQUIRE(record->id);
    uintptr_t start = JU_LOAD(record->start);
    const uint8_t *fde = JU_LOAD(record->fde);
    if (JU_UNLIKELY(pc - start >= JU_LOAD(record->size) || !ju_id_is_live(id) ||
                    !ju_record_still_is(record, id)))
        return NULL;
    *bases = (ju_fde_bases){.function = ju_pointer(start)};
    return fde;
}

static JU_NOINLINE const void *find_fde_from_root(void *pc, ju_fde_bases *bases,
                                                  ju_fde_finder *fallback) {
    ju_function function;
    const void *fde = NULL;
    if (ju_table_find((uintptr_t)pc, &function))
        fde = fde_of_record(function.internal, (uintptr_t)pc, bases);
    return fde ? fde : fallback(pc, bases);
}

const void *ju_accel_find(void *pc, ju_fde_bases *bases, ju_fde_finder *fallback) {
    const ju_record *record;
    const void *fde = JU_LIKELY(ju_table_guess((uintptr_t)pc, &record))
                          ? fde_of_record(record, (uintptr_t)pc, bases)
                          : NULL;
    return JU_LIKELY(fde) ? fde : find_fde_from_root(pc, bases, fallback);
}
