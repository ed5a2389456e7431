/* Allocates and frees records, their ids and their names. record.h gives the rules. */
#include "jitinfo/record.h"

#include "base/error.h"
#include "base/pool.h"
#include "jitinfo/shared_text.h"

#include <string.h>

ju_record_store ju_records;

static bool add_record_chunk(uint32_t index) {
    uintptr_t number = index >> JU_CHUNK_BITS;
    ju_record_chunk *chunk = ju_pool_carve(sizeof *chunk, alignof(ju_record_chunk));
    ju_records.origins[number] = (uintptr_t)chunk - number * sizeof chunk->records;
    return chunk;
}

ju_status ju_new_record(uint32_t *index) {
    *index = ju_records.first_free;
    if (*index) {
        ju_records.first_free = ju_record_at(*index)->next;
    } else {
        *index = JU_LOAD(ju_records.end) + 1;
        if (*index == JU_MAX_FUNCTIONS)
            return ju_fail(JU_ERR_LIMIT, "JU_MAX_FUNCTIONS are registered already");
        if ((*index == 1 || *index % JU_CHUNK_RECORDS == 0) && !add_record_chunk(*index))
            return ju_fail_memory();
        atomic_init(&ju_record_at(*index)->id, 0);
        JU_RELEASE(ju_records.end, *index); /* pairs with ju_record_of */
    }
    ju_record_at(*index)->next = 0;
    *ju_attachment_at(*index) = NULL;
    ju_records.in_use++;
    ju_pool_account(sizeof(ju_record_chunk) / JU_CHUNK_RECORDS);
    return JU_OK;
}

void ju_free_record(uint32_t index) {
    ju_record_at(index)->next = ju_records.first_free;
    ju_records.first_free = index;
    ju_records.in_use--;
    ju_pool_account(-(ptrdiff_t)(sizeof(ju_record_chunk) / JU_CHUNK_RECORDS));
}

ju_function_id ju_new_id(uint32_t index) {
    return (++ju_records.serial << JU_INDEX_BITS | index) & ~JU_ID_PENDING;
}

void ju_reserve_member_ids(void) {
    ju_records.serial += JU_SERIES_IDS;
}

ju_record *ju_record_of(ju_function_id id) {
    uint32_t index = ju_index_of(id);
    if (!ju_id_is_live(id) || !index || index > JU_ACQUIRE(ju_records.end))
        return NULL;
    ju_record *record = ju_record_at(index);
    uint64_t own_id = JU_ACQUIRE(record->id);
    bool is_named = own_id == id ||
                    (ju_is_member_id(own_id, id) && (JU_LOAD(record->flags) & JU_RECORD_SERIES) &&
                     ju_record_still_is(record, own_id));
    return is_named ? record : NULL;
}

void ju_forget_records(void) {
    JU_STORE(ju_records.end, 0);
    ju_records.first_free = 0;
    ju_forget_shared_texts();
}

const char *ju_new_name(const char *name, size_t length) {
    if (!length)
        return ju_no_name();
    uint32_t *block = ju_pool_allocate(sizeof *block + length + 1);
    if (!block)
        return NULL;
    *block = (uint32_t)length;
    return memcpy(block + 1, name, length + 1);
}

void ju_free_name(const char *name) {
    uint32_t *block = (uint32_t *)ju_pointer((uintptr_t)name) - 1;
    if (*block)
        ju_pool_free(block, sizeof *block + *block + 1);
}
