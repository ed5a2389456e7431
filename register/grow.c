/* ju_grow: making a function longer while it has frames on stacks. */
#include "arch/host.h"
#include "base/hash.h"
#include "elf/module.h"
#include "jitinfo/shape.h"
#include "jitinfo/table.h"
#include "register/prepare.h"
#include "register/publish.h"
#include "register/system/tables.h"
#include "register/takeover.h"
#include "register/tools.h"
#include "unwind/short_rules.h"

typedef struct growth {
    uint32_t first;
    uint32_t last;   /* the fragment that grows */
    size_t new_size; /* of that fragment */
    const uint8_t *fde;
    const ju_detail *detail;
    uint32_t flags;
} growth;

enum { DESCRIBING_FLAGS = JU_RECORD_DISPATCHED | JU_RECORD_NO_RULES };

static ju_status refuse_growth(const growth *change, const char *reason) {
    return ju_fail(JU_ERR_ARGUMENT, "\"%.80s\" cannot grow: %s",
                   JU_LOAD(ju_used_record(change->first)->name), reason);
}

static ju_status find_growing_fragment(growth *change, size_t size) {
    const ju_record *first = ju_used_record(change->first);
    JU_EACH_INDEX (index, change->first) {
        if (JU_LOAD(ju_used_record(index)->id) != JU_LOAD(first->id))
            return refuse_growth(change, "its handle has other functions too");
        change->last = index;
    }
    const ju_record *last = ju_used_record(change->last);
    if (ju_taken_over_by(change->last))
        return refuse_growth(change, "its rules came through __register_frame");
    if (JU_LOAD(first->flags) & JU_RECORD_PADDED && last != first)
        return refuse_growth(change, "its fragments were registered with their padding");
    change->fde = JU_LOAD(last->fde);
    change->detail = JU_LOAD(last->detail);
    change->flags = JU_LOAD(last->flags) & DESCRIBING_FLAGS;
    size_t offset = ju_fragment_offset(change->detail, ju_fragment_number(last));
    if (size <= offset || size - offset <= JU_LOAD(last->size))
        return refuse_growth(change, "the new size is not larger");
    change->new_size = size - offset;
    if (change->new_size > UINTPTR_MAX - JU_LOAD(last->start))
        return refuse_growth(change, "it would leave the address space");
    return JU_OK;
}

/* The old clauses must keep their ids, because an exception that is under way refers to them by
 * id. None may begin to cover old code, for which system unwinders keep their old tables. */
static bool keeps_clauses(const ju_detail *old, const ju_builder *builder, size_t old_size) {
    const ju_clause *now = JU_ITEMS(builder->lists[JU_LIST_CLAUSES], ju_clause);
    size_t count = old ? old->lists[JU_LIST_CLAUSES].count : 0;
    if (count > JU_ITEM_COUNT(builder->lists[JU_LIST_CLAUSES], ju_clause))
        return false;
    for (size_t i = 0; i < count; i++) {
        ju_clause was = ju_detail_clauses(old)[i];
        if (was.try_end >= old_size && was.try_end <= now[i].try_end)
            was.try_end = now[i].try_end;
        if (memcmp(&was, &now[i], sizeof was) != 0)
            return false;
    }
    for (size_t i = count; i < JU_ITEM_COUNT(builder->lists[JU_LIST_CLAUSES], ju_clause); i++)
        if (now[i].try_start < old_size)
            return false;
    return true;
}

/* A hash of the rules in a function's first `size` bytes, however they are encoded. */
typedef struct rules_digest {
    const ju_fde *fde;
    uint64_t size;
    uint64_t last_row;
    uint64_t all_rows;
} rules_digest;

static uint64_t hash_of_rule(const ju_fde *fde, unsigned kind, int32_t operand) {
    if (kind != JU_RULE_EXPRESSION && kind != JU_RULE_VAL_EXPRESSION)
        return ju_mix(kind, kind == JU_RULE_SAME_VALUE || kind == JU_RULE_UNDEFINED
                                ? 0
                                : (uint64_t)(uint32_t)operand << 8);
    ju_section expression = ju_row_expression(fde, operand);
    return ju_mix(kind, ju_hash_bytes(expression.bytes, expression.size));
}

static bool add_row_to_digest(void *context, const ju_row *row) {
    rules_digest *digest = context;
    uint64_t offset = row->start - digest->fde->start;
    if (offset >= digest->size)
        return false;
    uint64_t hash = row->cfa_kind == JU_RULE_REGISTER
                        ? ju_mix(ju_mix(1, row->cfa_register), (uint64_t)row->cfa_offset)
                        : hash_of_rule(digest->fde, row->cfa_kind, row->cfa_operand);
    hash = ju_mix(ju_mix(hash, row->args_size), row->return_address_signed);
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    for (ju_reg reg; ju_set_take(&specified, &reg);)
        hash =
            ju_mix(ju_mix(hash, reg), hash_of_rule(digest->fde, row->kind[reg], row->operand[reg]));
    if (hash != digest->last_row)
        digest->all_rows = ju_mix(ju_mix(digest->all_rows, offset), hash);
    digest->last_row = hash;
    return true;
}

static uint64_t digest_of_rules(const ju_fde *fde, uint64_t size) {
    rules_digest digest = {.fde = fde, .size = size};
    ju_each_row(fde, add_row_to_digest, &digest, NULL);
    return digest.all_rows;
}

/* System unwinders go on using the old rules for the old code, and frames are in it. */
static bool keeps_rules(const ju_record *record, ju_builder *builder) {
    ju_fde old;
    const ju_fde *now =
        ju_builder_frame(builder, ju_fragment_at(builder, ju_fragment_number(record)));
    return ju_decode_record(record, JU_LOAD(record->id), &old) == JU_OK &&
           digest_of_rules(&old, old.size) == digest_of_rules(now, old.size);
}

static ju_status check_description(const growth *change, ju_builder *builder) {
    const ju_record *last = ju_used_record(change->last);
    bool is_same = ju_fragment_count(builder) == ju_fragment_number(last) + 1;
    JU_EACH_RECORD (record, is_same ? ju_record_at(change->first) : NULL) {
        const ju_fragment *fragment = ju_fragment_at(builder, ju_fragment_number(record));
        is_same &= fragment->code == JU_LOAD(record->start) &&
                   fragment->size == (record == last ? change->new_size : JU_LOAD(record->size));
    }
    if (!is_same)
        return refuse_growth(change, "only its last fragment may differ");
    if (!keeps_rules(last, builder))
        return refuse_growth(change, "the rules for its old code must stay as they were");
    size_t old_size =
        ju_fragment_offset(change->detail, ju_fragment_number(last)) + JU_LOAD(last->size);
    if (!keeps_clauses(change->detail, builder, old_size))
        return refuse_growth(
            change, "its earlier clauses must come first, and its old code keep just those");
    if (change->flags & ~ju_choose_personality(builder) & JU_RECORD_DISPATCHED)
        return refuse_growth(change, "it must still push transitions");
    return JU_OK;
}

static void discard_description(const growth *change, bool has_new_detail) {
    if (change->fde)
        ju_release_shape(change->fde);
    if (has_new_detail)
        ju_free_detail(change->detail);
}

static ju_status extend_for_unwinders(const growth *change) {
    const ju_record *last = ju_used_record(change->last);
    uintptr_t start = JU_LOAD(last->start);
    return ju_extend_given_batch(change->first, change->fde, start, start + JU_LOAD(last->size),
                                 start + change->new_size);
}

static ju_status describe_again(growth *change, ju_builder *builder) {
    const ju_fragment *fragment = ju_fragment_at(builder, ju_fragment_count(builder) - 1);
    bool has_new_detail = ju_needs_detail(builder);
    ju_description old = {change->fde, has_new_detail ? change->detail : NULL};
    ju_description *kept = ju_add_older_description(change->first);
    if (!kept)
        return ju_fail_memory();
    change->flags = ju_choose_personality(builder);
    change->fde = ju_intern_shape(ju_builder_frame(builder, fragment));
    if (has_new_detail)
        change->detail = ju_new_detail(builder, change->first);
    ju_status status = !change->fde || (has_new_detail && !change->detail)
                           ? ju_fail_memory()
                           : extend_for_unwinders(change);
    if (status)
        discard_description(change, has_new_detail);
    else
        *kept = old; /* Until now the record owns it, even in a child that is forked meanwhile. */
    return status;
}

/* Readers may see a mix of old and new fields, which is safe because both describe the old code.
 * The FDE may name our personality, which needs the detail and the flags. The size is stored last,
 * so that no reader finds the new code with an old description (jitinfo/record.h R3). */
static void publish_growth(const growth *change) {
    ju_record *last = ju_used_record(change->last);
    size_t old_size = JU_LOAD(last->size);
    JU_EACH_RECORD (record, ju_record_at(change->first))
        JU_RELEASE(record->detail, change->detail);
    JU_RELEASE(last->flags, (JU_LOAD(last->flags) & ~(uint32_t)DESCRIBING_FLAGS) | change->flags);
    JU_RELEASE(last->fde, change->fde);
    JU_RELEASE(last->size, change->new_size);
    ju_table_grow(change->last, old_size);
}

static ju_status grow_function(uint32_t first, ju_builder *builder, size_t size) {
    growth change = {.first = first};
    ju_status status = find_growing_fragment(&change, size);
    if (status)
        return status;
    if (builder &&
        ((status = ju_builder_finish(builder, JU_LOAD(ju_used_record(first)->start), size)) ||
         (status = check_description(&change, builder))))
        return status;
    const ju_record *last = ju_used_record(change.last);
    uintptr_t old_end = ju_record_end(last);
    size_t added = change.new_size - JU_LOAD(last->size);
    status = ju_make_room(last, old_end, added);
    if (status ||
        (status = builder ? describe_again(&change, builder) : extend_for_unwinders(&change)))
        return status;
    ju_hide_from_tools(first);
    publish_growth(&change);
    /* The old code keeps its short rules. The added code may have been walked as native code. */
    if (builder || ju_has_native_rules(old_end))
        ju_forget_rules_in(old_end, added);
    ju_show_to_tools(first);
    return JU_OK;
}

ju_status ju_grow(ju_handle handle, ju_builder *builder, size_t size) {
    ju_lock_for_change();
    ju_status status = ju_check_handle(handle);
    if (status == JU_OK && builder && builder->cpu != &JU_HOST_CPU)
        status = ju_fail(JU_ERR_ARGUMENT, "the builder is for %s", builder->cpu->name);
    if (status == JU_OK)
        status = grow_function(ju_index_of(handle), builder, size);
    ju_unlock();
    ju_builder_reset(builder);
    return status;
}
