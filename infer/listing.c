/* The instructions of the code, and what tells them from data.
 *
 * Decoding in order shows where paths join before any is followed. It may take data for
 * instructions, and on x86-64 be out of step for a while afterwards, so what it marks only guides
 * the search. */
#include "infer/analysis.h"

/* Returns the instruction's length, or 0 on failure. */
static inline unsigned add_node(analysis *a, uint32_t offset) {
    if (a->nodes.count + 1 == a->nodes.capacity &&
        !ju_list_reserve(a, &a->nodes, 2 * (size_t)a->nodes.capacity, sizeof(node)))
        return 0;
    a->node_at[offset] = a->nodes.count;
    node *added = node_numbered(a, a->nodes.count++);
    added[1].offset = UINT32_MAX;
    added->flow = (node_flow){0};
    added->offset = offset;
    added->function = added->is_queued = 0;
    return a->cpu->decode(a->code + offset, a->size - offset, &added->code);
}

/* Notes the registers that an instruction adds to sp, sets it from, or compares it with. */
static inline void note_use_of_sp(analysis *a, const instruction *code) {
    register_mask sp = REGISTER_BIT(a->cpu->sp), first = REGISTER_BIT(code->first);
    register_mask second = REGISTER_BIT(code->second), base = REGISTER_BIT(code->base);
    bool sets_sp = (first == sp) & (base != sp),
         has_two_operands = (code->operation == OP_ADD_REGISTER) | (code->operation == OP_COMPARE);
    if (!(sets_sp | (has_two_operands & ((first | second | base) & sp) >> a->cpu->sp)))
        return;
    if (code->operation == OP_ADD_REGISTER)
        a->stack_sizes |= second & ~REGISTER_BIT(NO_REGISTER);
    if (code->operation != OP_STORE)
        a->stack_sources |= first | second | base;
}

static inline void mark_references(analysis *a, const node *from) {
    static const uint8_t target_marks[OP_TRAP + 1] = {[OP_ADD] = MARK_ADDRESS_TAKEN,
                                                      [OP_BRANCH] = MARK_TARGET,
                                                      [OP_JUMP] = MARK_TARGET,
                                                      [OP_CALL] = MARK_CALLED};
    const instruction *code = &from->code;
    uint32_t target = from->offset + (uint32_t)code->value;
    /* A CPU cannot predict which instructions refer to the code, so all of them mark something. */
    uint32_t refers = -(uint32_t)((code->base == PC_REGISTER) & (target < a->size));
    a->marks[(target & refers) | (from->offset & ~refers)] |=
        target_marks[code->operation] & refers;
    for (uint32_t i = 0; i < (code->width & refers) && target + i < a->size; i++)
        a->marks[target + i] |= MARK_ACCESSED;
}

uint32_t ju_decode_at(analysis *a, uint32_t offset) {
    a->has_overlapping_nodes = true;
    if (!add_node(a, offset))
        return 0;
    note_use_of_sp(a, &node_numbered(a, a->node_at[offset])->code);
    return a->node_at[offset];
}

bool ju_list_code(analysis *a) {
    for (uint32_t offset = 0; offset < a->size;) {
        if (a->marks[offset] & (MARK_ACCESSED | MARK_DECLARED_DATA)) {
            offset += a->cpu->alignment;
            continue;
        }
        unsigned length = add_node(a, offset);
        if (!length)
            return false;
        const node *added = node_numbered(a, a->nodes.count - 1);
        note_use_of_sp(a, &added->code);
        mark_references(a, added);
        offset += length;
    }
    return true;
}

uint32_t ju_skip_nops(analysis *a, uint32_t offset) {
    while (offset < a->size && !(a->marks[offset] & (MARK_TARGET | MARK_DECLARED_DATA)) &&
           !is_reached(a, offset)) {
        uint32_t number = node_starting_at(a, offset);
        if (node_numbered(a, number)->code.operation != OP_NOP)
            break;
        offset += node_numbered(a, number)->code.length;
        a->steps_left--;
    }
    return offset;
}

/* Where the entry at `offset` of a table leads, or the code's size if that is outside. */
static uint32_t table_target(const analysis *a, uint32_t table, uint32_t offset, uint32_t width) {
    uint64_t target = a->size;
    if (width > a->size - offset)
        return a->size;
    if (width == WORD) {
        memcpy(&target, a->code + offset, WORD);
        target -= a->address;
    } else {
        int32_t distance;
        memcpy(&distance, a->code + offset, sizeof distance);
        target = (uint64_t)((int64_t)table + distance);
    }
    bool is_outside_table = target < table || target >= offset + width;
    return target < a->size && target % a->cpu->alignment == 0 && is_outside_table
               ? (uint32_t)target
               : a->size;
}

/* The entries are absolute addresses, or else 32-bit distances from a table that is referred to. */
uint32_t ju_measure_table(analysis *a, uint32_t offset) {
    uint32_t width = table_target(a, offset, offset, WORD) < a->size ? WORD : 4;
    if (width != WORD && !(a->marks[offset] & MARK_ADDRESS_TAKEN))
        return 0;
    uint32_t end = offset;
    for (uint32_t target;
         !is_reached(a, end) && (target = table_target(a, offset, end, width)) < a->size;) {
        a->marks[target] |= MARK_ADDRESS_TAKEN;
        end += width;
        a->steps_left--;
        if (a->marks[end] & MARK_ADDRESS_TAKEN)
            break;
    }
    return end - offset;
}

static bool covers_something_else(const analysis *a, const node *at) {
    for (uint32_t i = a->cpu->alignment; i < at->code.length; i++)
        if (is_reached(a, at->offset + i) || a->marks[at->offset + i] & MARK_DECLARED_DATA)
            return true;
    return false;
}

uint32_t ju_end_of_run(analysis *a, uint32_t offset) {
    /* So many valid instructions in a row are not data by chance. */
    enum { CONVINCING_RUN = 48 };
    uint32_t start = offset;
    for (unsigned count = 0; count < CONVINCING_RUN; count++) {
        if (offset >= a->size || a->marks[offset] & (MARK_ACCESSED | MARK_DECLARED_DATA))
            return 0;
        if (offset != start && is_reached(a, offset))
            break;
        uint32_t number = node_starting_at(a, offset);
        const node *at = node_numbered(a, number);
        a->steps_left--;
        if (at->code.operation == OP_INVALID || at->code.operation == OP_UNUSUAL ||
            covers_something_else(a, at))
            return 0;
        offset += at->code.length;
        if (at->code.operation > OP_BRANCH)
            break;
    }
    return offset;
}

bool ju_copies_exception(const analysis *a, uint32_t offset) {
    enum { MOST_INSTRUCTIONS = 4 };
    unsigned exception = a->cpu->result;
    for (unsigned count = 0; count < MOST_INSTRUCTIONS; count++) {
        const instruction *code = &node_numbered(a, a->node_at[offset])->code;
        if (is_copy(code) && code->base == exception)
            return true;
        if (code->operation >= OP_BRANCH || code->operation == OP_INVALID ||
            code->writes >> exception & 1 || code->first == exception)
            break;
        offset += code->length;
    }
    return false;
}
