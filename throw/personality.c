/* The personality routine of JIT functions. It only searches. To run handlers, it makes the
 * unwinder land in this library, as if the frame had called it. Every register then has its real
 * value, and the same code runs the handlers as for ju_throw. */
#include "throw/personality.h"

#include "jitinfo/lookup.h"
#include "throw/clauses.h"
#include "throw/unwinder.h"

/* One call of the routine. */
typedef struct personality_call {
    const ju_unwinder_abi *abi;
    struct _Unwind_Context *context;
    ju_frame_note frame; /* its `clause` is the first that applies */
    uintptr_t pc;
    bool pc_is_exact;
} personality_call;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): each use adds one term to a sum. */
#define COUNT_REGISTER(name, reg) +1

/* Where our own walk had got to at the latest filter of a search, so that the next filter's walk
 * can go on from there. */
typedef struct search_progress {
    ju_frame_note frame; /* `native` is NULL if there is no such search */
    uintptr_t pc;
    uintptr_t sp;
    uint64_t registers[0 JU_HOST_EACH_SAVED(COUNT_REGISTER)];
} search_progress;

static _Thread_local struct personality_state {
    search_progress progress;
    /* For the landing that is about to happen. */
    ju_frame_note landing;
    ju_clause_id landing_clause;
    uint8_t landing_unwinder;
    bool landing_is_forced;
} thread_personality;

static void start_from_progress(ju_walk *walk, const search_progress *progress) {
    ju_registers registers;
    size_t i = 0;
#define TAKE_REGISTER(name, reg) registers.value[reg] = progress->registers[i++];
    JU_HOST_EACH_SAVED(TAKE_REGISTER)
    ju_walk_back_at(walk, &registers, progress->pc, progress->sp, false);
}

static void keep_progress(const personality_call *call, const ju_walk *walk) {
    search_progress *progress = &thread_personality.progress;
    *progress = (search_progress){
        call->frame, (uintptr_t)ju_walk_instruction(walk) + 1, (uintptr_t)ju_walk_sp(walk), {0}};
    size_t i = 0;
#define KEEP_REGISTER(name, reg) progress->registers[i++] = walk->registers.value[reg];
    JU_HOST_EACH_SAVED(KEEP_REGISTER)
}

/* libgcc identifies a frame by its callee's CFA, and other unwinders by its sp. For a frame that a
 * signal interrupted, it is neither. */
static bool walk_reaches_frame(ju_walk *walk, const personality_call *call) {
    while (walk->registers.pc != call->pc ||
           !(ju_callee_cfa(walk) == call->frame.id || ju_walk_sp(walk) == call->frame.id ||
             (call->pc_is_exact && !walk->pc_is_return)))
        if (ju_walk_step(walk))
            return false;
    return true;
}

/* An unwinder's context gives neither the frame's sp, which may have a rule of its own, nor any
 * registers but the integer ones, which have the lowest numbers. A walk of our own finds the
 * rest. */
static void walk_to_frame(ju_walk *walk, const personality_call *call) {
    enum { INTEGER_REGISTERS = 32 };
    const search_progress *progress = &thread_personality.progress;
    if (progress->frame.native == call->frame.native) {
        start_from_progress(walk, progress);
    } else {
        ju_cursor_init((ju_cursor *)walk);
        ju_give_thread(walk, NULL);
        ju_begin_walk(walk);
    }
    bool is_reached = walk_reaches_frame(walk, call);
    ju_registers frame;
#define FETCH_REGISTER(name, reg)                                                                  \
    frame.value[reg] = (reg) < INTEGER_REGISTERS ? call->abi->get_register(call->context, reg)     \
                       : is_reached              ? walk->registers.value[reg]                      \
                                                 : 0;
    JU_HOST_EACH_SAVED(FETCH_REGISTER)
    ju_walk_back_at(walk, &frame, call->pc + call->pc_is_exact,
                    is_reached ? ju_walk_sp(walk) : call->frame.id, false);
}

static JU_NOINLINE bool filter_accepts_in_context(const personality_call *call,
                                                  const ju_clause *clause,
                                                  const ju_exception *exception) {
    ju_cursor cursor;
    ju_walk *walk = ju_walk_of(&cursor);
    walk_to_frame(walk, call);
    bool accepts = ju_filter_accepts(walk, clause, exception);
    keep_progress(call, walk); /* only now, since the filter may have thrown and searched too */
    return accepts;
}

static ju_clause_id choose_clause(const personality_call *call, ju_frame_clauses clauses) {
    ju_exception exception = {.native = call->frame.native};
    bool cleans_up;
    if (!ju_may_catch_native(&exception, clauses.search.detail, call->frame.id))
        return JU_NO_CLAUSE;
    for (const ju_clause *clause; (clause = ju_next_candidate(&clauses, &exception, &cleans_up));)
        if (clause->kind != JU_CLAUSE_FILTER || filter_accepts_in_context(call, clause, &exception))
            return clause->id;
    return JU_NO_CLAUSE;
}

static bool has_work_in_phase_two(ju_frame_clauses *clauses) {
    for (const ju_clause *clause; (clause = ju_next_frame_clause(clauses));)
        if (ju_is_cleanup(clause))
            return true;
    const ju_thread_state *thread = ju_this_thread();
    return ju_may_be_in_pad(clauses->search.detail, clauses->search.offset) ||
           (thread && (thread->thread.transitions || thread->guard.cfa));
}

JU_HIDDEN void ju_system_landing(void);
JU_ASM_TARGET _Noreturn void ju_system_landed(struct _Unwind_Exception *native,
                                              const ju_registers *frame);
__asm__(JU_LANDING_ENTRY(ju_system_landing, ju_system_landed));

_Unwind_Reason_Code ju_personality(int version, _Unwind_Action actions,
                                   _Unwind_Exception_Class class, struct _Unwind_Exception *native,
                                   struct _Unwind_Context *context) {
    (void)version;
    (void)class;
    struct personality_state *state = &thread_personality;
    unsigned unwinder = ju_unwinder_at(__builtin_return_address(0));
    const ju_unwinder_abi *abi = ju_abi_of_unwinder(unwinder);
    int is_exact = 0;
    uintptr_t pc = abi->get_ip_info(context, &is_exact);
    personality_call call = {abi, context, {native, abi->get_cfa(context), 0}, pc, is_exact};
    ju_hidden_call *hidden_call = ju_take_passed_call(&call.frame);
    if (hidden_call)
        call.frame.clause = hidden_call->next;
    if (!(actions & _UA_SEARCH_PHASE) || call.frame.id <= state->progress.frame.id)
        state->progress.frame.native = NULL;
    uintptr_t address = (uintptr_t)ju_instruction_of(pc, !is_exact);
    ju_function function;
    if (call.frame.clause == JU_NO_CLAUSE || !ju_find_function(address, &function))
        return _URC_CONTINUE_UNWIND;
    ju_frame_clauses clauses;
    ju_search_clauses(&clauses, function.internal, address, call.frame.clause);

    ju_frame_note choice = {native, call.frame.id - (is_exact != 0), JU_NO_CLAUSE};
    if (actions & _UA_SEARCH_PHASE) {
        choice.clause = choose_clause(&call, clauses);
        if (hidden_call && hidden_call->finisher)
            hidden_call->chosen_clause = choice.clause;
        else if (choice.clause != JU_NO_CLAUSE)
            ju_remember_chosen_clause(&choice);
        return choice.clause == JU_NO_CLAUSE ? _URC_CONTINUE_UNWIND : _URC_HANDLER_FOUND;
    }
    bool is_forced = actions & _UA_FORCE_UNWIND;
    ju_forget_declined_frames();
    if ((actions & _UA_HANDLER_FRAME) && !is_forced &&
        !ju_recall_chosen_clause(&choice, &choice.clause))
        choice.clause = choose_clause(&call, clauses);
    if (choice.clause == JU_NO_CLAUSE && !has_work_in_phase_two(&clauses))
        return _URC_CONTINUE_UNWIND;
    /* The landing will overwrite the newer frames, and with them their records' links. */
    ju_cut_transitions(ju_this_thread(), call.frame.id);
    state->landing = call.frame;
    state->landing_clause = choice.clause;
    state->landing_unwinder = (uint8_t)unwinder;
    state->landing_is_forced = is_forced;
    abi->set_register(context, JU_HOST_CPU.landing[0], (uintptr_t)native);
    abi->set_register(context, JU_HOST_CPU.landing[1], address + 1);
    abi->set_ip(context, (uintptr_t)ju_system_landing);
    return _URC_INSTALL_CONTEXT;
}

void ju_system_landed(struct _Unwind_Exception *native, const ju_registers *frame) {
    const struct personality_state *state = &thread_personality;
    ju_frame_note note = state->landing;
    ju_dispatch dispatch = {.exception.native = native,
                            .target_clause = state->landing_clause,
                            .driver = JU_DRIVER_SYSTEM,
                            .unwinder = state->landing_unwinder,
                            .is_forced = state->landing_is_forced};
    uint64_t landed_sp = frame->value[JU_HOST_SP];
    ju_walk walk;
    ju_walk_back_at(&walk, frame, frame->pc, landed_sp, false);
    /* The unwinder has popped any pushed arguments, but the frame's rule counts from before that.
     */
    if ((walk.code.rule.flags & JU_STEP_ARGS_SIZE) && landed_sp != note.id)
        ju_walk_back_at(&walk, frame, frame->pc, landed_sp - ju_pushed_arguments(&walk), false);
    /* Only the library's own frames lie between here and the landing. */
    ju_find_shadow_level(&walk, landed_sp);
    dispatch.target_cfa = (uintptr_t)walk.cfa;
    ju_finish_frame_for_system(&dispatch, &walk, note.clause);
}
