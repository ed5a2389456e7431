/* Choosing unwind rules for a frame, and writing their changes to a builder. */
#include "infer/rules.h"

/* A register that points into the part of the stack that has this origin. sp comes first, and then
 * those that calls preserve. */
static unsigned find_pointer(const instruction_set *cpu, const frame *in, uint32_t origin) {
    if (in->values[cpu->sp].origin == origin)
        return cpu->sp;
    const register_mask choices[] = {REGISTER_BIT(cpu->fp), cpu->preserved, in->known};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        for (register_mask rest = choices[i] & in->known; rest;) {
            unsigned reg = take_register(&rest);
            if (in->values[reg].origin == origin)
                return reg;
        }
    return NO_REGISTER;
}

static rule rule_for_address(const instruction_set *cpu, const frame *in, value address) {
    unsigned reg = find_pointer(cpu, in, address.origin);
    if (reg == NO_REGISTER)
        return (rule){RULE_LOST, 0, 0};
    return (rule){RULE_AT_REGISTER, (uint16_t)reg, address.offset - in->values[reg].offset};
}

static void find_cfa(const instruction_set *cpu, const frame *in, frame_rules *result) {
    /* A frame pointer, which points at its caller's, needs no new rule when sp moves. */
    value fp = value_of(in, cpu->fp);
    bool has_frame_pointer = fp.origin == ORIGIN_CFA && in->saved >> cpu->fp & 1 &&
                             same_value(fp, slot_of(cpu, in, cpu->fp));
    unsigned reg = has_frame_pointer ? cpu->fp : find_pointer(cpu, in, ORIGIN_CFA);
    result->cfa = (rule){RULE_LOST, 0, 0};
    result->cfa_addend = 0;
    if (in->cfa_slot.origin && (reg == NO_REGISTER || cpu->call_clobbers >> reg & 1))
        result->cfa = rule_for_address(cpu, in, in->cfa_slot);
    if (result->cfa.kind != RULE_LOST)
        result->cfa_addend = -in->cfa_stored;
    else if (reg != NO_REGISTER)
        result->cfa = (rule){RULE_IN_REGISTER, (uint16_t)reg, -in->values[reg].offset};
}

static rule rule_for_register(const instruction_set *cpu, const frame *in, unsigned reg) {
    if (in->saved >> reg & 1) {
        value slot = slot_of(cpu, in, reg);
        /* DW_CFA_offset counts in words. */
        rule found = slot.origin == ORIGIN_CFA && slot.offset % WORD == 0
                         ? (rule){RULE_AT_CFA, 0, slot.offset}
                         : rule_for_address(cpu, in, slot);
        if (found.kind != RULE_LOST)
            return found;
    }
    if (in->intact >> reg & 1)
        return (rule){RULE_IN_PLACE, 0, 0};
    unsigned copy = ju_find_value(in, in->known, (value){ORIGIN_CALLER, (int32_t)reg});
    return copy == NO_REGISTER ? (rule){RULE_LOST, 0, 0}
                               : (rule){RULE_IN_REGISTER, (uint16_t)copy, 0};
}

unsigned ju_rules_of_frame(const instruction_set *cpu, const frame *in, frame_rules *result) {
    find_cfa(cpu, in, result);
    unsigned missing = NO_REGISTER;
    result->is_signed = in->is_signed;
    result->signing_key = in->signing_key;
    result->moved = cpu->preserved & ~(in->intact & (~in->saved | in->reloaded));
    for (register_mask rest = result->moved; rest;) {
        unsigned reg = take_register(&rest);
        rule found = result->registers[reg] = rule_for_register(cpu, in, reg);
        if (found.kind == RULE_IN_PLACE)
            result->moved &= ~REGISTER_BIT(reg);
        else if (found.kind == RULE_LOST && (reg == cpu->return_column || in->saved >> reg & 1))
            missing = reg;
    }
    return result->cfa.kind == RULE_LOST ? cpu->sp : missing;
}

static bool same_rule(rule a, rule b) {
    return a.kind == b.kind && a.reg == b.reg && a.offset == b.offset;
}

static bool same_cfa(const frame_rules *a, const frame_rules *b) {
    return same_rule(a->cfa, b->cfa) && a->cfa_addend == b->cfa_addend;
}

static register_mask changed_registers(const frame_rules *a, const frame_rules *b) {
    register_mask changed = a->moved ^ b->moved;
    for (register_mask rest = a->moved & b->moved; rest;) {
        unsigned reg = take_register(&rest);
        if (!same_rule(a->registers[reg], b->registers[reg]))
            changed |= REGISTER_BIT(reg);
    }
    return changed;
}

static bool compare_rules(const instruction_set *cpu, const frame *a, const frame *b,
                          bool with_cfa) {
    frame_rules first, second;
    ju_rules_of_frame(cpu, a, &first);
    ju_rules_of_frame(cpu, b, &second);
    return first.is_signed == second.is_signed && !changed_registers(&first, &second) &&
           (!with_cfa || same_cfa(&first, &second));
}

bool ju_same_rules(const instruction_set *cpu, const frame *a, const frame *b) {
    return compare_rules(cpu, a, b, true);
}

bool ju_same_saves(const instruction_set *cpu, const frame *a, const frame *b) {
    return compare_rules(cpu, a, b, false);
}

typedef struct expression {
    uint8_t bytes[16];
    size_t size;
} expression;

enum { DW_OP_deref = 0x06, DW_OP_consts = 0x11, DW_OP_plus = 0x22, DW_OP_breg0 = 0x70 };

static void put_with_operand(expression *out, unsigned opcode, int32_t operand) {
    out->bytes[out->size++] = (uint8_t)opcode;
    for (; operand < -64 || operand >= 64; operand >>= 7)
        out->bytes[out->size++] = (uint8_t)(operand | 0x80);
    out->bytes[out->size++] = operand & 0x7f;
}

static void write_cfa(ju_builder *builder, size_t at, const frame_rules *rules) {
    /* DW_CFA_def_cfa takes a negative offset only in words. */
    if (rules->cfa.kind == RULE_IN_REGISTER &&
        (rules->cfa.offset >= 0 || rules->cfa.offset % WORD == 0)) {
        ju_cfi_def_cfa(builder, at, rules->cfa.reg, rules->cfa.offset);
        return;
    }
    expression out = {0};
    put_with_operand(&out, DW_OP_breg0 + rules->cfa.reg, rules->cfa.offset);
    if (rules->cfa.kind == RULE_AT_REGISTER)
        out.bytes[out.size++] = DW_OP_deref;
    if (rules->cfa_addend) {
        put_with_operand(&out, DW_OP_consts, rules->cfa_addend);
        out.bytes[out.size++] = DW_OP_plus;
    }
    ju_cfi_def_cfa_expression(builder, at, out.bytes, out.size);
}

static void write_register(ju_builder *builder, size_t at, ju_reg reg, rule to) {
    expression out;
    switch (to.kind) {
    case RULE_AT_CFA:
        ju_cfi_rule(builder, at, reg, JU_RULE_OFFSET, to.offset);
        break;
    case RULE_IN_REGISTER:
        ju_cfi_rule(builder, at, reg, JU_RULE_REGISTER, dwarf_number(to.reg));
        break;
    case RULE_AT_REGISTER:
        out.size = 0;
        put_with_operand(&out, DW_OP_breg0 + to.reg, to.offset);
        ju_cfi_expression(builder, at, reg, JU_RULE_EXPRESSION, out.bytes, out.size);
        break;
    default:
        ju_cfi_rule(builder, at, reg, JU_RULE_UNDEFINED, 0);
    }
}

void ju_write_rules(ju_builder *builder, size_t at, const frame_rules *before,
                    const frame_rules *after) {
    if (!same_cfa(before, after))
        write_cfa(builder, at, after);
    for (register_mask changed = changed_registers(before, after); changed;) {
        unsigned reg = take_register(&changed);
        if (after->moved >> reg & 1)
            write_register(builder, at, dwarf_number(reg), after->registers[reg]);
        else
            ju_cfi_rule(builder, at, dwarf_number(reg), JU_RULE_UNSPECIFIED, 0);
    }
    if (after->is_signed && !before->is_signed)
        ju_emit_sign_return_address(builder, at, after->signing_key);
    else if (before->is_signed && !after->is_signed)
        ju_emit_authenticate_return_address(builder, at);
}
