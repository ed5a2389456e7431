/* The effect of instructions on what is known of a frame, and of paths that join. */
#include "infer/frame.h"

static const value unknown_value = {ORIGIN_NONE, 0};

unsigned ju_find_value(const frame *in, register_mask among, value wanted) {
    for (among &= in->known; among;) {
        unsigned reg = take_register(&among);
        if (same_value(in->values[reg], wanted))
            return reg;
    }
    return NO_REGISTER;
}

static void include_slot(frame *in, value address) {
    if (address.offset < in->lowest_slot)
        in->lowest_slot = address.offset;
    if (address.offset > in->highest_slot)
        in->highest_slot = address.offset;
}

void ju_frame_save(const instruction_set *cpu, frame *in, unsigned reg, value address) {
    in->slots[reg - cpu->first_preserved] = address;
    in->saved |= REGISTER_BIT(reg);
    in->reloaded &= ~REGISTER_BIT(reg);
    include_slot(in, address);
}

void ju_frame_at_entry(const instruction_set *cpu, frame *result) {
    memset(result, 0, offsetof(frame, slots));
    result->known = REGISTER_BIT(cpu->sp);
    result->intact = cpu->preserved;
    result->lowest_slot = INT32_MAX;
    result->highest_slot = INT32_MIN;
    result->values[cpu->sp] = (value){ORIGIN_CFA, -cpu->return_address_size};
    if (cpu->return_address_size) {
        result->intact &= ~REGISTER_BIT(cpu->return_column);
        ju_frame_save(cpu, result, cpu->return_column, result->values[cpu->sp]);
    }
}

bool ju_frame_is_empty(const instruction_set *cpu, const frame *in) {
    register_mask pushed = cpu->return_address_size ? REGISTER_BIT(cpu->return_column) : 0;
    return same_value(in->values[cpu->sp], (value){ORIGIN_CFA, -cpu->return_address_size}) &&
           (in->intact | (in->saved & pushed)) == cpu->preserved && !in->is_signed;
}

static void drop_slots(frame *in, register_mask registers) {
    in->saved &= ~registers;
    in->reloaded &= ~registers;
}

void ju_frame_generalize(const instruction_set *cpu, frame *in) {
    in->intact &= ~(in->saved & ~in->reloaded);
    register_mask kept = REGISTER_BIT(cpu->sp);
    bool keeps_others = needs_other_registers(cpu, in);
    for (register_mask rest = in->known; rest;) {
        unsigned reg = take_register(&rest);
        value held = in->values[reg];
        bool is_frame_pointer =
            reg == cpu->fp && in->saved >> reg & 1 && same_value(held, slot_of(cpu, in, reg));
        if (is_frame_pointer || (keeps_others && held.origin != ORIGIN_ZERO))
            kept |= REGISTER_BIT(reg);
    }
    in->known = kept;
}

/* An origin is about to stand for a new value of sp, as when a loop comes round again. */
static void forget_origin(const instruction_set *cpu, frame *in, uint32_t origin) {
    for (register_mask rest = in->known; rest;) {
        unsigned reg = take_register(&rest);
        if (in->values[reg].origin == origin)
            in->known &= ~REGISTER_BIT(reg);
    }
    for (register_mask rest = in->saved; rest;) {
        unsigned reg = take_register(&rest);
        if (slot_of(cpu, in, reg).origin == origin)
            drop_slots(in, REGISTER_BIT(reg));
    }
    if (in->cfa_slot.origin == origin)
        in->cfa_slot = unknown_value;
}

/* How far below sp an address is. A realigned part of the stack is gone once sp has left it. */
static int64_t distance_below(value address, value sp) {
    if (address.origin == sp.origin)
        return (int64_t)sp.offset - address.offset;
    return sp.origin == ORIGIN_CFA ? INT32_MAX : 0;
}

/* Slots below sp last only within the red zone, and are not used once they have been popped. */
static unsigned drop_slots_below_sp(const instruction_set *cpu, frame *in, int64_t red_zone) {
    value sp = in->values[cpu->sp];
    register_mask dropped = 0;
    for (register_mask rest = in->saved; rest;) {
        unsigned reg = take_register(&rest);
        int64_t distance = distance_below(slot_of(cpu, in, reg), sp);
        if (distance > 0 &&
            (distance > red_zone || in->reloaded >> reg & 1 ||
             ju_find_value(in, in->known, (value){ORIGIN_CALLER, (int32_t)reg}) != NO_REGISTER))
            dropped |= REGISTER_BIT(reg);
    }
    drop_slots(in, dropped);
    if (in->cfa_slot.origin && distance_below(in->cfa_slot, sp) > red_zone) {
        in->cfa_slot = unknown_value;
        return CHANGED_RULES;
    }
    return dropped ? CHANGED_RULES : 0;
}

static unsigned set_sp(const instruction_set *cpu, frame *in, value to, uint32_t unknown_sp) {
    if (to.origin < ORIGIN_CFA) {
        forget_origin(cpu, in, unknown_sp);
        to = (value){unknown_sp, 0};
    }
    value before = in->values[cpu->sp];
    in->known |= REGISTER_BIT(cpu->sp);
    in->values[cpu->sp] = to;
    if (to.origin != before.origin || to.offset > before.offset)
        drop_slots_below_sp(cpu, in, cpu->red_zone);
    return CHANGED_RULES;
}

unsigned ju_frame_clobber(const instruction_set *cpu, frame *in, register_mask registers,
                          uint32_t unknown_sp) {
    register_mask values = registers & in->known, callers = registers & in->intact;
    if (!(values | callers))
        return 0;
    in->known &= ~values;
    in->intact &= ~callers;
    if (values >> cpu->sp & 1)
        return set_sp(cpu, in, unknown_value, unknown_sp);
    return values >> cpu->fp & 1 || callers & in->reloaded || needs_other_registers(cpu, in)
               ? CHANGED_RULES
               : CHANGED_VALUES;
}

unsigned ju_frame_set(const instruction_set *cpu, frame *in, unsigned reg, value to,
                      uint32_t unknown_sp) {
    if (reg == cpu->sp)
        return set_sp(cpu, in, to, unknown_sp);
    if (reg == NO_REGISTER)
        return 0;
    unsigned changed = ju_frame_clobber(cpu, in, REGISTER_BIT(reg), unknown_sp);
    if (to.origin == ORIGIN_NONE)
        return changed;
    if (same_value(to, (value){ORIGIN_CALLER, (int32_t)reg})) {
        in->intact |= REGISTER_BIT(reg);
        in->reloaded |= in->saved & REGISTER_BIT(reg);
        return CHANGED_RULES;
    }
    in->known |= REGISTER_BIT(reg);
    in->values[reg] = to;
    return reg == cpu->fp || needs_other_registers(cpu, in) ? CHANGED_RULES
                                                            : changed | CHANGED_VALUES;
}

static value load(const instruction_set *cpu, const frame *in, value address, unsigned width) {
    if (width < WORD || !may_reach_slots(in, address, width))
        return unknown_value;
    for (register_mask rest = in->saved; rest;) {
        unsigned reg = take_register(&rest);
        if (same_value(slot_of(cpu, in, reg), address))
            return (value){ORIGIN_CALLER, (int32_t)reg};
    }
    return same_value(in->cfa_slot, address) ? (value){ORIGIN_CFA, in->cfa_stored} : unknown_value;
}

static bool overlaps(value slot, value address, unsigned width) {
    return slot.origin == address.origin && slot.offset < address.offset + (int32_t)width &&
           address.offset < slot.offset + WORD;
}

static unsigned overwrite(const instruction_set *cpu, frame *in, value address, unsigned width) {
    if (!may_reach_slots(in, address, width))
        return 0;
    unsigned changed = 0;
    for (register_mask rest = in->saved; rest;) {
        unsigned reg = take_register(&rest);
        if (overlaps(slot_of(cpu, in, reg), address, width)) {
            drop_slots(in, REGISTER_BIT(reg));
            changed = CHANGED_RULES;
        }
    }
    if (overlaps(in->cfa_slot, address, width)) {
        in->cfa_slot = unknown_value;
        changed = CHANGED_RULES;
    }
    return changed;
}

static unsigned store(const instruction_set *cpu, frame *in, unsigned reg, value address,
                      unsigned width) {
    if (address.origin < ORIGIN_CFA)
        return 0;
    value stored = value_of(in, reg);
    unsigned changed = overwrite(cpu, in, address, width);
    if (width < WORD)
        return changed;
    /* A register's first slot is its save until it is restored. Later stores of it are arguments or
     * padding, and code that reloads the return address may only want to read it. */
    register_mask settled = in->saved & (~in->reloaded | REGISTER_BIT(cpu->return_column));
    if (stored.origin == ORIGIN_CALLER && !(settled >> stored.offset & 1)) {
        ju_frame_save(cpu, in, (unsigned)stored.offset, address);
        return CHANGED_RULES;
    }
    if (stored.origin == ORIGIN_CFA && !in->cfa_slot.origin &&
        (reg == cpu->sp || address.origin != ORIGIN_CFA)) {
        in->cfa_slot = address;
        in->cfa_stored = stored.offset;
        include_slot(in, address);
        return CHANGED_RULES;
    }
    return changed;
}

static unsigned access_memory(const instruction_set *cpu, frame *in, const instruction *next,
                              uint32_t unknown_sp) {
    value base = value_of(in, next->base);
    value address = offset_by(base, next->value), second_address = offset_by(address, next->width);
    unsigned changed = 0;
    if (next->operation == OP_STORE) {
        changed = store(cpu, in, next->first, address, next->width);
        if (next->is_pair)
            changed |= store(cpu, in, next->second, second_address, next->width);
    } else {
        changed =
            ju_frame_set(cpu, in, next->first, load(cpu, in, address, next->width), unknown_sp);
        if (next->is_pair)
            changed |= ju_frame_set(cpu, in, next->second,
                                    load(cpu, in, second_address, next->width), unknown_sp);
    }
    if (next->updated != NO_REGISTER)
        changed |= ju_frame_set(cpu, in, next->updated, offset_by(base, next->step), unknown_sp);
    return changed;
}

/* Copies of the return address that were made before are in the other form, so they are dropped. */
static unsigned set_signed(const instruction_set *cpu, frame *in, const instruction *next) {
    register_mask link = REGISTER_BIT(cpu->return_column);
    bool signs = next->operation == OP_SIGN;
    if (!signs && !in->is_signed)
        return 0;
    bool only_looks = next->operation == OP_STRIP_SIGNATURE && in->saved & link;
    if (!(in->intact & link) || only_looks || signs == in->is_signed)
        return ju_frame_clobber(cpu, in, link, 0);
    drop_slots(in, link);
    value copy = {ORIGIN_CALLER, cpu->return_column};
    for (unsigned reg; (reg = ju_find_value(in, in->known, copy)) != NO_REGISTER;)
        in->known &= ~REGISTER_BIT(reg);
    in->is_signed = signs;
    in->signing_key = signs ? (uint8_t)next->value : 0;
    return CHANGED_RULES;
}

static value result_of(const frame *in, const instruction *next) {
    switch (next->operation) {
    case OP_ADD:
        return offset_by(value_of(in, next->base), next->value);
    case OP_ADD_REGISTER: {
        value added = value_of(in, next->second);
        return added.origin == ORIGIN_ZERO
                   ? offset_by(value_of(in, next->base), (int64_t)added.offset * next->value)
                   : unknown_value;
    }
    case OP_INSERT: {
        value old = value_of(in, next->first);
        int64_t kept = old.offset & ~((int64_t)0xffff << next->step);
        return old.origin == ORIGIN_ZERO && old.offset >= 0
                   ? offset_by((value){ORIGIN_ZERO, 0}, kept | (int64_t)next->value << next->step)
                   : unknown_value;
    }
    default:
        return offset_by((value){ORIGIN_ZERO, 0}, next->value);
    }
}

unsigned ju_frame_execute(const instruction_set *cpu, frame *in, const instruction *next,
                          uint32_t unknown_sp) {
    unsigned changed = 0;
    register_mask described = 0;
    switch (next->operation) {
    case OP_ADD:
    case OP_ADD_REGISTER:
    case OP_INSERT:
    case OP_CONSTANT:
        return ju_frame_set(cpu, in, next->first, result_of(in, next), unknown_sp);
    case OP_LOAD:
    case OP_STORE:
        described = REGISTER_BIT(next->updated) | (next->operation == OP_LOAD ? next->writes : 0);
        changed = access_memory(cpu, in, next, unknown_sp);
        break;
    case OP_SIGN:
    case OP_AUTHENTICATE:
    case OP_STRIP_SIGNATURE:
        return set_signed(cpu, in, next);
    default:
        break;
    }
    return changed | ju_frame_clobber(cpu, in, next->writes & ~described, unknown_sp);
}

unsigned ju_frame_call(const instruction_set *cpu, frame *in, register_mask registers) {
    unsigned changed = ju_frame_clobber(cpu, in, registers, 0);
    if (in->lowest_slot < in->values[cpu->sp].offset)
        changed |= drop_slots_below_sp(cpu, in, 0);
    return changed;
}

static register_mask common_slots(const instruction_set *cpu, const frame *a, const frame *b) {
    register_mask common = a->saved & b->saved;
    for (register_mask rest = common; rest;) {
        unsigned reg = take_register(&rest);
        if (!same_value(slot_of(cpu, a, reg), slot_of(cpu, b, reg)))
            common &= ~REGISTER_BIT(reg);
    }
    return common;
}

register_mask ju_frames_disagree(const instruction_set *cpu, const frame *a, const frame *b) {
    return (a->intact | a->saved) & (b->intact | b->saved) &
           ~((a->intact & b->intact) | common_slots(cpu, a, b));
}

bool ju_frame_merge(const instruction_set *cpu, frame *in, const frame *other,
                    uint32_t unknown_sp) {
    register_mask known = in->known & other->known, intact = in->intact & other->intact;
    for (register_mask rest = known; rest;) {
        unsigned reg = take_register(&rest);
        if (!same_value(in->values[reg], other->values[reg]))
            known &= ~REGISTER_BIT(reg);
    }
    register_mask saved = common_slots(cpu, in, other);
    register_mask reloaded = (in->reloaded | other->reloaded) & saved;
    bool loses_sp = !(known >> cpu->sp & 1) && in->values[cpu->sp].origin != unknown_sp;
    bool loses_cfa_slot = in->cfa_slot.origin && (!same_value(in->cfa_slot, other->cfa_slot) ||
                                                  in->cfa_stored != other->cfa_stored);
    known |= REGISTER_BIT(cpu->sp);
    bool forgets = known != in->known || intact != in->intact || saved != in->saved ||
                   reloaded != in->reloaded || loses_sp || loses_cfa_slot ||
                   (other->lender && !in->lender);
    in->known = known;
    in->intact = intact;
    in->saved = saved;
    in->reloaded = reloaded;
    if (!in->lender)
        in->lender = other->lender;
    if (loses_cfa_slot)
        in->cfa_slot = unknown_value;
    if (loses_sp)
        set_sp(cpu, in, unknown_value, unknown_sp);
    return forgets;
}
