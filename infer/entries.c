/* What the caller supplies: ranges of data, and entries with the frames that they have. */
#include "infer/analysis.h"
#include "infer/rules.h"

static bool refuse_argument(analysis *a, size_t offset, const char *reason) {
    return ju_refuse_code(a, JU_ERR_ARGUMENT, offset, NO_REGISTER, reason);
}

static bool is_instruction_offset(const analysis *a, size_t offset) {
    return offset < a->size && offset % a->cpu->alignment == 0;
}

bool ju_mark_options(analysis *a) {
    const ju_code_options *options = a->options;
    if ((options->data_count && !options->data) || (options->entry_count && !options->entries))
        return refuse_argument(a, 0, "a list in the options is NULL");
    for (size_t i = 0; i < options->data_count; i++) {
        ju_extent data = options->data[i];
        if (data.offset > a->size || data.size > a->size - data.offset)
            return refuse_argument(a, data.offset, "a range of data is outside the code");
        if (!ju_spend(a, data.size / 16, data.offset))
            return false;
        memset(a->marks + data.offset, MARK_DECLARED_DATA, data.size);
    }
    for (size_t i = 0; i < options->entry_count; i++) {
        const ju_code_entry *entry = &options->entries[i];
        if (!is_instruction_offset(a, entry->offset))
            return refuse_argument(a, entry->offset, "an entry is misaligned or outside the code");
        if ((unsigned)entry->kind > JU_ENTRY_RULES ||
            (entry->kind == JU_ENTRY_RULES && !entry->rules))
            return refuse_argument(a, entry->offset, "an entry has an unknown kind or no rules");
        a->marks[entry->offset] |= MARK_TARGET | MARK_ENTRY;
    }
    return true;
}

static bool is_general_register(const instruction_set *cpu, int64_t reg) {
    return reg >= 0 && reg < cpu->register_count && reg < FIRST_VECTOR_REGISTER &&
           (reg != cpu->return_column || !cpu->return_address_size);
}

static bool is_near(int64_t distance) {
    return distance > -(1 << 30) && distance < 1 << 30;
}

static bool take_rule(const instruction_set *cpu, frame *into, unsigned reg, const ju_row *row) {
    ju_rule_kind kind = row->kind[dwarf_number(reg)];
    int32_t operand = row->operand[dwarf_number(reg)];
    if (kind == JU_RULE_UNSPECIFIED || kind == JU_RULE_SAME_VALUE)
        return true;
    into->intact &= ~REGISTER_BIT(reg);
    into->saved &= ~REGISTER_BIT(reg);
    if (kind == JU_RULE_OFFSET && is_near(operand))
        ju_frame_save(cpu, into, reg, (value){ORIGIN_CFA, operand});
    else if (kind == JU_RULE_REGISTER && is_general_register(cpu, operand) && operand != cpu->sp)
        ju_frame_set(cpu, into, (unsigned)operand, (value){ORIGIN_CALLER, (int32_t)reg}, 0);
    else
        return kind == JU_RULE_UNDEFINED;
    return true;
}

static bool frame_of_rules(analysis *a, const ju_code_entry *entry, frame *result) {
    const instruction_set *cpu = a->cpu;
    const ju_row *row = entry->rules;
    if (row->cfa_kind != JU_RULE_REGISTER || !is_general_register(cpu, row->cfa_register) ||
        !is_near(row->cfa_offset) || entry->depth >= 1 << 30)
        return refuse_argument(a, entry->offset, "an entry's CFA is not a register plus an offset");
    /* This origin is that of no instruction. */
    value sp = {FIRST_UNKNOWN_SP + 2 * a->size, 0};
    result->values[cpu->sp] = entry->depth ? (value){ORIGIN_CFA, -(int32_t)entry->depth} : sp;
    ju_frame_set(cpu, result, row->cfa_register, (value){ORIGIN_CFA, -(int32_t)row->cfa_offset}, 0);
    for (register_mask rest = cpu->preserved; rest;) {
        unsigned reg = take_register(&rest);
        if (!take_rule(cpu, result, reg, row))
            return ju_refuse_code(a, JU_ERR_ARGUMENT, entry->offset, reg,
                                  "has a kind of rule that an entry cannot take");
    }
    result->is_signed = row->return_address_signed;
    frame_rules rules;
    return ju_rules_of_frame(cpu, result, &rules) == NO_REGISTER ||
           refuse_argument(a, entry->offset, "an entry's rules do not lead to a caller");
}

static uint32_t frame_at_entry(analysis *a, const ju_code_entry *entry) {
    frame result;
    if (entry->kind == JU_ENTRY_LIKE) {
        if (!is_instruction_offset(a, entry->like) || !is_reached(a, (uint32_t)entry->like))
            return refuse_argument(a, entry->offset,
                                   "an entry is like an offset where no path has an instruction");
        const node *model = node_numbered(a, a->node_at[entry->like]);
        memcpy(&result, frame_numbered(a, model->flow.rules), a->frame_size);
        ju_frame_generalize(a->cpu, &result);
        return ju_keep_frame(a, &result);
    }
    uint32_t called = ju_function_entry(a, (uint32_t)entry->offset);
    if (entry->kind == JU_ENTRY_CALLED || !called)
        return called;
    memcpy(&result, frame_numbered(a, called), a->frame_size);
    return frame_of_rules(a, entry, &result) ? ju_keep_frame(a, &result) : 0;
}

static bool follow_entry(analysis *a, const ju_code_entry *entry) {
    return ju_follow(a, (uint32_t)entry->offset, frame_at_entry(a, entry), 0);
}

bool ju_follow_entries(analysis *a) {
    const ju_code_entry *entries = a->options->entries;
    size_t count = a->options->entry_count;
    if (!(a->marks[0] & (MARK_DECLARED_DATA | MARK_ENTRY)) && !follow_entry(a, &(ju_code_entry){0}))
        return false;
    for (size_t i = 0; i < count; i++)
        if (entries[i].kind != JU_ENTRY_LIKE && !follow_entry(a, &entries[i]))
            return false;
    return ju_follow_ready_entries(a);
}

bool ju_follow_ready_entries(analysis *a) {
    for (size_t i = 0; i < a->options->entry_count; i++) {
        const ju_code_entry *entry = &a->options->entries[i];
        if (entry->kind == JU_ENTRY_LIKE && !is_reached(a, (uint32_t)entry->offset) &&
            entry->like < a->size && is_reached(a, (uint32_t)entry->like) &&
            !follow_entry(a, entry))
            return false;
    }
    return ju_spend(a, a->options->entry_count / 8, 0);
}

bool ju_follow_remaining_entries(analysis *a) {
    for (size_t i = 0; i < a->options->entry_count; i++)
        if (a->options->entries[i].kind == JU_ENTRY_LIKE &&
            !follow_entry(a, &a->options->entries[i]))
            return false;
    return true;
}

/* Keeps in each call's `step` the size of the arguments that entering its handler must pop. Inner
 * handlers come first, as their clauses do, so they are applied last. */
bool ju_find_pushed_arguments(analysis *a) {
    for (size_t i = a->options->entry_count; i--;) {
        const ju_code_entry *entry = &a->options->entries[i];
        if (entry->kind != JU_ENTRY_LIKE)
            continue;
        const node *handler = node_numbered(a, a->node_at[entry->offset]);
        value sp = frame_numbered(a, handler->flow.rules)->values[a->cpu->sp];
        for (size_t offset = entry->like; offset < entry->try_end && offset < a->size; offset++) {
            node *at = node_numbered(a, a->node_at[offset]);
            value sp_at_call = frame_numbered(a, at->flow.rules)->values[a->cpu->sp];
            if (is_call(&at->code) && at->flow.rules && sp_at_call.origin == sp.origin &&
                sp_at_call.offset <= sp.offset)
                at->code.step = sp.offset - sp_at_call.offset;
            a->pops_arguments = true;
            if (offset % 8 == 0 && !ju_spend(a, 1, offset))
                return false;
        }
    }
    return true;
}
