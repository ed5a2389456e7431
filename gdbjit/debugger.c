/* Decides what debuggers get for each batch: the ELF object that came with it, a place in the
 * images that we build, or nothing. */
#include "gdbjit/debugger.h"

#include "arch/host.h"
#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/writer.h"
#include "elf/reader.h"
#include "gdbjit/image.h"
#include "gdbjit/image_set.h"
#include "jitinfo/table.h"
#include "jitinfo/writes.h"

#include <link.h>

struct ju_debug_object {
    ju_debug_entry entry;
    uint8_t elf[];
};

static ju_map debug_objects; /* The key is the index of the batch's first record. */

ju_status ju_new_debug_object(const void *elf, size_t size, ju_debug_object **object) {
    ju_elf file;
    if (!elf || ju_elf_open(&file, &(ju_elf_source){.bytes = elf, .size = size}))
        return ju_fail(JU_ERR_MALFORMED, "the debug object does not begin with an ELF header");
    if (!ju_elf_is_for(&file, JU_HOST_CPU.elf_machine, JU_HOST_CPU.word_size))
        return ju_fail(JU_ERR_ARGUMENT, "the debug object is not for %s", JU_HOST_CPU.name);
    if (file.header.e_shoff && !ju_elf_open_sections(&file))
        return ju_fail(JU_ERR_TRUNCATED, "the debug object ends before its section headers do");
    *object = size < SIZE_MAX / 2 ? ju_allocate(sizeof **object + size) : NULL;
    if (!*object)
        return ju_fail_memory();
    (*object)->entry = (ju_debug_entry){.elf = memcpy((*object)->elf, elf, size), .size = size};
    return JU_OK;
}

void ju_free_debug_object(ju_debug_object *object) {
    if (object)
        ju_free(object, sizeof *object + (size_t)object->entry.size);
}

ju_status ju_adopt_debug_object(uint32_t first, ju_debug_object *object) {
    return ju_map_add(&debug_objects, first, (uintptr_t)object) ? JU_OK : ju_fail_memory();
}

static ju_debug_object *debug_object_of(uint32_t first) {
    size_t probes = 0;
    return ju_pointer(ju_map_next(&debug_objects, first, &probes));
}

static bool record_is_being_written(const ju_record *record) {
    return ju_is_being_written(JU_LOAD(record->start), JU_LOAD(record->size));
}

static bool batch_is_being_written(uint32_t first) {
    JU_EACH_RECORD (record, ju_record_at(first))
        if (record_is_being_written(record))
            return true;
    return false;
}

/* Lists the batch's object if it has one. Otherwise appends to `missing` its records that are not
 * shown yet. `foreign` says which kind of batch to show. */
static ju_status gather_batch(uint32_t first, bool foreign, ju_writer *missing) {
    bool is_foreign = JU_LOAD(ju_used_record(first)->flags) & JU_RECORD_FOREIGN;
    if (foreign && !is_foreign)
        return JU_OK;
    ju_debug_object *object = debug_object_of(first);
    /* Foreign code that we leave out may be in an image that its own JIT has listed. */
    bool is_described_elsewhere = object || is_foreign != foreign;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        if (ju_image_set_has(record) || (JU_LOAD(record->flags) & JU_RECORD_DISPLACED))
            continue;
        ju_status status = is_described_elsewhere ? ju_image_set_avoid(record) : JU_OK;
        if (status)
            return status;
        if (!is_described_elsewhere && !record_is_being_written(record))
            ju_put_uint(missing, (uintptr_t)record, sizeof(uintptr_t));
    }
    if (object && !batch_is_being_written(first))
        ju_list_entry(&object->entry);
    return missing->failed ? ju_fail_memory() : JU_OK;
}

/* Shows the batches whose first records have indexes from `first` to `last`. */
static ju_status show_batches(uint32_t first, uint32_t last, bool foreign) {
    ju_writer missing = {0};
    ju_status status = JU_OK;
    for (uint32_t index = first; index <= last && !status; index++)
        if (ju_begins_live_batch(index))
            status = gather_batch(index, foreign, &missing);
    if (status == JU_OK)
        status = ju_image_set_add(JU_ITEMS(missing, const ju_record *),
                                  JU_ITEM_COUNT(missing, const ju_record *));
    ju_writer_free(&missing);
    return status;
}

ju_status ju_debugger_show(uint32_t first) {
    return show_batches(first, first, false);
}

ju_status ju_debugger_show_all(void) {
    return show_batches(1, JU_LOAD(ju_records.end), false);
}

ju_status ju_debugger_show_foreign(uint32_t first) {
    return show_batches(first, first, true);
}

ju_status ju_debugger_show_all_foreign(void) {
    return show_batches(1, JU_LOAD(ju_records.end), true);
}

void ju_debugger_hide(uint32_t first) {
    ju_debug_object *object = debug_object_of(first);
    if (object) {
        ju_map_remove(&debug_objects, first, (uintptr_t)object);
        if (object->entry.is_listed) {
            ju_unlist_entry(&object->entry);
            ju_refresh_breakpoints();
        }
        ju_free_debug_object(object);
    } else {
        ju_image_set_remove(first);
    }
}

void ju_debugger_hide_range(uintptr_t start, size_t size) {
    ju_image_set_remove_range(start, size);
    for (size_t i = 0; i < debug_objects.capacity; i++) {
        ju_debug_object *object = ju_pointer(debug_objects.entries[i].value);
        if (object && object->entry.is_listed &&
            batch_is_being_written((uint32_t)debug_objects.entries[i].key)) {
            ju_unlist_entry(&object->entry);
            ju_refresh_breakpoints();
        }
    }
}

/* A record does not know its batch, so only a search of them shows whether it has an object. */
static bool has_debug_object(const ju_record *wanted) {
    for (size_t i = 0; i < debug_objects.capacity; i++) {
        uint32_t first =
            debug_objects.entries[i].value ? (uint32_t)debug_objects.entries[i].key : 0;
        JU_EACH_RECORD (record, ju_record_at(first))
            if (record == wanted)
                return true;
    }
    return false;
}

ju_status ju_debugger_show_range(uintptr_t start, size_t size, bool with_foreign) {
    for (size_t i = 0; i < debug_objects.capacity; i++) {
        ju_debug_object *object = ju_pointer(debug_objects.entries[i].value);
        if (object && !object->entry.is_listed &&
            !batch_is_being_written((uint32_t)debug_objects.entries[i].key))
            ju_list_entry(&object->entry);
    }
    ju_writer missing = {0};
    for (const ju_record *record = NULL; (record = ju_table_next(record, start, start + size));)
        if ((with_foreign || !(JU_LOAD(record->flags) & JU_RECORD_FOREIGN)) &&
            !record_is_being_written(record) && !ju_image_set_has(record) &&
            !has_debug_object(record))
            ju_put_uint(&missing, (uintptr_t)record, sizeof(uintptr_t));
    ju_status status = missing.failed ? ju_fail_memory()
                                      : ju_image_set_add(JU_ITEMS(missing, const ju_record *),
                                                         JU_ITEM_COUNT(missing, const ju_record *));
    ju_writer_free(&missing);
    return status;
}

void ju_debugger_hide_all(void) {
    ju_image_set_clear();
    for (size_t i = 0; i < debug_objects.capacity; i++) {
        ju_debug_object *object = ju_pointer(debug_objects.entries[i].value);
        if (object)
            ju_unlist_entry(&object->entry);
    }
    ju_refresh_breakpoints();
}

void ju_debugger_forget(void) {
    ju_image_set_clear();
    ju_map_free(&debug_objects);
}
