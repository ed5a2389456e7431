/* Reading what the target's roots lead to: its table, records and threads.
 *
 * A writer may have been stopped anywhere. That needs nothing more than a signal handler on the
 * writer's own thread does (table.h T3, record.h R3): a record counts only while its id is live. */
#include "base/error.h"
#include "emit/frame.h"
#include "jitinfo/series.h"
#include "remote/remote.h"

#include <inttypes.h>

static ju_status broken_target(const char *what, uint64_t address) {
    return ju_fail(JU_ERR_MALFORMED, "the target has no valid %s at %#" PRIx64, what, address);
}

/* ---- Roots ---- */

static ju_status read_root(ju_remote *remote, ju_found_root *root) {
    if (root->is_read && remote->space.cache)
        return JU_OK;
    ju_root_head *head = &root->head;
    size_t word = remote->space.cpu->word_size;
    root->is_read = false;
    ju_status status = ju_remote_read(remote, root->address, head, sizeof *head);
    if (status)
        return status;
    if (memcmp(head->magic, JU_ROOT_MAGIC, sizeof head->magic) != 0)
        return broken_target("root", root->address);
    if (head->version != JU_ROOT_VERSION || head->format != JU_ROOT_FORMAT)
        return ju_fail(JU_ERR_VERSION,
                       "the target's jitunwind has layout %" PRIu32 ".%08" PRIx32
                       ", and this one reads %d.%08" PRIx32,
                       head->version, head->format, JU_ROOT_VERSION, JU_ROOT_FORMAT);
    for (size_t i = 0; i < JU_ROOT_WORDS; i++)
        root->words[i] = ju_remote_word(remote, root->address + sizeof *head + i * word, &status);
    if (status)
        return status;
    if (head->word_size != word || head->root_shift >= 8 * word || !head->record_stride ||
        root->words[JU_ROOT_SELF] != root->address)
        return broken_target("root", root->address);
    root->is_read = true;
    return JU_OK;
}

static ju_found_root *known_root(ju_remote *remote, uint64_t address) {
    for (size_t i = 0; i < remote->root_count; i++)
        if (remote->roots[i].address == address)
            return &remote->roots[i];
    return NULL;
}

ju_status ju_keep_root(ju_remote *remote, uint64_t address) {
    ju_found_root *root = known_root(remote, address);
    if (!root && remote->root_count == JU_MAX_REMOTE_ROOTS)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_ROOTS roots");
    if (!root)
        root = &remote->roots[remote->root_count++];
    *root = (ju_found_root){.address = address};
    return JU_OK;
}

ju_status ju_remote_add_root(ju_remote *remote, uint64_t address) {
    ju_begin_visit(remote);
    ju_found_root root = {.address = address};
    ju_status status = read_root(remote, &root);
    return status ? status : ju_keep_root(remote, address);
}

/* Gives JU_NOT_FOUND to go on to the next root, and JU_OK to stop. */
typedef ju_status root_task(ju_remote *remote, const ju_found_root *root, void *context);

/* A broken copy of the library does not hide the others. */
static ju_status try_each_root(ju_remote *remote, root_task *task, void *context) {
    ju_status result = JU_NOT_FOUND;
    for (size_t i = 0; i < remote->root_count && result; i++) {
        ju_status status = read_root(remote, &remote->roots[i]);
        ju_found_root root = remote->roots[i]; /* a callback may change the list */
        if (status || (status = task(remote, &root, context)) != JU_NOT_FOUND)
            result = status;
    }
    return result;
}

static ju_status iterate_roots(ju_remote *remote, root_task *task, void *context) {
    ju_begin_visit(remote);
    remote->iterations++;
    ju_status status = try_each_root(remote, task, context);
    remote->iterations--;
    return status == JU_NOT_FOUND ? JU_OK : status;
}

/* ---- Details ---- */

/* `*address` is 0, and `head` empty, if the record has none. */
static ju_status read_detail_head(ju_remote *remote, const ju_found_root *root, uint64_t record,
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
    return is_sound ? JU_OK : broken_target("list of clauses and fragments", *address);
}

/* ---- Records ---- */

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
        return broken_target("series", address);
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
        return broken_target("function record", record);
    if (!function->fragment)
        return JU_OK;

    uint64_t detail;
    ju_detail head;
    if ((status = read_detail_head(remote, root, record, &detail, &head)))
        return status;
    if (function->fragment >= head.fragments.count)
        return broken_target("function record", record);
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
        return broken_target("table under the root", root->address);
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
        return broken_target("bucket", bucket);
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
            return broken_target("node", slot - tag);
        shift -= bits;
        uint64_t cell = (search->address >> shift) & ((1U << bits) - 1);
        slot = ju_remote_word(remote, slot - tag + root->head.node_slots + cell * word, &status);
    }
    return status ? status : JU_NOT_FOUND;
}

/* After a miss in the tree, the lifted record is tried (table.h T5). */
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
    return try_each_root(remote, search_remote_table, &(remote_search){address, function});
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
        return broken_target("count of functions", root->words[JU_ROOT_END]);
    for (uint32_t index = 1; index <= end && !status; index++)
        status = visit_remote_record(remote, root, index, context);
    return status == JU_END ? JU_OK : status ? status : JU_NOT_FOUND;
}

ju_status ju_remote_each_function(ju_remote *remote,
                                  bool (*visit)(void *context, const ju_remote_function *function),
                                  void *context) {
    return iterate_roots(remote, visit_remote_records, &(function_visitor){visit, context});
}

/* ---- What a function has ---- */

/* Finds the function's root, and checks that the function is still registered. */
static ju_status revisit_function(ju_remote *remote, const ju_remote_function *function,
                                  ju_found_root **root) {
    ju_begin_visit(remote);
    *root = known_root(remote, function->root);
    ju_status status = *root ? read_root(remote, *root) : JU_OK;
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
        return broken_target("name", name);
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
    return status ? status : read_detail_head(remote, root, function->internal, address, head);
}

ju_status ju_revisit_name_and_detail(ju_remote *remote, const ju_remote_function *function,
                                     uint64_t *name, uint64_t *detail, ju_detail *head) {
    ju_status status = revisit_detail(remote, function, detail, head);
    if (status)
        return status;
    const ju_found_root *root = known_root(remote, function->root);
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
            status = broken_target("value location", address + values.offset);
    return status;
}

/* Replaces `*fde`, which is the address of the series' index. */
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
    return status ? status : broken_target("series", function->internal);
}

ju_status ju_describe_remote_function(ju_remote *remote, const ju_remote_function *function,
                                      ju_code *code, uint64_t *fde) {
    const ju_found_root *root = known_root(remote, function->root);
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
    ju_status status = read_detail_head(remote, root, record, &detail, &head);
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

/* ---- Threads ---- */

typedef struct thread_visitor {
    bool (*visit)(void *context, const ju_remote_thread *thread);
    void *context;
} thread_visitor;

static ju_status visit_remote_threads(ju_remote *remote, const ju_found_root *root, void *context) {
    const thread_visitor *visitor = context;
    const ju_root_head *at = &root->head;
    ju_status status = JU_OK;
    ju_cycle_watch watch = {0};
    for (uint64_t state = ju_remote_word(remote, root->words[JU_ROOT_THREADS], &status); state;
         state = ju_remote_word(remote, state + at->thread_next, &status)) {
        if (ju_closes_cycle(&watch, state))
            return ju_fail(JU_ERR_MALFORMED, "the target's list of threads loops");
        if (watch.count > JU_MAX_REMOTE_THREADS)
            return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_THREADS threads");
        uint64_t stack = state + at->thread_stack;
        ju_remote_thread thread = {.address = state};
        thread.transitions = ju_remote_word(remote, state + at->thread_transitions, &status);
        thread.user_data = ju_remote_word(remote, state + at->thread_user_data, &status);
        thread.stack_low = ju_remote_uint(remote, stack + offsetof(ju_stack_bounds, low),
                                          sizeof(uint64_t), &status);
        thread.stack_high = ju_remote_uint(remote, stack + offsetof(ju_stack_bounds, high),
                                           sizeof(uint64_t), &status);
        thread.running_on = (int32_t)ju_remote_uint(remote, state + at->thread_running_on,
                                                    sizeof(int32_t), &status);
        thread.is_fibre = ju_remote_uint(remote, state + at->thread_is_fibre, 1, &status);
        if (status || !visitor->visit(visitor->context, &thread))
            return status;
    }
    return status ? status : JU_NOT_FOUND;
}

ju_status ju_remote_each_thread(ju_remote *remote,
                                bool (*visit)(void *context, const ju_remote_thread *thread),
                                void *context) {
    return iterate_roots(remote, visit_remote_threads, &(thread_visitor){visit, context});
}
