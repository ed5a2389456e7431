/* Runs an FDE's call frame instructions, to give the rows of its table of rules. */
#include "dwarf/instruction.h"

typedef struct cfi_machine {
    const ju_fde *fde;
    ju_reader reader;
    ju_row *row;
    uint64_t location;
    unsigned depth;
    /* The stack for DW_CFA_remember_state, which producing every row needs. It is too large for a
     * signal handler, so it is NULL when only the row at `target` is wanted: see skip_to_restore.
     */
    ju_row *remembered;
    uint64_t target;
    ju_register_set initial; /* the registers that have a rule in the CIE, kept below */
    uint8_t initial_kind[JU_MAX_REGISTERS];
    int32_t initial_operand[JU_MAX_REGISTERS];
} cfi_machine;

static void refuse_cfi(cfi_machine *machine, size_t at, ju_status status, const char *reason) {
    ju_reader_fail(&machine->reader, status, at, reason);
}

static int32_t narrow_operand(cfi_machine *machine, size_t at, uint64_t operand) {
    if ((int64_t)operand != (int32_t)operand && machine->fde->cie.address_size != 4)
        refuse_cfi(machine, at, JU_ERR_LIMIT, "a rule's operand does not fit in 32 bits");
    return (int32_t)operand;
}

JU_INLINE void set_row_rule(cfi_machine *machine, size_t at, ju_cfi_instruction instruction) {
    if (instruction.reg >= JU_MAX_REGISTERS)
        return;
    ju_row *row = machine->row;
    size_t reg = (size_t)instruction.reg;
    uint64_t bit = (uint64_t)1 << reg % 64;
    if (instruction.rule != JU_RULE_UNSPECIFIED) {
        row->kind[reg] = (uint8_t)instruction.rule;
        row->operand[reg] = narrow_operand(machine, at, instruction.operand);
        row->specified[reg / 64] |= bit;
    } else if (machine->initial.bits[reg / 64] & bit) {
        row->kind[reg] = machine->initial_kind[reg];
        row->operand[reg] = machine->initial_operand[reg];
    } else {
        row->kind[reg] = JU_RULE_UNSPECIFIED;
        row->specified[reg / 64] &= ~bit;
    }
}

static bool moves_location(ju_cfi_instruction instruction) {
    return instruction.action == JU_CFI_ADVANCE || instruction.action == JU_CFI_SET_LOCATION;
}

static uint64_t location_after(ju_cfi_instruction instruction, uint64_t location) {
    if (instruction.action == JU_CFI_SET_LOCATION)
        return instruction.operand;
    return instruction.operand > UINT64_MAX - location ? UINT64_MAX
                                                       : location + instruction.operand;
}

/* If the state just remembered is restored before the target, nothing in between matters but the
 * location and the size of arguments, which is not part of the state. Skips all that if so. */
static bool skip_to_restore(cfi_machine *machine) {
    ju_reader ahead = machine->reader;
    uint64_t location = machine->location;
    uint64_t args_size = machine->row->args_size;
    for (unsigned open = 1; open;) {
        if (ahead.at == ahead.end || machine->depth + open > JU_MAX_REMEMBERED_STATES)
            return false;
        ju_cfi_instruction instruction = ju_read_cfi(&ahead, machine->fde);
        if (moves_location(instruction)) {
            uint64_t next = location_after(instruction, location);
            if (next > machine->target || next < location)
                return false;
            location = next;
        } else if (instruction.action == JU_CFI_ARGS_SIZE) {
            args_size = instruction.operand;
        }
        open += instruction.action == JU_CFI_REMEMBER;
        open -= instruction.action == JU_CFI_RESTORE;
    }
    machine->reader = ahead;
    machine->location = location;
    machine->row->args_size = args_size;
    return true;
}

static void remember_row(cfi_machine *machine, size_t at) {
    if (machine->depth == JU_MAX_REMEMBERED_STATES)
        refuse_cfi(machine, at, JU_ERR_LIMIT, "too many remembered states");
    else if (machine->remembered)
        machine->remembered[machine->depth++] = *machine->row;
    else if (!skip_to_restore(machine))
        machine->depth++;
}

static void restore_row(cfi_machine *machine, size_t at) {
    if (!machine->depth || !machine->remembered) {
        refuse_cfi(machine, at, JU_ERR_MALFORMED, "a state is restored that was not remembered");
        return;
    }
    uint64_t args_size = machine->row->args_size;
    *machine->row = machine->remembered[--machine->depth];
    machine->row->args_size = args_size;
}

static void set_cfa_register(ju_row *row, uint64_t reg) {
    row->cfa_kind = JU_RULE_REGISTER;
    row->cfa_register = reg < UINT32_MAX ? (ju_reg)reg : UINT32_MAX;
}

/* Runs instructions until one would move the location past `target`. Returns the location that it
 * would move to, or UINT64_MAX at the end of the program. */
static uint64_t run_past(cfi_machine *machine, uint64_t target) {
    ju_row *row = machine->row;
    while (machine->reader.at < machine->reader.end) {
        size_t at = machine->reader.at;
        ju_cfi_instruction instruction = ju_read_cfi(&machine->reader, machine->fde);
        switch (instruction.action) {
        case JU_CFI_NOTHING:
            break;
        case JU_CFI_ADVANCE:
        case JU_CFI_SET_LOCATION: {
            uint64_t next = location_after(instruction, machine->location);
            if (next > target)
                return next;
            if (next < machine->location)
                refuse_cfi(machine, at, JU_ERR_MALFORMED, "the location runs backwards");
            machine->location = next;
            break;
        }
        case JU_CFI_RULE:
            set_row_rule(machine, at, instruction);
            break;
        case JU_CFI_CFA:
            set_cfa_register(row, instruction.reg);
            row->cfa_offset = (int64_t)instruction.operand;
            break;
        case JU_CFI_CFA_REGISTER:
            set_cfa_register(row, instruction.reg);
            break;
        case JU_CFI_CFA_OFFSET:
            row->cfa_offset = (int64_t)instruction.operand;
            break;
        case JU_CFI_CFA_EXPRESSION:
            row->cfa_kind = JU_RULE_VAL_EXPRESSION;
            row->cfa_operand = narrow_operand(machine, at, instruction.operand);
            break;
        case JU_CFI_REMEMBER:
            remember_row(machine, at);
            break;
        case JU_CFI_RESTORE:
            restore_row(machine, at);
            break;
        case JU_CFI_ARGS_SIZE:
            row->args_size = instruction.operand;
            break;
        case JU_CFI_TOGGLE_SIGNING:
            row->return_address_signed = !row->return_address_signed;
            break;
        }
    }
    return UINT64_MAX;
}

/* Sets only two fields. Copying in a whole new reader would load in one piece what was just stored
 * in several, which stalls the CPU. */
static void enter_program(cfi_machine *machine, ju_extent program) {
    machine->reader.at = program.offset;
    machine->reader.end = program.offset + program.size;
}

/* Runs the CIE's program, and leaves the reader at the FDE's. */
static void start_cfi(cfi_machine *machine, const ju_fde *fde, ju_row *row) {
    machine->fde = fde;
    machine->row = row;
    machine->location = fde->start;
    machine->depth = 0;
    machine->initial = (ju_register_set){0};
    /* Zeros are copied in, since gcc makes a memset of this size an instruction that starts slowly.
     */
    static const uint8_t no_rules[offsetof(ju_row, operand)];
    memcpy(row, no_rules, sizeof no_rules);
    machine->reader.bytes = fde->section.bytes;
    machine->reader.error = (ju_decode_error){0};
    enter_program(machine, fde->cie.program);
    if (run_past(machine, fde->start) != UINT64_MAX || machine->location != fde->start)
        refuse_cfi(machine, machine->reader.at - 1, JU_ERR_MALFORMED, "a CIE moves the location");
    if (machine->depth)
        refuse_cfi(machine, machine->reader.at - 1, JU_ERR_MALFORMED,
                   "a CIE leaves a state remembered");
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        ju_set_add(&machine->initial, reg);
        machine->initial_kind[reg] = row->kind[reg];
        machine->initial_operand[reg] = row->operand[reg];
    }
    if (ju_reader_ok(&machine->reader))
        enter_program(machine, fde->program);
}

/* Advances to the row of `pc`, which must be in the FDE and not before the current location. */
static bool run_to_row(cfi_machine *machine, uint64_t pc) {
    uint64_t end = machine->fde->start + machine->fde->size;
    uint64_t next = run_past(machine, pc);
    machine->row->start = machine->location;
    machine->row->end = next < end ? next : end;
    machine->location = next;
    return ju_reader_ok(&machine->reader);
}

ju_status ju_row_at(const ju_fde *fde, uint64_t pc, ju_row *row, ju_decode_error *error) {
    if (pc - fde->start >= fde->size)
        return JU_NOT_FOUND;
    cfi_machine machine;
    machine.remembered = NULL;
    machine.target = pc;
    start_cfi(&machine, fde, row);
    run_to_row(&machine, pc);
    return ju_reader_finish(&machine.reader, error);
}

ju_status ju_each_row(const ju_fde *fde, bool (*visit)(void *context, const ju_row *row),
                      void *context, ju_decode_error *error) {
    ju_row row;
    ju_row remembered[JU_MAX_REMEMBERED_STATES];
    cfi_machine machine;
    machine.remembered = remembered;
    start_cfi(&machine, fde, &row);
    while (machine.location - fde->start < fde->size && run_to_row(&machine, machine.location) &&
           visit(context, &row))
        continue;
    return ju_reader_finish(&machine.reader, error);
}
