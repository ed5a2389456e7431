/* The two passes. Pass one finds the frame that catches, with the stack intact, and is in search.h.
 * Pass two runs the cleanups on the way there, and is left out if pass one met none.
 *
 * Each pass is written once and compiled twice: `is_native` is a constant that says the accelerator
 * is unwinding an _Unwind_Exception rather than ju_throw its own. Such an exception goes by unwind
 * rules alone, as it would in libgcc, so its walk shows no transition records. */
#include "throw/passes.h"

#include "throw/advance.h"
#include "throw/clauses.h"
#include "throw/context.h"
#include "throw/guard.h"
#include "throw/search.h"
#include "throw/unwinder.h"

/* ---- Pass two ---- */

static _Unwind_Reason_Code take_over_from_unwinder(int version, _Unwind_Action actions,
                                                   _Unwind_Exception_Class class,
                                                   struct _Unwind_Exception *native,
                                                   struct _Unwind_Context *context, void *unused);

static void unwind_interpreter_frame(const ju_dispatch *dispatch, const ju_walk *walk) {
    const ju_runtime *runtime = walk->runtime;
    if (!runtime->interpreter_unwind)
        return;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    ju_cut_transitions(walk->thread, walk->transition.position);
    runtime->interpreter_unwind(runtime->context, &walk->interpreter, &dispatch->exception,
                                walk->interpreter.frame == dispatch->target_interpreter_frame);
}

/* An exception has come out of a filter. That counts as the filter's declining, so its call returns
 * 0. */
static JU_COLD _Noreturn void return_from_filter(ju_dispatch *dispatch, ju_walk *walk) {
    if (dispatch->exception.native)
        dispatch->exception = ju_describe_native(dispatch->exception.native, NULL);
    ju_replace_dispatch(dispatch);
    /* The first landing register is also where a function's result goes. */
    ju_enter_native_pad(walk, (uintptr_t)walk->registers.pc, NULL, 0);
}

/* Describes a native exception for one of our frames. The previous frame's description still holds,
 * unless a runtime's `unwrap` is involved. */
JU_INLINE void describe_for_frame(ju_dispatch *dispatch, const ju_walk *walk) {
    const ju_runtime *runtime = ju_runtime_of(JU_LOAD(walk->code.record->detail));
    if (!dispatch->exception.object || dispatch->exception.runtime || (runtime && runtime->unwrap))
        dispatch->exception = ju_describe_native(dispatch->exception.native, runtime);
    ju_forget_declined_frames();
}

/* Finds the catching clause again. The dispatch may not have it, because a landing pad's
 * _Unwind_Resume starts pass two afresh. */
static void aim_at_own_clauses(ju_dispatch *dispatch, ju_walk *walk, bool is_handler) {
    struct _Unwind_Exception *native = dispatch->exception.native;
    describe_for_frame(dispatch, walk);
    if (!is_handler || dispatch->target_cfa == walk->cfa)
        return;
    dispatch->target_cfa = (uintptr_t)walk->cfa;
    if (!ju_recall_chosen_clause(&(ju_frame_note){native, native->private_2, 0},
                                 &dispatch->target_clause))
        search_clauses(&(handler_search){.dispatch = dispatch}, walk, 0, false);
}

/* Pass two in a frame that has rules and some JU_MARK_ flag. It may set `*from` to the first clause
 * that applies in the next frame. */
JU_INLINE _Unwind_Reason_Code unwind_frame(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id *from,
                                           ju_clause_id own_from, bool is_native) {
    struct _Unwind_Exception *native = dispatch->exception.native;
    bool is_handler =
        is_native && !dispatch->is_forced && frame_identity(walk) == native->private_2;
    ju_routine routine = ju_site_of(walk)->routine;
    if (routine == JU_ROUTINE_CLAUSES) {
        if (is_native) {
            dispatch->memo = NULL; /* A handler may move to another thread, with its fibre. */
            aim_at_own_clauses(dispatch, walk, is_handler);
        }
        ju_run_handlers(dispatch, walk, own_from);
    } else if (JU_UNLIKELY(routine == JU_ROUTINE_HIDING_CALL)) {
        ju_hidden_call *call = ju_hidden_call_at(ju_walk_sp(walk));
        ju_replace_dispatch(call->replaced);
        *from = call->next;
    } else if (JU_UNLIKELY(routine == JU_ROUTINE_FILTER_CALL)) {
        if (!is_native || is_handler)
            return_from_filter(dispatch, walk);
    } else if (is_native) {
        return ju_unwind_native_frame(dispatch, walk, is_handler);
    } else if (own_from != JU_NO_CLAUSE) {
        ju_throw_through_native_frame(dispatch, walk, take_over_from_unwinder);
    }
    return _URC_CONTINUE_UNWIND;
}

static JU_COLD _Unwind_Reason_Code pass_on_from_frame(const ju_dispatch *dispatch, ju_walk *walk,
                                                      ju_clause_id from) {
    ju_before_dropping_frames();
    return (_Unwind_Reason_Code)(int)ju_unwind_by_system(
        walk, from, JU_LOAD(ju_linked_accelerator.pass_on),
        (uintptr_t[3]){(uintptr_t)dispatch->exception.native});
}

__attribute__((no_sanitize("undefined"))) static bool
stop_function_lets_go_on(struct _Unwind_Exception *native, ju_walk *walk, bool is_past_end) {
    ju_context context;
    struct _Unwind_Context *opened = ju_open_context(&context, walk);
    if (is_past_end)
        ju_move_context_past_end(&context, (uintptr_t)walk->cfa);
    _Unwind_Action actions =
        _UA_FORCE_UNWIND | _UA_CLEANUP_PHASE | (is_past_end ? _UA_END_OF_STACK : 0);
    return ((_Unwind_Stop_Fn)native->private_1)(1, actions, native->exception_class, native, opened,
                                                ju_pointer(native->private_2)) == _URC_NO_REASON;
}

/* It returns at the end of the stack or of an abandoned dispatch, or with a routine's error.
 *
 * Unwinders differ in how they identify a frame that a signal interrupted. So beyond a signal frame
 * the real unwinder goes on, unless we `have_searched` the stack ourselves. */
JU_INLINE _Unwind_Reason_Code unwind_stack(ju_dispatch *dispatch, ju_walk *walk, bool must_advance,
                                           ju_clause_id from, bool is_native, bool have_searched) {
    struct _Unwind_Exception *native = dispatch->exception.native;
    bool is_forced = is_native && dispatch->is_forced;
    bool is_abandoned = !is_native && dispatch->is_abandoned;
    ju_status status;
    do {
        if (JU_LIKELY(must_advance))
            ju_advance(walk,
                       JU_UNLIKELY(from || is_forced || is_abandoned)
                           ? JU_STOP_AT_EVERY_FRAME
                           : JU_ALL_MARKS | JU_STEP_UNEXAMINED,
                       NULL);
        if (JU_UNLIKELY(is_abandoned) && ju_walk_sp(walk) == dispatch->target_cfa)
            return _URC_END_OF_STACK;
        if (!is_native && JU_UNLIKELY(walk->showing)) {
            if (walk->showing == JU_SHOWING_INTERPRETER && !has_no_room(dispatch, walk))
                unwind_interpreter_frame(dispatch, walk);
            continue;
        }
        ju_clause_id own_from = from;
        from = 0;
        if (is_native && JU_UNLIKELY(walk->status || (!have_searched && !is_forced &&
                                                      (walk->code.rule.flags & JU_STEP_SIGNAL))))
            return pass_on_from_frame(dispatch, walk, own_from);
        if (JU_UNLIKELY(is_forced) && !stop_function_lets_go_on(native, walk, false))
            return _URC_FATAL_PHASE2_ERROR;
        if (walk->status || !ju_marks_of(walk) || (!is_native && has_no_room(dispatch, walk)))
            continue;
        _Unwind_Reason_Code code = unwind_frame(dispatch, walk, &from, own_from, is_native);
        if (JU_UNLIKELY(code != _URC_CONTINUE_UNWIND))
            return code == JU_PASS_ON ? pass_on_from_frame(dispatch, walk, own_from)
                                      : _URC_FATAL_PHASE2_ERROR;
    } while ((status = JU_UNLIKELY(walk->shadow) ? ju_step_with_shadow(walk)
                                                 : ju_leave_frame(walk, &must_advance)) == JU_OK);
    return status == JU_END && is_forced && stop_function_lets_go_on(native, walk, true)
               ? _URC_END_OF_STACK
               : _URC_FATAL_PHASE2_ERROR;
}

/* ---- ju_throw ---- */

static JU_HOT _Noreturn JU_UNCHECKED_READS void
unwind_for_throw(ju_dispatch *dispatch, ju_walk *walk, bool must_advance, ju_clause_id from) {
    unwind_stack(dispatch, walk, must_advance, from, false, true);
    const ju_runtime *runtime = dispatch->exception.runtime;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    if (runtime && runtime->abandon) /* The call hides the dead frames from a pthread_exit. */
        ju_call_for_frame(
            walk, NULL, JU_NO_CLAUSE, ju_finish_frame_for_system, (uintptr_t)runtime->abandon,
            (uintptr_t[3]){(uintptr_t)runtime->context, (uintptr_t)&dispatch->exception});
    __builtin_trap(); /* The frames that could be returned to are gone. */
}

/* It returns only if the shadow stack's level cannot be found. With a shadow stack, pass two counts
 * every frame that it leaves. */
JU_INLINE ju_status start_pass_two(ju_dispatch *dispatch, ju_walk *walk, const ju_origin *origin) {
    if (JU_LIKELY(!ju_host_shadow_pointer()))
        unwind_for_throw(dispatch, walk, start_at_origin(walk, origin, false), 0);
    if (!arrive_with_shadow(walk, origin, false))
        unwind_for_throw(dispatch, walk, false, 0);
    return JU_ERR_UNSUPPORTED;
}

/* Pass two will end with the oldest generated or interpreted frame. The native ones beyond it stay
 * alive, since `abandon` may jump to one. */
static JU_COLD void aim_at_abandon(ju_dispatch *dispatch, ju_walk *walk, const ju_origin *origin) {
    arrive_at_origin(walk, origin, false);
    dispatch->is_abandoned = true;
    dispatch->target_clause = JU_NO_CLAUSE;
    dispatch->target_cfa = (uintptr_t)ju_walk_sp(walk);
    do {
        if (ju_walk_function(walk) || walk->showing == JU_SHOWING_INTERPRETER)
            dispatch->target_cfa = (uintptr_t)walk->cfa;
    } while (ju_walk_step(walk) == JU_OK);
}

/* A function with clauses may have pushed transition records, which a filter must still see. */
static bool matters_to_cxx(ju_walk *walk) {
    return !walk->status && (ju_marks_of(walk) || ju_frame_is_dispatched(walk));
}

/* Starts again as a C++ exception, from the first frame that can have anything to do for one. */
static JU_COLD void raise_as_cxx(const handler_search *search, ju_walk *walk,
                                 const ju_origin *origin) {
    const ju_exception *exception = &search->dispatch->exception;
    if (search->ran_filter)
        ju_note_declined_frames(exception->object, NULL, (uintptr_t)ju_walk_sp(walk));
    while (search->trace && !search->trace->truncated && ju_walk_step(walk) == JU_OK)
        add_to_trace(search->trace, walk);
    if (arrive_with_shadow(walk, origin, false))
        return;
    while (walk->showing || has_no_room(search->dispatch, walk) || !matters_to_cxx(walk))
        if (ju_step_with_shadow(walk))
            return;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    uintptr_t arguments[] = {(uintptr_t)exception->runtime->context, (uintptr_t)exception->object,
                             0};
    ju_unwind_by_system(walk, 0, (uintptr_t)exception->runtime->raise, arguments);
}

JU_UNCHECKED_READS ju_status ju_dispatch_from(const ju_origin *origin, const ju_runtime *runtime,
                                              void *object, ju_trace *trace, uintptr_t floor) {
    ju_dispatch dispatch = {.exception = {.object = object, .runtime = runtime}, .floor = floor};
    handler_search search = {.dispatch = &dispatch, .trace = trace};
    if (trace) {
        trace->count = 0;
        trace->truncated = false;
    }
    ju_walk walk;
    search_outcome outcome =
        search_stack(&search, &walk, start_at_origin(&walk, origin, false), false);
    if (JU_LIKELY(search.clause && !search.needs_pass_two && !ju_host_shadow_pointer()))
        ju_enter_catch(&dispatch, &walk, search.clause);
    if (outcome == SEARCH_NEEDS_CXX) {
        raise_as_cxx(&search, &walk, origin);
        return JU_ERR_ARGUMENT; /* The runtime's `raise` did not throw. */
    }
    if (outcome == SEARCH_ENDED) {
        if (runtime && runtime->unhandled)
            runtime->unhandled(runtime->context, &dispatch.exception);
        if (!runtime || !runtime->abandon)
            return search.status == JU_END ? JU_NOT_FOUND : search.status;
        aim_at_abandon(&dispatch, &walk, origin);
    }
    return start_pass_two(&dispatch, &walk, origin);
}

/* Native code has run a pad for a ju_throw, or has caught it and thrown it again. */
static JU_HOT _Noreturn JU_UNCHECKED_READS void continue_throw(ju_carrier *carrier,
                                                               const ju_origin *origin) {
    ju_dispatch dispatch = carrier->dispatch;
    bool is_rethrown = carrier->was_caught;
    if (carrier->counting_runtime)
        carrier->counting_runtime()->uncaught--;
    ju_release_carrier(_URC_NO_REASON, &carrier->header);
    ju_walk walk;
    if (is_rethrown)
        ju_dispatch_from(origin, dispatch.exception.runtime, dispatch.exception.object, NULL, 0);
    else
        start_pass_two(&dispatch, &walk, origin);
    __builtin_trap();
}

/* A carrier's stop function. The unwinder's own frames have no handlers, so we start from here. */
static _Unwind_Reason_Code take_over_from_unwinder(int version, _Unwind_Action actions,
                                                   _Unwind_Exception_Class class,
                                                   struct _Unwind_Exception *native,
                                                   struct _Unwind_Context *context, void *unused) {
    (void)version;
    (void)class;
    (void)unused;
    _Unwind_Reason_Code answer;
    if (ju_is_offering_carrier((ju_carrier *)native, actions, context, &answer))
        return answer;
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    continue_throw((ju_carrier *)native, &(ju_origin){.walk = ju_walk_of(&cursor)});
}

/* ---- The accelerator ---- */

static JU_UNCHECKED_READS _Unwind_Reason_Code unwind_native(ju_dispatch *dispatch, ju_walk *walk,
                                                            bool must_advance, ju_clause_id from,
                                                            bool have_searched) {
    return unwind_stack(dispatch, walk, must_advance, from, true, have_searched);
}

JU_INLINE _Unwind_Reason_Code start_phase_two(ju_dispatch *dispatch, ju_walk *walk,
                                              ju_registers *caller, bool have_searched) {
    ju_origin origin = {.caller = caller};
    if (JU_UNLIKELY(ju_host_shadow_pointer()))
        return arrive_with_shadow(walk, &origin, true)
                   ? JU_PASS_ON
                   : unwind_native(dispatch, walk, false, 0, have_searched);
    start_at_origin(walk, &origin, true);
    if (dispatch->memo && dispatch->memo->native == dispatch->exception.native)
        walk->loaded_modules = dispatch->memo->loaded_modules;
    return unwind_native(dispatch, walk, true, 0, have_searched);
}

/* Whether frames can be dropped without any bookkeeping. `thread` may be NULL. */
JU_INLINE bool is_plain_thread(const ju_thread_state *thread) {
    return (!thread || (!thread->thread.transitions && !thread->guard.cfa)) &&
           !ju_host_shadow_pointer();
}

/* Whether it has just been through a cleanup, and can go on to the next as it is. */
JU_INLINE bool is_plain_carrier(const ju_carrier *carrier) {
    return !carrier->was_caught && carrier->offer == JU_NO_OFFER && !carrier->dispatch.floor &&
           !carrier->dispatch.is_abandoned;
}

/* Most of pass two is a few plain frames and then a pad, and setting up a whole walk would cost
 * more than finding that. This starts at a frame with this return address and sp, and returns the
 * flags that say what is to be done at the next frame that has any, or 0. `walk->registers` are
 * then those of a frame from which pass two can go on. */
JU_INLINE unsigned advance_to_work(ju_walk *walk, const ju_registers *caller, uint64_t pc,
                                   uint64_t sp, bool leaves_first) {
    enum { STOP = JU_ALL_MARKS | JU_STEP_UNEXAMINED };
    ju_give_preserved_registers(walk, caller);
    walk->registers.pc = pc;
    walk->registers.value[JU_HOST_SP] = sp;
    return JU_LIKELY(ju_advance_fast(walk, leaves_first, STOP, UINTPTR_MAX, NULL, &(unsigned){0}))
               ? walk->code.rule.flags & (STOP | JU_STEP_ARGS_SIZE)
               : 0;
}

/* Enters a compiler's pad, if that is the next thing to do. */
JU_INLINE void enter_next_native_pad(struct _Unwind_Exception *native, ju_walk *walk,
                                     const ju_registers *caller, ju_raise_memo *memo) {
    unsigned work = advance_to_work(walk, caller, caller->pc, caller->value[JU_HOST_SP], false);
    const ju_site *site = ju_site_of(walk);
    int selector = 0;
    if (JU_UNLIKELY(work != JU_MARK_CLEANS_UP || site->routine >= JU_ROUTINE_CLAUSES)) {
        bool is_handler = (work & ~JU_MARK_CLEANS_UP) == JU_MARK_MAY_CATCH &&
                          walk->registers.value[JU_HOST_SP] == native->private_2;
        if (!is_handler || !(selector = ju_chosen_selector(native, site)))
            return;
        memo->native = NULL;
    }
    walk->registers.pc = site->pad;
    walk->registers.value[JU_HOST_CPU.landing[0]] = (uintptr_t)native;
    walk->registers.value[JU_HOST_CPU.landing[1]] = (uintptr_t)selector;
    ju_land(&walk->registers, (uintptr_t)walk->cfa, 0);
}

JU_HOT JU_UNCHECKED_READS _Unwind_Reason_Code ju_accel_raise(struct _Unwind_Exception *native,
                                                             ju_registers *caller,
                                                             ju_raise_memo *memo) {
    ju_origin origin = {.caller = caller};
    if (JU_UNLIKELY(ju_carrier_of(native))) /* libc++abi rethrows in this way. */
        continue_throw(ju_carrier_of(native), &origin);
    ju_dispatch dispatch = {
        .exception.native = native, .memo = memo, .driver = JU_DRIVER_ACCELERATOR};
    handler_search search = {.dispatch = &dispatch};
    ju_walk walk;
    memo->native = NULL;
    search_outcome outcome =
        search_stack(&search, &walk, start_at_origin(&walk, &origin, true), true);
    if (outcome == SEARCH_REFUSED)
        return _URC_FATAL_PHASE1_ERROR;
    if (outcome == SEARCH_ENDED && search.status == JU_END)
        return _URC_END_OF_STACK;
    /* The real unwinder may know code that we do not. And since it may have to finish phase two, it
     * must be the one to identify an interrupted frame that has a native catch. */
    if (JU_UNLIKELY(outcome != SEARCH_CAUGHT ||
                    (!walk.pc_is_return && search.needs_pass_two && !search.clause))) {
        if (search.ran_filter)
            ju_note_declined_frames(NULL, native, (uintptr_t)ju_walk_sp(&walk));
        return JU_PASS_ON;
    }
    native->private_1 = 0;
    native->private_2 = frame_identity(&walk);
    if (JU_LIKELY(!search.needs_pass_two && !ju_host_shadow_pointer())) {
        if (search.clause)
            ju_enter_catch(&dispatch, &walk, search.clause);
        dispatch.memo = NULL;
        _Unwind_Reason_Code code = ju_unwind_native_frame(&dispatch, &walk, true);
        return code == JU_PASS_ON ? code : _URC_FATAL_PHASE2_ERROR;
    }
    if (search.clause)
        ju_remember_chosen_clause(&(ju_frame_note){native, native->private_2, search.clause->id});
    dispatch.target_cfa = 0;
    ju_raise_memo own_memo;
    if (JU_UNLIKELY(search.ran_filter)) /* That may have moved to another thread, with its fibre. */
        dispatch.memo = memo = &own_memo;
    *memo = (ju_raise_memo){native, walk.loaded_modules, walk.window};
    if (JU_LIKELY(is_plain_thread(walk.thread)))
        enter_next_native_pad(native, &walk, caller, memo);
    return start_phase_two(&dispatch, &walk, caller, true);
}

/* glibc's stop function, for one, reads contexts with the accessors of libgcc itself. */
static JU_NOINLINE _Unwind_Reason_Code unwind_from_caller(struct _Unwind_Exception *native,
                                                          ju_registers *caller,
                                                          ju_raise_memo *memo) {
    if (JU_UNLIKELY(native->private_1) && ju_accessor_binding(native->private_1) != JU_BOUND_TO_US)
        return JU_PASS_ON;
    ju_dispatch dispatch = {.exception.native = native,
                            .memo = memo,
                            .driver = JU_DRIVER_ACCELERATOR,
                            .is_forced = native->private_1};
    ju_walk walk;
    return start_phase_two(&dispatch, &walk, caller, false);
}

_Unwind_Reason_Code ju_accel_force(struct _Unwind_Exception *native, ju_registers *caller) {
    return unwind_from_caller(native, caller, NULL);
}

JU_HOT JU_UNCHECKED_READS _Unwind_Reason_Code ju_accel_resume(struct _Unwind_Exception *native,
                                                              ju_registers *caller,
                                                              ju_raise_memo *memo) {
    ju_carrier *carrier = ju_carrier_of(native);
    bool is_plain = carrier
                        ? is_plain_carrier(carrier)
                        : memo->native == native && !native->private_1 &&
                              ju_window_holds(memo->window, (uintptr_t)caller->value[JU_HOST_SP]);
    ju_walk walk;
    if (JU_LIKELY(is_plain && is_plain_thread(ju_this_thread()))) {
        walk.window = carrier ? ju_own_stack_window() : memo->window;
        walk.loaded_modules = carrier ? (ju_loaded_modules){{0}} : memo->loaded_modules;
        enter_next_native_pad(native, &walk, caller, memo);
        caller = &walk.registers;
    }
    if (JU_UNLIKELY(carrier))
        continue_throw(carrier, &(ju_origin){.caller = caller});
    return unwind_from_caller(native, caller, memo);
}

/* ---- After one of our pads ---- */

/* Pass two from the walk's frame, whose clauses before `from` have been dealt with. JU_NO_CLAUSE
 * says that the frame has nothing more to do. */
JU_INLINE _Noreturn void unwind_from_clause(ju_dispatch *dispatch, ju_walk *walk,
                                            ju_clause_id from) {
    if (dispatch->driver == JU_DRIVER_SYSTEM)
        ju_finish_frame_for_system(dispatch, walk, from);
    bool has_left = from == JU_NO_CLAUSE && !dispatch->is_forced && !dispatch->is_abandoned &&
                    !walk->shadow && ju_leave_fast(walk);
    if (dispatch->driver == JU_DRIVER_THROW)
        unwind_for_throw(dispatch, walk, has_left, has_left ? 0 : from);
    dispatch->memo = NULL; /* The pad may have moved to another thread, with its fibre. */
    unwind_native(dispatch, walk, has_left, has_left ? 0 : from, false);
    __builtin_trap();
}

/* Goes on with a whole walk, from the frame with this return address and sp. That is the pad's own
 * frame, or an older one in which no clause has been dealt with yet. */
static JU_HOT JU_NOINLINE _Noreturn JU_UNCHECKED_READS void
unwind_from_frame(const ju_running_pad *pad, const ju_registers *caller, uint64_t pc, uint64_t sp) {
    ju_dispatch dispatch = pad->dispatch;
    bool is_done = (pad->next & JU_LAST_PAD) && dispatch.driver != JU_DRIVER_SYSTEM;
    ju_walk walk;
    ju_arrive_back_at(&walk, caller, pc, sp, dispatch.driver == JU_DRIVER_THROW);
    /* Only the library's own frames lie between here and the caller. */
    ju_find_shadow_level(&walk, caller->value[JU_HOST_SP]);
    unwind_from_clause(&dispatch, &walk,
                       sp != pad->sp ? 0
                       : is_done     ? JU_NO_CLAUSE
                                     : pad->next % JU_LAST_PAD);
}

/* Usually the next thing to do is to enter the only pad of an older frame, which fast steps can
 * find. The walk then has only the fields that ju_enter_sole_pad needs. */
JU_HOT JU_UNCHECKED_READS void ju_unwind_after_pad(ju_running_pad *pad,
                                                   const ju_registers *caller) {
    ju_dispatch *dispatch = &pad->dispatch;
    pad->seal = 0;
    ju_walk walk;
    walk.thread = ju_this_thread();
    if (JU_UNLIKELY(!(pad->next & JU_LAST_PAD) || dispatch->driver == JU_DRIVER_SYSTEM ||
                    dispatch->is_forced || dispatch->is_abandoned || dispatch->floor ||
                    !is_plain_thread(walk.thread)))
        unwind_from_frame(pad, caller, pad->pc, pad->sp);
    walk.window = ju_own_stack_window();
    walk.loaded_modules = (ju_loaded_modules){{0}};
    if (advance_to_work(&walk, caller, pad->pc, pad->sp, true) != JU_MARK_CLEANS_UP ||
        ju_site_of(&walk)->routine != JU_ROUTINE_CLAUSES || !ju_site_of(&walk)->sole_pad)
        unwind_from_frame(pad, &walk.registers, walk.registers.pc,
                          walk.registers.value[JU_HOST_SP]);
    walk.cpu = &JU_HOST_CPU;
    walk.pc_is_return = true;
    walk.shadow = 0;
    if (dispatch->driver == JU_DRIVER_ACCELERATOR)
        describe_for_frame(dispatch, &walk);
    ju_enter_sole_pad(dispatch, &walk);
}
