/* The general step. It leaves a frame by any rules, in any address space: by a cached rule that the
 * fast step could not apply, by a whole row of CFI, or by a signal's context. */
#include "arch/host.h"
#include "os/cpu_state.h"
#include "unwind/walk.h"

/* The caller's registers, kept apart until all of them are known to be there. */
typedef struct caller_frame {
    ju_register_set changed;
    ju_register_set known;
    uint64_t value[JU_MAX_REGISTERS];
    uint64_t location[JU_MAX_REGISTERS];
} caller_frame;

uint64_t ju_strip_signature(const ju_walk *walk, uint64_t pc) {
    return walk->space->code_mask ? pc & walk->space->code_mask : ju_host_strip(pc);
}

/* Counts a step that may not be moving up a real stack. It returns JU_ERR_NO_PROGRESS after too
 * many of them, or in a cycle. */
static ju_status count_odd_step(ju_walk *walk, uint64_t pc, uint64_t sp) {
    enum { MOST_BACKWARD_STEPS = 4096 };
    return walk->backward_steps.count == MOST_BACKWARD_STEPS ||
                   ju_closes_cycle(&walk->backward_steps, sp ^ pc << 16)
               ? JU_ERR_NO_PROGRESS
               : JU_OK;
}

/* Steps to a higher sp cannot go on for ever. Other steps, to another stack or out of a leaf, are
 * counted and checked for a cycle. */
ju_status ju_check_caller(ju_walk *walk, uint64_t pc, uint64_t sp, bool is_return) {
    if (!pc && is_return)
        return JU_END;
    if (sp > ju_walk_sp(walk))
        return JU_OK;
    bool stuck = sp == ju_walk_sp(walk) && pc == walk->registers.pc;
    return stuck ? JU_ERR_NO_PROGRESS : count_odd_step(walk, pc, sp);
}

/* Reads a register for a rule, falling back on its value in a newer frame. The link register is an
 * exception, since its old value would only lead back to the same frame. Nobody saves the vector
 * length, which threads seldom change, so ours stands in for it. */
static ju_status read_walk_register(void *context, ju_reg reg, uint64_t *value) {
    const ju_walk *walk = context;
    const ju_cpu *cpu = walk->cpu;
    ju_status status = ju_walk_register(walk, reg, value);
    if (status && reg != cpu->return_column && ju_set_has(&walk->assumed, reg)) {
        *value = walk->registers.value[reg];
        status = JU_OK;
    }
    if (reg && reg == cpu->vector_granules && (status || !*value)) {
        *value = cpu == &JU_HOST_CPU ? ju_vector_length() / sizeof(uint64_t) : 0;
        status = *value ? JU_OK : JU_ERR_NO_VALUE;
    }
    return status;
}

static ju_status read_walk_memory(void *context, uint64_t address, size_t size, uint64_t *value) {
    return ju_walk_read(context, address, size, value);
}

static ju_status evaluate_in_frame(ju_walk *walk, const ju_fde *fde, int32_t operand,
                                   const uint64_t *cfa, uint64_t *result) {
    ju_section expression = ju_row_expression(fde, operand);
    ju_expression_inputs inputs = {.read_register = read_walk_register,
                                   .read_memory = read_walk_memory,
                                   .context = walk,
                                   .cfa = cfa};
    return ju_evaluate(&expression, &inputs, result, NULL);
}

/* The frame's next instruction reloads a register that has no rule. This does that ahead of time,
 * since a handler or a caller will not run the instruction. */
static JU_UNCHECKED_READS void reload_kept_register(ju_walk *walk) {
    ju_reg reg = walk->cpu->reload.reg;
    walk->location[reg] = ju_walk_sp(walk) + walk->cpu->reload.offset;
    if (ju_walk_word(walk, walk->location[reg], &walk->registers.value[reg]) == JU_OK)
        ju_set_add(&walk->known, reg);
    else
        ju_set_remove(&walk->known, reg);
}

static ju_status set_cfa(ju_walk *walk, ju_reg reg, int64_t offset) {
    uint64_t base;
    ju_status status = read_walk_register(walk, reg, &base);
    walk->cfa = status ? 0 : (base + (uint64_t)offset) & ju_word_mask(walk->cpu);
    return status;
}

static JU_NOINLINE ju_status set_cfa_by_row(ju_walk *walk) {
    ju_code code;
    ju_row row;
    ju_status status = ju_find_row(walk, &code, &row);
    if (status)
        return status;
    if (row.cfa_kind != JU_RULE_VAL_EXPRESSION)
        return row.cfa_kind ? set_cfa(walk, row.cfa_register, row.cfa_offset)
                            : JU_ERR_NO_UNWIND_INFO;
    uint64_t cfa = 0;
    status = evaluate_in_frame(walk, &code.fde, row.cfa_operand, NULL, &cfa);
    walk->cfa = status ? 0 : cfa & ju_word_mask(walk->cpu);
    return status;
}

ju_status ju_general_cfa(ju_walk *walk) {
    const ju_step_rule *rule = &walk->code.rule;
    if (rule->flags & JU_STEP_SIGRETURN)
        return ju_walk_read(
            walk, ju_sigreturn_context(walk) + ju_context_offset(walk->cpu, walk->cpu->sp),
            walk->cpu->word_size, &walk->cfa);
    if (rule->flags & JU_STEP_RELOADS)
        reload_kept_register(walk);
    return rule->flags & JU_STEP_GENERAL ? set_cfa_by_row(walk)
                                         : set_cfa(walk, rule->cfa_register, rule->cfa_offset);
}

static ju_status recover_register(ju_walk *walk, const ju_fde *fde, const ju_row *row, ju_reg reg,
                                  caller_frame *caller) {
    uint64_t *value = &caller->value[reg];
    uint64_t *location = &caller->location[reg];
    ju_rule_kind kind = row->kind[reg];
    ju_status status = JU_OK;
    *location = 0;
    if (kind == JU_RULE_UNDEFINED) {
        status = JU_ERR_NO_VALUE;
    } else if (kind == JU_RULE_OFFSET || kind == JU_RULE_VAL_OFFSET) {
        *value = (walk->cfa + (uint64_t)(int64_t)row->operand[reg]) & ju_word_mask(walk->cpu);
    } else if (kind == JU_RULE_EXPRESSION || kind == JU_RULE_VAL_EXPRESSION) {
        status = evaluate_in_frame(walk, fde, row->operand[reg], &walk->cfa, value);
    } else {
        ju_reg source = kind == JU_RULE_REGISTER ? (ju_reg)row->operand[reg] : reg;
        status = ju_is_pc_column(walk->cpu, source) ? JU_ERR_NO_VALUE
                                                    : read_walk_register(walk, source, value);
        *location = ju_set_has(&walk->known, source) ? walk->location[source] : 0;
    }
    if (status == JU_OK && (kind == JU_RULE_OFFSET || kind == JU_RULE_EXPRESSION)) {
        *location = *value;
        status = ju_walk_read(walk, *location, ju_column_size(walk->cpu, reg), value);
    }
    ju_set_add(&caller->changed, reg);
    if (status == JU_OK)
        ju_set_add(&caller->known, reg);
    return status;
}

/* The upper half of a wide register follows the lower one, which has been recovered. */
static void recover_high_half(ju_walk *walk, const ju_row *row, ju_reg reg, caller_frame *caller) {
    ju_reg high = ju_high_half(walk->cpu, reg);
    ju_rule_kind kind = row->kind[reg];
    if (!high || kind == JU_RULE_SAME_VALUE)
        return;
    ju_set_add(&caller->changed, high);
    ju_reg source =
        kind == JU_RULE_REGISTER ? ju_high_half(walk->cpu, (ju_reg)row->operand[reg]) : 0;
    if (source && ju_set_has(&walk->known, source)) {
        caller->value[high] = walk->registers.value[source];
        caller->location[high] = walk->location[source];
        ju_set_add(&caller->known, high);
    } else if (caller->location[reg]) {
        caller->location[high] = caller->location[reg] + sizeof(uint64_t);
        if (!ju_walk_read(walk, caller->location[high], sizeof(uint64_t), &caller->value[high]))
            ju_set_add(&caller->known, high);
    }
}

/* The registers that did not change stay known if they are in `kept`. */
static void enter_caller(ju_walk *walk, const caller_frame *caller, ju_register_set kept) {
    for (size_t i = 0; i < JU_COUNT(kept.bits); i++) {
        uint64_t unchanged = ~caller->changed.bits[i];
        walk->assumed.bits[i] = (walk->assumed.bits[i] | walk->known.bits[i]) & unchanged;
        walk->known.bits[i] =
            (walk->known.bits[i] & kept.bits[i] & unchanged) | caller->known.bits[i];
    }
    ju_register_set known = caller->known;
    for (ju_reg reg; ju_set_take(&known, &reg);) {
        walk->registers.value[reg] = caller->value[reg];
        walk->location[reg] = caller->location[reg];
    }
}

static ju_status recover_caller(ju_walk *walk, const ju_fde *fde, const ju_row *row,
                                caller_frame *caller) {
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    ju_set_remove(&specified, fde->cie.return_column);
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        ju_status status = recover_register(walk, fde, row, reg, caller);
        if (status && status != JU_ERR_NO_VALUE)
            return status;
        recover_high_half(walk, row, reg, caller);
    }
    ju_reg sp = walk->cpu->sp;
    if (!ju_set_has(&caller->known, sp) || row->kind[sp] == JU_RULE_SAME_VALUE) {
        caller->value[sp] = walk->cfa;
        caller->location[sp] = 0;
        ju_set_add(&caller->known, sp);
    }
    return recover_register(walk, fde, row, fde->cie.return_column, caller);
}

/* Expands the cached rule into a row if it can, and otherwise decodes the row. In the first case,
 * only the return column of `code->fde` is set. */
static ju_status find_row_of_frame(const ju_walk *walk, ju_code *code, ju_row *row) {
    const ju_step_rule *rule = &walk->code.rule;
    if (rule->flags & JU_STEP_GENERAL)
        return ju_find_row(walk, code, row);
    code->fde.cie.return_column = walk->cpu->return_column;
    ju_expand_rule(walk->cpu, rule, &walk->full, row);
    return JU_OK;
}

/* A caller's sp may be the very top of its stack, or after an overflow the very bottom. */
static ju_status check_stack_is_there(ju_walk *walk, uint64_t sp) {
    uint64_t unused;
    return ju_walk_read(walk, sp - 1, 1, &unused) ? ju_walk_read(walk, sp, 1, &unused) : JU_OK;
}

static JU_NOINLINE ju_status step_by_row(ju_walk *walk) {
    ju_code code;
    ju_row row;
    caller_frame caller;
    caller.changed = caller.known = (ju_register_set){{0}};
    ju_status status = find_row_of_frame(walk, &code, &row);
    if (status || (status = recover_caller(walk, &code.fde, &row, &caller)))
        return status;
    ju_reg column = code.fde.cie.return_column;
    uint64_t pc = ju_strip_signature(walk, caller.value[column]);
    uint64_t sp = caller.value[walk->cpu->sp];
    bool is_return = !(walk->code.rule.flags & JU_STEP_SIGNAL);
    /* Rules that do not read the stack could move up for ever, so the new sp must be readable. An
     * interrupted sp may be in a guard page, so there the step is only counted. */
    if (pc && sp > ju_walk_sp(walk) && (walk->code.rule.flags & JU_STEP_GENERAL))
        status = is_return ? check_stack_is_there(walk, sp) : count_odd_step(walk, pc, sp);
    if (status || (status = ju_check_caller(walk, pc, sp, is_return)))
        return status;
    if (column != walk->cpu->sp)
        ju_set_remove(&caller.known, column);
    enter_caller(walk, &caller, walk->cpu->callee_saved);
    walk->ruled_sp = sp;
    walk->ruled_callee_cfa = walk->cfa;
    walk->registers.pc = pc;
    walk->pc_location = caller.location[column];
    walk->pc_is_return = is_return;
    walk->context = 0;
    return JU_OK;
}

static JU_UNCHECKED_READS ju_status read_context_run(ju_walk *walk, uint64_t context,
                                                     const ju_context_run *run,
                                                     caller_frame *caller) {
    uint64_t base = context;
    ju_status status = run->pointer ? ju_walk_word(walk, context + run->pointer, &base) : JU_OK;
    for (unsigned i = 0; i < run->count && !status && base; i++) {
        ju_reg reg = run->first + i;
        uint64_t at = caller->location[reg] = base + run->offset + (uint64_t)i * run->stride;
        if (ju_column_size(walk->cpu, reg) > walk->cpu->word_size)
            status = ju_walk_read(walk, at, sizeof(uint64_t), &caller->value[reg]);
        else
            status = ju_walk_word(walk, at, &caller->value[reg]);
        if (status == JU_OK)
            ju_set_add(&caller->known, reg);
    }
    return run->pointer ? JU_OK : status; /* The kernel may leave out vector state. */
}

JU_NOINLINE ju_status ju_load_context(ju_walk *walk, uint64_t address) {
    const ju_cpu *cpu = walk->cpu;
    caller_frame caller;
    caller.changed = caller.known = (ju_register_set){{0}};
    uint64_t pc;
    ju_status status = ju_walk_read(walk, address + cpu->context_pc, cpu->word_size, &pc);
    for (const ju_context_run *run = cpu->context_runs; run->count && !status; run++)
        status = read_context_run(walk, address, run, &caller);
    if (status)
        return status;
    walk->known = walk->assumed = (ju_register_set){{0}};
    enter_caller(walk, &caller, walk->known);
    walk->registers.pc = pc;
    walk->pc_location = address + cpu->context_pc;
    walk->pc_is_return = false;
    walk->context = address;
    return JU_OK;
}

ju_status ju_general_step(ju_walk *walk) {
    if (!(walk->code.rule.flags & JU_STEP_SIGRETURN))
        return step_by_row(walk);
    ju_status status = ju_check_caller(walk, 0, walk->cfa, false);
    return status ? status : ju_load_context(walk, ju_sigreturn_context(walk));
}
