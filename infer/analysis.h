/* The state of one analysis, which goes in four stages:
 *
 *   listing.c    decodes the bytes in order, and notes what their instructions refer to
 *   flow.c       follows the frame along every path from the entries that entries.c gives it
 *   unreached.c  finds the frames of code that no path leads to, by trying the likely ones
 *   infer.c      writes the rules of each instruction to the builder
 *
 * Frames, nodes and functions go by their positions in lists, where 0 means none. */
#ifndef JU_INFER_ANALYSIS_H
#define JU_INFER_ANALYSIS_H

#include "infer/frame.h"
#include "jitunwind/infer.h"

/* A growing array. */
typedef struct list {
    void *items;
    uint32_t count;
    uint32_t capacity;
    bool has_own_memory; /* or else it is still in the analysis's first block */
} list;

/* What is known of a byte. */
enum {
    MARK_TARGET = 1,         /* paths may join here */
    MARK_CALLED = 2,         /* by a direct call */
    MARK_ADDRESS_TAKEN = 4,  /* by an instruction or a table */
    MARK_ACCESSED = 8,       /* read or written by an instruction */
    MARK_DECLARED_DATA = 16, /* by the caller */
    MARK_DOUBTED = 32,       /* a call here led to a contradiction, so it may not return */
    MARK_NO_RETURN = 64,     /* a call here does not return */
    MARK_ENTRY = 128         /* given by the caller */
};

/* What the flow has found out about an instruction. */
typedef struct node_flow {
    uint32_t rules;   /* a frame that has its rules; 0 until it is reached */
    uint32_t arrival; /* at the start of a block: what is true on every path to it */
    /* At the start of a block, the last call on the first path to it; elsewhere, that start. */
    uint32_t origin;
    uint32_t trial; /* the one that first reached it */

} node_flow;

typedef struct node {
    instruction code;
    node_flow flow;
    uint32_t offset;
    uint32_t function : 31; /* that starts here */
    uint32_t is_queued : 1;
} node;

/* What shows whether the frames that were found for a function's exception handlers are sure. */
typedef struct handler_signs {
    uint32_t offset;       /* of what seems to be a handler, or 0 */
    bool saves_late;       /* one does so after a call, which may or may not be its own */
    register_mask unsaved; /* at a call that is in one, or that one may follow */
} handler_signs;

typedef struct function {
    /* What calls of it do beyond the ABI. These outlast a fresh start. */
    register_mask clobbers;
    int32_t pops;
    bool has_returned;
    bool has_callers;
    bool is_subroutine;     /* called from within the code, so its convention may be its own */
    bool has_switch;        /* or some other jump to a computed address */
    bool has_framed_switch; /* one that is made within a frame */
    handler_signs handlers;
    uint32_t last_offset;    /* that its paths reach */
    uint32_t last_tail_call; /* the highest target of a jump without a frame */
    uint32_t first_candidate;
} function;

/* A frame that unreached code may be entered with, because control leaves its function in it. */
typedef struct candidate {
    uint32_t frame;
    uint32_t next;
    bool is_call;
} candidate;

/* A call after which the code may belong to some other path. */
typedef struct doubtful_call {
    uint32_t node;
    uint32_t frame; /* after it returns */
} doubtful_call;

typedef struct undo_record {
    uint32_t node;
    uint32_t count; /* of nodes from that one on, which all had this flow */
    node_flow flow;
} undo_record;

typedef struct failure {
    ju_status status;
    uint32_t offset;
    const char *reason;
    unsigned reg;         /* whose name goes before the reason, or NO_REGISTER */
    uint32_t suspects[2]; /* calls that would explain the failure by not returning */
    bool is_at_join;

} failure;

/* An attempt to follow unreached code from a supposed frame, which can be undone. */
typedef struct trial {
    uint32_t number; /* 0 when none is going on */
    uint32_t function;
    uint32_t frame_count, exit_count, doubtful_count; /* at its start */
    bool seeks_evidence; /* so it goes on past calls that only a branch target makes doubtful */
    bool must_start_again;
    handler_signs handlers;
    register_mask unsaved_at_calls;
    bool is_confirmed;   /* by a return, or by joining code whose frame is known */
    bool leaves_cleanly; /* by a tail call */
    bool moves_sp;

    bool calls;
    bool breaks_abi; /* it calls with a misaligned stack, or loses a preserved register */
} trial;

typedef struct analysis {
    const instruction_set *cpu;
    const uint8_t *code;
    uint32_t size;
    const ju_code_options *options;
    uint64_t address;
    size_t frame_size;

    uint8_t *marks;    /* for each byte */
    uint32_t *node_at; /* for each byte */
    list nodes;        /* with room for one more, whose offset is outside the code */
    bool has_overlapping_nodes;
    register_mask stack_sizes; /* the registers that are ever added to sp */

    register_mask
        stack_sources; /* those, sp, the frame pointer, and what sp is set from or compared with */

    list frames; /* which never change, so that many nodes can share one */
    list functions;
    list queue;    /* offsets of blocks to follow, as a heap with the lowest first */
    list exits;    /* calls and jumps that are still to become candidates */
    list doubtful; /* doubtful_call */
    list candidates;
    list undo;
    trial trial;
    uint32_t trial_count;

    int64_t steps_left;
    bool pops_arguments; /* for a handler */
    bool must_start_again;
    failure failure;
} analysis;

#define LIST_ITEM(list, type, index) (&((type *)(list).items)[index])

static inline node *node_numbered(const analysis *a, uint32_t number) {
    return LIST_ITEM(a->nodes, node, number);
}

static inline const frame *frame_numbered(const analysis *a, uint32_t number) {
    return (const frame *)((const char *)a->frames.items + number * a->frame_size);
}

static inline function *function_numbered(const analysis *a, uint32_t number) {
    return LIST_ITEM(a->functions, function, number);
}

static inline bool is_reached(const analysis *a, uint32_t offset) {
    return offset < a->size && node_numbered(a, a->node_at[offset])->flow.rules;
}

/* The last of the instructions that follow `at` without a gap and have its rules, or any rules.
 */
static inline const node *skip_reached(const node *at, bool with_any_rules) {
    while (at[1].offset == at->offset + at->code.length &&
           (with_any_rules ? at[1].flow.rules != 0 : at[1].flow.rules == at->flow.rules))
        at++;
    return at;
}

static inline bool is_copy(const instruction *code) {
    return code->operation == OP_ADD && !code->value;
}

static inline bool is_call(const instruction *code) {
    return code->operation == OP_CALL || code->operation == OP_INDIRECT_CALL;
}

/* No other frame, and no other guess about a call, could help. */
static inline bool has_failed_for_good(const analysis *a) {
    return a->failure.status == JU_ERR_MEMORY || a->failure.status == JU_ERR_LIMIT ||
           a->failure.status == JU_ERR_ARGUMENT;
}

/* ---- analysis.c ---- */

/* Keeps the first failure, and returns false. */
bool ju_refuse_code(analysis *a, ju_status status, size_t offset, unsigned reg, const char *reason);

/* Counts work against the limit, and returns whether the analysis can go on. */
bool ju_spend(analysis *a, size_t steps, size_t offset);

bool ju_list_reserve(analysis *a, list *in, size_t capacity, size_t item_size);

/* Room for one more item, or NULL with the failure kept. */
static inline void *list_add(analysis *a, list *in, size_t item_size) {
    if (in->count == in->capacity && !ju_list_reserve(a, in, 2 * (size_t)in->count + 32, item_size))
        return NULL;
    return (char *)in->items + in->count++ * item_size;
}

/* The number of a copy of a frame, or 0 on failure. */
uint32_t ju_keep_frame(analysis *a, const frame *from);

bool ju_begin_analysis(analysis *a);
void ju_end_analysis(analysis *a);

/* Forgets all that the flow found, except what it learnt about calls. */
void ju_forget_flow(analysis *a);

/* ---- listing.c ---- */

bool ju_list_code(analysis *a);

/* The node at an offset in the code, decoded now if need be, which can move the others. 0 on
 * failure. */
uint32_t ju_decode_at(analysis *a, uint32_t offset);

static inline uint32_t node_starting_at(analysis *a, uint32_t offset) {
    return a->node_at[offset] ? a->node_at[offset] : ju_decode_at(a, offset);
}

/* Where a pc-relative instruction refers to, or the code's size if that is outside. */
static inline uint32_t target_of(const analysis *a, const node *from) {
    int64_t target = (int64_t)from->offset + from->code.value;
    return target >= 0 && target < a->size ? (uint32_t)target : a->size;
}

/* The first offset from `offset` on that is reached, is a target, or holds no nop. */
uint32_t ju_skip_nops(analysis *a, uint32_t offset);

/* The size of the jump table at `offset`, if it holds one. Marks the targets. */
uint32_t ju_measure_table(analysis *a, uint32_t offset);

/* The end of the straight run of instructions at `offset`, or 0 if they look like data. */
uint32_t ju_end_of_run(analysis *a, uint32_t offset);

/* Whether the code begins by copying the register that brings an exception to its handler. */
bool ju_copies_exception(const analysis *a, uint32_t offset);

/* ---- path.c ---- */

/* The frame at the start of the function at `offset`. */
uint32_t ju_function_entry(analysis *a, uint32_t offset);

/* Whether a frame could join one that another path has brought. */
bool ju_can_join(const analysis *a, const frame *known, const frame *arriving);

/* Undoing a trial leaves its failure, if any, for the caller to clear. */
void ju_begin_trial(analysis *a, uint32_t function_number, bool seeks_evidence);
void ju_undo_trial(analysis *a);

/* ---- flow.c ---- */

/* Follows every path from `offset`. `last_call` is the call that returns there, or 0. */
bool ju_follow(analysis *a, uint32_t offset, uint32_t frame_number, uint32_t last_call);

/* ---- entries.c ---- */

bool ju_mark_options(analysis *a);
bool ju_follow_entries(analysis *a);

/* An entry that is like another offset waits until that is reached. At the end, none may wait. */
bool ju_follow_ready_entries(analysis *a);
bool ju_follow_remaining_entries(analysis *a);

bool ju_find_pushed_arguments(analysis *a);

/* ---- unreached.c ---- */

/* Follows the code after those doubtful calls that turn out to return. */
bool ju_settle_calls(analysis *a);

bool ju_follow_unreached(analysis *a);

/* Marks a call that could explain the failure, and returns it, or 0 if there is none. */
uint32_t ju_blame_call(analysis *a, const failure *failed);

#endif
