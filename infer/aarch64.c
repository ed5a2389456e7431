/* AArch64 instructions. Their classes have fixed fields, so finding the registers that one writes
 * takes a few masks, where a disassembler would take many times as long as the whole analysis.
 * The classes and their names are those of the Arm architecture manual's index by encoding. */
#include "infer/instruction.h"

#include "jitunwind/emit.h"

#include <string.h>

static unsigned field(uint32_t word, unsigned low, unsigned count) {
    return word >> low & ((1U << count) - 1);
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned count) {
    return (int32_t)(word << (32 - low - count)) >> (32 - count);
}

static bool matches(uint32_t word, uint32_t mask, uint32_t bits) {
    return (word & mask) == bits;
}

/* The register in the five bits from `low`, where 31 is sp; where it is zero; and a vector. */
static uint8_t register_or_sp(uint32_t word, unsigned low) {
    return (uint8_t)field(word, low, 5);
}

static uint8_t general(uint32_t word, unsigned low) {
    return field(word, low, 5) == 31 ? NO_REGISTER : register_or_sp(word, low);
}

static uint8_t vector(uint32_t word, unsigned low) {
    unsigned from_eight = field(word, low, 5) - 8;
    return from_eight < 8 ? (uint8_t)(FIRST_VECTOR_REGISTER + from_eight) : NO_REGISTER;
}

static void clobber(instruction *result, unsigned reg) {
    result->writes |= REGISTER_BIT(reg);
}

static void set_sum(instruction *result, operation kind, uint8_t first, uint8_t base,
                    int32_t value) {
    result->operation = (uint8_t)kind;
    result->first = first;
    result->base = base;
    result->value = value;
    if (kind != OP_STORE && kind != OP_COMPARE)
        clobber(result, first);
}

static void decode_wide_move(uint32_t word, instruction *result) {
    unsigned shift = 16 * field(word, 21, 2), kind = field(word, 29, 2);
    int64_t value = (int64_t)((uint64_t)field(word, 5, 16) << shift);
    if (kind == 0)
        value = word >> 31 ? ~value : (uint32_t)~value;
    if (kind == 3 && shift < 32) {
        set_sum(result, OP_INSERT, general(word, 0), NO_REGISTER, (int32_t)field(word, 5, 16));
        result->step = (int32_t)shift;
    } else if (kind != 3 && value == (int32_t)value) {
        set_sum(result, OP_CONSTANT, general(word, 0), NO_REGISTER, (int32_t)value);
    } else {
        clobber(result, general(word, 0));
    }
}

/* `orr` with zero is how an assembler loads a run of ones, which a frame's size can be. */
static void decode_logical_immediate(uint32_t word, instruction *result) {
    uint8_t to = field(word, 29, 2) == 3 ? general(word, 0) : register_or_sp(word, 0);
    unsigned size = word >> 31 ? 64 : 32, ones = field(word, 10, 6) + 1;
    unsigned shift = (size - field(word, 16, 6)) % size;
    if (matches(word, 0x600003e0, 0x200003e0) && field(word, 22, 1) == word >> 31 &&
        ones + shift < 32)
        set_sum(result, OP_CONSTANT, to, NO_REGISTER, (int32_t)(((1U << ones) - 1) << shift));
    else
        clobber(result, to);
}

static void decode_immediate_arithmetic(uint32_t word, instruction *result) {
    uint8_t to = field(word, 29, 1) ? general(word, 0) : register_or_sp(word, 0);
    if (matches(word, 0x9f000000, 0x10000000)) { /* adr */
        set_sum(result, OP_ADD, general(word, 0), PC_REGISTER,
                signed_field(word, 5, 19) * 4 + (int32_t)field(word, 29, 2));
    } else if (matches(word, 0x9f800000, 0x91000000)) { /* add and sub, of 64 bits */
        int32_t value = (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));
        set_sum(result, OP_ADD, to, register_or_sp(word, 5), field(word, 30, 1) ? -value : value);
    } else if (matches(word, 0x1f000000, 0x11000000)) { /* the other sums, and smax and the like */
        clobber(result, field(word, 22, 2) == 3 ? general(word, 0) : to);
    } else if (matches(word, 0x1f800000, 0x12000000)) {
        decode_logical_immediate(word, result);
    } else if (matches(word, 0x1f800000, 0x12800000)) {
        decode_wide_move(word, result);
    } else {
        clobber(result, general(word, 0));
    }
}

static void decode_register_arithmetic(uint32_t word, instruction *result) {
    bool is_extended = matches(word, 0x1fe00000, 0x0b200000);
    uint8_t to = is_extended && !field(word, 29, 1) ? register_or_sp(word, 0) : general(word, 0);
    uint8_t base = is_extended ? register_or_sp(word, 5) : general(word, 5);
    if (matches(word, 0xffe0ffe0, 0xaa0003e0)) { /* mov */
        set_sum(result, OP_ADD, to, general(word, 16), 0);
    } else if (matches(word, 0x9fe06000, 0x8b206000) || matches(word, 0x9fe0e000, 0x8b000000)) {
        /* add and sub of a whole register, shifted left by less than 8 */
        int32_t factor = 1 << field(word, 10, 3);
        if (field(word, 29, 2) == 3 && to == NO_REGISTER && factor == 1)
            set_sum(result, OP_COMPARE, base, NO_REGISTER, 0);
        else
            set_sum(result, OP_ADD_REGISTER, to, base, field(word, 30, 1) ? -factor : factor);
        result->second = general(word, 16);
    } else if (matches(word, 0xffffebff, 0xdac103fe)) {
        /* pacia, pacib, autia and autib of x30 with sp */
        set_sum(result, field(word, 12, 1) ? OP_AUTHENTICATE : OP_SIGN, NO_REGISTER, NO_REGISTER,
                (int32_t)field(word, 10, 1));
    } else if (matches(word, 0xffe0fc00, 0x9ac01000)) { /* irg */
        clobber(result, register_or_sp(word, 0));
    } else if (!matches(word, 0x1fe00000, 0x1a400000) &&
               !(matches(word, 0x1fe00000, 0x1a000000) && field(word, 10, 6))) {
        /* All but conditional compares and the instructions that only set flags. */
        clobber(result, to);
    }
}

static void decode_hint(unsigned number, instruction *result) {
    if (number == 0) {
        result->operation = OP_NOP;
    } else if (number == 7) { /* xpaclri */
        result->operation = OP_STRIP_SIGNATURE;
    } else if (number >= 8 && number < 16) { /* pacia1716 and the like */
        clobber(result, 17);
    } else if (number >= 24 && number < 32) { /* paciasp, autiasp and the like */
        result->operation = number & 4 ? OP_AUTHENTICATE : OP_SIGN;
        result->value = number & 2 ? JU_KEY_B : JU_KEY_A;
    } else if (number >= 32 && number < 40) {
        result->operation = OP_BRANCH_TARGET;
    } else if (number == 40) { /* chkfeat */
        clobber(result, 16);
    }
}

static void decode_control(uint32_t word, instruction *result) {
    if (matches(word, 0x7c000000, 0x14000000)) {
        set_sum(result, word >> 31 ? OP_CALL : OP_JUMP, NO_REGISTER, PC_REGISTER,
                signed_field(word, 0, 26) * 4);
    } else if (matches(word, 0x7c000000, 0x34000000)) { /* cbz and tbz */
        set_sum(result, OP_BRANCH, NO_REGISTER, PC_REGISTER,
                signed_field(word, 5, field(word, 25, 1) ? 14 : 19) * 4);
    } else if (matches(word, 0xff000000, 0x54000000)) {
        unsigned code = field(word, 0, 4);
        set_sum(result, code >= 14 ? OP_JUMP : OP_BRANCH, NO_REGISTER, PC_REGISTER,
                signed_field(word, 5, 19) * 4);
        result->step = code == 0 ? IF_EQUAL : code == 1 ? IF_NOT_EQUAL : IF_OTHER;
    } else if (matches(word, 0xfedff000, 0xd61f0000)) {
        result->operation = field(word, 21, 1) ? OP_INDIRECT_CALL : OP_INDIRECT_JUMP;
    } else if (matches(word, 0xfffff000, 0xd65f0000)) {
        result->operation = OP_RETURN;
        result->authenticates = field(word, 11, 1);
        result->first = result->authenticates ? JU_A64_LR : register_or_sp(word, 5);
    } else if (matches(word, 0xffe0001f, 0xd4000001)) { /* svc */
        clobber(result, 0);
    } else if (matches(word, 0xff000000, 0xd4000000)) {
        result->operation = OP_TRAP;
    } else if (matches(word, 0xfffff01f, 0xd503201f)) {
        decode_hint(field(word, 5, 7), result);
    } else if (matches(word, 0xffe00000, 0xd5200000)) { /* mrs and sysl */
        clobber(result, general(word, 0));
    } else if (!matches(word, 0xffe00000, 0xd5000000)) {
        result->operation = OP_INVALID;
    }
}

static void set_access(uint32_t word, instruction *result, bool loads, unsigned width,
                       int32_t offset) {
    set_sum(result, loads ? OP_LOAD : OP_STORE,
            field(word, 26, 1) ? vector(word, 0) : general(word, 0), register_or_sp(word, 5),
            offset);
    result->width = (uint8_t)width;
}

/* `mode` is 1 to add the offset to the base after the access, and 3 to do so before. */
static void write_back(instruction *result, unsigned mode) {
    if (!(mode & 1))
        return;
    result->updated = result->base;
    result->step = result->value;
    clobber(result, result->base);
    if (mode == 1)
        result->value = 0;
}

static void decode_pair(uint32_t word, instruction *result) {
    bool is_vector = field(word, 26, 1), loads = field(word, 22, 1);
    unsigned size = word >> 30, width = 4U << (is_vector ? size : size >> 1);
    bool stores_tag = !is_vector && size == 1 && !loads;
    set_access(word, result, loads, stores_tag ? WORD : width,
               signed_field(word, 15, 7) * (stores_tag ? 16 : (int32_t)width));
    result->second = is_vector ? vector(word, 10) : general(word, 10);
    result->is_pair = true;
    if (loads)
        clobber(result, result->second);
    write_back(result, field(word, 23, 2));
    if (size == 3)
        result->operation = OP_INVALID;
}

static void decode_single(uint32_t word, instruction *result) {
    bool is_vector = field(word, 26, 1);
    unsigned size = word >> 30, kind = field(word, 22, 2), mode = field(word, 10, 2);
    unsigned width = is_vector && kind >= 2 ? 16 : 1U << size;
    bool loads = is_vector ? kind & 1 : kind != 0;
    bool prefetches = !is_vector && size == 3 && kind == 2;
    if (field(word, 24, 1) || !field(word, 21, 1)) {
        if (prefetches)
            return;
        bool is_scaled = field(word, 24, 1);
        set_access(word, result, loads, width,
                   is_scaled ? (int32_t)(field(word, 10, 12) * width) : signed_field(word, 12, 9));
        write_back(result, is_scaled ? 0 : mode);
    } else if (mode == 2) { /* indexed by a register */
        if (loads && !prefetches)
            clobber(result, is_vector ? vector(word, 0) : general(word, 0));
    } else { /* atomic operations, ldraa and ldrab */
        clobber(result, general(word, 0));
        if (mode == 3)
            clobber(result, register_or_sp(word, 5));
    }
}

static void decode_exclusive(uint32_t word, instruction *result) {
    bool is_ordered = field(word, 23, 1), loads = field(word, 22, 1), is_pair = field(word, 21, 1);
    if (is_pair && (is_ordered || !(word >> 31))) { /* cas and casp */
        clobber(result, general(word, 16));
        if (!is_ordered)
            clobber(result, general(word | 1 << 16, 16));
    } else if (loads) {
        clobber(result, general(word, 0));
        if (is_pair)
            clobber(result, general(word, 10));
    } else if (!is_ordered) {
        clobber(result, general(word, 16));
    }
}

/* ld1 to ld4 and st1 to st4. */
static void decode_structures(uint32_t word, instruction *result) {
    static const uint8_t whole_registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    bool is_one_lane = field(word, 24, 1);
    unsigned count = is_one_lane ? 2 * field(word, 13, 1) + field(word, 21, 1) + 1
                                 : whole_registers[field(word, 12, 4)];
    for (unsigned i = 0; i < count && field(word, 22, 1); i++)
        clobber(result, vector(word + i, 0));
    if (!field(word, 23, 1))
        return;
    uint8_t base = register_or_sp(word, 5);
    if (!is_one_lane && field(word, 16, 5) == 31)
        set_sum(result, OP_ADD, base, base, (int32_t)(count * 8 << field(word, 30, 1)));
    else
        clobber(result, base);
}

static void decode_memory_tags(uint32_t word, instruction *result) {
    uint8_t base = register_or_sp(word, 5);
    if (field(word, 10, 1))
        set_sum(result, OP_ADD, base, base, signed_field(word, 12, 9) * 16);
    else if (!field(word, 11, 1) && field(word, 22, 1))
        clobber(result, general(word, 0));
}

static void decode_memory(uint32_t word, instruction *result) {
    if (matches(word, 0x38000000, 0x38000000)) {
        decode_single(word, result);
    } else if (matches(word, 0x38000000, 0x28000000)) {
        decode_pair(word, result);
    } else if (matches(word, 0x3b000000, 0x18000000)) { /* a literal */
        unsigned size = word >> 30;
        if (size == 3)
            return;
        set_access(word, result, true, 4U << (field(word, 26, 1) ? size : size & 1),
                   signed_field(word, 5, 19) * 4);
        result->base = PC_REGISTER;
    } else if (matches(word, 0x3f000000, 0x08000000)) {
        decode_exclusive(word, result);
    } else if (matches(word, 0xbe000000, 0x0c000000)) {
        decode_structures(word, result);
    } else if (matches(word, 0xff200000, 0xd9200000)) {
        decode_memory_tags(word, result);
    } else if (matches(word, 0x3f200c00, 0x19000000)) { /* ldapur and stlur */
        set_access(word, result, field(word, 22, 2), 1U << (word >> 30), signed_field(word, 12, 9));
    } else if (matches(word, 0x3b200c00, 0x19000400)) { /* memory copy and set */
        clobber(result, general(word, 0));
        clobber(result, general(word, 5));
        if (field(word, 22, 2) != 3)
            clobber(result, general(word, 16));
    } else {
        result->operation = OP_INVALID;
    }
}

static void decode_floating_point(uint32_t word, instruction *result) {
    bool is_scalar = matches(word, 0x5f000000, 0x1e000000);
    bool converts = is_scalar && (!field(word, 21, 1) || !field(word, 10, 6));
    /* Of the conversions, scvtf, ucvtf and one direction of fmov write a vector. */
    bool to_general = converts && !(0x8c >> field(word, 16, 3) & 1);
    if (to_general || matches(word, 0xbfe0ec00, 0x0e002c00)) /* smov and umov */
        clobber(result, general(word, 0));
    else if (!is_scalar || converts || (field(word, 10, 4) != 8 && field(word, 10, 2) != 1))
        clobber(result, vector(word, 0)); /* all but fcmp and fccmp */
}

/* A predicate's number may be taken for that of a vector, which can only lose a saved register and
 * so have the code refused. */
static void decode_scalable(uint32_t word, instruction *result) {
    if (matches(word, 0xffa0f000, 0x04205000)) { /* addvl, addpl and the like */
        clobber(result, register_or_sp(word, 0));
    } else if (matches(word, 0xfffff000, 0x04bf5000) || /* rdvl */
               matches(word, 0xff20e000, 0x0420e000) || /* cnt, inc and dec by elements */
               matches(word, 0xff2ee000, 0x0520a000) || /* lasta and clasta */
               matches(word, 0xff38c000, 0x25208000) || /* cntp */
               matches(word, 0xff38f800, 0x25288800)) { /* incp and decp */
        clobber(result, general(word, 0));
    } else if (word >> 29 != 7 && !matches(word, 0xff000000, 0x24000000) &&
               !matches(word, 0xff200000, 0x25000000) && !matches(word, 0xff20c000, 0x25200000)) {
        /* All but stores, and the compares and loops that write a predicate. */
        bool loads_several =
            matches(word, 0xfe00e000, 0xa400c000) || matches(word, 0xfe10e000, 0xa400e000);
        for (unsigned i = 0; i <= (loads_several ? field(word, 21, 2) : 0); i++)
            clobber(result, vector(word + i, 0));
    }
}

static unsigned decode_aarch64(const uint8_t *bytes, size_t available, instruction *result) {
    uint32_t word;
    *result = plain_instruction(OP_INVALID, sizeof word);
    if (available < sizeof word)
        return sizeof word;
    memcpy(&word, bytes, sizeof word);
    result->operation = OP_OTHER;
    switch (field(word, 25, 4)) {
    case 0: /* udf, and the matrix extension */
        result->operation = word >> 16 == 0 ? OP_TRAP : OP_INVALID;
        break;
    case 1:
    case 3:
        result->operation = OP_INVALID;
        break;
    case 2:
        decode_scalable(word, result);
        break;
    case 8:
    case 9:
        decode_immediate_arithmetic(word, result);
        break;
    case 10:
    case 11:
        decode_control(word, result);
        break;
    case 5:
    case 13:
        decode_register_arithmetic(word, result);
        break;
    case 7:
    case 15:
        decode_floating_point(word, result);
        break;
    default:
        decode_memory(word, result);
    }
    return sizeof word;
}

const instruction_set ju_aarch64_instructions = {
    .arch = JU_ARCH_AARCH64,
    .decode = decode_aarch64,
    .alignment = 4,
    .register_count = MOST_REGISTERS,
    .sp = JU_A64_SP,
    .fp = JU_A64_FP,
    .return_column = JU_A64_LR,
    .result = JU_A64_X0,
    .result_is_argument = true,
    .first_preserved = 19,
    .preserved = (register_mask)0xfff << 19 | (register_mask)0xff << FIRST_VECTOR_REGISTER,
    .call_clobbers = (REGISTER_BIT(19) - 1) | REGISTER_BIT(JU_A64_LR),
};
