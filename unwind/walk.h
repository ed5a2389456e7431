/* The inside of a cursor. Walks of this thread, of a suspended one and of another process all use
 * it, and differ only in their ju_space. The files that work on it are listed below, each calling
 * only those before it. */
#ifndef JU_UNWIND_WALK_H
#define JU_UNWIND_WALK_H

#include "jitunwind/walk.h"
#include "unwind/space.h"
#include "unwind/thread.h"

/* A ju_transition of any word size. */
typedef struct ju_transition_view {
    uint64_t address;
    uint64_t position; /* see ju_transition_position */
    uint64_t previous;
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    uint16_t kind;
    uint16_t tag;
} ju_transition_view;

/* Brent's method of finding a cycle in a sequence of values. It starts with a count of 0. */
typedef struct ju_cycle_watch {
    uint64_t checkpoint;
    uint32_t count;
} ju_cycle_watch;

static inline bool ju_closes_cycle(ju_cycle_watch *watch, uint64_t value) {
    if (watch->count && value == watch->checkpoint)
        return true;
    watch->count++;
    if (!(watch->count & (watch->count - 1)))
        watch->checkpoint = value;
    return false;
}

/* Before a real frame, a cursor shows each transition record that the frame holds, as a "marker",
 * and after each of those any interpreter frames that belong to it. */
typedef enum ju_showing { JU_SHOWING_REAL, JU_SHOWING_MARKER, JU_SHOWING_INTERPRETER } ju_showing;

/* Stack memory that is known to be readable: a word at an address less than `size` above `start`.
 * The window of another process is always empty. */
typedef struct ju_window {
    uintptr_t start;
    uintptr_t size;
} ju_window;

/* After one guess, every older frame rests on it. */
enum { JU_MAY_GUESS = 1, JU_HAS_GUESSED = 2 };

typedef struct __attribute__((may_alias)) ju_walk {
    ju_space *space;
    const ju_cpu *cpu;
    ju_window window;

    /* The real frame. */
    bool pc_is_return;
    uint8_t showing;  /* a ju_showing */
    uint8_t guessing; /* JU_MAY_GUESS and JU_HAS_GUESSED */
    ju_status status; /* why it has no rule or no CFA, if so */
    uint64_t cfa;
    uint64_t pc_location;
    uint64_t context; /* the ucontext_t that it was interrupted in, if its pc is exact; or 0 */
    ju_register_set known;
    /* Registers that were known in a newer frame, and that a call may have destroyed since. Rules
     * may still use them, as libgcc lets them: hand-written code keeps its CFA in such a register
     * across calls of its own helpers. */
    ju_register_set assumed;
    ju_cached_rule code;
    ju_full_rule full;

    /* The latest frame whose sp had a rule of its own, and so differs from its callee's CFA. */
    uint64_t ruled_sp;
    uint64_t ruled_callee_cfa;

    /* The latest frame that was guessed, if there is one. */
    uint64_t guessed_pc;
    uint64_t guessed_sp;

    uintptr_t shadow; /* see shadow.h */
    ju_cycle_watch backward_steps;
    ju_loaded_modules loaded_modules;

    uint64_t suspension;       /* the ticket of the suspended thread being walked, or 0 */
    ju_thread_state *thread;   /* NULL for another process */
    const ju_runtime *runtime; /* for interpreter frames, or NULL */
    ju_stack_bounds stack;

    /* The chain of transition records. The rest is set only if there is a next or skipped one. */
    uint64_t next_transition;    /* the newest record not yet shown */
    uint64_t skipped_transition; /* the newest that lay below every frame on this stack, or 0 */
    uint64_t newest_sp;          /* that of the first frame on this stack, or 0 before it */
    ju_cycle_watch transitions;
    uint64_t floor; /* the records from here up to `ceiling` are shown before the real frame */
    uint64_t ceiling;
    ju_transition_view transition;
    ju_interpreter_frame interpreter;

    /* Only known and assumed registers are set. A location is 0 if the value is not from memory. */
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

/* Only a frame of this process can be resumed or thrown from. */
static inline bool ju_walk_is_local(const ju_walk *walk) {
    return walk->space == &ju_local_space;
}

static inline bool ju_rests_on_guess(const ju_walk *walk) {
    return walk->guessing & JU_HAS_GUESSED;
}

static inline uint64_t ju_walk_sp(const ju_walk *walk) {
    return walk->registers.value[walk->cpu->sp];
}

/* What _Unwind_GetCFA gives for the frame. It is nearly always the frame's sp. */
static inline uint64_t ju_callee_cfa(const ju_walk *walk) {
    return ju_walk_sp(walk) == walk->ruled_sp ? walk->ruled_callee_cfa : ju_walk_sp(walk);
}

/* Where the frame's ucontext_t is, if its rule has JU_STEP_SIGRETURN. */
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
    else if (ju_is_pc_column(walk->cpu, reg)) /* The rules of PLT stubs read the pc. */
        *value = walk->registers.pc;
    else
        return JU_ERR_NO_VALUE;
    return JU_OK;
}

static inline ju_function_id ju_walk_function(const ju_walk *walk) {
    return (walk->code.rule.flags & JU_STEP_KIND_MASK) == JU_FRAME_NATIVE ? 0 : walk->code.identity;
}

static inline ju_frame_kind ju_walk_kind(const ju_walk *walk) {
    unsigned flags = walk->code.rule.flags;
    if (walk->showing != JU_SHOWING_REAL)
        return walk->showing == JU_SHOWING_MARKER ? JU_FRAME_TRANSITION : JU_FRAME_INTERPRETER;
    if ((flags & JU_STEP_SIGNAL) && !ju_walk_function(walk))
        return JU_FRAME_SIGNAL;
    return flags & JU_STEP_KIND_MASK;
}

/* ---- memory.c: reads that cannot fault. ---- */

/* Reads memory other than the stack, and leaves the window alone. */
static inline ju_status ju_walk_peek(const ju_walk *walk, uint64_t address, void *buffer,
                                     size_t size) {
    return walk->space->read(walk->space, address, buffer, size);
}

ju_status ju_follow_pointer(const ju_walk *walk, ju_encoded_pointer pointer, uint64_t *value);

/* Reads up to 8 bytes, and moves the window to them. */
ju_status ju_walk_read(ju_walk *walk, uint64_t address, size_t size, uint64_t *value);

/* The top of a stack that is known to be readable from `address` up, or 0. The stack may be that of
 * `thread`, or the running thread's own. */
uintptr_t ju_find_stack_top(const ju_thread_state *thread, uintptr_t address);

/* The window of the running thread's stack, from the caller's frame up. */
ju_window ju_own_stack_window(void);

JU_INLINE bool ju_window_holds(ju_window window, uintptr_t address) {
    return address - window.start < window.size;
}

/* The caller is JU_UNCHECKED_READS. */
JU_INLINE ju_status ju_walk_word(ju_walk *walk, uint64_t address, uint64_t *value) {
    if (JU_UNLIKELY(!ju_window_holds(walk->window, (uintptr_t)address)))
        return ju_walk_read(walk, address & ju_word_mask(walk->cpu), walk->cpu->word_size, value);
    *value = ju_stack_word((uintptr_t)address);
    return JU_OK;
}

/* ---- locate.c: the one place that knows the rule, personality and LSDA at a pc. ---- */

/* The real frame's code and row, without the cache. */
ju_status ju_find_row(const ju_walk *walk, ju_code *code, ju_row *row);

/* Sets `walk->code` and `walk->full` after a miss in the cache. */
ju_status ju_locate_rule(ju_walk *walk);

/* Finds the personality routine and LSDA of the real frame, whose rule has been found. */
ju_status ju_find_handler_data(ju_walk *walk, ju_handler_data *handlers);

/* Caches `marks` and `walk->full.annotation` with the frame's rule. */
void ju_annotate_rule(ju_walk *walk, const ju_handler_data *handlers, unsigned marks);

/* ---- general.c: the general step, which can leave any frame that has rules. ---- */

/* The CFA of a frame whose rule is not just a known register and an offset. */
ju_status ju_general_cfa(ju_walk *walk);

/* Moves the registers to the caller's, or fails and changes nothing. */
ju_status ju_general_step(ju_walk *walk);

/* Takes every register from the ucontext_t at `address`, or fails and changes nothing. */
ju_status ju_load_context(ju_walk *walk, uint64_t address);

/* Whether the walk may go on to a caller with this pc and sp: JU_OK, JU_END or JU_ERR_NO_PROGRESS.
 */
ju_status ju_check_caller(ju_walk *walk, uint64_t pc, uint64_t sp, bool is_return);

uint64_t ju_strip_signature(const ju_walk *walk, uint64_t pc);

/* ---- transition.c ---- */

/* On arriving at a real frame: shows the first record that it holds, and passes stale ones. */
void ju_meet_transitions(ju_walk *walk);

/* Moves from a marker or interpreter frame to the next marker, interpreter frame or real frame. */
void ju_show_next(ju_walk *walk);

/* Moves the registers from a frame without rules to the next record that has a pc, and gives that
 * record's position. 0 if there is none. */
uint64_t ju_jump_to_transition(ju_walk *walk);

/* Replaces ju_meet_transitions after ju_jump_to_transition. `lost_at` is the sp of the frame that
 * had no rules. */
void ju_meet_jumped_transitions(ju_walk *walk, uint64_t lost_at, uint64_t position);

/* ---- step.c ---- */

/* Finds the rule and CFA of the frame whose registers the walk now holds. */
void ju_arrive(ju_walk *walk);

/* The same, and then shows any markers that come before the frame. */
void ju_begin_walk(ju_walk *walk);

/* Implements ju_step. */
ju_status ju_walk_step(ju_walk *walk);

/* ---- start.c: prepare a walk, give it a thread and registers, and then begin it. ---- */

/* Takes the pc, sp and the registers in `known`. */
void ju_give_registers(ju_walk *walk, const ju_registers *registers, ju_register_set known,
                       bool pc_is_return);

/* Prepares and begins a walk of this thread from a signal's context. */
void ju_walk_from_context(ju_walk *walk, const void *ucontext);

/* Starts at the caller's real frame as it was at an earlier call, which had this return address and
 * sp. The walk goes on to show transition records only if `shows_transitions`. */
void ju_walk_back_at(ju_walk *walk, const ju_registers *caller, uint64_t pc, uint64_t sp,
                     bool shows_transitions);

static inline void ju_give_thread(ju_walk *walk, ju_thread_state *thread) {
    walk->thread = thread;
    walk->runtime = thread ? thread->thread.runtime : NULL;
    walk->stack = thread ? thread->stack : (ju_stack_bounds){0};
    walk->next_transition = thread ? (uintptr_t)thread->thread.transitions : 0;
    walk->skipped_transition = walk->newest_sp = 0;
    walk->transitions.count = 0;
}

static inline void ju_prepare_walk(ju_walk *walk, ju_space *space, ju_thread_state *thread) {
    walk->space = space;
    walk->cpu = space->cpu;
    walk->window = (ju_window){0};
    walk->assumed = (ju_register_set){{0}};
    walk->guessing = 0;
    walk->ruled_sp = 0;
    walk->shadow = 0;
    walk->backward_steps.count = 0;
    walk->loaded_modules = (ju_loaded_modules){{0}};
    walk->suspension = 0;
    ju_give_thread(walk, thread);
}

#endif
