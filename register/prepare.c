#include "register/prepare.h"

#include "jitinfo/history.h"
#include "jitinfo/shape.h"
#include "throw/personality.h"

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

ju_status ju_prepare_function(ju_record_list *list, ju_builder *builder, const char *name,
                              uint32_t flags, ju_function_id *id) {
    if (needs_our_personality(builder)) {
        flags |= JU_RECORD_DISPATCHED;
        builder->frame.cie.personality.value = (uintptr_t)ju_personality;
    }
    if (builder->function.has_no_rules)
        flags |= JU_RECORD_NO_RULES;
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

/* Fragments share the first one's name and detail, so all are killed before those go. */
static void retire_with_fragments(ju_record *first) {
    uint64_t id = JU_LOAD(first->id);
    ju_record *record = first;
    do
        ju_kill_record(record);
    while ((record = ju_record_at(record->next)) && ju_fragment_number(record));
    ju_retire_function(first, id);
}

void ju_discard_records(uint32_t first) {
    for (uint32_t index = first; index;) {
        ju_record *record = ju_record_at(index);
        if (!ju_fragment_number(record))
            retire_with_fragments(record);
        if (JU_LOAD(record->fde) && !(JU_LOAD(record->flags) & JU_RECORD_FOREIGN))
            ju_release_shape(JU_LOAD(record->fde));
        uint32_t next = record->next;
        ju_free_record(index);
        index = next;
    }
}
