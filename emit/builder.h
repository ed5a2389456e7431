/* The builder's state, shared by the files of emit/ and read by those that register it. */
#ifndef JU_EMIT_BUILDER_H
#define JU_EMIT_BUILDER_H

#include "base/error.h"
#include "emit/frame.h"
#include "emit/source.h"
#include "jitunwind/emit.h"

/* The part of the rules at the current offset that is needed to choose the next ones. */
typedef struct ju_frame_state {
    ju_reg cfa_register; /* JU_MAX_REGISTERS while the CFA is an expression */
    bool return_address_signed;
    int64_t cfa_offset;
    int64_t depth;        /* CFA - sp, unless sp has been realigned: see realign.h */
    uint32_t realignment; /* 0, or a position in builder->realignments, counting from 1 */
    ju_register_set saved;
    int32_t saved_at[JU_MAX_REGISTERS]; /* from the CFA, for the registers in `saved` */
} ju_frame_state;

/* The part of a past state that the encoded rules do not show, for fragments that start like it. */
typedef struct ju_depth_mark {
    uint32_t end; /* the state held up to this offset; first, for ju_first_ending_after */
    uint32_t realignment;
    int64_t depth;
} ju_depth_mark;

typedef struct ju_fragment {
    uint32_t offset;
    uint32_t last_rule; /* the offset of its last rule */
    ju_extent program;
    uint32_t first_row; /* in builder->rows; see row_index.h */
    uint32_t row_count; /* 0 until one of its rows is wanted */
    bool is_funclet;
    bool is_called; /* it is a funclet's first fragment */
    bool is_placed;
    uint64_t code; /* ju_builder_finish sets this and `size` for every fragment */
    uint64_t size;
} ju_fragment;

typedef struct ju_hole {
    ju_clause_id clause;
    uint32_t start;
    uint32_t end;
} ju_hole;

/* The lists of a function, each a ju_writer of the type named. */
typedef enum ju_list {
    JU_LIST_CLAUSES, /* ju_clause */
    JU_LIST_HOLES,   /* ju_hole; sorted by clause and start once finished */
    JU_LIST_VALUES,  /* ju_value_location */
    JU_LIST_COUNT
} ju_list;

struct ju_builder {
    const ju_cpu *cpu;
    const struct ju_runtime *runtime;
    ju_writer program;      /* the CIE's program, then each fragment's */
    ju_writer fragments;    /* ju_fragment; there is always one */
    ju_writer depths;       /* ju_depth_mark */
    ju_writer realignments; /* private to realign.c */
    ju_writer rows;         /* these two are private to row_index.c */
    ju_writer row_rules;
    ju_writer lists[JU_LIST_COUNT];
    ju_described_source source;
    ju_fde frame; /* what all fragments share; see ju_builder_frame */

    struct ju_function_traits {
        ju_status status;
        uint32_t location;
        unsigned remembered_count;
        ju_function_kind kind;
        ju_function_id parent;
        void *user_data;
        bool has_lists;
        bool has_source;
        bool has_no_rules;
        bool has_own_personality;
        bool has_signing_key;
        bool pushes_transitions;
    } function;

    ju_frame_state state;
    ju_frame_state remembered[JU_MAX_REMEMBERED_STATES];
    char message[JU_MESSAGE_SIZE];
};

static inline bool ju_builder_ok(const ju_builder *builder) {
    return JU_LIKELY(builder && builder->function.status == JU_OK);
}

static inline size_t ju_fragment_count(const ju_builder *builder) {
    return JU_ITEM_COUNT(builder->fragments, ju_fragment);
}

static inline ju_fragment *ju_fragment_at(const ju_builder *builder, size_t number) {
    return &JU_ITEMS(builder->fragments, ju_fragment)[number];
}

static inline ju_fragment *ju_last_fragment(const ju_builder *builder) {
    return ju_fragment_at(builder, ju_fragment_count(builder) - 1);
}

/* The last fragment that begins at or before `offset`. */
ju_fragment *ju_fragment_holding(const ju_builder *builder, uint64_t offset);

/* Searches items that each begin with the uint32_t offset where they end, in ascending order. The
 * last one must end after `offset`. */
const void *ju_first_ending_after(const void *items, size_t count, size_t item_size, size_t offset);

/* Keeps the failure that ju_fail has just described, if it is the first. Returns false. */
JU_COLD bool ju_builder_refuse(ju_builder *builder, ju_status status);
#define JU_REFUSE(builder, status, ...) ju_builder_refuse(builder, ju_fail(status, __VA_ARGS__))

static inline bool ju_check_register(ju_builder *builder, ju_reg reg) {
    return JU_LIKELY(reg < JU_MAX_REGISTERS && builder->cpu->register_names[reg]) ||
           JU_REFUSE(builder, JU_ERR_ARGUMENT, "unknown register %u on %s", reg,
                     builder->cpu->name);
}

static inline bool ju_check_offset(ju_builder *builder, size_t offset) {
    return JU_LIKELY(offset == (uint32_t)offset) ||
           JU_REFUSE(builder, JU_ERR_LIMIT, "offset %zu is above JU_MAX_OFFSET", offset);
}

/* Makes the state that of a function's entry. */
void ju_enter_function(ju_builder *builder);

/* Ends the last fragment's program. False, with the builder's error set, if the function's rules
 * have grown too large. */
bool ju_close_fragment(ju_builder *builder);

/* Takes the rules, personality and LSDA of a decoded FDE, in place of any rules so far. No more
 * rules or fragments may follow. */
void ju_builder_load_fde(ju_builder *builder, const ju_fde *fde);

/* Checks the description against the code's size and locates every fragment. Sets the thread's
 * message on failure. */
ju_status ju_builder_finish(ju_builder *builder, uint64_t code, uint64_t size);

/* One fragment's rules, ready for ju_put_cie and ju_put_fde. Valid until the builder's next call.
 */
ju_fde *ju_builder_frame(ju_builder *builder, const ju_fragment *fragment);

#endif
