/* Implements table.h, with the workarounds that each version of libgcc needs. */
#include "register/system/table.h"

#include "base/heap_profiler.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/pool.h"
#include "jitinfo/record.h"
#include "jitinfo/shape.h"

#include <stdlib.h>

/* libgcc's bookkeeping for one table. We supply it, because libgcc crashes if it cannot allocate
 * its own. Up to version 12 it walks a list of these at each lookup, so each fills one cache line
 * and they are packed together. */
typedef struct lent_object {
    alignas(64) ju_libgcc_object object;
    uintptr_t link; /* the next one's address, plus the number of the unwinder that has this one */
} lent_object;

/* The two words of an FDE that say where it applies. */
typedef struct fde_range {
    uintptr_t start;
    uintptr_t size;
} fde_range;

ju_unwinder_list ju_unwinders;

static struct {
    ju_writer sorted; /* const ju_record * */
    ju_writer bytes;
    lent_object *free_objects;
} scratch;

static struct {
    size_t table_count;
    uintptr_t highest_start; /* since `table_count` was last 0 */
    uintptr_t last_start;
    unsigned ascending_run; /* how many tables in a row began above the one before */
} given;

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
        if (!ju_is_cie(record))
            return record;
    return NULL;
}

#define EACH_FDE(fde, table)                                                                       \
    for (uint8_t *(fde) = fde_from((table)->bytes); fde;                                           \
         (fde) = fde_from((fde) + ju_frame_record_size(fde)))

static ju_system_table *push_table(ju_system_table **list, const void *bytes, size_t size,
                                   uintptr_t start, uintptr_t end) {
    ju_system_table *table = ju_pool_allocate(sizeof *table + size);
    if (!table)
        return NULL;
    *table = (ju_system_table){.next = *list, .start = start, .end = end, .size = (uint32_t)size};
    memcpy(table->bytes, bytes, size);
    *list = table;
    if (!given.table_count++)
        given.highest_start = 0;
    return table;
}

/* Appends a copy of a shared FDE with this range filled in, after its CIE unless that equals the
 * last one written. `*cie_at` is the offset of that last CIE. */
static void put_shape(ju_writer *out, const uint8_t *fde, fde_range range, size_t *cie_at) {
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

/* Sorts the batch's records by address into `scratch.sorted`. Returns how many there are, or 0 if
 * there is no memory. */
static size_t sort_batch(uint32_t first) {
    ju_writer_clear(&scratch.sorted);
    bool ascends = true;
    uintptr_t previous = 0;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        ascends &= JU_LOAD(record->start) > previous;
        previous = JU_LOAD(record->start);
        ju_put_bytes(&scratch.sorted, (const void *)&record, sizeof(ju_record *));
    }
    size_t count = scratch.sorted.failed ? 0 : JU_ITEM_COUNT(scratch.sorted, ju_record *);
    if (count && !ascends)
        ju_sort(scratch.sorted.bytes, count, sizeof(ju_record *), ju_compare_record_starts);
    return count;
}

/* A table's size and span are limited, because CIE pointers and nongnu libunwind's code offsets
 * have only 31 bits. */
static bool has_room(const ju_writer *table, uintptr_t span, const ju_record *next) {
    enum { LARGEST_TABLE = 1 << 30 };
    return !span || (table->size < LARGEST_TABLE && span + JU_LOAD(next->size) <= INT32_MAX);
}

/* Returns the record's size, including the gap before the next record if that is only padding. */
static uintptr_t size_in_table(const ju_record *record, const ju_record *next) {
    enum { MOST_PADDING = 64 };
    uintptr_t size = JU_LOAD(record->size);
    if (!next || !(JU_LOAD(record->flags) & JU_RECORD_PADDED))
        return size;
    uintptr_t stride = JU_LOAD(next->start) - JU_LOAD(record->start);
    return stride - size <= MOST_PADDING ? stride : size;
}

bool ju_build_system_tables(ju_system_table **list, uint32_t first, uintptr_t distance) {
    size_t count = sort_batch(first);
    const ju_record **records = JU_ITEMS(scratch.sorted, const ju_record *);
    ju_writer *out = &scratch.bytes;
    for (size_t i = 0; i < count;) {
        uintptr_t start = JU_LOAD(records[i]->start) + distance;
        uintptr_t end = start;
        size_t cie_at = 0;
        ju_writer_clear(out);
        for (; i < count && JU_LOAD(records[i]->start) + distance == end &&
               has_room(out, end - start, records[i]);
             i++) {
            uintptr_t size = size_in_table(records[i], i + 1 < count ? records[i + 1] : NULL);
            put_shape(out, JU_LOAD(records[i]->fde), (fde_range){end, size}, &cie_at);
            end += size;
        }
        ju_put_uint(out, 0, 4);
        if (out->failed || !push_table(list, out->bytes, out->size, start, end))
            return false;
    }
    return count > 0;
}

bool ju_build_extension_table(ju_system_table **list, const uint8_t *fde, uintptr_t start,
                              uintptr_t old_end, uintptr_t end) {
    ju_writer *out = &scratch.bytes;
    ju_writer_clear(out);
    put_shape(out, fde, (fde_range){start, end - start}, &(size_t){0});
    /* add_tail shortens this FDE while it registers it. An accelerator that is bound to another
     * copy of the library would keep that shorter range. A final CIE tells it to leave the table to
     * libgcc. */
    ju_put_bytes(out, ju_cie_of(fde), (size_t)(fde - ju_cie_of(fde)));
    ju_put_uint(out, 0, 4);
    if (out->failed || !push_table(list, out->bytes, out->size, old_end, end))
        return false;
    (*list)->is_extension = true;
    return true;
}

void ju_free_system_table(ju_system_table *table) {
    given.table_count--;
    if (!table->is_abandoned)
        ju_pool_free(table, sizeof *table + table->size);
}

void ju_free_table_scratch(void) {
    ju_writer_free(&scratch.sorted);
    ju_writer_free(&scratch.bytes);
    scratch.free_objects = NULL;
}

static void add_free_object(lent_object *lent) {
    lent->link = (uintptr_t)scratch.free_objects;
    scratch.free_objects = lent;
}

static lent_object *lend_object(ju_system_table *table, unsigned number) {
    enum { OBJECTS_AT_A_TIME = 32 };
    lent_object *lent = scratch.free_objects;
    if (!lent) {
        if (!(lent = ju_pool_carve(OBJECTS_AT_A_TIME * sizeof *lent, alignof(lent_object))))
            return NULL;
        for (size_t i = OBJECTS_AT_A_TIME; i--;)
            add_free_object(&lent[i]);
    }
    scratch.free_objects = ju_pointer(lent->link);
    lent->link = table->objects + number;
    table->objects = (uintptr_t)lent;
    ju_pool_account(sizeof *lent);
    return lent;
}

static bool libgcc_finds(unsigned number, uintptr_t pc) {
    ju_begin_outside_call(JU_CALLING_UNWINDER);
    bool found = ju_unwinder_finds(&ju_unwinders.entries[number].calls, pc);
    ju_end_outside_call();
    return found;
}

/* libgcc 13 and later allocate nodes for a b-tree and do not check them. If this much is free now,
 * they will get what they need unless another thread takes it first. */
static bool malloc_has_room(void) {
    enum { ROOM_FOR_NODES = 4096 };
    ju_begin_outside_call(JU_CALLING_ALLOCATOR);
    void *volatile room = malloc(ROOM_FOR_NODES);
    bool has_room = room != NULL;
    free(room);
    ju_end_outside_call();
    return has_room;
}

static void call_with_each_fde(ju_frame_registrar *call, ju_system_table *table) {
    ju_begin_outside_call(JU_CALLING_UNWINDER);
    EACH_FDE (fde, table)
        call(fde);
    ju_end_outside_call();
}

static bool add_to_unwinder(ju_system_table *table, unsigned number) {
    const ju_unwinder *unwinder = &ju_unwinders.entries[number];
    const ju_unwinder_calls *calls = &unwinder->calls;
    if (unwinder->routes & JU_ROUTE_LLVM) {
        call_with_each_fde(calls->add, table);
        table->holders |= (uint64_t)1 << number;
        return true;
    }
    if ((!calls->add_with_object || !unwinder->sorts_late) && !malloc_has_room())
        return false;
    lent_object *lent = calls->add_with_object ? lend_object(table, number) : NULL;
    if (calls->add_with_object && !lent)
        return false;
    ju_begin_outside_call(JU_CALLING_UNWINDER);
    if (lent)
        calls->add_with_object(table->bytes, &lent->object);
    else
        calls->add(table->bytes);
    ju_end_outside_call();
    table->holders |= (uint64_t)1 << number;
    return true;
}

/* Shortens a repair table's FDEs to the table's own range, because libgcc uses their span as its
 * key. A start of 0 marks an FDE as deleted. Returns the FDE that was cut, if any, and stores its
 * full range in `*whole`. */
static uint8_t *cut_to_key(ju_system_table *repair, fde_range *whole) {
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

/* Gives an unwinder the part of the table from `start` on, in a copy that is added to `*list`.
 * Unwinders compute a table's span once but read its FDEs at each lookup, so the FDE that was cut
 * can be restored after registration. */
static ju_system_table *add_tail(ju_system_table **list, const ju_system_table *table,
                                 uintptr_t start, unsigned number) {
    ju_system_table *repair = push_table(list, table->bytes, table->size, start, table->end);
    if (!repair)
        return NULL;
    repair->is_repair = true;
    fde_range whole;
    uint8_t *fde = cut_to_key(repair, &whole);
    if (!add_to_unwinder(repair, number))
        return NULL;
    if (ju_unwinders.entries[number].sorts_late)
        libgcc_finds(number, start);
    if (fde)
        set_fde_range(fde, whole);
    return repair;
}

/* After a removal, libgcc 13 and 14 keep a stale separator in their b-tree, and cannot find the
 * part of a new range that lies beyond it. So that part is registered again. Once these ranges
 * share a leaf it can only remove the lowest, so they are listed in that order. */
static bool repair_lost_tail(ju_system_table *table, unsigned number) {
    ju_system_table **list = &table->next;
    uintptr_t found = table->start;
    while (!libgcc_finds(number, table->end - 1) && libgcc_finds(number, found)) {
        uintptr_t lost = table->end - 1;
        while (lost - found > 1) {
            uintptr_t middle = found + (lost - found) / 2;
            *(libgcc_finds(number, middle) ? &found : &lost) = middle;
        }
        ju_system_table *repair = add_tail(list, table, lost, number);
        if (!repair)
            return false;
        found = lost;
        list = &repair->next;
    }
    return true;
}

/* libgcc up to 12 sorts new tables into a list at the next lookup, newest first and highest at the
 * head, so code that was registered in ascending order makes that lookup quadratic. If such a table
 * is looked up now, it passes only those above it. Any other order is best left to libgcc. */
static void settle_table(const ju_system_table *table, unsigned number) {
    enum { LONG_ASCENDING_RUN = 8 };
    if (table->start != given.last_start)
        given.ascending_run = table->start > given.last_start ? given.ascending_run + 1 : 0;
    given.last_start = table->start;
    if (table->start > given.highest_start)
        given.highest_start = table->start;
    if (table->start == given.highest_start || given.ascending_run >= LONG_ASCENDING_RUN)
        libgcc_finds(number, table->start);
}

bool ju_give_table(ju_system_table *table, unsigned number) {
    if (number == JU_NONGNU_UNWINDER) {
        table->nongnu = ju_nongnu_add(table->bytes, table->start, table->end);
        table->holders |= (uint64_t)(table->nongnu != NULL) << number;
        return table->nongnu != NULL;
    }
    const ju_unwinder *unwinder = &ju_unwinders.entries[number];
    if (table->is_extension) {
        ju_system_table *copy = add_tail(&table->next, table, table->start, number);
        if (!copy)
            return false;
        table->holders |= (uint64_t)1 << number;
        table = copy;
    } else if (!add_to_unwinder(table, number)) {
        return false;
    } else if (ju_heap_profiler_is_on()) { /* libgcc allocates at a table's first lookup too. */
        libgcc_finds(number, table->start);
    } else if (unwinder->sorts_late) {
        settle_table(table, number);
    }
    return !(unwinder->routes & JU_ROUTE_REUSE_REPAIR) || repair_lost_tail(table, number);
}

enum { BORROWER_MASK = alignof(lent_object) - 1 };

static lent_object *object_after(uintptr_t link) {
    return ju_pointer(link & ~(uintptr_t)BORROWER_MASK);
}

/* The link to the object that an unwinder has for the table, or the last link if it has none. */
static uintptr_t *link_to_object(ju_system_table *table, unsigned number) {
    uintptr_t *link = &table->objects;
    while (object_after(*link) && (object_after(*link)->link & BORROWER_MASK) != number)
        link = &object_after(*link)->link;
    return link;
}

void ju_write_off_table(ju_system_table *table, unsigned number) {
    table->holders &= ~((uint64_t)1 << number);
    uintptr_t *link = link_to_object(table, number);
    lent_object *lent = object_after(*link);
    if (!lent)
        return;
    *link = (*link & BORROWER_MASK) + lent->link - number;
    add_free_object(lent);
    ju_pool_account(-(ptrdiff_t)sizeof *lent);
}

void ju_take_back_table(ju_system_table *table, unsigned number) {
    const ju_unwinder *unwinder = ju_unwinders.entries + number;
    fde_range whole;
    if (table->is_repair)
        cut_to_key(table, &whole);
    table->holders &= ~((uint64_t)1 << number); /* A child that is forked meanwhile leaves it. */
    if (number == JU_NONGNU_UNWINDER) {
        ju_nongnu_remove(table->nongnu);
    } else if (table->is_extension) {
        return;
    } else if (unwinder->routes & JU_ROUTE_LLVM) {
        call_with_each_fde(unwinder->calls.remove, table);
    } else {
        ju_begin_outside_call(JU_CALLING_UNWINDER);
        if (!unwinder->calls.add_with_object)
            unwinder->calls.remove(table->bytes);
        else if (!unwinder->calls.remove_with_object(table->bytes))
            ju_free_forgotten_array(&unwinder->calls,
                                    &object_after(*link_to_object(table, number))->object);
        ju_end_outside_call();
        ju_write_off_table(table, number);
    }
}
