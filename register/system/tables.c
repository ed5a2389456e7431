#include "register/system/tables.h"

#include "base/error.h"
#include "base/pool.h"
#include "jitinfo/record.h"
#include "jitinfo/shape.h"
#include "register/system/nongnu.h"
#include "register/system/unwinders.h"

#include <stdlib.h>

typedef struct system_table {
    struct system_table *next;
    uint64_t holders; /* a bit for each unwinder that has it */
    uintptr_t start;  /* the span that unwinders were told */
    uintptr_t end;
    ju_nongnu_entry *nongnu;
    uint32_t size;
    bool is_repair;
    bool is_abandoned;
    alignas(uintptr_t) uint8_t bytes[];
} system_table;

/* The two words of an FDE that say where it applies. */
typedef struct fde_range {
    uintptr_t start;
    uintptr_t size;
} fde_range;

static struct {
    ju_writer sorted; /* const ju_record * */
    ju_writer bytes;
    uintptr_t highest_start; /* of the tables given out since there were none */
    size_t table_count;
    bool is_behind; /* some batch lacks some unwinder */
    bool has_abandoned;
    bool stopped;
} serving;

static fde_range range_of_fde(const uint8_t *fde) {
    fde_range range;
    memcpy(&range, fde + JU_FDE_START, sizeof range);
    return range;
}

static void set_fde_range(uint8_t *fde, fde_range range) {
    memcpy(fde + JU_FDE_START, &range, sizeof range);
}

/* The first FDE at or after `record`, or NULL. */
static uint8_t *fde_from(uint8_t *record) {
    for (; ju_frame_record_size(record) > sizeof(uint32_t); record += ju_frame_record_size(record))
        if (ju_cie_of(record) != record + JU_FDE_CIE_POINTER)
            return record;
    return NULL;
}

#define EACH_FDE(fde, table)                                                                       \
    for (uint8_t *(fde) = fde_from((table)->bytes); fde;                                           \
         (fde) = fde_from((fde) + ju_frame_record_size(fde)))

static system_table *push_table(system_table **list, const void *bytes, size_t size,
                                uintptr_t start, uintptr_t end) {
    system_table *table = ju_pool_allocate(sizeof *table + size);
    if (!table)
        return NULL;
    *table = (system_table){.next = *list, .start = start, .end = end, .size = (uint32_t)size};
    memcpy(table->bytes, bytes, size);
    *list = table;
    if (!serving.table_count++)
        serving.highest_start = 0;
    return table;
}

/* Copies the record's shape and gives it an address. `*cie_at` is the last CIE written. */
static void put_record_frame(ju_writer *out, const ju_record *record, fde_range range,
                             size_t *cie_at) {
    const uint8_t *fde = JU_LOAD(record->fde);
    const uint8_t *cie = ju_cie_of(fde);
    size_t cie_size = (size_t)(fde - cie);
    if (out->size - *cie_at < cie_size || memcmp(out->bytes + *cie_at, cie, cie_size) != 0) {
        *cie_at = out->size;
        ju_put_bytes(out, cie, cie_size);
    }
    size_t fde_at = out->size;
    ju_put_bytes(out, fde, ju_frame_record_size(fde));
    ju_patch_uint(out, fde_at + JU_FDE_CIE_POINTER, fde_at + JU_FDE_CIE_POINTER - *cie_at, 4);
    if (!out->failed)
        set_fde_range(out->bytes + fde_at, range);
}

/* Returns how many, or 0 if there is no memory. */
static size_t sort_batch(uint32_t first) {
    ju_writer_clear(&serving.sorted);
    bool ascends = true;
    uintptr_t previous = 0;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        ascends &= JU_LOAD(record->start) > previous;
        previous = JU_LOAD(record->start);
        ju_put_bytes(&serving.sorted, (const void *)&record, sizeof(ju_record *));
    }
    size_t count = serving.sorted.failed ? 0 : JU_ITEM_COUNT(serving.sorted, ju_record *);
    if (count && !ascends)
        qsort(serving.sorted.bytes, count, sizeof(ju_record *), ju_compare_record_starts);
    return count;
}

/* CIE pointers have 31 bits, and so have nongnu libunwind's offsets in the code. */
static bool has_room(const ju_writer *table, uintptr_t span, const ju_record *next) {
    enum { LARGEST_TABLE = 1 << 30 };
    return !span || (table->size < LARGEST_TABLE && span + JU_LOAD(next->size) <= INT32_MAX);
}

/* A record's size with the padding, if that is all there is before the next one. */
static uintptr_t size_in_table(const ju_record *record, const ju_record *next) {
    enum { MOST_PADDING = 64 };
    uintptr_t size = JU_LOAD(record->size);
    if (!next || !(JU_LOAD(record->flags) & JU_RECORD_PADDED))
        return size;
    uintptr_t stride = JU_LOAD(next->start) - JU_LOAD(record->start);
    return stride - size <= MOST_PADDING ? stride : size;
}

static bool build_tables(system_table **list, uint32_t first, uintptr_t distance) {
    size_t count = sort_batch(first);
    const ju_record **records = JU_ITEMS(serving.sorted, const ju_record *);
    ju_writer *out = &serving.bytes;
    for (size_t i = 0; i < count;) {
        uintptr_t start = JU_LOAD(records[i]->start) + distance;
        uintptr_t end = start;
        size_t cie_at = 0;
        ju_writer_clear(out);
        for (; i < count && JU_LOAD(records[i]->start) + distance == end &&
               has_room(out, end - start, records[i]);
             i++) {
            uintptr_t size = size_in_table(records[i], i + 1 < count ? records[i + 1] : NULL);
            put_record_frame(out, records[i], (fde_range){end, size}, &cie_at);
            end += size;
        }
        ju_put_uint(out, 0, 4);
        if (out->failed || !push_table(list, out->bytes, out->size, start, end))
            return false;
    }
    return count > 0;
}

static void call_with_table(const ju_unwinder *unwinder, ju_frame_registrar *call,
                            system_table *table) {
    if (unwinder->routes & JU_ROUTE_LLVM) {
        EACH_FDE (fde, table)
            call(fde);
    } else {
        call(table->bytes);
    }
}

/* Makes a repair's FDEs span only its own start to end, which libgcc takes as its key. A start of 0
 * marks an FDE as deleted. Returns the FDE that was cut, if any, and its true range. */
static uint8_t *cut_to_key(system_table *repair, fde_range *whole) {
    EACH_FDE (fde, repair) {
        *whole = range_of_fde(fde);
        uintptr_t end = whole->start + whole->size;
        if (end > repair->start) {
            set_fde_range(fde, (fde_range){repair->start, end - repair->start});
            return fde;
        }
        set_fde_range(fde, (fde_range){0});
    }
    return NULL;
}

/* After a removal, libgcc 13 and 14 keep a stale separator in their b-tree, and cannot find the
 * part of a new range that lies beyond it. So that part is registered again, from a copy of the
 * table. libgcc takes its key once but reads the FDE at each lookup, so the cut can then be undone.
 * Once these ranges share a leaf it can only remove the lowest, so they are listed in that order.
 */
static bool repair_lost_tail(system_table *table, unsigned number) {
    system_table **list = &table->next;
    const ju_unwinder_calls *calls = &ju_unwinders.entries[number].calls;
    uintptr_t found = table->start;
    while (!ju_unwinder_finds(calls, table->end - 1) && ju_unwinder_finds(calls, found)) {
        uintptr_t lost = table->end - 1;
        while (lost - found > 1) {
            uintptr_t middle = found + (lost - found) / 2;
            *(ju_unwinder_finds(calls, middle) ? &found : &lost) = middle;
        }
        system_table *repair = push_table(list, table->bytes, table->size, lost, table->end);
        if (!repair)
            return false;
        repair->is_repair = true;
        repair->holders = (uint64_t)1 << number;
        fde_range whole;
        uint8_t *fde = cut_to_key(repair, &whole);
        calls->add(repair->bytes);
        if (fde)
            set_fde_range(fde, whole);
        found = lost;
        list = &repair->next;
    }
    return true;
}

/* libgcc up to 12 sorts new tables into a list at the next lookup, newest first and highest at the
 * head, so code that was registered in ascending order makes that lookup quadratic. A table above
 * all others goes to the head at once if it is looked up now. */
static void settle_table(const system_table *table, const ju_unwinder *unwinder) {
    if (table->start >= serving.highest_start) {
        serving.highest_start = table->start;
        ju_unwinder_finds(&unwinder->calls, table->start);
    }
}

static bool give_tables(system_table **list) {
    bool complete = true;
    for (system_table *table = *list; table; table = table->next) {
        for (uint64_t lacking = table->is_repair ? 0 : ju_unwinders.served & ~table->holders;
             lacking;) {
            unsigned number = ju_take_lowest_bit(&lacking);
            if (number == JU_NONGNU_UNWINDER) {
                table->nongnu = ju_nongnu_add(table->bytes, table->start, table->end);
                table->holders |= (uint64_t)(table->nongnu != NULL) << number;
                complete &= table->nongnu != NULL;
                continue;
            }
            const ju_unwinder *unwinder = &ju_unwinders.entries[number];
            call_with_table(unwinder, unwinder->calls.add, table);
            table->holders |= (uint64_t)1 << number;
            if (unwinder->routes & JU_ROUTE_REUSE_REPAIR)
                complete &= repair_lost_tail(table, number);
            if (unwinder->sorts_late)
                settle_table(table, unwinder);
        }
    }
    return complete;
}

/* Takes the tables back from the unwinders. Repairs are freed, and so are the rest unless kept. */
static void take_tables(system_table **list, bool keep) {
    while (*list && !serving.stopped) {
        system_table *table = *list;
        fde_range whole;
        if (table->is_repair && table->holders)
            cut_to_key(table, &whole);
        while (table->holders) {
            unsigned number = ju_take_lowest_bit(&table->holders);
            const ju_unwinder *unwinder = ju_unwinders.entries + number;
            if (number == JU_NONGNU_UNWINDER)
                ju_nongnu_remove(table->nongnu);
            else
                call_with_table(unwinder, unwinder->calls.remove, table);
        }
        if (keep && !table->is_repair) {
            list = &table->next;
            continue;
        }
        *list = table->next;
        serving.table_count--;
        if (!table->is_abandoned)
            ju_pool_free(table, sizeof *table + table->size);
    }
}

static bool is_served_head(const ju_record *record) {
    uint32_t flags = JU_RECORD_HEAD | JU_RECORD_FOREIGN | JU_RECORD_INDEX_ONLY;
    return (JU_LOAD(record->flags) & flags) == JU_RECORD_HEAD;
}

static system_table **tables_of(uint32_t first) {
    return (system_table **)ju_attachment_at(first);
}

static ju_status serve_one_batch(uint32_t first) {
    system_table **list = tables_of(first);
    if (!*list && !build_tables(list, first, 0)) {
        take_tables(list, false);
        return ju_fail_memory();
    }
    return give_tables(list) ? JU_OK : ju_fail_memory();
}

ju_status ju_serve_batch(uint32_t first) {
    if (!ju_unwinders.served || !is_served_head(ju_record_at(first)))
        return JU_OK;
    ju_status status = ju_serve_all_batches(false);
    return status ? status : serve_one_batch(first);
}

void ju_unserve_batch(uint32_t first) {
    if (is_served_head(ju_record_at(first)))
        take_tables(tables_of(first), false);
}

ju_status ju_shift_served_batch(uint32_t first, uintptr_t distance) {
    if (!is_served_head(ju_record_at(first)))
        return JU_OK;
    system_table **old = tables_of(first);
    system_table *shifted = NULL;
    bool done = !ju_unwinders.served || build_tables(&shifted, first, distance);
    if (done) {
        take_tables(old, true);
        done = give_tables(&shifted);
    }
    take_tables(done ? old : &shifted, false);
    if (done)
        *old = shifted;
    else
        give_tables(old); /* its repairs fit in the blocks that they have just freed */
    return done ? JU_OK : ju_fail_memory();
}

static bool is_live_served_head(uint32_t index) {
    const ju_record *record = ju_record_at(index);
    return ju_id_is_live(JU_LOAD(record->id)) && is_served_head(record);
}

ju_status ju_serve_all_batches(bool unwinder_joined) {
    serving.is_behind |= unwinder_joined;
    if (!serving.is_behind || !ju_unwinders.served)
        return JU_OK;
    for (uint32_t index = JU_LOAD(ju_records.end); index; index--) {
        ju_status status = is_live_served_head(index) ? serve_one_batch(index) : JU_OK;
        if (status)
            return status;
    }
    serving.is_behind = false;
    return JU_OK;
}

void ju_abandon_unwinders(uint64_t unwinders) {
    if (!(ju_unwinders.served & unwinders))
        return;
    ju_unwinders.served &= ~unwinders;
    for (uint32_t index = JU_LOAD(ju_records.end); index; index--) {
        for (system_table *table = is_live_served_head(index) ? *tables_of(index) : NULL; table;
             table = table->next) {
            if (table->holders & unwinders)
                table->is_abandoned = serving.has_abandoned = true;
            table->holders &= ~unwinders;
        }
    }
}

void ju_stop_serving(void) {
    serving.has_abandoned |= ju_records.in_use && ju_unwinders.served;
    serving.stopped = true;
    ju_unwinders.served = 0;
}

bool ju_forget_system_tables(void) {
    ju_forget_nongnu();
    ju_writer_free(&serving.sorted);
    ju_writer_free(&serving.bytes);
    return !serving.has_abandoned;
}
