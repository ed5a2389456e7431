/* Reads what belongs to a function that has been found in the target: its name, its clauses, and
 * what a walk needs of it. */
#include "base/error.h"
#include "emit/frame.h"
#include "jitinfo/series.h"
#include "remote/remote.h"

#include <inttypes.h>

/* Finds the function's root, and checks that the function is still registered. */
static ju_status revisit_function(ju_remote *remote, const ju_remote_function *function,
                                  ju_found_root **root) {
    ju_begin_visit(remote);
    *root = ju_known_root(remote, function->root);
    ju_status status = *root ? ju_read_root(remote, *root) : JU_OK;
    if (*root &&
        ju_is_member_id(ju_remote_uint(remote, function->internal + (*root)->head.record_id,
                                       sizeof function->id, &status),
                        function->id))
        return status;
    if (status)
        return status;
    ju_fail(JU_ERR_STALE, "the target's function %#" PRIx64 " is gone", function->id);
    return JU_ERR_STALE;
}

ju_status ju_remote_copy_name(ju_remote *remote, const ju_remote_function *function, char *buffer,
                              size_t size) {
    if (!size)
        return ju_fail(JU_ERR_ARGUMENT, "a name needs room for its terminator");
    *buffer = '\0';
    ju_found_root *root;
    ju_status status = revisit_function(remote, function, &root);
    if (status)
        return status;
    uint64_t name = ju_remote_word(remote, function->internal + root->head.record_name, &status);
    uint64_t length = ju_remote_uint(remote, name - sizeof(uint32_t), sizeof(uint32_t), &status);
    if (length > JU_MAX_NAME_LENGTH)
        return ju_broken_target("name", name);
    size_t kept = length < size ? (size_t)length : size - 1;
    if (status == JU_OK)
        status = ju_remote_read(remote, name, buffer, kept);
    buffer[status ? 0 : kept] = '\0';
    return status;
}

static ju_status revisit_detail(ju_remote *remote, const ju_remote_function *function,
                                uint64_t *address, ju_detail *head) {
    ju_found_root *root;
    ju_status status = revisit_function(remote, function, &root);
    return status ? status
                  : ju_read_remote_detail_head(remote, root, function->internal, address, head);
}

ju_status ju_revisit_name_and_detail(ju_remote *remote, const ju_remote_function *function,
                                     uint64_t *name, uint64_t *detail, ju_detail *head) {
    ju_status status = revisit_detail(remote, function, detail, head);
    if (status)
        return status;
    const ju_found_root *root = ju_known_root(remote, function->root);
    *name = ju_remote_word(remote, function->internal + root->head.record_name, &status);
    return status;
}

ju_status ju_remote_find_clauses(ju_remote *remote, const ju_remote_function *function,
                                 ju_clause *clauses, size_t max, size_t *count) {
    uint64_t address;
    ju_detail head;
    *count = 0;
    ju_status status = revisit_detail(remote, function, &address, &head);
    if (status || !head.lists[JU_LIST_CLAUSES].count)
        return status;
    ju_writer_clear(&remote->detail);
    if ((status = ju_remote_append(remote, address, head.size, &remote->detail)))
        return status;
    ju_clause_search search;
    ju_begin_clause_search(&search, JU_ITEMS(remote->detail, ju_detail), &head,
                           function->offset < UINT32_MAX ? (size_t)function->offset : UINT32_MAX);
    for (const ju_clause *clause; (clause = ju_next_clause(&search)); ++*count)
        if (*count < max)
            clauses[*count] = *clause;
    return JU_OK;
}

ju_status ju_remote_get_clause(ju_remote *remote, const ju_remote_function *function,
                               ju_clause_id id, ju_clause *clause) {
    uint64_t address;
    ju_detail head;
    ju_status status = revisit_detail(remote, function, &address, &head);
    if (status)
        return status;
    ju_span list = head.lists[JU_LIST_CLAUSES];
    if (id >= list.count)
        return JU_END;
    return ju_remote_read(remote, address + list.offset + (uint64_t)id * sizeof *clause, clause,
                          sizeof *clause);
}

/* Of a detail, a walk needs only the value locations and a funclet's parent. */
static ju_status copy_walked_detail(ju_remote *remote, uint64_t address, const ju_detail *whole) {
    ju_span values = whole->lists[JU_LIST_VALUES];
    ju_writer *out = &remote->detail;
    ju_detail head = {.lists[JU_LIST_VALUES] = {sizeof head, values.count},
                      .parent = whole->parent};
    ju_writer_clear(out);
    ju_put_bytes(out, &head, sizeof head);
    ju_status status =
        out->failed ? ju_fail_memory()
                    : ju_remote_append(remote, address + values.offset,
                                       (uint64_t)values.count * sizeof(ju_value_location), out);
    for (size_t at = sizeof head; at < out->size && !status; at += sizeof(ju_value_location))
        if (out->bytes[at + offsetof(ju_value_location, in_memory)] > 1)
            status = ju_broken_target("value location", address + values.offset);
    return status;
}

/* Changes `*fde` from the address of a series' index to that of the member's FDE. The index locates
 * only the first FDE of each block, so the rest are reached by their lengths, past any CIEs. */
static ju_status find_remote_member_fde(ju_remote *remote, const ju_found_root *root,
                                        const ju_remote_function *function, uint64_t *fde) {
    ju_status status = JU_OK;
    uint32_t number = ju_member_number(
        ju_remote_uint(remote, function->internal + root->head.record_id, 8, &status),
        function->id);
    *fde = ju_remote_uint(remote, *fde + offsetof(ju_series, first_fde), 8, &status) +
           ju_remote_uint(remote, *fde + ju_series_size(number / JU_BLOCK_NUMBERS), 4, &status);
    for (uint32_t slot = number % JU_BLOCK_NUMBERS, cies = 0; !status && cies < JU_BLOCK_MEMBERS;) {
        bool is_cie = !ju_remote_uint(remote, *fde + JU_FDE_CIE_POINTER, 4, &status);
        if (!is_cie && !slot--)
            return status;
        cies += is_cie;
        *fde += 4 + ju_remote_uint(remote, *fde, 4, &status);
    }
    return status ? status : ju_broken_target("series", function->internal);
}

ju_status ju_describe_remote_function(ju_remote *remote, const ju_remote_function *function,
                                      ju_code *code, uint64_t *fde) {
    const ju_found_root *root = ju_known_root(remote, function->root);
    uint64_t record = function->internal;
    code->function = (ju_function){.id = function->id,
                                   .start = (uintptr_t)function->start,
                                   .size = (size_t)function->size,
                                   .user_data = ju_pointer(function->user_data),
                                   .offset = (size_t)function->offset,
                                   .kind = function->kind};
    code->identity = function->id;
    uint64_t detail;
    ju_detail head;
    ju_status status = ju_read_remote_detail_head(remote, root, record, &detail, &head);
    *fde = ju_remote_word(remote, record + root->head.record_fde, &status);
    uint64_t flags =
        ju_remote_uint(remote, record + root->head.record_flags, sizeof(uint32_t), &status);
    if (status == JU_OK && (flags & JU_RECORD_SERIES))
        status = find_remote_member_fde(remote, root, function, fde);
    code->has_no_rules = flags & JU_RECORD_NO_RULES;
    bool is_needed =
        head.lists[JU_LIST_VALUES].count || (detail && function->kind == JU_FUNCTION_FUNCLET);
    if (status || !is_needed || (status = copy_walked_detail(remote, detail, &head)))
        return status;
    code->detail = JU_ITEMS(remote->detail, ju_detail);
    code->head = *code->detail;
    return JU_OK;
}
