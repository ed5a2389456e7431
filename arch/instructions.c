/* Recognises calls on every CPU, and simple x86 prologues and epilogues, from their bytes. */
#include "arch/instructions.h"

#include <string.h>

static uint32_t word_from(const uint8_t *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static uint64_t sign_extend(uint32_t value, unsigned bits) {
    uint64_t sign = (uint64_t)1 << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

enum { X86_CALL = 0xe8, X86_GROUP_5 = 0xff, X86_CALL_BY_SLOT = 0x15, X86_JUMP_BY_SLOT = 0x25 };

/* The length of `call r/m` from its opcode on, or 0 if the ModRM byte is another instruction's. */
static unsigned indirect_call_length(uint8_t modrm, uint8_t sib) {
    unsigned mod = modrm >> 6;
    bool has_sib = mod != 3 && (modrm & 7) == 4;
    bool is_absolute = mod == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    if ((modrm >> 3 & 7) != 2)
        return 0;
    return 2 + has_sib + (mod == 1 ? 1 : mod == 2 || is_absolute ? 4 : 0);
}

static uint64_t x86_slot(const ju_cpu *cpu, uint32_t operand, uint64_t next) {
    return cpu->word_size == 8 ? next + sign_extend(operand, 32) : operand;
}

static bool ends_in_x86_call(const ju_cpu *cpu, const uint8_t *end, uint64_t pc, ju_branch *call) {
    if (end[-5] == X86_CALL) {
        call->target = (pc + sign_extend(word_from(end - 4), 32)) & ju_word_mask(cpu);
        return true;
    }
    if (end[-6] == X86_GROUP_5 && end[-5] == X86_CALL_BY_SLOT)
        call->target_slot = x86_slot(cpu, word_from(end - 4), pc);
    for (unsigned length = 2; length < JU_LONGEST_CALL; length++) {
        const uint8_t *opcode = end - length;
        if (*opcode == X86_GROUP_5 &&
            indirect_call_length(opcode[1], length > 2 ? opcode[2] : 0) == length)
            return true;
    }
    return false;
}

static uint64_t riscv_jump_offset(uint32_t jal) {
    return sign_extend(
        (jal >> 31) << 20 | (jal >> 21 & 0x3ff) << 1 | (jal >> 20 & 1) << 11 | (jal & 0xff000), 21);
}

bool ju_ends_in_call(const ju_cpu *cpu, const uint8_t bytes[JU_LONGEST_CALL], uint64_t pc,
                     ju_branch *call) {
    uint32_t last = word_from(bytes + JU_LONGEST_CALL - 4);
    *call = (ju_branch){0};
    if (cpu->call_pushes_return_address)
        return ends_in_x86_call(cpu, bytes + JU_LONGEST_CALL, pc, call);
    if (pc % (cpu == &ju_cpu_riscv64 ? 2 : 4))
        return false;
    if (cpu == &ju_cpu_aarch64) { /* bl; blr; and blr with authentication */
        if ((last & 0xfc000000) == 0x94000000)
            call->target = pc - 4 + sign_extend(last << 2, 28);
        return call->target || (last & 0xfffffc1f) == 0xd63f0000 ||
               (last & 0xfefff800) == 0xd63f0800;
    }
    if (cpu == &ju_cpu_ppc64le) { /* bl; bctrl; blrl */
        if ((last & 0xfc000003) == 0x48000001)
            call->target = pc - 4 + sign_extend(last & ~3U, 26);
        return call->target || last == 0x4e800421 || last == 0x4e800021;
    }
    if ((last & 0xfff) == 0x0ef) /* jal ra; jalr ra; c.jalr */
        call->target = pc - 4 + riscv_jump_offset(last);
    return call->target || (last & 0x7fff) == 0x00e7 ||
           ((last >> 16 & 0xf07f) == 0x9002 && last >> 16 != 0x9002);
}

typedef enum x86_effect {
    X86_UNKNOWN,
    X86_END_BRANCH,
    X86_PUSH,
    X86_POP,
    X86_GROW,
    X86_SHRINK,
    X86_SET_FP,
    X86_COPY_REGISTER,
    X86_RETURN,
    X86_STUB_JUMP
} x86_effect;

typedef struct x86_instruction {
    x86_effect effect;
    unsigned length;
    uint32_t amount; /* by which it moves sp */
    bool names_fp;
} x86_instruction;

enum { LONGEST_KNOWN_X86 = 8 };

static x86_instruction read_x86(const ju_cpu *cpu, const uint8_t *code) {
    enum { SP = 4, FP = 5, END_BRANCH_64 = 0xfa1e0ff3U >> 8 };
    /* endbr32 differs from endbr64 only in the lowest bit of its last byte. */
    if (code[0] == 0xf3 && (word_from(code) >> 8 | 0x10000) == (END_BRANCH_64 | 0x10000))
        return (x86_instruction){X86_END_BRANCH, 4, 0, false};
    bool has_prefix = code[0] == 0xf2 || code[0] == 0xf3; /* bnd or rep */
    uint8_t rex = cpu->word_size == 8 && (code[0] & 0xf0) == 0x40 ? code[0] : 0;
    unsigned at = has_prefix || rex;
    uint8_t opcode = code[at];
    uint8_t modrm = code[at + 1];
    if (opcode == 0xc3)
        return (x86_instruction){X86_RETURN, at + 1, 0, false};
    if (opcode == X86_GROUP_5 && modrm == X86_JUMP_BY_SLOT)
        return (x86_instruction){X86_STUB_JUMP, at + 6, 0, false};
    if (has_prefix)
        return (x86_instruction){0};
    /* On i386, a prologue finds the GOT by calling a thunk that sets ebx, and adding to that. */
    if (cpu->word_size == 4 && opcode == X86_CALL && code[5] == 0x81 && code[6] == 0xc3)
        return (x86_instruction){X86_COPY_REGISTER, 11, 0, false};
    if ((opcode & 0xf0) == 0x50)
        return (x86_instruction){opcode & 8 ? X86_POP : X86_PUSH, at + 1, cpu->word_size,
                                 (opcode & 7) == FP && !(rex & 1)};
    bool is_whole_word = rex == (cpu->word_size == 8 ? 0x48 : 0);
    if (is_whole_word && (opcode == 0x83 || opcode == 0x81) && (modrm == 0xec || modrm == 0xc4)) {
        uint32_t amount =
            opcode == 0x83 ? (uint32_t)sign_extend(code[at + 2], 8) : word_from(code + at + 2);
        bool grows = (modrm == 0xec) == ((int32_t)amount > 0);
        return (x86_instruction){grows ? X86_GROW : X86_SHRINK, at + (opcode == 0x83 ? 3 : 6),
                                 (int32_t)amount > 0 ? amount : -amount, false};
    }
    if ((opcode != 0x89 && opcode != 0x8b && opcode != 0x31) || modrm < 0xc0)
        return (x86_instruction){0};
    unsigned reg = (modrm >> 3 & 7) | (rex & 4) << 1;
    unsigned other = (modrm & 7) | (rex & 1) << 3;
    unsigned target = opcode == 0x8b ? reg : other;
    bool sets_fp = target == FP && (opcode == 0x8b ? other : reg) == SP;
    return (x86_instruction){target == SP ? X86_UNKNOWN
                             : sets_fp    ? X86_SET_FP
                                          : X86_COPY_REGISTER,
                             at + 2, 0, false};
}

uint64_t ju_slot_of_stub(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE], uint64_t address) {
    unsigned at = read_x86(cpu, code).effect == X86_END_BRANCH ? 4 : 0;
    x86_instruction jump = read_x86(cpu, code + at);
    at += jump.length;
    return jump.effect == X86_STUB_JUMP ? x86_slot(cpu, word_from(code + at - 4), address + at) : 0;
}

bool ju_depth_from_next_code(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE],
                             ju_frame_depth *depth) {
    x86_instruction next = read_x86(cpu, code);
    *depth = (ju_frame_depth){0};
    if (next.effect == X86_END_BRANCH ||
        (next.effect == X86_PUSH && next.names_fp && read_x86(cpu, code + 1).effect == X86_SET_FP))
        return true;
    if (next.effect == X86_SET_FP) {
        depth->return_at = cpu->word_size;
        return true;
    }
    bool pops_fp = false;
    for (unsigned at = 0; at <= JU_CODE_SAMPLE - LONGEST_KNOWN_X86; at += next.length) {
        next = read_x86(cpu, code + at);
        if (!pops_fp)
            depth->fp_at = depth->return_at;
        pops_fp |= next.names_fp;
        if (next.effect != X86_POP && next.effect != X86_SHRINK && next.effect != X86_COPY_REGISTER)
            return next.effect == X86_RETURN || next.effect == X86_STUB_JUMP;
        depth->return_at += next.amount;
    }
    return false;
}

bool ju_depth_from_prologue(const ju_cpu *cpu, const uint8_t code[JU_CODE_SAMPLE],
                            uint64_t distance, ju_frame_depth *depth) {
    uint32_t pushed = 0;
    uint32_t fp_below_return = 0;
    for (unsigned at = 0; at < distance && at <= JU_CODE_SAMPLE - LONGEST_KNOWN_X86;) {
        x86_instruction next = read_x86(cpu, code + at);
        if (next.effect == X86_SET_FP)
            return false;
        if (next.effect != X86_PUSH && next.effect != X86_GROW && next.effect != X86_END_BRANCH &&
            next.effect != X86_COPY_REGISTER)
            break;
        pushed += next.amount;
        if (next.names_fp && !fp_below_return)
            fp_below_return = pushed;
        at += next.length;
    }
    *depth = (ju_frame_depth){pushed, pushed - fp_below_return};
    return true;
}
