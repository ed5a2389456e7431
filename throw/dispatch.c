/* The two passes over the stack. */
#include "throw/dispatch.h"

#include "throw/abort.h"
#include "throw/call.h"
#include "throw/clauses.h"
#include "throw/native.h"
#include "throw/pass.h"
#include "throw/personality.h"

typedef enum search_outcome {
    SEARCH_GOES_ON,
    SEARCH_CAUGHT,
    SEARCH_NEEDS_CXX, /* only a real C++ exception can tell whether this frame catches */
    SEARCH_FAILED
} search_outcome;

typedef struct handler_search {
    ju_dispatch *dispatch;
    ju_trace *trace;
    const ju_clause *clause; /* the JIT clause that catches */
    ju_clause_id from;       /* for the next real frame */
    bool needs_pass_two;     /* otherwise the search's own walk can enter the clause */
    bool ran_filter;
} handler_search;

/* Returns whether the walk has yet to arrive at its frame. */
JU_INLINE bool rewind_registers(ju_walk *walk, const ju_origin *origin) {
    if (JU_UNLIKELY(origin->walk)) {
        *walk = *origin->walk;
        return false;
    }
    ju_give_call(walk, origin->caller, origin->caller->pc, origin->caller->value[JU_HOST_SP]);
#define LOCATE_REGISTER(name, reg) walk->location[reg] = (uintptr_t)&origin->caller->value[reg];
    JU_HOST_EACH_SAVED(LOCATE_REGISTER)
#undef LOCATE_REGISTER
    return true;
}

static void rewind_to(ju_walk *walk, const ju_origin *origin) {
    if (rewind_registers(walk, origin))
        ju_begin_walk(walk);
}

static ju_status rewind_with_shadow(ju_walk *walk, const ju_origin *origin) {
    rewind_to(walk, origin);
    return ju_find_shadow_level(walk, ju_walk_sp(walk));
}

/* A step that leaves it to the caller's loop to arrive, where it can. */
JU_INLINE ju_status leave_frame(ju_walk *walk, bool *must_arrive) {
    *must_arrive = ju_can_step_directly(walk);
    return *must_arrive ? ju_leave_directly(walk) : ju_step_indirectly(walk);
}

/* A collection during a filter may have updated the places that registers came from. */
static JU_UNCHECKED_READS void reload_registers(ju_walk *walk) {
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        if (ju_set_has(&walk->known, reg) && walk->location[reg])
            walk->registers.value[reg] = ju_stack_word(walk->location[reg]);
}

JU_INLINE bool has_no_room(const ju_dispatch *dispatch, const ju_walk *walk) {
    return dispatch->floor && dispatch->floor - 1 - (uintptr_t)walk->registers.value[JU_HOST_SP] <
                                  JU_OVERFLOW_HEADROOM;
}

static JU_NOINLINE uintptr_t generic_context_of(ju_walk *walk) {
    uint64_t value;
    return ju_get_value((ju_cursor *)walk, JU_VALUE_GENERIC_CONTEXT, &value, NULL)
               ? 0
               : (uintptr_t)value;
}

JU_INLINE void add_to_trace(ju_trace *trace, ju_walk *walk) {
    if (JU_LIKELY(walk->showing == JU_SHOWING_REAL))
        ju_add_trace_frame(
            trace, (ju_pc){(uintptr_t)walk->registers.pc, walk->pc_is_return}, ju_walk_kind(walk),
            ju_walk_function(walk),
            JU_UNLIKELY(walk->code.rule.flags & JU_STEP_VALUES) ? generic_context_of(walk) : 0);
    else if (walk->showing == JU_SHOWING_INTERPRETER)
        ju_add_trace_frame(trace, (ju_pc){walk->interpreter.offset, false}, JU_FRAME_INTERPRETER, 0,
                           (uintptr_t)walk->interpreter.user_data);
}

static search_outcome search_interpreter_frame(handler_search *search, const ju_walk *walk) {
    const ju_runtime *runtime = walk->runtime;
    search->needs_pass_two = true;
    if (!runtime->interpreter_catches || !runtime->interpreter_unwind ||
        !runtime->interpreter_catches(runtime->context, &walk->interpreter,
                                      &search->dispatch->exception))
        return SEARCH_GOES_ON;
    search->dispatch->target_interpreter_frame = walk->interpreter.frame;
    return SEARCH_CAUGHT;
}

JU_INLINE search_outcome search_jit_frame(handler_search *search, ju_walk *walk) {
    ju_dispatch *dispatch = search->dispatch;
    ju_frame_clauses clauses;
    ju_clauses_of_frame(&clauses, walk, search->from);
    search->from = 0;
    search->needs_pass_two |= (walk->code.rule.flags & JU_STEP_IN_PAD) != 0;
    for (const ju_clause *clause;
         (clause = ju_next_candidate(&clauses, &dispatch->exception, &search->needs_pass_two));) {
        if (JU_UNLIKELY(clause->kind == JU_CLAUSE_FILTER)) {
            bool accepts = ju_filter_accepts(walk, clause, &dispatch->exception);
            search->ran_filter = true;
            reload_registers(walk);
            if (!accepts)
                continue;
        }
        search->clause = clause;
        dispatch->target_cfa = (uintptr_t)walk->cfa;
        dispatch->target_clause = clause->id;
        return SEARCH_CAUGHT;
    }
    return SEARCH_GOES_ON;
}

static search_outcome search_native_frame(handler_search *search, const ju_walk *walk) {
    const ju_runtime *runtime = search->dispatch->exception.runtime;
    unsigned roles = ju_native_roles(walk);
    search->needs_pass_two |= roles != 0;
    search->from = roles & JU_NATIVE_HIDES_FRAMES ? ju_hidden_call_at(ju_walk_sp(walk))->next : 0;
    if ((roles & JU_NATIVE_MAY_CATCH) && runtime && runtime->raise)
        return SEARCH_NEEDS_CXX;
    if (!(roles & (JU_NATIVE_CATCHES_ALL | JU_NATIVE_CALLS_FILTER)))
        return SEARCH_GOES_ON;
    search->dispatch->target_cfa = (uintptr_t)walk->cfa;
    return SEARCH_CAUGHT;
}

/* Pass one. It leaves the walk at the frame that decided the outcome. */
JU_INLINE search_outcome search_stack(handler_search *search, ju_walk *walk, bool must_arrive,
                                      ju_status *status) {
    unsigned stop = JU_STEP_MAY_CATCH | JU_STEP_PERSONALITY | (search->trace ? JU_STEP_VALUES : 0);
    do {
        if (JU_LIKELY(must_arrive)) {
            ju_passing passing = {.stop = search->from ? ~0U : stop, .trace = search->trace};
            ju_arrive_passing(walk, &passing);
            search->needs_pass_two |= (passing.passed & (JU_STEP_CLEANS_UP | JU_STEP_IN_PAD)) != 0;
        }
        if (search->trace)
            add_to_trace(search->trace, walk);
        unsigned flags = walk->code.rule.flags;
        if (JU_LIKELY(!(walk->showing | (flags & (JU_STEP_DISPATCHED | JU_STEP_PERSONALITY)))) ||
            walk->showing == JU_SHOWING_MARKER || has_no_room(search->dispatch, walk))
            continue;
        search_outcome outcome = SEARCH_GOES_ON;
        if (JU_UNLIKELY(walk->showing))
            outcome = search_interpreter_frame(search, walk);
        else if (JU_LIKELY(!walk->status))
            outcome = flags & JU_STEP_DISPATCHED ? search_jit_frame(search, walk)
                                                 : search_native_frame(search, walk);
        if (outcome != SEARCH_GOES_ON)
            return outcome;
    } while ((*status = leave_frame(walk, &must_arrive)) == JU_OK);
    return SEARCH_FAILED;
}

static void unwind_interpreter_frame(const ju_dispatch *dispatch, const ju_walk *walk) {
    const ju_runtime *runtime = walk->runtime;
    if (!runtime->interpreter_unwind)
        return;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    ju_cut_transitions(walk->thread, walk->transition.address);
    runtime->interpreter_unwind(runtime->context, &walk->interpreter, &dispatch->exception,
                                walk->interpreter.frame == dispatch->target_interpreter_frame);
}

static _Noreturn JU_UNCHECKED_READS void unwind_stack(ju_dispatch *dispatch, ju_walk *walk,
                                                      bool must_arrive, ju_clause_id from) {
    unsigned stop = JU_STEP_MAY_CATCH | JU_STEP_CLEANS_UP | JU_STEP_IN_PAD | JU_STEP_PERSONALITY;
    do {
        if (JU_LIKELY(must_arrive))
            ju_arrive_passing(walk,
                              &(ju_passing){.stop = from || dispatch->is_abandoned ? ~0U : stop});
        unsigned flags = walk->code.rule.flags;
        if (JU_UNLIKELY(dispatch->is_abandoned) && ju_walk_sp(walk) == dispatch->target_cfa)
            break;
        if (walk->showing == JU_SHOWING_MARKER || has_no_room(dispatch, walk))
            continue;
        if (JU_UNLIKELY(walk->showing)) {
            unwind_interpreter_frame(dispatch, walk);
        } else if ((flags & JU_STEP_DISPATCHED) && !walk->status) {
            ju_unwind_frame(dispatch, walk, from);
            from = 0;
        } else if ((flags & JU_STEP_PERSONALITY) && !walk->status) {
            from = ju_unwind_native_frame(dispatch, walk);
        }
    } while ((JU_UNLIKELY(walk->shadow) ? ju_step_with_shadow(walk)
                                        : leave_frame(walk, &must_arrive)) == JU_OK);

    const ju_runtime *runtime = dispatch->exception.runtime;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    if (runtime && runtime->abandon) /* hiding the dead frames from a pthread_exit */
        ju_call_for_frame(
            walk, NULL, JU_NO_CLAUSE, (uintptr_t)runtime->abandon,
            (uintptr_t[3]){(uintptr_t)runtime->context, (uintptr_t)&dispatch->exception});
    __builtin_trap(); /* the frames that could be returned to are gone */
}

void ju_unwind_from(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from) {
    unwind_stack(dispatch, walk, false, from);
}

/* Pass two will end with the oldest generated or interpreted frame. The native ones beyond it stay
 * alive, since `abandon` may jump to one. */
static JU_COLD void aim_at_abandon(ju_dispatch *dispatch, ju_walk *walk, const ju_origin *origin) {
    rewind_to(walk, origin);
    dispatch->is_abandoned = true;
    dispatch->target_clause = JU_NO_CLAUSE;
    dispatch->target_cfa = (uintptr_t)ju_walk_sp(walk);
    do {
        if (ju_walk_function(walk) || walk->showing == JU_SHOWING_INTERPRETER)
            dispatch->target_cfa = (uintptr_t)walk->cfa;
    } while (ju_walk_step(walk) == JU_OK);
}

/* Starts again as a C++ exception, from the first frame that can have anything to say to one. */
static JU_COLD void raise_as_cxx(const handler_search *search, ju_walk *walk,
                                 const ju_origin *origin) {
    const ju_exception *exception = &search->dispatch->exception;
    if (search->ran_filter)
        ju_note_searched_frames(exception->object, (uintptr_t)ju_walk_sp(walk));
    while (search->trace && !search->trace->truncated && ju_walk_step(walk) == JU_OK)
        add_to_trace(search->trace, walk);
    if (rewind_with_shadow(walk, origin))
        return;
    while (walk->showing || has_no_room(search->dispatch, walk) ||
           !(walk->code.rule.flags & (JU_STEP_DISPATCHED | JU_STEP_PERSONALITY)))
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
    ju_status status = JU_OK;
    search_outcome outcome = search_stack(&search, &walk, rewind_registers(&walk, origin), &status);
    bool has_shadow = ju_host_shadow_pointer(); /* then pass two counts every frame */
    if (JU_LIKELY(search.clause && !search.needs_pass_two && !has_shadow))
        ju_enter_catch(&dispatch, &walk, search.clause);
    if (outcome == SEARCH_NEEDS_CXX) {
        raise_as_cxx(&search, &walk, origin);
        return JU_ERR_ARGUMENT; /* `raise` did not throw */
    }
    if (outcome == SEARCH_FAILED) {
        if (runtime && runtime->unhandled)
            runtime->unhandled(runtime->context, &dispatch.exception);
        if (!runtime || !runtime->abandon)
            return status == JU_END ? JU_NOT_FOUND : status;
        aim_at_abandon(&dispatch, &walk, origin);
    }
    if (JU_UNLIKELY(has_shadow)) {
        if (rewind_with_shadow(&walk, origin))
            return JU_ERR_UNSUPPORTED;
        ju_unwind_from(&dispatch, &walk, 0);
    }
    unwind_stack(&dispatch, &walk, rewind_registers(&walk, origin), 0);
}

JU_ASM_TARGET ju_status ju_throw_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                    ju_registers *caller);
JU_ASM_TARGET ju_status ju_rethrow_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                      ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_throw, ju_throw_at, 3));
__asm__(JU_CAPTURING_ENTRY(ju_rethrow, ju_rethrow_at, 3));

ju_status ju_throw_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                      ju_registers *caller) {
    return ju_dispatch_from(&(ju_origin){.caller = caller}, runtime, object, trace, 0);
}

ju_status ju_rethrow_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                        ju_registers *caller) {
    return ju_throw_at(runtime, object, trace && !trace->count ? trace : NULL, caller);
}

ju_status ju_throw_from(const ju_runtime *runtime, void *object, ju_trace *trace,
                        const ju_cursor *cursor) {
    const ju_walk *walk = ju_const_walk_of(cursor);
    return walk->space ? JU_ERR_UNSUPPORTED
                       : ju_dispatch_from(&(ju_origin){.walk = walk}, runtime, object, trace, 0);
}
