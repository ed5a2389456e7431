/* Each CPU as a constant record. All of them are compiled on every host. */
#ifndef JU_ARCH_CPU_H
#define JU_ARCH_CPU_H

#include "base/compiler.h"
#include "jitunwind/arch.h"

typedef struct ju_register_set {
    uint64_t bits[JU_MAX_REGISTERS / 64];
} ju_register_set;

/* The bits first..last of one word of a set. */
#define JU_BITS(first, last) ((UINT64_MAX >> (63 - (last) % 64)) & (UINT64_MAX << (first) % 64))
#define JU_BIT(reg) JU_BITS(reg, reg)

static inline bool ju_set_has(const ju_register_set *set, ju_reg reg) {
    return reg < JU_MAX_REGISTERS && (set->bits[reg / 64] >> reg % 64 & 1);
}

static inline bool ju_set_includes(const ju_register_set *set, const ju_register_set *part) {
    return !((part->bits[0] & ~set->bits[0]) | (part->bits[1] & ~set->bits[1]));
}

static inline void ju_set_add(ju_register_set *set, ju_reg reg) {
    set->bits[reg / 64] |= (uint64_t)1 << reg % 64;
}

static inline void ju_set_remove(ju_register_set *set, ju_reg reg) {
    set->bits[reg / 64] &= ~((uint64_t)1 << reg % 64);
}

/* Removes the lowest register of `*set` into `*reg`; false if there is none. */
static inline bool ju_set_take(ju_register_set *set, ju_reg *reg) {
    if (set->bits[0])
        *reg = ju_take_lowest_bit(&set->bits[0]);
    else if (set->bits[1])
        *reg = 64 + ju_take_lowest_bit(&set->bits[1]);
    else
        return false;
    return true;
}

/* Consecutive registers in Linux's ucontext_t. */
typedef struct ju_context_run {
    uint8_t first;
    uint8_t count;
    uint8_t stride;
    uint16_t offset;
    uint16_t pointer; /* if not 0, `offset` counts from the address stored at this offset */
} ju_context_run;

typedef enum ju_system_stub_kind {
    JU_STUB_SIGRETURN, /* the kernel's return from a signal handler */
    JU_STUB_EXIT,      /* where the first function of a thread or fibre returns to */
    JU_STUB_LEAF       /* a helper with nothing on the stack but its pushed return address */
} ju_system_stub_kind;

/* A place in the system's code that may have no CFI, and so is known by its bytes. */
typedef struct ju_system_stub {
    ju_system_stub_kind kind;
    uint8_t code[12];
    uint8_t size;
    uint8_t pc;      /* its offset in `code` */
    int16_t context; /* a signal's ucontext_t, from sp there */
} ju_system_stub;

enum { JU_LONGEST_PLT_STUB = 4 };

typedef struct ju_cpu {
    ju_arch arch;
    const char *name;
    uint16_t elf_machine;
    uint32_t elf_flags;
    uint8_t word_size;
    uint8_t sp;
    uint8_t fp;
    uint8_t return_column;
    uint8_t code_align;
    int8_t data_align;
    bool call_pushes_return_address;
    bool signs_return_addresses;
    bool first_register_is_zero;
    uint8_t vector_granules; /* the column that holds the vector length in 8-byte units, or 0 */
    uint8_t landing[2];      /* the registers that a catch or pad receives */
    uint16_t red_zone;       /* bytes below sp that belong to the running function */
    ju_register_set callee_saved; /* without sp and the return column */
    const char *register_names[JU_MAX_REGISTERS];

    /* The chain that code keeps if it is built with frame pointers. Each link is found in fp, or
     * through the word at sp if `is_back_chain`. The offsets count from there. */
    struct {
        bool is_back_chain;
        bool ends_frame; /* The caller's sp is `sp_at` exactly, rather than at least. */
        int8_t next_at;
        int8_t pc_at;
        int8_t sp_at;
    } frame_link;

    /* Callee-saved registers of 16 bytes. Their upper halves have columns that no CFI names. */
    struct {
        uint8_t first;
        uint8_t count;
        uint8_t first_high;
    } wide;

    /* A register that callers save at sp + `offset` though no rule says so, as ppc64le does with
     * its TOC pointer. Such a call is recognised by the instruction after it, which reloads the
     * register. */
    struct {
        uint32_t instruction; /* 0 if there is none */
        uint8_t reg;
        uint8_t offset;
    } reload;

    /* The instructions of a PLT stub, where linkers give it no rules. It leaves the frame as the
     * call did, unless it comes after `lazy_push`. */
    struct {
        uint8_t length; /* 0 if they do give it rules */
        uint32_t masks[JU_LONGEST_PLT_STUB];
        uint32_t opcodes[JU_LONGEST_PLT_STUB];
        uint32_t lazy_push;
    } plt;

    /* This list ends with a size of 0. Its first stub is the one that an SA_SIGINFO handler returns
     * to. */
    const ju_system_stub *system_stubs;
    uint16_t context_pc;
    /* A flag in a ucontext_t that makes the CPU trap after each instruction; 0 if it has none. */
    struct {
        uint16_t context_offset;
        uint16_t flag;
        uint8_t call_number; /* the registers of a system call, which a tracer must intercept */
        uint8_t call_arguments[4];
    } single_step;
    const ju_context_run *context_runs; /* ended by a count of 0 */
} ju_cpu;

extern JU_HIDDEN const ju_cpu ju_cpu_x86_64, ju_cpu_aarch64, ju_cpu_i386, ju_cpu_ppc64le,
    ju_cpu_riscv64;

/* Returns NULL for an unknown value. */
const ju_cpu *ju_cpu_of(ju_arch arch);

/* On CPUs whose calls push the return address, its DWARF column stands for the pc and for no
 * register. */
static inline bool ju_is_pc_column(const ju_cpu *cpu, ju_reg reg) {
    return reg == cpu->return_column && cpu->call_pushes_return_address;
}

/* Returns the registers that are callee-saved or have a name, without a column that stands for the
 * pc. */
ju_register_set ju_all_registers(const ju_cpu *cpu);

/* Where an integer register is in a ucontext_t. */
size_t ju_context_offset(const ju_cpu *cpu, ju_reg reg);

static inline uint64_t ju_word_mask(const ju_cpu *cpu) {
    return cpu->word_size == 8 ? UINT64_MAX : UINT32_MAX;
}

/* How many bytes of a register a column holds. A 32-bit CPU's wider ones follow its integer ones.
 */
static inline size_t ju_column_size(const ju_cpu *cpu, ju_reg reg) {
    return reg > cpu->return_column ? sizeof(uint64_t) : cpu->word_size;
}

/* The column of a register's upper half, or 0 if it is not one of cpu->wide. */
static inline ju_reg ju_high_half(const ju_cpu *cpu, ju_reg reg) {
    ju_reg index = reg - cpu->wide.first;
    return index < cpu->wide.count ? cpu->wide.first_high + index : 0;
}

/* Returns an address in the instruction that a pc stands for. For a return address that is the call
 * before it. */
static inline uint64_t ju_instruction_of(uint64_t pc, bool is_return) {
    return pc - is_return;
}

/* For register_names: prefix##0 to prefix##9, and so on for a tens digit. */
#define JU_TEN_NAMES(prefix)                                                                       \
    prefix "0", prefix "1", prefix "2", prefix "3", prefix "4", prefix "5", prefix "6",            \
        prefix "7", prefix "8", prefix "9"
#define JU_THIRTY_NAMES(prefix)                                                                    \
    JU_TEN_NAMES(prefix), JU_TEN_NAMES(prefix "1"), JU_TEN_NAMES(prefix "2")

#endif
