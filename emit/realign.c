/* Rules for frames whose stack pointer has been realigned. realign.h explains the model. */
#include "emit/realign.h"

#include "emit/rules.h"

/* Each change appends a new one to builder->realignments, so that remembered states and later
 * fragments can refer to the one in force by its number. */
typedef struct realigned_frame {
    ju_reg base;
    bool cfa_is_in_slot;
    int64_t frame_pointer_depth; /* origin - base, unless the base is sp */
    int64_t cfa_offset;          /* CFA - the copy of sp that is in a slot */
    ju_register_set saved;
    int32_t slots[JU_CFA_COLUMN + 1]; /* from the origin */
} realigned_frame;

static realigned_frame current_realignment(const ju_builder *builder) {
    return JU_ITEMS(builder->realignments, realigned_frame)[builder->state.realignment - 1];
}

static void set_realignment(ju_builder *builder, const realigned_frame *frame) {
    ju_put_bytes(&builder->realignments, frame, sizeof *frame);
    if (builder->realignments.failed)
        ju_builder_refuse(builder, ju_fail_memory());
    else
        builder->state.realignment =
            (uint32_t)JU_ITEM_COUNT(builder->realignments, realigned_frame);
}

/* Integer registers are below 32 on every CPU, so DW_OP_breg0 can name any base. */
static void put_slot_rule(ju_builder *builder, const realigned_frame *frame, ju_reg column) {
    int64_t base_depth =
        frame->base == builder->cpu->sp ? builder->state.depth : frame->frame_pointer_depth;
    uint8_t expression[4 + 2 * JU_LONGEST_LEB] = {(uint8_t)(DW_OP_breg0 + frame->base)};
    uint8_t *end = ju_store_sleb(expression + 1, frame->slots[column] + base_depth);
    if (column == JU_CFA_COLUMN) {
        *end++ = DW_OP_deref;
        if (frame->cfa_offset > 0) {
            *end++ = DW_OP_plus_uconst;
            end = ju_store_uleb(end, (uint64_t)frame->cfa_offset);
        } else if (frame->cfa_offset < 0) {
            *end++ = DW_OP_consts;
            end = ju_store_sleb(end, frame->cfa_offset);
            *end++ = DW_OP_plus;
        }
    }
    size_t size = (size_t)(end - expression);
    ju_put_expression_head(&builder->program, column == JU_CFA_COLUMN ? NULL : &column,
                           JU_RULE_EXPRESSION, size);
    ju_put_bytes(&builder->program, expression, size);
}

static void put_slot_rules(ju_builder *builder, const realigned_frame *frame) {
    if (frame->cfa_is_in_slot)
        put_slot_rule(builder, frame, JU_CFA_COLUMN);
    ju_register_set saved = frame->saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        put_slot_rule(builder, frame, reg);
}

static void store_in_slot(ju_builder *builder, ju_reg column, int64_t slot) {
    if (!ju_check_distance(builder, slot))
        return;
    realigned_frame frame = current_realignment(builder);
    frame.slots[column] = (int32_t)slot;
    if (column == JU_CFA_COLUMN) {
        frame.cfa_is_in_slot = true;
        frame.cfa_offset = builder->state.cfa_offset;
        builder->state.cfa_register = JU_MAX_REGISTERS;
    } else {
        ju_set_add(&frame.saved, column);
        ju_set_remove(&builder->state.saved, column);
    }
    put_slot_rule(builder, &frame, column);
    set_realignment(builder, &frame);
}

static void change_base(ju_builder *builder, ju_reg base, int64_t base_depth) {
    realigned_frame frame = current_realignment(builder);
    frame.base = base;
    frame.frame_pointer_depth = base_depth;
    put_slot_rules(builder, &frame);
    set_realignment(builder, &frame);
}

void ju_realigned_set_depth(ju_builder *builder, int64_t depth) {
    realigned_frame frame = current_realignment(builder);
    builder->state.depth = depth;
    if (frame.base == builder->cpu->sp)
        put_slot_rules(builder, &frame);
}

void ju_realigned_push(ju_builder *builder, ju_reg reg) {
    ju_realigned_set_depth(builder, builder->state.depth + builder->cpu->word_size);
    realigned_frame frame = current_realignment(builder);
    if (ju_push_would_save(builder, reg) && !ju_set_has(&frame.saved, reg))
        store_in_slot(builder, reg, -builder->state.depth);
}

void ju_realigned_pop(ju_builder *builder, ju_reg reg) {
    realigned_frame frame = current_realignment(builder);
    bool from_its_slot = ju_set_has(&frame.saved, reg) && frame.slots[reg] == -builder->state.depth;
    bool is_frame_pointer =
        reg == builder->state.cfa_register && ju_set_has(&builder->state.saved, reg);
    if (from_its_slot || is_frame_pointer)
        ju_realigned_restore(builder, reg);
    ju_realigned_set_depth(builder, builder->state.depth - builder->cpu->word_size);
}

void ju_realigned_save(ju_builder *builder, ju_reg reg, int64_t sp_offset) {
    store_in_slot(builder, reg, sp_offset - builder->state.depth);
}

void ju_realigned_restore(ju_builder *builder, ju_reg reg) {
    if (reg == builder->state.cfa_register) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "%s is reloaded at offset %" PRIu32 ", but sp is still realigned",
                  builder->cpu->register_names[reg], builder->function.location);
        return;
    }
    ju_forget_realigned_slot(builder, reg);
    ju_define_rule(builder, reg, JU_RULE_UNSPECIFIED, 0);
    if (reg == current_realignment(builder).base)
        change_base(builder, builder->cpu->sp, 0);
}

static bool check_base_register(ju_builder *builder, ju_reg reg) {
    return (reg < 32 && reg != builder->state.cfa_register) ||
           JU_REFUSE(builder, JU_ERR_ARGUMENT,
                     "%s cannot point into the realigned frame at offset %" PRIu32
                     ": it is no integer register, or holds the only copy of the old sp",
                     builder->cpu->register_names[reg], builder->function.location);
}

void ju_realigned_set_frame_pointer(ju_builder *builder, ju_reg reg, int64_t sp_offset) {
    if (check_base_register(builder, reg))
        change_base(builder, reg, builder->state.depth - sp_offset);
}

bool ju_realigned_save_in_frame(ju_builder *builder, ju_reg reg, int64_t fp_offset) {
    realigned_frame frame = current_realignment(builder);
    if (frame.base == builder->cpu->sp)
        return false;
    store_in_slot(builder, reg, fp_offset - frame.frame_pointer_depth);
    return true;
}

bool ju_realigned_leave_frame_pointer(ju_builder *builder, int64_t fp_offset) {
    realigned_frame frame = current_realignment(builder);
    if (frame.base == builder->cpu->sp)
        return false;
    builder->state.depth = frame.frame_pointer_depth - fp_offset;
    change_base(builder, builder->cpu->sp, 0);
    return true;
}

void ju_forget_realigned_slot(ju_builder *builder, ju_reg column) {
    if (!ju_is_realigned(builder))
        return;
    realigned_frame frame = current_realignment(builder);
    if (column == JU_CFA_COLUMN)
        frame.cfa_is_in_slot = false;
    else
        ju_set_remove(&frame.saved, column);
    set_realignment(builder, &frame);
}

void ju_end_realignment(ju_builder *builder) {
    if (!ju_is_realigned(builder))
        return;
    ju_register_set saved = current_realignment(builder).saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        ju_define_rule(builder, reg, JU_RULE_UNSPECIFIED, 0);
    builder->state.realignment = 0;
}

void ju_replace_cfa(ju_builder *builder, ju_reg reg, int64_t offset) {
    if (reg == builder->cpu->sp)
        ju_end_realignment(builder);
    else
        ju_forget_realigned_slot(builder, JU_CFA_COLUMN);
    ju_define_cfa(builder, reg, offset);
}

static bool has_realigned_slots(const ju_builder *builder) {
    if (!ju_is_realigned(builder))
        return false;
    realigned_frame frame = current_realignment(builder);
    return frame.cfa_is_in_slot || frame.saved.bits[0] || frame.saved.bits[1];
}

void ju_emit_realign_stack(ju_builder *builder, size_t at) {
    if (!ju_advance_to(builder, at))
        return;
    if (builder->state.cfa_register == builder->cpu->sp) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "sp is realigned at offset %zu, but no register holds its old value: call "
                  "ju_emit_set_frame_pointer or ju_emit_copy_stack_pointer first",
                  at);
    } else if (has_realigned_slots(builder)) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "sp is realigned again at offset %zu, after stores to the realigned frame", at);
    } else {
        builder->state.depth = 0;
        set_realignment(builder, &(realigned_frame){.base = builder->cpu->sp});
    }
}

void ju_emit_copy_stack_pointer(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset) {
    if (!ju_begin_register_step(builder, at, reg) || !ju_check_distance(builder, sp_offset))
        return;
    if (ju_is_realigned(builder))
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "sp is copied at offset %zu, after it was realigned",
                  at);
    else
        ju_define_cfa(builder, reg, builder->state.depth - sp_offset);
}

void ju_emit_save_stack_pointer(ju_builder *builder, size_t at, int64_t sp_offset) {
    if (!ju_advance_to(builder, at) || !ju_check_distance(builder, sp_offset))
        return;
    if (!ju_is_realigned(builder) || builder->state.cfa_register == JU_MAX_REGISTERS)
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "no register holds sp's value from before a realignment at offset %zu", at);
    else
        ju_realigned_save(builder, JU_CFA_COLUMN, sp_offset);
}

void ju_emit_reload_stack_pointer(ju_builder *builder, size_t at, ju_reg reg) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    if (ju_is_realigned(builder) && current_realignment(builder).cfa_is_in_slot)
        ju_replace_cfa(builder, reg, current_realignment(builder).cfa_offset);
    else
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "no copy of sp was saved to reload at offset %zu", at);
}
