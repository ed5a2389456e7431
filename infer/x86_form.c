/* What x86-64 instructions do to the frame, from Zydis's description of their operands. */
#include "infer/x86_form.h"

#include <Zydis/Zydis.h>

typedef struct decoded {
    ZydisDecodedInstruction head;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} decoded;

/* The general register of which `reg` is the whole or a part. */
static unsigned enclosing_register(ZydisRegister reg) {
    static const uint8_t first_eight[] = {JU_X64_RAX, JU_X64_RCX, JU_X64_RDX, JU_X64_RBX,
                                          JU_X64_RSP, JU_X64_RBP, JU_X64_RSI, JU_X64_RDI};
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
        return NO_REGISTER;
    unsigned number = reg - ZYDIS_REGISTER_RAX;
    return number < sizeof first_eight ? first_eight[number] : number;
}

static unsigned whole_register(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64
               ? enclosing_register(operand->reg.value)
               : NO_REGISTER;
}

static void use_number(x86_form *result, unsigned offset, unsigned bits, int factor) {
    result->code.value = 0;
    result->number_at = (uint8_t)offset;
    result->number_shift = (uint8_t)(bits ? 32 - bits : 0);
    result->number_factor = (int8_t)(bits ? factor : 0);
}

static void use_immediate(x86_form *result, const decoded *in, int factor) {
    use_number(result, in->head.raw.imm[0].offset, in->head.raw.imm[0].size, factor);
}

/* Takes an address that is a register plus a displacement. Returns false for any other operand. */
static bool use_address(x86_form *result, const decoded *in, const ZydisDecodedOperand *operand) {
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE ||
        operand->mem.base == ZYDIS_REGISTER_NONE || in->head.address_width != 64 ||
        operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ||
        operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return false;
    /* EVEX scales a short displacement. Such instructions save no register of the caller's. */
    if (in->head.encoding >= ZYDIS_INSTRUCTION_ENCODING_EVEX && in->head.raw.disp.size == 8)
        return false;
    bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
    result->code.base = is_relative ? PC_REGISTER : enclosing_register(operand->mem.base);
    use_number(result, in->head.raw.disp.offset, in->head.raw.disp.size, 1);
    result->code.value = is_relative ? in->head.length : 0;
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM)
        result->code.width = operand->size < 512 ? operand->size / 8U : 64;
    return true;
}

/* Describes an instruction by the registers and the memory that it overwrites. */
static x86_form general_form(const decoded *in) {
    x86_form result = {.code = plain_instruction(OP_OTHER, in->head.length)};
    for (size_t i = 0; i < in->head.operand_count; i++) {
        const ZydisDecodedOperand *operand = &in->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                result.code.writes |=
                    (uint16_t)REGISTER_BIT(enclosing_register(operand->reg.value));
        } else if (use_address(&result, in, operand)) {
            /* Arithmetic on a saved value, as in the fence `lock or [rsp], 0`, leaves it saved. */
            if (operand->actions == ZYDIS_OPERAND_ACTION_WRITE ||
                in->head.mnemonic == ZYDIS_MNEMONIC_XCHG)
                result.code.operation = OP_STORE;
        }
    }
    return result;
}

static void set_operation(x86_form *result, operation kind, unsigned first) {
    result->code.operation = kind;
    result->code.first = first;
    result->code.writes =
        kind == OP_STORE || kind == OP_COMPARE ? 0 : (uint16_t)REGISTER_BIT(first);
}

static void describe_move(x86_form *result, const decoded *in) {
    const ZydisDecodedOperand *to = &in->operands[0], *from = &in->operands[1];
    if (result->code.operation == OP_STORE) {
        result->code.first = whole_register(from);
    } else if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->size < 32) {
        return;
    } else if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && in->head.raw.imm[0].size == 32) {
        set_operation(result, OP_CONSTANT, enclosing_register(to->reg.value));
        use_immediate(result, in, 1);
    } else if (to->size == 64 && result->code.width) {
        set_operation(result, OP_LOAD, whole_register(to));
    } else if (whole_register(from) != NO_REGISTER) {
        set_operation(result, OP_ADD, whole_register(to));
        result->code.base = whole_register(from);
    }
}

static void describe_addition(x86_form *result, const decoded *in, bool subtracts) {
    unsigned to = whole_register(&in->operands[0]), from = whole_register(&in->operands[1]);
    if (to == NO_REGISTER || in->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY)
        return;
    set_operation(result, from == NO_REGISTER ? OP_ADD : OP_ADD_REGISTER, to);
    result->code.base = to;
    result->code.second = from;
    use_immediate(result, in, subtracts ? -1 : 1);
    if (from != NO_REGISTER)
        result->code.value = subtracts ? -1 : 1;
}

static void describe_stack_access(x86_form *result, const decoded *in, operation kind,
                                  unsigned base, unsigned reg) {
    if (in->head.operand_width != 64 || (kind == OP_LOAD && reg == JU_X64_RSP))
        return;
    set_operation(result, kind, reg);
    result->code.base = base;
    result->code.width = WORD;
    result->code.updated = JU_X64_RSP;
    result->code.writes |= REGISTER_BIT(JU_X64_RSP);
    result->number_factor = 0;
    result->code.step = kind == OP_STORE ? -WORD : WORD;
    result->code.value = kind == OP_STORE ? -WORD : 0;
}

static void describe_transfer(x86_form *result, const decoded *in, operation direct,
                              operation indirect) {
    bool is_direct = in->head.raw.imm[0].is_relative;
    result->code.operation = is_direct ? direct : indirect;
    result->code.writes &= (uint16_t)~REGISTER_BIT(JU_X64_RSP);
    if (is_direct) {
        result->code.base = PC_REGISTER;
        use_immediate(result, in, 1);
        result->code.value = in->head.length;
    }
}

static bool is_unusual(const decoded *in) {
    ZydisInstructionCategory category = in->head.meta.category;
    return category == ZYDIS_CATEGORY_IO || category == ZYDIS_CATEGORY_IOSTRINGOP ||
           (in->head.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
           (in->head.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && in->head.opcode == 0 &&
            in->head.raw.modrm.mod == 0 && in->head.raw.modrm.reg == 0);
}

static x86_form form_of(const decoded *in) {
    x86_form result = general_form(in);
    unsigned first = in->head.operand_count_visible ? whole_register(in->operands) : NO_REGISTER;
    if (in->head.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) {
        result.code.operation = OP_INVALID;
        return result;
    }
    switch (in->head.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        describe_move(&result, in);
        break;
    case ZYDIS_MNEMONIC_LEA:
        if (first != NO_REGISTER)
            set_operation(&result, OP_ADD, first);
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        describe_addition(&result, in, in->head.mnemonic == ZYDIS_MNEMONIC_SUB);
        break;
    case ZYDIS_MNEMONIC_CMP:
        set_operation(&result, OP_COMPARE, first);
        result.code.second = whole_register(&in->operands[1]);
        break;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        describe_stack_access(&result, in, OP_STORE, JU_X64_RSP, first);
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        describe_stack_access(&result, in, OP_LOAD, JU_X64_RSP, first);
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        describe_stack_access(&result, in, OP_LOAD, JU_X64_RBP, JU_X64_RBP);
        break;
    case ZYDIS_MNEMONIC_CALL:
        describe_transfer(&result, in, OP_CALL, OP_INDIRECT_CALL);
        break;
    case ZYDIS_MNEMONIC_JMP:
        describe_transfer(&result, in, OP_JUMP, OP_INDIRECT_JUMP);
        break;
    case ZYDIS_MNEMONIC_RET:
        set_operation(&result, OP_RETURN, NO_REGISTER);
        result.code.step = (uint16_t)in->head.raw.imm[0].value.u;
        break;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        set_operation(&result, OP_TRAP, NO_REGISTER);
        break;
    case ZYDIS_MNEMONIC_NOP:
        set_operation(&result, OP_NOP, NO_REGISTER);
        result.code.base = NO_REGISTER;
        break;
    case ZYDIS_MNEMONIC_ENDBR64:
        result.code.operation = OP_BRANCH_TARGET;
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
        result.code.writes |= REGISTER_BIT(JU_X64_RAX);
        break;
    default:
        if (in->head.raw.imm[0].is_relative) {
            describe_transfer(&result, in, OP_BRANCH, OP_BRANCH);
            result.code.step = in->head.mnemonic == ZYDIS_MNEMONIC_JZ    ? IF_EQUAL
                               : in->head.mnemonic == ZYDIS_MNEMONIC_JNZ ? IF_NOT_EQUAL
                                                                         : IF_OTHER;
        } else if (is_unusual(in)) {
            result.code.operation = OP_UNUSUAL;
        }
    }
    return result;
}

bool ju_decode_x86_form(const uint8_t *bytes, size_t available, x86_form *result) {
    ZydisDecoder decoder;
    decoded in;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, available, &in.head, in.operands)))
        return false;
    *result = form_of(&in);
    /* 3DNow! has its opcode after the displacement, and a return's immediate is in `step`. */
    bool needs_every_byte = in.head.encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
                            in.head.mnemonic == ZYDIS_MNEMONIC_RET;
    result->key_length = needs_every_byte          ? in.head.length
                         : in.head.raw.disp.size   ? in.head.raw.disp.offset
                         : in.head.raw.imm[0].size ? in.head.raw.imm[0].offset
                                                   : in.head.length;
    return true;
}
