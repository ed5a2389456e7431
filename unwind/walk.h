/* The inside of a cursor. Walks of this thread, of a suspended one and of another process all use
 * it, and differ only in their ju_space. */
#ifndef JU_UNWIND_WALK_H
#define JU_UNWIND_WALK_H

#include "jitinfo/detail.h"
#include "jitunwind/walk.h"
#include "unwind/cache.h"
#include "unwind/thread.h"

/* What covers an instruction. */
typedef struct ju_code {
    ju_fde fde;
    ju_function function;    /* `id` is 0 for native code */
    const ju_detail *detail; /* or NULL */
    /* How its rules may be cached (cache.h C3): not at all if `witness` is NULL. */
    const _Atomic uint64_t *witness;
    uint64_t stamp;
    unsigned flags;    /* JU_STEP_DISPATCHED and JU_STEP_UNLOADABLE */
    bool has_no_rules; /* JU_RECORD_NO_RULES */
} ju_code;

/* Another process. The walker trusts none of its memory. */
typedef struct ju_space {
    const ju_cpu *cpu;
    uint64_t code_mask;   /* clears the signature of a return address */
    ju_rule_cache *cache; /* or NULL. The owner flushes it: witnesses are not checked. */
    ju_status (*read)(struct ju_space *space, uint64_t address, void *buffer, size_t size);
    ju_status (*write)(struct ju_space *space, uint64_t address, const void *bytes, size_t size);
    /* What `code` points to is a local copy, good until the next call. For a JIT function the stamp
     * is its id. JU_ERR_NO_UNWIND_INFO if nothing covers the address. */
    ju_status (*find_code)(struct ju_space *space, uint64_t address, ju_code *code);
} ju_space;

/* A ju_transition of any word size. */
typedef struct ju_transition_view {
    uint64_t address;
    uint64_t previous;
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint16_t kind;
    uint16_t tag;
} ju_transition_view;

/* Brent's method: notices when a sequence of values comes round again. Zero is its start. */
typedef struct ju_cycle_watch {
    uint64_t landmark;
    uint32_t count;
} ju_cycle_watch;

static inline bool ju_comes_round(ju_cycle_watch *watch, uint64_t value) {
    if (watch->count && value == watch->landmark)
        return true;
    watch->count++;
    if (!(watch->count & (watch->count - 1)))
        watch->landmark = value;
    return false;
}

typedef enum ju_showing { JU_SHOWING_REAL, JU_SHOWING_MARKER, JU_SHOWING_INTERPRETER } ju_showing;

typedef struct __attribute__((may_alias)) ju_walk {
    ju_space *space; /* NULL for this process */
    const ju_cpu *cpu;
    /* A word at an address less than `window_size` above `window_start` can be read directly. */
    uint64_t window_start;
    uint64_t window_size;

    /* The real frame. */
    bool pc_is_return;
    uint8_t showing;  /* ju_showing: what comes before it is shown first */
    ju_status status; /* why it has no rule or no CFA, if so */
    uint64_t cfa;
    uint64_t pc_location;
    uint64_t context; /* the ucontext_t that it was interrupted in, if its pc is exact; or 0 */
    ju_register_set known;
    ju_known_code code;
    ju_full_rule full;

    uintptr_t shadow; /* see shadow.h */
    ju_cycle_watch backward_steps;
    struct ju_checked_module {
        uint64_t start;
        uint64_t size;
        uint64_t identity;
    } module; /* the last one that may be unloaded */

    uint64_t suspension;       /* the ticket of the suspended thread being walked, or 0 */
    ju_thread_state *thread;   /* NULL for another process */
    const ju_runtime *runtime; /* for interpreter frames, or NULL */
    ju_stack_bounds stack;
    uint64_t next_transition; /* the newest record not yet shown */
    ju_cycle_watch transitions;
    uint64_t floor; /* the records from here up to `ceiling` come before the real frame */
    uint64_t ceiling;
    ju_transition_view transition;
    ju_interpreter_frame interpreter;

    /* Only the known registers are set. A location is 0 if the value is not from memory. */
    ju_registers registers;
    uint64_t location[JU_MAX_REGISTERS];
} ju_walk;

_Static_assert(sizeof(ju_walk) <= sizeof(ju_cursor), "a cursor holds a walk");

static inline ju_walk *ju_walk_of(ju_cursor *cursor) {
    return (ju_walk *)cursor;
}

static inline const ju_walk *ju_const_walk_of(const ju_cursor *cursor) {
    return (const ju_walk *)cursor;
}

static inline uint64_t ju_walk_sp(const ju_walk *walk) {
    return walk->registers.value[walk->cpu->sp];
}

/* Where the rule has JU_STEP_SIGRETURN. */
static inline uint64_t ju_sigreturn_context(const ju_walk *walk) {
    return ju_walk_sp(walk) + (uint64_t)(int64_t)walk->code.rule.cfa_offset;
}

static inline uint64_t ju_walk_instruction(const ju_walk *walk) {
    return ju_instruction_of(walk->registers.pc, walk->pc_is_return);
}

static inline ju_status ju_walk_register(const ju_walk *walk, ju_reg reg, uint64_t *value) {
    if (reg == 0 && walk->cpu->first_register_is_zero)
        *value = 0;
    else if (ju_set_has(&walk->known, reg))
        *value = walk->registers.value[reg];
    else if (ju_is_pc_column(walk->cpu, reg)) /* the rules of PLT stubs read it */
        *value = walk->registers.pc;
    else
        return JU_ERR_NO_VALUE;
    return JU_OK;
}

static inline ju_function_id ju_walk_function(const ju_walk *walk) {
    return (walk->code.rule.flags & JU_STEP_KIND_MASK) == JU_FRAME_NATIVE ? 0 : walk->code.stamp;
}

/* In this process, where ju_walk_function is not 0: the witness is the record's first field. */
static inline const ju_record *ju_walk_record(const ju_walk *walk) {
    return (const ju_record *)(const void *)walk->code.witness;
}

static inline ju_frame_kind ju_walk_kind(const ju_walk *walk) {
    unsigned flags = walk->code.rule.flags;
    if (walk->showing != JU_SHOWING_REAL)
        return walk->showing == JU_SHOWING_MARKER ? JU_FRAME_TRANSITION : JU_FRAME_INTERPRETER;
    if ((flags & JU_STEP_SIGNAL) && !ju_walk_function(walk))
        return JU_FRAME_SIGNAL;
    return flags & JU_STEP_KIND_MASK;
}

/* ---- start.c: prepare a walk, give it a thread and registers, then begin it. ---- */

void ju_prepare_walk(ju_walk *walk, ju_space *space);
void ju_give_thread(ju_walk *walk, ju_thread_state *thread);

/* Takes the pc, sp and the registers in `known`. */
void ju_give_registers(ju_walk *walk, const ju_registers *registers, ju_register_set known,
                       bool pc_is_return);

/* Those three for this thread, from a capturing entry's block with this pc and sp. */
void ju_give_call(ju_walk *walk, const ju_registers *caller, uint64_t pc, uint64_t sp);

/* In step.c. */
void ju_begin_walk(ju_walk *walk);

/* All of the above, for what a capturing entry of this thread stored, or for a signal's context. */
void ju_walk_from_caller(ju_walk *walk, const ju_registers *caller);
void ju_walk_from_context(ju_walk *walk, const void *ucontext);

/* The caller's real frame as it was at an earlier call, with that call's return address and sp. */
void ju_walk_back_at(ju_walk *walk, const ju_registers *caller, uint64_t pc, uint64_t sp);

/* ---- memory.c: reads that cannot fault. ---- */

/* For anything but the stack. */
ju_status ju_walk_peek(const ju_walk *walk, uint64_t address, void *buffer, size_t size);

/* Up to 8 bytes. It moves the window to them. */
ju_status ju_walk_read(ju_walk *walk, uint64_t address, size_t size, uint64_t *value);

/* Sets the window for a local walk that starts on the running thread's stack, or near it. */
void ju_open_window(uint64_t sp, uint64_t *start, uint64_t *size);

JU_INLINE uintptr_t ju_stack_word(uint64_t address) {
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    return *(const any_word *)ju_pointer(address);
}

/* The caller is JU_UNCHECKED_READS. */
JU_INLINE ju_status ju_walk_word(ju_walk *walk, uint64_t address, uint64_t *value) {
    if (JU_UNLIKELY(address - walk->window_start >= walk->window_size))
        return ju_walk_read(walk, address & ju_word_mask(walk->cpu), walk->cpu->word_size, value);
    *value = ju_stack_word(address);
    return JU_OK;
}

/* ---- locate.c ---- */

ju_status ju_find_code(const ju_walk *walk, uint64_t address, ju_code *code);

/* The real frame's code and row, from scratch. */
ju_status ju_find_row(const ju_walk *walk, ju_code *code, ju_row *row);

/* Sets `walk->code` when the cache could not, or when it has a rule that may have been unloaded. */
ju_status ju_locate_rule(ju_walk *walk, bool cached);

/* ---- general.c: frames that a compact rule cannot describe. ---- */

ju_status ju_general_cfa(ju_walk *walk);
ju_status ju_general_step(ju_walk *walk);

/* Takes every register from the ucontext_t at `address`, or fails and changes nothing. */
ju_status ju_load_context(ju_walk *walk, uint64_t address);

/* ---- step.c ---- */

/* Finds the rule and CFA of the frame that the registers are of. */
void ju_arrive(ju_walk *walk);

/* Whether the walk may go on to a caller with this pc and sp: JU_END, JU_ERR_NO_PROGRESS or JU_OK.
 */
ju_status ju_check_caller(ju_walk *walk, uint64_t pc, uint64_t sp, bool is_return);

/* For a step that may not climb a real stack: JU_ERR_NO_PROGRESS after too many, or a cycle.
 */
ju_status ju_count_odd_step(ju_walk *walk, uint64_t pc, uint64_t sp);

uint64_t ju_strip_signature(const ju_walk *walk, uint64_t pc);

/* ju_step. */
ju_status ju_walk_step(ju_walk *walk);

/* ---- inspect.c ---- */

ju_status ju_follow_pointer(const ju_walk *walk, ju_encoded_pointer pointer, uint64_t *value);

/* ---- transition.c ---- */

/* On arriving at a real frame: shows the first record that it holds, if any, and drops stale ones.
 */
void ju_meet_transitions(ju_walk *walk);

/* From a marker or interpreter frame to whatever is next. */
void ju_show_next(ju_walk *walk);

/* From a frame without rules to the next record that has a pc. False if there is none. */
bool ju_carry_walk(ju_walk *walk);

#endif
