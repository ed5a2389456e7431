/* The personality routine only searches. To run handlers it lands in the library, as if called by
 * the frame: every register is then real, and the same code serves as for our own dispatcher. */
#include "throw/personality.h"

#include "jitinfo/lookup.h"
#include "throw/abort.h"
#include "throw/call.h"
#include "throw/clauses.h"
#include "throw/cxx.h"

/* A frame and an exception, as an unwinder tells them to us. */
typedef struct frame_note {
    struct _Unwind_Exception *native;
    uintptr_t sp;
    ju_clause_id clause;
} frame_note;

enum { REMEMBERED_WINNERS = 16 };

/* A foreign exception has no room for us, so what one call must tell the next is kept here. */
static _Thread_local struct personality_notes {
    frame_note start;        /* from a hidden call, for the very next frame: its first clause */
    ju_hidden_call *starter; /* that call */
    frame_note landing;      /* the same, for the landing that is about to happen */
    ju_clause_id landing_winner;
    bool landing_is_forced;
    void *searched_object;
    uintptr_t searched_below;
    /* Of exceptions that are not C++, from phase one to phase two. Others may come and go
     * meanwhile. */
    frame_note winners[REMEMBERED_WINNERS];
    unsigned winner_count;
} thread_notes;

static bool note_is_about(const frame_note *note, const frame_note *frame) {
    return note->native == frame->native && note->sp == frame->sp;
}

void ju_note_searched_frames(void *object, uintptr_t sp) {
    thread_notes.searched_object = object;
    thread_notes.searched_below = sp;
}

/* Copies the frame's callee-saved registers from a walk of our own, if that can reach it. */
static void fetch_by_walking(ju_walk *walk, ju_registers *frame) {
    ju_cursor_init((ju_cursor *)walk);
    while (ju_walk_sp(walk) != frame->value[JU_HOST_SP])
        if (ju_walk_step(walk))
            return;
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        if (ju_set_has(&walk->known, reg))
            frame->value[reg] = walk->registers.value[reg];
}

/* libgcc gives only word-sized registers, and LLVM only integer ones, which come first. */
static JU_NOINLINE bool filter_accepts_in_context(uintptr_t address, const ju_clause *clause,
                                                  const ju_exception *exception,
                                                  struct _Unwind_Context *context) {
    enum { INTEGER_REGISTERS = 32 };
    ju_cursor cursor;
    ju_walk *walk = ju_walk_of(&cursor);
    ju_registers frame;
    bool lacks_some = false;
#define FETCH_REGISTER(name, reg)                                                                  \
    frame.value[reg] = (reg) < INTEGER_REGISTERS ? _Unwind_GetGR(context, reg) : 0;                \
    lacks_some |= (reg) >= INTEGER_REGISTERS;
    JU_HOST_EACH_SAVED(FETCH_REGISTER)
#undef FETCH_REGISTER
    frame.value[JU_HOST_SP] = _Unwind_GetCFA(context);
    if (lacks_some)
        fetch_by_walking(walk, &frame);
    ju_walk_back_at(walk, &frame, address + 1, frame.value[JU_HOST_SP]);
    return ju_filter_accepts(walk, clause, exception);
}

static ju_clause_id find_winner(ju_frame_clauses clauses, const frame_note *frame,
                                uintptr_t address, struct _Unwind_Context *context) {
    const ju_detail *detail = clauses.search.detail;
    ju_exception exception = ju_describe_native(frame->native, ju_runtime_of(detail));
    if (frame->sp < thread_notes.searched_below && exception.object == thread_notes.searched_object)
        return JU_NO_CLAUSE;
    bool cleans_up;
    for (const ju_clause *clause; (clause = ju_next_candidate(&clauses, &exception, &cleans_up));)
        if (clause->kind != JU_CLAUSE_FILTER ||
            filter_accepts_in_context(address, clause, &exception, context))
            return clause->id;
    return JU_NO_CLAUSE;
}

static void remember_winner(struct personality_notes *notes, const frame_note *frame) {
    int *word = ju_handler_word(frame->native);
    if (word)
        *word = (int)frame->clause;
    else
        notes->winners[notes->winner_count++ % REMEMBERED_WINNERS] = *frame;
}

/* Forgets it, and the newer ones, which were replaced before they were caught. */
static bool recall_winner(struct personality_notes *notes, const frame_note *frame,
                          ju_clause_id *winner) {
    const int *word = ju_handler_word(frame->native);
    if (word) {
        *winner = (ju_clause_id)*word;
        return true;
    }
    for (unsigned age = 1; age <= REMEMBERED_WINNERS; age++) {
        frame_note *note = &notes->winners[(notes->winner_count - age) % REMEMBERED_WINNERS];
        if (note_is_about(note, frame)) {
            note->native = NULL;
            notes->winner_count -= age;
            *winner = note->clause;
            return true;
        }
    }
    return false;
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
    struct personality_notes *notes = &thread_notes;
    frame_note frame = {native, _Unwind_GetCFA(context), 0};
    ju_hidden_call *starter = note_is_about(&notes->start, &frame) ? notes->starter : NULL;
    if (starter)
        frame.clause = notes->start.clause;
    notes->start.native = NULL;
    int is_exact = 0;
    uintptr_t pc = _Unwind_GetIPInfo(context, &is_exact);
    uintptr_t address = (uintptr_t)ju_instruction_of(pc, !is_exact);
    ju_function function;
    if (frame.clause == JU_NO_CLAUSE || !ju_find_function(address, &function))
        return _URC_CONTINUE_UNWIND;
    ju_frame_clauses clauses;
    ju_search_clauses(&clauses, function.internal, address, frame.clause);

    if (actions & _UA_SEARCH_PHASE) {
        frame.clause = find_winner(clauses, &frame, address, context);
        if (starter && starter->stops_unwinder)
            starter->winner = frame.clause;
        else if (frame.clause != JU_NO_CLAUSE)
            remember_winner(notes, &frame);
        return frame.clause == JU_NO_CLAUSE ? _URC_CONTINUE_UNWIND : _URC_HANDLER_FOUND;
    }
    bool is_forced = actions & _UA_FORCE_UNWIND;
    ju_clause_id winner = JU_NO_CLAUSE;
    notes->searched_below = 0;
    if ((actions & _UA_HANDLER_FRAME) && !is_forced && !recall_winner(notes, &frame, &winner))
        winner = find_winner(clauses, &frame, address, context);
    if (winner == JU_NO_CLAUSE && !has_work_in_phase_two(&clauses))
        return _URC_CONTINUE_UNWIND;
    notes->landing = frame;
    notes->landing_winner = winner;
    notes->landing_is_forced = is_forced;
    _Unwind_SetGR(context, JU_HOST_CPU.landing[0], (uintptr_t)native);
    _Unwind_SetGR(context, JU_HOST_CPU.landing[1], address + 1);
    _Unwind_SetIP(context, (uintptr_t)ju_system_landing);
    return _URC_INSTALL_CONTEXT;
}

static _Noreturn void run_handlers(struct _Unwind_Exception *native, ju_walk *walk,
                                   ju_clause_id from, ju_clause_id winner, bool is_forced) {
    ju_dispatch dispatch = {.exception = ju_describe_native(
                                native, ju_runtime_of(JU_LOAD(ju_walk_record(walk)->detail))),
                            .target_cfa = (uintptr_t)walk->cfa,
                            .target_clause = winner,
                            .is_forced = is_forced};
    ju_unwind_for_system(&dispatch, walk, from);
}

void ju_system_landed(struct _Unwind_Exception *native, const ju_registers *frame) {
    frame_note note = thread_notes.landing;
    ju_clause_id winner = thread_notes.landing_winner;
    bool is_forced = thread_notes.landing_is_forced;
    /* The unwinder has popped any pushed arguments, but the frame's rule counts from before that.
     */
    ju_walk walk;
    ju_walk_back_at(&walk, frame, frame->pc, note.sp);
    ju_find_shadow_level(&walk, frame->value[JU_HOST_SP]); /* only our frames are in between */
    run_handlers(native, &walk, note.clause, winner, is_forced);
}

static void resume_system_unwinder(struct _Unwind_Exception *native) {
    ju_before_dropping_frames();
    _Unwind_Resume(native);
}

static _Noreturn void resume_beyond(ju_walk *walk, struct _Unwind_Exception *native) {
    ju_unwind_by_system(walk, JU_NO_CLAUSE, (uintptr_t)resume_system_unwinder,
                        (uintptr_t[3]){(uintptr_t)native});
    __builtin_unreachable();
}

void ju_unwind_for_system(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from) {
    ju_unwind_frame(dispatch, walk, from);
    ju_leave_frames(walk->thread, walk->cfa);
    resume_beyond(walk, dispatch->exception.native);
}

/* Phase two in the frame that the call names, on top of an unwinder that will not go on. */
static JU_COLD _Noreturn void stand_in_for_unwinder(const ju_hidden_call *call,
                                                    struct _Unwind_Exception *native,
                                                    bool is_forced) {
    const ju_registers *frame = &call->frame.registers;
    ju_walk walk;
    ju_walk_back_at(&walk, frame, frame->pc, frame->value[JU_HOST_SP]);
    walk.shadow = call->frame.shadow;
    thread_notes.searched_below = 0;
    if (call->next == JU_NO_CLAUSE)
        resume_beyond(&walk, native);
    run_handlers(native, &walk, call->next, is_forced ? JU_NO_CLAUSE : call->winner, is_forced);
}

_Unwind_Reason_Code ju_hidden_call_personality(int version, _Unwind_Action actions,
                                               _Unwind_Exception_Class class,
                                               struct _Unwind_Exception *native,
                                               struct _Unwind_Context *context) {
    (void)version;
    (void)class;
    ju_hidden_call *call = ju_hidden_call_at(_Unwind_GetCFA(context));
    if (actions & _UA_CLEANUP_PHASE) {
        ju_replace_dispatch(call->replaced);
        if (call->stops_unwinder)
            stand_in_for_unwinder(call, native, actions & _UA_FORCE_UNWIND);
    }
    if (call->next) {
        thread_notes.start =
            (frame_note){native, (uintptr_t)call->frame.registers.value[JU_HOST_SP], call->next};
        thread_notes.starter = call;
    }
    return _URC_CONTINUE_UNWIND;
}

_Unwind_Reason_Code ju_catching_call_personality(int version, _Unwind_Action actions,
                                                 _Unwind_Exception_Class class,
                                                 struct _Unwind_Exception *native,
                                                 struct _Unwind_Context *context) {
    (void)version;
    (void)class;
    if (actions & _UA_FORCE_UNWIND)
        return _URC_CONTINUE_UNWIND;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    ju_exception exception = ju_describe_native(native, NULL);
    ju_finish_native(&exception, NULL);
    ju_leave_frames(ju_this_thread(), _Unwind_GetCFA(context));
    _Unwind_SetGR(context, JU_HOST_CPU.landing[0], 0); /* also the register of results */
    return _URC_INSTALL_CONTEXT;
}

/* libgcc sizes its registers during its first walk. If a private copy throws first, the accessors
 * that we are bound to would meet that table empty, and abort. */
static _Unwind_Reason_Code end_priming_walk(struct _Unwind_Context *context, void *unused) {
    (void)context;
    (void)unused;
    return _URC_END_OF_STACK;
}

void ju_prime_bound_unwinder(void) {
    _Unwind_Backtrace(end_priming_walk, NULL);
}
