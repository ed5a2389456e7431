/* Implements prepare.h. */
#include "register/prepare.h"

#include "base/map.h"
#include "base/pool.h"
#include "jitinfo/history.h"
#include "jitinfo/series.h"
#include "jitinfo/shape.h"
#include "throw/personality.h"
#include "unwind/short_rules.h"

ju_status ju_append_record(ju_record_list *list, uintptr_t start, size_t size, uint32_t flags,
                           ju_function_id *id) {
    uint32_t index;
    ju_status status = ju_new_record(&index);
    if (status)
        return status;
    if (!*id)
        *id = ju_new_id(index);
    ju_record *record = ju_record_at(index);
    JU_STORE(record->id, *id | JU_ID_PENDING);
    JU_STORE(record->start, start);
    JU_STORE(record->size, size);
    JU_STORE(record->name, ju_no_name());
    JU_STORE(record->user_data, NULL);
    JU_STORE(record->fde, NULL);
    JU_STORE(record->detail, NULL);
    JU_STORE(record->flags, list->first ? flags : flags | JU_RECORD_HEAD);
    *(list->first ? &ju_record_at(list->last)->next : &list->first) = index;
    list->last = index;
    return JU_OK;
}

/* The first fragment's record owns the name and the detail, and the others share them. */
static ju_status add_name_and_detail(uint32_t first, const ju_builder *builder, const char *name) {
    size_t length = name ? strnlen(name, JU_MAX_NAME_LENGTH + 1) : 0;
    if (length > JU_MAX_NAME_LENGTH)
        return ju_fail(JU_ERR_LIMIT, "the name is longer than JU_MAX_NAME_LENGTH");
    const char *copy = ju_new_name(name, length);
    if (!copy)
        return ju_fail_memory();
    bool needs_detail = ju_needs_detail(builder);
    const ju_detail *detail = needs_detail ? ju_new_detail(builder, first) : NULL;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        JU_STORE(record->name, copy);
        JU_RELEASE(record->detail, detail);
    }
    return needs_detail && !detail ? ju_fail_memory() : JU_OK;
}

static bool needs_our_personality(const ju_builder *builder) {
    return !builder->function.has_own_personality &&
           (builder->lists[JU_LIST_CLAUSES].size || builder->function.pushes_transitions);
}

uint32_t ju_choose_personality(ju_builder *builder) {
    uint32_t flags = builder->function.has_no_rules ? JU_RECORD_NO_RULES : 0;
    if (!needs_our_personality(builder))
        return flags;
    builder->frame.cie.personality.value = (uintptr_t)ju_personality;
    return flags | JU_RECORD_DISPATCHED;
}

ju_status ju_prepare_function(ju_record_list *list, ju_builder *builder, const char *name,
                              uint32_t flags, ju_function_id *id) {
    flags |= ju_choose_personality(builder);
    *id = 0;
    for (uint32_t number = 0; number < ju_fragment_count(builder); number++) {
        const ju_fragment *fragment = ju_fragment_at(builder, number);
        uint32_t own_flags = (fragment->is_funclet ? JU_FUNCTION_FUNCLET : builder->function.kind) |
                             (fragment->is_called ? JU_RECORD_CALLED : 0) |
                             number << JU_RECORD_FRAGMENT_SHIFT;
        ju_status status = ju_append_record(list, (uintptr_t)fragment->code, (size_t)fragment->size,
                                            flags | own_flags, id);
        if (status)
            return status;
        ju_record *record = ju_record_at(list->last);
        JU_STORE(record->user_data, builder->function.user_data);
        JU_STORE(record->fde, ju_intern_shape(ju_builder_frame(builder, fragment)));
        if (!JU_LOAD(record->fde))
            return ju_fail_memory();
    }
    return add_name_and_detail(ju_index_of(*id), builder, name);
}

/* The rules and clauses that a function had before ju_grow. An exception under way may still be
 * using them, so they are freed only when the function is removed. */
typedef struct older_description {
    struct older_description *next;
    ju_description description;
} older_description;

/* Maps the index of a function's first record to a list of these. The oldest is the head, and new
 * ones are inserted right after it. */
static ju_map older_descriptions;

ju_description *ju_add_older_description(uint32_t first) {
    ju_record *record = ju_record_at(first);
    older_description *older = ju_pool_allocate(sizeof *older);
    if (!older)
        return NULL;
    *older = (older_description){0};
    older_description *oldest = ju_pointer(ju_map_next(&older_descriptions, first, &(size_t){0}));
    if (oldest) {
        older->next = oldest->next;
        oldest->next = older;
    } else if (!ju_map_add(&older_descriptions, first, (uintptr_t)older)) {
        ju_pool_free(older, sizeof *older);
        return NULL;
    }
    JU_STORE(record->flags, JU_LOAD(record->flags) | JU_RECORD_GROWN);
    return &older->description;
}

static JU_COLD void free_older_descriptions(uint32_t first) {
    older_description *older = ju_pointer(ju_map_next(&older_descriptions, first, &(size_t){0}));
    ju_map_remove(&older_descriptions, first, (uintptr_t)older);
    for (older_description *next; older; older = next) {
        next = older->next;
        if (older->description.fde)
            ju_release_shape(older->description.fde);
        ju_free_detail(older->description.detail);
        ju_pool_free(older, sizeof *older);
    }
    if (!older_descriptions.count)
        ju_map_free(&older_descriptions);
}

/* Fragments share the first one's name and detail, so all of them are marked dead before those are
 * freed. */
static void retire_with_fragments(ju_record *first) {
    uint64_t id = JU_LOAD(first->id);
    ju_record *record = first;
    do {
        ju_kill_record(record);
        ju_forget_short_rules(JU_LOAD(record->start), JU_LOAD(record->size));
    } while ((record = ju_record_at(record->next)) && ju_fragment_number(record));
    ju_retire_function(first, id);
}

void ju_discard_records(uint32_t first) {
    for (uint32_t index = first; index;) {
        ju_record *record = ju_record_at(index);
        if (!ju_fragment_number(record))
            retire_with_fragments(record);
        if (JU_UNLIKELY(JU_LOAD(record->flags) & JU_RECORD_GROWN))
            free_older_descriptions(index);
        if (JU_LOAD(record->fde) && !(JU_LOAD(record->flags) & JU_RECORD_FOREIGN))
            ju_release_shape(JU_LOAD(record->fde));
        if (JU_UNLIKELY(JU_LOAD(record->flags) & JU_RECORD_SERIES))
            ju_pool_free(ju_pointer((uintptr_t)ju_series_of(record)),
                         ju_series_size(ju_series_of(record)->block_count));
        uint32_t next = record->next;
        ju_free_record(index);
        index = next;
    }
}
