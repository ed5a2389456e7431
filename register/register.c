/* The public calls that register, move and deregister functions and batches. */
#include "register/batch.h"

#include "arch/host.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/start_up.h"
#include "jitinfo/history.h"
#include "jitinfo/shape.h"
#include "jitinfo/table.h"
#include "jitinfo/writes.h"
#include "jitunwind/tools.h"
#include "jitunwind/walk.h"
#include "register/foreign.h"
#include "register/prepare.h"
#include "register/publish.h"
#include "register/system/routes.h"
#include "register/system/tables.h"
#include "register/true_fde.h"
#include "symbol/native.h"

#include <inttypes.h>
#include <stdio.h>

struct ju_batch {
    ju_record_list records;
    ju_debug_object *debug_object;
    uint32_t record_flags;
    ju_status status;
    char message[JU_MESSAGE_SIZE];
};

static JU_COLD void look_for_unwinders(atomic_bool *is_done) {
    ju_start_up();
    ju_update_routes(false);
    JU_RELEASE(*is_done, true);
}

static inline void look_for_unwinders_once(void) {
    static atomic_bool is_done;
    if (JU_UNLIKELY(!JU_ACQUIRE(is_done)))
        look_for_unwinders(&is_done);
}

static ju_status finish_for_host(ju_builder *builder, const void *code, size_t size) {
    if (builder && builder->cpu != &JU_HOST_CPU)
        return ju_fail(JU_ERR_ARGUMENT, "code for %s cannot be registered on %s",
                       builder->cpu->name, JU_HOST_CPU.name);
    return ju_builder_finish(builder, (uintptr_t)code, size);
}

ju_status ju_register(ju_builder *builder, const char *name, const void *code, size_t size,
                      ju_handle *handle) {
    ju_function_id id = 0;
    ju_status status = finish_for_host(builder, code, size);
    if (status == JU_OK) {
        ju_record_list records = {0};
        look_for_unwinders_once();
        ju_lock_for_change();
        status = ju_prepare_function(&records, builder, name, 0, &id);
        if (status)
            ju_discard_records(records.first);
        else
            status = ju_publish(records.first);
        ju_unlock();
    }
    ju_builder_reset(builder);
    if (handle)
        *handle = status ? 0 : id;
    return status;
}

ju_status ju_deregister(ju_handle handle) {
    if (!handle)
        return JU_OK;
    ju_lock_for_change();
    ju_status status = ju_check_handle(handle);
    if (status == JU_OK)
        ju_withdraw(ju_index_of(handle));
    ju_unlock();
    return status;
}

/* The lowest record in [start, end) that did not come through __register_frame, or NULL. */
static const ju_record *next_own_record(uintptr_t start, uintptr_t end) {
    const ju_record *record = NULL;
    while ((record = ju_table_next(record, start, end)) &&
           (JU_LOAD(record->flags) & JU_RECORD_FOREIGN))
        continue;
    return record;
}

/* A record does not point to the first record of its batch. So a batch that begins outside the
 * range is detected by counting: the range then holds more records than the batches that begin
 * inside it account for. */
static ju_status check_range_holds_batches(uintptr_t low, uintptr_t end) {
    size_t met = 0;
    size_t accounted = 0;
    const ju_record *record;
    for (uintptr_t at = low; (record = next_own_record(at, end));
         at = ju_record_end(record), met++) {
        bool is_first = JU_LOAD(record->flags) & JU_RECORD_HEAD;
        for (const ju_record *member = is_first ? record : NULL; member;
             member = ju_record_at(member->next), accounted++) {
            uintptr_t start = JU_LOAD(member->start);
            if (start < low || ju_record_end(member) > end)
                return ju_fail(JU_ERR_OVERLAP,
                               "\"%.80s\" at %#" PRIxPTR " is not all in the range, but its handle "
                               "has code there",
                               JU_LOAD(member->name), start);
        }
    }
    return met == accounted
               ? JU_OK
               : ju_fail(JU_ERR_OVERLAP, "the range has code of a handle that begins outside it");
}

ju_status ju_deregister_range(const void *start, size_t size) {
    uintptr_t at = (uintptr_t)start;
    ju_status status = ju_check_range(at, size);
    if (status)
        return status;
    uintptr_t end = at + size;
    ju_lock_for_change();
    status = check_range_holds_batches(at, end);
    for (const ju_record *record; status == JU_OK && (record = next_own_record(at, end));) {
        at = ju_record_end(record);
        if (JU_LOAD(record->flags) & JU_RECORD_HEAD)
            ju_withdraw(ju_index_of(JU_LOAD(record->id)));
    }
    ju_unlock();
    return status;
}

ju_status ju_move(ju_handle handle, const void *code) {
    if (!handle)
        return JU_OK;
    uint32_t first = ju_index_of(handle);
    ju_lock_for_change();
    ju_status status = ju_check_handle(handle);
    if (status == JU_OK)
        status = ju_relocate(first, (uintptr_t)code - JU_LOAD(ju_record_at(first)->start));
    ju_unlock();
    return status;
}

ju_batch *ju_batch_new(unsigned flags) {
    if (flags & ~(unsigned)(JU_BATCH_INDEX_ONLY | JU_BATCH_PADDED | JU_BATCH_PERF_PADDED)) {
        ju_fail(JU_ERR_ARGUMENT, "unknown batch flags %#x", flags);
        return NULL;
    }
    ju_batch *batch = ju_allocate_zeroed(sizeof *batch);
    if (batch)
        batch->record_flags = (flags & JU_BATCH_INDEX_ONLY ? JU_RECORD_INDEX_ONLY : 0) |
                              (flags & JU_BATCH_PADDED ? JU_RECORD_PADDED : 0) |
                              (flags & JU_BATCH_PERF_PADDED ? JU_RECORD_PERF_PADDED : 0);
    else
        ju_fail_memory();
    return batch;
}

static ju_debug_object *take_debug_object(ju_batch *batch) {
    ju_debug_object *object = batch->debug_object;
    batch->debug_object = NULL;
    return object;
}

static void empty_batch(ju_batch *batch) {
    ju_free_debug_object(take_debug_object(batch));
    ju_lock();
    ju_discard_records(batch->records.first);
    ju_unlock();
    batch->records = (ju_record_list){0};
}

void ju_batch_free(ju_batch *batch) {
    if (batch)
        empty_batch(batch);
    ju_free(batch, sizeof *batch);
}

void ju_batch_fail(ju_batch *batch, ju_status status) {
    if (!batch || batch->status)
        return;
    batch->status = status;
    (void)snprintf(batch->message, sizeof batch->message, "%s", ju_error_message());
    empty_batch(batch);
}

ju_status ju_batch_status(const ju_batch *batch) {
    if (!batch)
        return ju_fail(JU_ERR_MEMORY, "the batch is NULL: ju_batch_new failed");
    return batch->status ? ju_fail(batch->status, "%s", batch->message) : JU_OK;
}

ju_function_id ju_batch_add(ju_batch *batch, ju_builder *builder, const char *name,
                            const void *code, size_t size) {
    ju_function_id id = 0;
    if (batch && batch->status == JU_OK) {
        ju_status status = finish_for_host(builder, code, size);
        if (status == JU_OK) {
            ju_lock_briefly();
            status = ju_prepare_function(&batch->records, builder, name, batch->record_flags, &id);
            ju_unlock();
        }
        if (status) {
            ju_batch_fail(batch,
                          ju_fail(status, "\"%.80s\": %s", name ? name : "", ju_error_message()));
            id = 0;
        }
    }
    ju_builder_reset(builder);
    return id;
}

void ju_batch_set_debug_object(ju_batch *batch, const void *elf, size_t size) {
    if (!batch || batch->status)
        return;
    ju_free_debug_object(take_debug_object(batch));
    ju_status status = ju_new_debug_object(elf, size, &batch->debug_object);
    if (status)
        ju_batch_fail(batch, status);
}

ju_status ju_register_batch(ju_batch *batch, ju_handle *handle) {
    if (handle)
        *handle = 0;
    ju_status status = ju_batch_status(batch);
    if (!batch)
        return status;
    uint32_t first = batch->records.first;
    batch->status = JU_OK;
    batch->records = (ju_record_list){0};
    if (!first) {
        ju_free_debug_object(take_debug_object(batch));
        return status;
    }
    if (!(batch->record_flags & JU_RECORD_INDEX_ONLY))
        look_for_unwinders_once();
    ju_lock_for_change();
    status = ju_publish_with_object(first, take_debug_object(batch));
    if (status == JU_OK && handle)
        *handle = JU_LOAD(ju_record_at(first)->id);
    ju_unlock();
    return status;
}

ju_status ju_release_memory(void) {
    ju_lock();
    uint32_t in_use = ju_records.in_use;
    if (!in_use) {
        ju_flush_cache();
        ju_forget_native_names();
        ju_table_forget();
        ju_forget_history();
        ju_forget_records();
        ju_forget_shapes();
        ju_forget_writes();
        ju_forget_foreign();
        ju_forget_true_fdes();
        ju_debugger_forget();
        if (ju_forget_system_tables())
            ju_pool_release();
    }
    ju_unlock();
    return in_use ? ju_fail(JU_ERR_BUSY, "%" PRIu32 " functions are still registered or in batches",
                            in_use)
                  : JU_OK;
}
