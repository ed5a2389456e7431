/* Reading .eh_frame, .eh_frame_hdr and DWARF expressions, for any CPU on any host.
 *
 * Nothing here allocates, reads outside the bytes given, or follows a pointer found in them.
 * Results point into those bytes. `error` may be NULL. Threads: any. Signals: safe. */
#ifndef JITUNWIND_DECODE_H
#define JITUNWIND_DECODE_H

#include "arch.h"

JU_BEGIN_DECLS

#define JU_MAX_CIE_SIZE 4096
#define JU_MAX_REMEMBERED_STATES 16
#define JU_MAX_EXPRESSION_STEPS 10000
#define JU_MAX_EXPRESSION_DEPTH 64

typedef struct ju_section {
    const void *bytes;
    size_t size;
    uint64_t address;   /* where the bytes were linked to be: the base of pc-relative values */
    uint64_t text_base; /* the base of DW_EH_PE_textrel values */
    uint64_t data_base; /* the base of DW_EH_PE_datarel values */
    ju_arch arch;
    uint32_t reserved[3];
} ju_section;

typedef struct ju_decode_error {
    ju_status status;
    size_t offset;      /* of the offending byte, from the start of the bytes given */
    const char *reason; /* a constant */
    uintptr_t reserved;
} ju_decode_error;

typedef struct ju_encoded_pointer {
    uint64_t value; /* 0 when absent */
    bool indirect;  /* `value` is the address of a word that holds the pointer */
} ju_encoded_pointer;

/* A run of bytes within a section. */
typedef struct ju_extent {
    size_t offset;
    size_t size;
} ju_extent;

typedef struct ju_cie {
    ju_extent record;
    ju_extent program;
    uint64_t code_align;
    int64_t data_align;
    ju_encoded_pointer personality;
    ju_reg return_column;
    uint8_t version;
    uint8_t address_size;
    uint8_t fde_encoding;
    uint8_t lsda_encoding;
    bool has_augmentation_data; /* z */
    bool signal_frame;          /* S */
    bool key_b;                 /* B: return addresses are signed with AArch64's key B */
    bool tagged_stack;          /* G: the frame uses AArch64 memory tagging */
    uint32_t reserved[3];
} ju_cie;

/* The whole program of an FDE is `cie.program` followed by `program`. */
typedef struct ju_fde {
    ju_section section;
    ju_cie cie;
    ju_extent record;
    ju_extent program;
    uint64_t start;
    uint64_t size;
    ju_encoded_pointer lsda;
    uint64_t reserved[2];
} ju_fde;

/* Decodes the FDE at `offset`, with its CIE. */
JU_API ju_status ju_decode_fde(const ju_section *eh_frame, size_t offset, ju_fde *fde,
                               ju_decode_error *error);

/* Decodes the first FDE at or after `*offset`, which starts at 0, and moves `*offset` past it.
 * JU_END at a terminator or at the end of the bytes. */
JU_API ju_status ju_next_fde(const ju_section *eh_frame, size_t *offset, ju_fde *fde,
                             ju_decode_error *error);

typedef struct ju_eh_frame_hdr {
    ju_section section;
    uint64_t eh_frame_address;
    size_t count; /* 0 when the linker wrote no search table */
    size_t table_offset;
    uint8_t table_encoding;
    uint8_t reserved[15];
} ju_eh_frame_hdr;

/* Decodes the header, and checks that its search table fits. */
JU_API ju_status ju_decode_eh_frame_hdr(const ju_section *section, ju_eh_frame_hdr *hdr,
                                        ju_decode_error *error);

/* The address of the last FDE that starts at or before `pc`, or JU_NOT_FOUND. The table holds no
 * sizes: check the FDE's. */
JU_API ju_status ju_search_eh_frame_hdr(const ju_eh_frame_hdr *hdr, uint64_t pc,
                                        uint64_t *fde_address);

/* How to recover the caller's value of a register. The operand is in ju_row.operand. */
typedef enum ju_rule_kind {
    JU_RULE_UNSPECIFIED = 0, /* the ABI decides */
    JU_RULE_UNDEFINED,
    JU_RULE_SAME_VALUE,
    JU_RULE_OFFSET,        /* saved at CFA + operand */
    JU_RULE_VAL_OFFSET,    /* is CFA + operand */
    JU_RULE_REGISTER,      /* is in register `operand` */
    JU_RULE_EXPRESSION,    /* saved where the expression says; see ju_row_expression */
    JU_RULE_VAL_EXPRESSION /* is what the expression gives */
} ju_rule_kind;

/* The rules for the pcs in [start, end). Rules for registers from JU_MAX_REGISTERS up are dropped.
 */
typedef struct ju_row {
    uint64_t start;
    uint64_t end;
    uint64_t args_size;
    int64_t cfa_offset;
    ju_reg cfa_register;
    int32_t cfa_operand;
    /* JU_RULE_REGISTER: cfa_register + cfa_offset. JU_RULE_VAL_EXPRESSION: see cfa_operand. */
    uint8_t cfa_kind;
    bool return_address_signed;
    uint8_t reserved[14];
    uint64_t specified[JU_MAX_REGISTERS / 64]; /* a bit for each register that has a rule */
    uint8_t kind[JU_MAX_REGISTERS];            /* ju_rule_kind */
    int32_t operand[JU_MAX_REGISTERS];         /* meaningful only for kinds that have one */
} ju_row;

/* The rules in force at `pc`. JU_NOT_FOUND if the FDE does not cover `pc`. */
JU_API ju_status ju_row_at(const ju_fde *fde, uint64_t pc, ju_row *row, ju_decode_error *error);

/* Calls `visit` for each non-empty row in order, until it returns false. Uses 14 KiB of stack. */
JU_API ju_status ju_each_row(const ju_fde *fde, bool (*visit)(void *context, const ju_row *row),
                             void *context, ju_decode_error *error);

/* The expression that the operand of one of `fde`'s rows stands for. */
JU_API ju_section ju_row_expression(const ju_fde *fde, int32_t operand);

/* What an expression may ask. A status other than JU_OK ends the evaluation with it. */
typedef struct ju_expression_inputs {
    ju_status (*read_register)(void *context, ju_reg reg, uint64_t *value);
    ju_status (*read_memory)(void *context, uint64_t address, size_t size, uint64_t *value);
    void *context;
    const uint64_t *cfa; /* if not NULL, on the stack at the start, as for a register's rule */
    uintptr_t reserved[2];
} ju_expression_inputs;

/* Runs a DWARF expression, and gives the value on top of its stack. */
JU_API ju_status ju_evaluate(const ju_section *expression, const ju_expression_inputs *inputs,
                             uint64_t *result, ju_decode_error *error);

JU_END_DECLS
#endif
