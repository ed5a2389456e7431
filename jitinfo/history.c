/* Keeps what removed functions were called. They stand in a ring in the order of their removal, and
 * are found by id through hash chains. Both arrays are allocated in advance, and a function's name
 * and detail block are taken over rather than copied, so a removal needs no memory. */
#include "jitinfo/history.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/memory.h"
#include "jitinfo/source_frames.h"

#include <inttypes.h>

typedef struct removed_function {
    ju_function_id id;
    const char *name;
    const ju_detail *detail; /* NULL unless it has source locations */
    void *user_data;
    size_t bytes;
    struct removed_function *next_in_chain;
} removed_function;

typedef struct removal_history {
    removed_function *ring;
    removed_function **chains; /* as many as the ring has places; in the same allocation */
    size_t capacity;           /* 0 while nothing is kept */
    size_t oldest;
    size_t count;
    size_t bytes;
    size_t most_bytes;
} removal_history;

enum { HISTORY_PLACE_SIZE = sizeof(removed_function) + sizeof(removed_function *) };

static removal_history history;

/* The link that leads to the function with this id, or the NULL that ends its chain. */
static removed_function **link_to_removed(ju_function_id id) {
    removed_function **link = &history.chains[ju_hash_bytes(&id, sizeof id) % history.capacity];
    while (*link && (*link)->id != id)
        link = &(*link)->next_in_chain;
    return link;
}

static void free_removed(const removed_function *function) {
    ju_free_name(function->name);
    ju_free_detail(function->detail);
}

static removed_function take_oldest_removed(removal_history *from) {
    removed_function oldest = from->ring[from->oldest];
    from->oldest = (from->oldest + 1) % from->capacity;
    from->count--;
    from->bytes -= oldest.bytes;
    return oldest;
}

static void keep_or_free_removed(removed_function function) {
    if (!history.capacity || function.bytes > history.most_bytes) {
        free_removed(&function);
        return;
    }
    while (history.count == history.capacity ||
           function.bytes > history.most_bytes - history.bytes) {
        removed_function oldest = take_oldest_removed(&history);
        *link_to_removed(oldest.id) = oldest.next_in_chain;
        free_removed(&oldest);
    }
    removed_function *place = &history.ring[(history.oldest + history.count++) % history.capacity];
    *place = function;
    place->next_in_chain = NULL;
    *link_to_removed(function.id) = place;
    history.bytes += function.bytes;
}

/* A shared text counts for each function that uses it, since any of them may be the last. */
static size_t bytes_of_removed(const removed_function *function) {
    size_t bytes = strlen(function->name) + (function->detail ? function->detail->size : 0);
    ju_source_table table = ju_source_table_of(function->detail);
    for (uint32_t i = 0; i < table.header.text_count; i++)
        bytes += strlen(ju_source_text_at(&table, i));
    return bytes;
}

void ju_retire_function(const ju_record *first, uint64_t id) {
    removed_function function = {.id = id,
                                 .name = JU_LOAD(first->name),
                                 .detail = JU_LOAD(first->detail),
                                 .user_data = JU_LOAD(first->user_data)};
    /* No sample can have been taken in a function that was never published. */
    if (JU_LIKELY(!history.capacity) || !ju_id_is_live(id)) {
        free_removed(&function);
        return;
    }
    if (function.detail && !function.detail->source) {
        ju_free_detail(function.detail);
        function.detail = NULL;
    }
    function.bytes = bytes_of_removed(&function);
    keep_or_free_removed(function);
}

/* The newest functions move over, as far as they fit. */
static void replace_history(removal_history replacement) {
    removal_history old = history;
    history = replacement;
    while (old.count)
        keep_or_free_removed(take_oldest_removed(&old));
    ju_free(old.ring, old.capacity * HISTORY_PLACE_SIZE);
}

void ju_forget_history(void) {
    replace_history((removal_history){0});
}

ju_status ju_keep_removed_functions(size_t count, size_t bytes) {
    if (count > JU_MAX_REMOVED_FUNCTIONS)
        return ju_fail(JU_ERR_LIMIT, "%zu functions are more than JU_MAX_REMOVED_FUNCTIONS", count);
    removal_history replacement = {.capacity = count, .most_bytes = bytes};
    if (count) {
        if (!(replacement.ring = ju_allocate_zeroed(count * HISTORY_PLACE_SIZE)))
            return ju_fail_memory();
        replacement.chains = (removed_function **)(void *)(replacement.ring + count);
    }
    ju_lock();
    replace_history(replacement);
    ju_unlock();
    return JU_OK;
}

static bool find_live_or_removed(ju_function_id id, removed_function *found) {
    const ju_record *record = ju_record_of(id);
    const removed_function *kept = !record && history.capacity ? *link_to_removed(id) : NULL;
    if (record)
        *found = (removed_function){.name = JU_LOAD(record->name),
                                    .detail = JU_LOAD(record->detail),
                                    .user_data = JU_LOAD(record->user_data)};
    else if (kept)
        *found = *kept;
    return record || kept;
}

/* Points the frames' strings at copies. If they do not all fit, each may take an equal share of the
 * room that is left, which is at least one byte. */
static void copy_frame_texts(ju_source_frame *frames, size_t count, char *buffer, size_t size) {
    size_t needed = 0;
    for (size_t i = 0; i < count; i++)
        needed += strlen(frames[i].name) + strlen(frames[i].file) + 2;
    for (size_t i = 0, used = 0; i < 2 * count; i++) {
        const char **text = i % 2 ? &frames[i / 2].file : &frames[i / 2].name;
        size_t room = needed <= size ? size - used : (size - used) / (2 * count - i);
        size_t length = strnlen(*text, room - 1);
        *text = memcpy(buffer + used, *text, length);
        buffer[used + length] = '\0';
        used += length + 1;
    }
}

ju_status ju_recall_source_frames(ju_function_id id, size_t offset, ju_source_frame *frames,
                                  size_t max, size_t *count, char *buffer, size_t size) {
    *count = 0;
    if (size / 2 < max)
        return ju_fail(JU_ERR_ARGUMENT, "%zu bytes cannot end the strings of %zu frames", size,
                       max);
    removed_function found;
    ju_lock();
    if (find_live_or_removed(id, &found)) {
        ju_source_chain chain;
        ju_begin_source_chain(&chain, ju_source_table_of(found.detail), offset);
        ju_function function = {.name = found.name, .user_data = found.user_data};
        *count = ju_take_source_frames(&chain, &function, frames, max);
        copy_frame_texts(frames, *count < max ? *count : max, buffer, size);
    }
    ju_unlock();
    return *count ? JU_OK
                  : ju_fail(JU_ERR_STALE, "function %#" PRIx64 " is gone and was not kept", id);
}
