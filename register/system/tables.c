/* Implements tables.h. */
#include "register/system/tables.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/writer.h"
#include "jitinfo/record.h"
#include "register/system/nongnu.h"
#include "register/system/table.h"

static struct {
    bool is_behind; /* Some batch has not been given to every unwinder. */
    bool has_abandoned;
    bool has_stopped;
} giving;

static bool needs_system_tables(const ju_record *record) {
    uint32_t flags = JU_RECORD_HEAD | JU_RECORD_FOREIGN | JU_RECORD_INDEX_ONLY;
    return (JU_LOAD(record->flags) & flags) == JU_RECORD_HEAD;
}

static ju_system_table **tables_of(uint32_t first) {
    return (ju_system_table **)ju_attachment_at(first);
}

static bool is_live_with_tables(uint32_t index) {
    const ju_record *record = ju_record_at(index);
    return ju_id_is_live(JU_LOAD(record->id)) && needs_system_tables(record);
}

/* Loops with `index` over the first record of each live batch that system unwinders should have. */
#define EACH_BATCH(index)                                                                          \
    for (uint32_t index = JU_LOAD(ju_records.end); index; (index)--)                               \
        if (is_live_with_tables(index))

static bool give_tables(ju_system_table *list) {
    bool is_complete = true;
    for (ju_system_table *table = list; table; table = table->next)
        for (uint64_t lacking = table->is_repair ? 0 : ju_unwinders.recipients & ~table->holders;
             lacking;)
            is_complete &= ju_give_table(table, ju_take_lowest_bit(&lacking));
    return is_complete;
}

/* Takes the tables back from `unwinders`, and frees those that no unwinder has any more. If `keeps`
 * is set, only repair tables are freed. */
static void take_back_tables(ju_system_table **list, uint64_t unwinders, bool keeps) {
    while (*list && !giving.has_stopped) {
        ju_system_table *table = *list;
        for (uint64_t holders = table->holders & unwinders; holders;)
            ju_take_back_table(table, ju_take_lowest_bit(&holders));
        if (table->holders || (keeps && !table->is_repair)) {
            list = &table->next;
        } else {
            *list = table->next;
            ju_free_system_table(table);
        }
    }
}

static void discard_tables(ju_system_table **list) {
    take_back_tables(list, UINT64_MAX, false);
}

void ju_drop_unloaded_unwinders(void) {
    for (uint64_t unpinned = ju_unwinders.unpinned; JU_UNLIKELY(unpinned);) {
        unsigned number = ju_take_lowest_bit(&unpinned);
        if (ju_is_still_there(&ju_unwinders.places[number]) &&
            !(number == JU_NONGNU_UNWINDER && ju_nongnu_was_reloaded()))
            continue;
        ju_unwinders.unpinned &= ~((uint64_t)1 << number);
        ju_unwinders.recipients &= ~((uint64_t)1 << number);
        EACH_BATCH(index) {
            for (ju_system_table *table = *tables_of(index); table; table = table->next)
                ju_write_off_table(table, number);
        }
        if (number == JU_NONGNU_UNWINDER)
            ju_lose_nongnu();
        else
            ju_unwinders.entries[number] = (ju_unwinder){0};
    }
}

static ju_status give_one_batch(uint32_t first) {
    ju_system_table **list = tables_of(first);
    if (!*list && !ju_build_system_tables(list, first, 0)) {
        discard_tables(list);
        return ju_fail_memory();
    }
    return give_tables(*list) ? JU_OK : ju_fail_memory();
}

ju_status ju_give_batch(uint32_t first) {
    if (!ju_unwinders.recipients || !needs_system_tables(ju_record_at(first)))
        return JU_OK;
    ju_drop_unloaded_unwinders();
    ju_status status = ju_give_all_batches(false);
    return status ? status : give_one_batch(first);
}

void ju_take_back_batch(uint32_t first) {
    if (!needs_system_tables(ju_record_at(first)) || !*tables_of(first))
        return;
    ju_drop_unloaded_unwinders();
    discard_tables(tables_of(first));
}

ju_status ju_shift_given_batch(uint32_t first, uintptr_t distance) {
    if (!needs_system_tables(ju_record_at(first)))
        return JU_OK;
    ju_drop_unloaded_unwinders();
    ju_system_table **old = tables_of(first);
    ju_system_table *shifted = NULL;
    bool done = !ju_unwinders.recipients || ju_build_system_tables(&shifted, first, distance);
    if (done) {
        take_back_tables(old, UINT64_MAX, true);
        done = give_tables(shifted);
    }
    discard_tables(done ? old : &shifted);
    if (done)
        *old = shifted;
    else
        giving.is_behind |= !give_tables(*old);
    return done ? JU_OK : ju_fail_memory();
}

ju_status ju_extend_given_batch(uint32_t first, const uint8_t *fde, uintptr_t start,
                                uintptr_t old_end, uintptr_t end) {
    if (!needs_system_tables(ju_record_at(first)) || !*tables_of(first))
        return JU_OK;
    ju_drop_unloaded_unwinders();
    ju_system_table *added = NULL;
    if (!ju_build_extension_table(&added, fde, start, old_end, end) || !give_tables(added)) {
        discard_tables(&added);
        return ju_fail_memory();
    }
    ju_system_table *last = added;
    while (last->next)
        last = last->next;
    last->next = *tables_of(first);
    *tables_of(first) = added;
    return JU_OK;
}

static int compare_higher_first(const void *left, const void *right) {
    uintptr_t a = JU_LOAD(ju_record_at(*(const uint32_t *)left)->start);
    uintptr_t b = JU_LOAD(ju_record_at(*(const uint32_t *)right)->start);
    return (a < b) - (a > b);
}

/* libgcc up to 12 keeps a list with the highest table at its head, and takes linear time for each
 * table in any other order. Without memory to sort them, the batches come as they are. */
static bool visit_batches_downwards(bool (*visit)(uint32_t first, unsigned number),
                                    unsigned number) {
    ju_writer batches = {0};
    EACH_BATCH(index) {
        ju_put_bytes(&batches, &index, sizeof index);
    }
    bool goes_on = true;
    if (batches.failed) {
        EACH_BATCH(index) {
            goes_on = goes_on && visit(index, number);
        }
    } else {
        size_t count = JU_ITEM_COUNT(batches, uint32_t);
        ju_sort(batches.bytes, count, sizeof(uint32_t), compare_higher_first);
        for (size_t i = 0; goes_on && i < count; i++)
            goes_on = visit(JU_ITEMS(batches, uint32_t)[i], number);
    }
    ju_writer_free(&batches);
    return goes_on;
}

static bool give_visited_batch(uint32_t first, unsigned unused) {
    (void)unused;
    return give_one_batch(first) == JU_OK;
}

ju_status ju_give_all_batches(bool unwinder_joined) {
    giving.is_behind |= unwinder_joined;
    if (JU_LIKELY(!giving.is_behind) || !ju_unwinders.recipients)
        return JU_OK;
    giving.is_behind = !visit_batches_downwards(give_visited_batch, 0);
    return giving.is_behind ? JU_ERR_MEMORY : JU_OK;
}

static bool take_back_visited_batch(uint32_t first, unsigned number) {
    take_back_tables(tables_of(first), (uint64_t)1 << number, true);
    return true;
}

void ju_take_back_all_tables(unsigned number) {
    const ju_unwinder *unwinder = &ju_unwinders.entries[number];
    ju_unwinders.recipients &= ~((uint64_t)1 << number);
    if (!unwinder->routes || giving.has_stopped)
        return;
    if (unwinder->sorts_late) { /* A lookup that fails makes it sort all that it has. */
        ju_begin_outside_call(JU_CALLING_UNWINDER);
        ju_unwinder_finds(&unwinder->calls, 1);
        ju_end_outside_call();
    }
    visit_batches_downwards(take_back_visited_batch, number);
}

void ju_abandon_unwinders(uint64_t unwinders) {
    ju_unwinders.recipients &= ~unwinders;
    EACH_BATCH(index) {
        for (ju_system_table *table = *tables_of(index); table; table = table->next) {
            if (table->holders & unwinders)
                table->is_abandoned = giving.has_abandoned = true;
            table->holders &= ~unwinders;
        }
    }
}

void ju_stop_giving_tables(void) {
    EACH_BATCH(index) {
        giving.has_abandoned |= *tables_of(index) != NULL;
    }
    giving.has_stopped = true;
    ju_unwinders.recipients = 0;
}

bool ju_forget_system_tables(void) {
    ju_drop_unloaded_unwinders();
    ju_forget_nongnu();
    ju_free_table_scratch();
    return !giving.has_abandoned;
}
