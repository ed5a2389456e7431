/* The unwind rules that follow from what is known of a frame. */
#ifndef JU_INFER_RULES_H
#define JU_INFER_RULES_H

#include "infer/frame.h"
#include "jitunwind/emit.h"

typedef enum rule_kind {
    RULE_LOST,
    RULE_IN_PLACE,
    RULE_IN_REGISTER, /* is `reg` plus `offset` */
    RULE_AT_CFA,      /* is stored at the CFA plus `offset` */
    RULE_AT_REGISTER  /* is stored at `reg` plus `offset` */
} rule_kind;

typedef struct rule {
    uint16_t kind;
    uint16_t reg;
    int32_t offset;
} rule;

typedef struct frame_rules {
    rule cfa;
    int32_t cfa_addend; /* added to what RULE_AT_REGISTER loads */
    bool is_signed;
    uint8_t signing_key;
    register_mask moved;            /* the registers that are not RULE_IN_PLACE */
    rule registers[MOST_REGISTERS]; /* only those in `moved` */
} frame_rules;

/* Works out the rules. Returns NO_REGISTER, or else what an unwinder needs and cannot find: sp for
 * the CFA, the return column, or a register whose slot is out of reach. */
unsigned ju_rules_of_frame(const instruction_set *cpu, const frame *in, frame_rules *result);

/* Whether two frames have the same rules, and whether they do apart from the CFA's. */
bool ju_same_rules(const instruction_set *cpu, const frame *a, const frame *b);
bool ju_same_saves(const instruction_set *cpu, const frame *a, const frame *b);

/* Tells the builder how the rules change at an offset. */
void ju_write_rules(ju_builder *builder, size_t at, const frame_rules *before,
                    const frame_rules *after);

#endif
