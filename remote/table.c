/* Finds and lists the target's functions, by reading the table and the records under each root.
 *
 * A writer may have been stopped anywhere. A signal handler on the writer's own thread faces the
 * same, so its rule is enough here: a record counts only while its id is live. See T3 in
 * jitinfo/table.h and R3 in jitinfo/record.h. */
#include "jitinfo/series.h"
#include "remote/remote.h"

ju_status ju_read_remote_detail_head(ju_remote *remote, const ju_found_root *root, uint64_t record,
                                     uint64_t *address, ju_detail *head) {
    ju_status status = JU_OK;
    *head = (ju_detail){0};
    *address = ju_remote_word(remote, record + root->head.record_detail, &status);
    if (!*address || (status = ju_remote_read(remote, *address, head, sizeof *head)))
        return status;
    bool is_sound = head->size >= sizeof *head &&
                    ju_span_fits(head, head->index_nodes, sizeof(ju_span), sizeof(uint32_t)) &&
                    ju_span_fits(head, head->lists[JU_LIST_CLAUSES], sizeof(ju_clause), 8) &&
                    ju_span_fits(head, head->lists[JU_LIST_VALUES], sizeof(ju_value_location), 1) &&
                    ju_span_fits(head, head->fragments, sizeof(uint32_t), 1);
    return is_sound ? JU_OK : ju_broken_target("list of clauses and fragments", *address);
}

/* `series->block_count` is 0 if the record is not a series. */
static ju_status read_remote_series(ju_remote *remote, const ju_found_root *root, uint64_t record,
                                    ju_series *series) {
    ju_status status = JU_OK;
    series->block_count = 0;
    if (!(ju_remote_uint(remote, record + root->head.record_flags, sizeof(uint32_t), &status) &
          JU_RECORD_SERIES))
        return status;
    uint64_t address = ju_remote_word(remote, record + root->head.record_fde, &status);
    uint64_t count = ju_remote_uint(remote, address + offsetof(ju_series, block_count),
                                    sizeof series->block_count, &status);
    if (status == JU_OK && count - 1 >= JU_SERIES_BLOCKS)
        return ju_broken_target("series", address);
    if (status == JU_OK)
        status = ju_remote_read(remote, address, series, ju_series_size((uint32_t)count));
    series->block_count = status ? 0 : (uint32_t)count;
    return status;
}

static ju_remote_function remote_member(ju_remote_function whole, const ju_member *member) {
    whole.id = ju_member_id(whole.id, member->number);
    whole.start += member->offset;
    whole.size = member->size;
    return whole;
}

/* JU_NOT_FOUND if the record holds no registered function. A series comes as one. */
static ju_status read_remote_record(ju_remote *remote, const ju_found_root *root, uint32_t index,
                                    ju_remote_function *function) {
    const ju_root_head *at = &root->head;
    const ju_cpu *cpu = remote->space.cpu;
    ju_status status = JU_OK;
    uint64_t origin = ju_remote_word(
        remote, root->words[JU_ROOT_ORIGINS] + (uint64_t)(index >> JU_CHUNK_BITS) * cpu->word_size,
        &status);
    uint64_t record = (origin + (uint64_t)index * at->record_stride) & ju_word_mask(cpu);
    *function = (ju_remote_function){.root = root->address, .internal = record};
    function->id = ju_remote_uint(remote, record + at->record_id, sizeof function->id, &status);
    if (!ju_id_is_live(function->id))
        return status ? status : JU_NOT_FOUND;
    function->start = ju_remote_word(remote, record + at->record_start, &status);
    function->size = ju_remote_word(remote, record + at->record_size, &status);
    function->user_data = ju_remote_word(remote, record + at->record_user_data, &status);
    uint64_t flags = ju_remote_uint(remote, record + at->record_flags, sizeof(uint32_t), &status);
    function->kind = flags & JU_RECORD_KIND_MASK;
    function->fragment = (uint32_t)(flags >> JU_RECORD_FRAGMENT_SHIFT);
    if (status)
        return status;
    if (function->kind > JU_FUNCTION_FUNCLET || !function->size ||
        function->size > ju_word_mask(cpu) - function->start)
        return ju_broken_target("function record", record);
    if (!function->fragment)
        return JU_OK;

    uint64_t detail;
    ju_detail head;
    if ((status = ju_read_remote_detail_head(remote, root, record, &detail, &head)))
        return status;
    if (function->fragment >= head.fragments.count)
        return ju_broken_target("function record", record);
    function->offset = ju_remote_uint(
        remote, detail + head.fragments.offset + function->fragment * sizeof(uint32_t),
        sizeof(uint32_t), &status);
    return status;
}

typedef struct remote_search {
    uint64_t address;
    ju_remote_function *function;
} remote_search;

static ju_status try_remote_record(ju_remote *remote, const ju_found_root *root, uint64_t index,
                                   const remote_search *search) {
    ju_remote_function *function = search->function;
    if (!index || index >= JU_MAX_FUNCTIONS)
        return ju_broken_target("table under the root", root->address);
    ju_status status = read_remote_record(remote, root, (uint32_t)index, function);
    if (status || search->address - function->start >= function->size)
        return status ? status : JU_NOT_FOUND;
    ju_series series;
    ju_member member;
    if ((status = read_remote_series(remote, root, function->internal, &series)))
        return status;
    if (series.block_count) {
        if (!ju_search_series(&series, series.block_count,
                              (uint32_t)(search->address - function->start), &member))
            return JU_NOT_FOUND;
        *function = remote_member(*function, &member);
    }
    function->offset += search->address - function->start;
    return search->address - function->start < function->size ? JU_OK : JU_NOT_FOUND;
}

static ju_status search_remote_bucket(ju_remote *remote, const ju_found_root *root, uint64_t bucket,
                                      unsigned shift, const remote_search *search) {
    if (shift > JU_PAGE_SHIFT)
        return ju_broken_target("bucket", bucket);
    ju_lanes keys;
    ju_status status = ju_remote_read(remote, bucket + root->head.bucket_lanes, &keys, sizeof keys);
    if (status)
        return status;
    uint8_t key = ju_lane_key((uintptr_t)search->address, shift);
    for (uint64_t lanes = ju_lanes_meeting(&keys, key, key); lanes;) {
        uint64_t lane = root->head.bucket_records + ju_take_lowest_bit(&lanes) * sizeof(uint32_t);
        uint64_t index = ju_remote_uint(remote, bucket + lane, sizeof(uint32_t), &status);
        if (status || (status = try_remote_record(remote, root, index, search)) != JU_NOT_FOUND)
            return status;
        status = JU_OK;
    }
    return JU_NOT_FOUND;
}

/* Each level covers fewer address bits than the last, so even a cycle of nodes ends. */
static ju_status search_remote_tree(ju_remote *remote, const ju_found_root *root,
                                    const remote_search *search) {
    uint64_t word = remote->space.cpu->word_size;
    unsigned shift = root->head.root_shift;
    ju_status status = JU_OK;
    uint64_t slot = ju_remote_word(
        remote, root->words[JU_ROOT_SLOTS] + (search->address >> shift) * word, &status);
    while (slot) {
        unsigned tag = ju_slot_tag((uintptr_t)slot);
        unsigned bits = ju_node_bits(tag);
        if (tag == JU_SLOT_RECORD)
            return try_remote_record(remote, root, slot >> JU_SLOT_TAG_BITS, search);
        if (tag == JU_SLOT_BUCKET)
            return search_remote_bucket(remote, root, slot - tag, shift, search);
        if ((tag != JU_SLOT_SPLIT && tag != JU_SLOT_DIRECTORY) || shift < bits)
            return ju_broken_target("node", slot - tag);
        shift -= bits;
        uint64_t cell = (search->address >> shift) & ((1U << bits) - 1);
        slot = ju_remote_word(remote, slot - tag + root->head.node_slots + cell * word, &status);
    }
    return status ? status : JU_NOT_FOUND;
}

/* After a miss in the tree, the lifted record is tried (T5 in jitinfo/table.h). */
static ju_status search_remote_table(ju_remote *remote, const ju_found_root *root, void *search) {
    ju_status status = search_remote_tree(remote, root, search);
    if (status != JU_NOT_FOUND)
        return status;
    status = JU_OK;
    uint64_t lifted = ju_remote_uint(remote, root->words[JU_ROOT_SLOTS] + JU_ROOT_LIFTED_DISTANCE,
                                     sizeof(uint32_t), &status);
    return lifted ? try_remote_record(remote, root, lifted, search) : JU_NOT_FOUND;
}

ju_status ju_search_roots(ju_remote *remote, uint64_t address, ju_remote_function *function) {
    if (address > ju_word_mask(remote->space.cpu))
        return JU_NOT_FOUND;
    return ju_try_each_root(remote, search_remote_table, &(remote_search){address, function});
}

ju_status ju_remote_lookup(ju_remote *remote, uint64_t address, ju_remote_function *function) {
    ju_begin_visit(remote);
    return ju_search_roots(remote, address, function);
}

typedef struct function_visitor {
    bool (*visit)(void *context, const ju_remote_function *function);
    void *context;
} function_visitor;

/* Gives JU_END if the visitor has had enough. */
static ju_status visit_remote_record(ju_remote *remote, const ju_found_root *root, uint32_t index,
                                     const function_visitor *visitor) {
    ju_remote_function whole;
    ju_series series;
    ju_status status;
    if ((status = read_remote_record(remote, root, index, &whole)) ||
        (status = read_remote_series(remote, root, whole.internal, &series)))
        return status == JU_NOT_FOUND ? JU_OK : status;
    if (!series.block_count)
        return visitor->visit(visitor->context, &whole) ? JU_OK : JU_END;
    for (uint32_t number = 0; number < series.block_count * JU_BLOCK_NUMBERS; number++) {
        ju_member member;
        if (!ju_get_member(&series, series.block_count, number, &member))
            continue;
        ju_remote_function function = remote_member(whole, &member);
        if (!visitor->visit(visitor->context, &function))
            return JU_END;
    }
    return JU_OK;
}

static ju_status visit_remote_records(ju_remote *remote, const ju_found_root *root, void *context) {
    ju_status status = JU_OK;
    uint64_t end = ju_remote_uint(remote, root->words[JU_ROOT_END], sizeof(uint32_t), &status);
    if (end >= JU_MAX_FUNCTIONS)
        return ju_broken_target("count of functions", root->words[JU_ROOT_END]);
    for (uint32_t index = 1; index <= end && !status; index++)
        status = visit_remote_record(remote, root, index, context);
    return status == JU_END ? JU_OK : status ? status : JU_NOT_FOUND;
}

ju_status ju_remote_each_function(ju_remote *remote,
                                  bool (*visit)(void *context, const ju_remote_function *function),
                                  void *context) {
    return ju_iterate_roots(remote, visit_remote_records, &(function_visitor){visit, context});
}
