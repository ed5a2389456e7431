/* The DWARF stack machine, as far as call frame information may use it. */
#include "base/dwarf_constants.h"
#include "dwarf/pointer.h"

typedef struct evaluation {
    ju_reader reader;
    ju_pointer_bases bases;
    const ju_expression_inputs *inputs;
    size_t opcode_at;
    unsigned depth;
    uint64_t stack[JU_MAX_EXPRESSION_DEPTH];
} evaluation;

static uint64_t stop_evaluation(evaluation *e, ju_status status, const char *reason) {
    ju_reader_fail(&e->reader, status, e->opcode_at, reason);
    return 0;
}

static void push_operand(evaluation *e, uint64_t value) {
    if (e->depth == JU_MAX_EXPRESSION_DEPTH)
        stop_evaluation(e, JU_ERR_LIMIT, "the expression's stack is too deep");
    else
        e->stack[e->depth++] = e->bases.word_size == 4 ? (uint32_t)value : value;
}

static uint64_t peek_operand(evaluation *e, unsigned below_top) {
    if (below_top >= e->depth)
        return stop_evaluation(e, JU_ERR_MALFORMED, "the expression's stack has too few values");
    return e->stack[e->depth - 1 - below_top];
}

static uint64_t pop_operand(evaluation *e) {
    uint64_t value = peek_operand(e, 0);
    e->depth -= e->depth > 0;
    return value;
}

static int64_t signed_operand(const evaluation *e, uint64_t value) {
    return ju_sign_extend(value, e->bases.word_size);
}

static uint64_t register_operand(evaluation *e, uint64_t reg) {
    uint64_t value = 0;
    ju_status status = JU_ERR_NO_VALUE;
    if (ju_reader_ok(&e->reader) && reg < JU_MAX_REGISTERS && e->inputs->read_register)
        status = e->inputs->read_register(e->inputs->context, (ju_reg)reg, &value);
    return status ? stop_evaluation(e, status, "a register cannot be read") : value;
}

static uint64_t memory_operand(evaluation *e, size_t size) {
    uint64_t address = pop_operand(e);
    uint64_t value = 0;
    ju_status status = JU_ERR_UNREADABLE;
    if (size == 0 || size > e->bases.word_size)
        return stop_evaluation(e, JU_ERR_MALFORMED, "invalid size of a memory read");
    if (ju_reader_ok(&e->reader) && e->inputs->read_memory)
        status = e->inputs->read_memory(e->inputs->context, address, size, &value);
    return status ? stop_evaluation(e, status, "memory cannot be read") : value;
}

static uint64_t binary_operation(evaluation *e, unsigned opcode) {
    uint64_t right = pop_operand(e);
    uint64_t left = pop_operand(e);
    int64_t signed_left = signed_operand(e, left);
    int64_t signed_right = signed_operand(e, right);
    if ((opcode == DW_OP_div || opcode == DW_OP_mod) && !right)
        return stop_evaluation(e, JU_ERR_MALFORMED, "division by zero");
    switch (opcode) {
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
        return signed_right == -1 ? -left : (uint64_t)(signed_left / signed_right);
    case DW_OP_mod:
        return left % right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_left >> (right < 64 ? right : 63));
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_ge:
        return signed_left >= signed_right;
    case DW_OP_gt:
        return signed_left > signed_right;
    case DW_OP_le:
        return signed_left <= signed_right;
    default:
        return signed_left < signed_right;
    }
}

/* Pops what an opcode needs, and returns the value that it pushes. */
static uint64_t operation_result(evaluation *e, unsigned opcode) {
    ju_reader *reader = &e->reader;
    if (opcode >= DW_OP_lit0 && opcode < DW_OP_reg0)
        return opcode - DW_OP_lit0;
    if (opcode >= DW_OP_reg0 && opcode < DW_OP_breg0)
        return register_operand(e, opcode - DW_OP_reg0);
    if ((opcode >= DW_OP_breg0 && opcode < DW_OP_regx) || opcode == DW_OP_bregx) {
        uint64_t reg = opcode == DW_OP_bregx ? ju_read_uleb(reader) : opcode - DW_OP_breg0;
        uint64_t offset = (uint64_t)ju_read_sleb(reader);
        return register_operand(e, reg) + offset;
    }
    if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
        size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        return opcode % 2 ? (uint64_t)ju_read_int(reader, size) : ju_read_uint(reader, size);
    }
    switch (opcode) {
    case DW_OP_addr:
        return ju_read_uint(reader, e->bases.word_size);
    case DW_OP_constu:
        return ju_read_uleb(reader);
    case DW_OP_consts:
        return (uint64_t)ju_read_sleb(reader);
    case DW_OP_regx:
        return register_operand(e, ju_read_uleb(reader));
    case DW_OP_dup:
        return peek_operand(e, 0);
    case DW_OP_over:
        return peek_operand(e, 1);
    case DW_OP_pick:
        return peek_operand(e, ju_read_u8(reader));
    case DW_OP_deref:
        return memory_operand(e, e->bases.word_size);
    case DW_OP_deref_size:
        return memory_operand(e, ju_read_u8(reader));
    case DW_OP_neg:
        return -pop_operand(e);
    case DW_OP_not:
        return ~pop_operand(e);
    case DW_OP_abs: {
        uint64_t value = pop_operand(e);
        return signed_operand(e, value) < 0 ? -value : value;
    }
    case DW_OP_plus_uconst: {
        uint64_t addend = ju_read_uleb(reader);
        return pop_operand(e) + addend;
    }
    case DW_OP_GNU_encoded_addr: {
        ju_encoded_pointer pointer = ju_read_pointer(reader, ju_read_u8(reader), &e->bases);
        push_operand(e, pointer.value);
        return pointer.indirect ? memory_operand(e, e->bases.word_size) : pop_operand(e);
    }
    default:
        if (opcode >= DW_OP_and && opcode <= DW_OP_ne)
            return binary_operation(e, opcode);
        return stop_evaluation(e, JU_ERR_UNSUPPORTED, "an opcode that unwind rules cannot use");
    }
}

static void branch_if(evaluation *e, bool taken) {
    uint64_t distance = (uint64_t)ju_read_int(&e->reader, 2);
    uint64_t target = e->reader.at + distance;
    if (taken && target > e->reader.end)
        stop_evaluation(e, JU_ERR_MALFORMED, "a branch leaves the expression");
    else if (taken)
        ju_seek(&e->reader, target);
}

/* Moves the top value down under the next `count`. */
static void sink_operand(evaluation *e, unsigned count) {
    peek_operand(e, count);
    if (!ju_reader_ok(&e->reader))
        return;
    uint64_t *lowest = &e->stack[e->depth - 1 - count];
    uint64_t top = lowest[count];
    memmove(lowest + 1, lowest, count * sizeof top);
    *lowest = top;
}

static void run_operation(evaluation *e) {
    e->opcode_at = e->reader.at;
    unsigned opcode = ju_read_u8(&e->reader);
    if (opcode == DW_OP_drop)
        pop_operand(e);
    else if (opcode == DW_OP_swap || opcode == DW_OP_rot)
        sink_operand(e, opcode == DW_OP_swap ? 1 : 2);
    else if (opcode == DW_OP_skip || opcode == DW_OP_bra)
        branch_if(e, opcode == DW_OP_skip || pop_operand(e));
    else if (opcode != DW_OP_nop)
        push_operand(e, operation_result(e, opcode));
}

ju_status ju_evaluate(const ju_section *expression, const ju_expression_inputs *inputs,
                      uint64_t *result, ju_decode_error *error) {
    evaluation e;
    e.reader = ju_open_section(expression, 0, &e.bases);
    e.inputs = inputs;
    e.opcode_at = 0;
    e.depth = 0;
    if (inputs->cfa)
        push_operand(&e, *inputs->cfa);
    for (unsigned steps = 0; e.reader.at < e.reader.end; steps++) {
        if (steps == JU_MAX_EXPRESSION_STEPS)
            stop_evaluation(&e, JU_ERR_LIMIT, "the expression takes too many steps");
        else
            run_operation(&e);
    }
    *result = pop_operand(&e);
    return ju_reader_finish(&e.reader, error);
}
