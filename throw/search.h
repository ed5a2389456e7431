/* Pass one, which finds the frame that catches and leaves the stack intact. It is a part of
 * passes.c, which alone includes it and explains `is_native`. */
#ifndef JU_THROW_SEARCH_H
#define JU_THROW_SEARCH_H

#include "throw/advance.h"
#include "throw/call.h"
#include "throw/clauses.h"
#include "throw/passes.h"

typedef enum search_outcome {
    SEARCH_GOES_ON,
    SEARCH_CAUGHT,
    SEARCH_NEEDS_CXX,    /* Only a real C++ exception can tell whether this frame catches. */
    SEARCH_NEEDS_SYSTEM, /* Only the real unwinder can call this frame's personality routine. */
    SEARCH_REFUSED,      /* That routine has reported an error. */
    SEARCH_ENDED         /* The walk has ended, and `status` says why. */
} search_outcome;

typedef struct handler_search {
    ju_dispatch *dispatch;
    ju_trace *trace;
    const ju_clause *clause; /* the clause that catches, if the frame is one of ours */
    ju_clause_id from;       /* the first clause that applies in the next real frame */
    ju_status status;
    bool needs_pass_two;
    bool ran_filter;
} handler_search;

/* Returns true if the walk has only its first frame's registers, and the rule is still to be
 * found. */
JU_INLINE bool start_at_origin(ju_walk *walk, const ju_origin *origin, bool is_native) {
    if (!is_native && JU_UNLIKELY(origin->walk)) {
        *walk = *origin->walk;
        walk->guessing = 0;
        return false;
    }
    ju_give_call(walk, origin->caller, origin->caller->pc, origin->caller->value[JU_HOST_SP]);
    /* A collector that runs in a filter updates registers where they are stored. */
#define LOCATE_REGISTER(name, reg) walk->location[reg] = (uintptr_t)&origin->caller->value[reg];
    JU_HOST_EACH_SAVED(LOCATE_REGISTER)
#undef LOCATE_REGISTER
    if (is_native)
        walk->next_transition = 0;
    return true;
}

static JU_NOINLINE void arrive_at_origin(ju_walk *walk, const ju_origin *origin, bool is_native) {
    if (start_at_origin(walk, origin, is_native))
        ju_begin_walk(walk);
}

static ju_status arrive_with_shadow(ju_walk *walk, const ju_origin *origin, bool is_native) {
    arrive_at_origin(walk, origin, is_native);
    return ju_find_shadow_level(walk, ju_walk_sp(walk));
}

/* After a stack overflow, the frames nearest to it have too little stack to run handlers. */
JU_INLINE bool has_no_room(const ju_dispatch *dispatch, const ju_walk *walk) {
    return dispatch->floor && dispatch->floor - 1 - (uintptr_t)walk->registers.value[JU_HOST_SP] <
                                  JU_OVERFLOW_HEADROOM;
}

/* What libgcc keeps in private_2 to know the frame that catches. */
JU_INLINE uintptr_t frame_identity(const ju_walk *walk) {
    return (uintptr_t)ju_callee_cfa(walk) - !walk->pc_is_return;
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
            ju_walk_function(walk), walk->code.record,
            JU_UNLIKELY(walk->code.rule.flags & JU_STEP_VALUES) ? generic_context_of(walk) : 0);
    else if (walk->showing == JU_SHOWING_INTERPRETER)
        ju_add_trace_frame(trace, (ju_pc){walk->interpreter.offset, false}, JU_FRAME_INTERPRETER, 0,
                           NULL, (uintptr_t)walk->interpreter.user_data);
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

JU_INLINE search_outcome search_clauses(handler_search *search, ju_walk *walk, ju_clause_id from,
                                        bool is_native) {
    ju_dispatch *dispatch = search->dispatch;
    ju_frame_clauses clauses;
    ju_clauses_of_frame(&clauses, walk, from);
    search->needs_pass_two |= (walk->code.rule.flags & JU_MARK_IN_PAD) != 0;
    if (is_native && !ju_may_catch_native(&dispatch->exception, clauses.search.detail,
                                          (uintptr_t)ju_walk_sp(walk))) {
        search->needs_pass_two = true;
        return SEARCH_GOES_ON;
    }
    for (const ju_clause *clause;
         (clause = ju_next_candidate(&clauses, &dispatch->exception, &search->needs_pass_two));) {
        if (JU_UNLIKELY(clause->kind == JU_CLAUSE_FILTER)) {
            search->ran_filter = true;
            if (!ju_filter_accepts(walk, clause, &dispatch->exception))
                continue;
        }
        search->clause = clause;
        dispatch->target_cfa = (uintptr_t)walk->cfa;
        dispatch->target_clause = clause->id;
        return SEARCH_CAUGHT;
    }
    return SEARCH_GOES_ON;
}

static search_outcome search_native_frame_for_throw(handler_search *search, ju_walk *walk) {
    const ju_runtime *runtime = search->dispatch->exception.runtime;
    unsigned actions = ju_actions_for_throw(walk);
    search->needs_pass_two |=
        (actions & (JU_SITE_CLEANS_UP | JU_SITE_CATCHES_ALL | JU_SITE_OPAQUE)) != 0;
    if ((actions & (JU_SITE_TESTS_TYPE | JU_SITE_CATCHES_ALL | JU_SITE_OPAQUE)) && runtime &&
        runtime->raise)
        return SEARCH_NEEDS_CXX;
    return actions & JU_SITE_CATCHES_ALL ? SEARCH_CAUGHT : SEARCH_GOES_ON;
}

/* Pass one in a frame that has rules and some JU_MARK_ flag. */
JU_INLINE search_outcome search_frame(handler_search *search, ju_walk *walk, ju_clause_id from,
                                      bool is_native) {
    struct _Unwind_Exception *native = search->dispatch->exception.native;
    ju_routine routine = ju_site_of(walk)->routine;
    if (routine == JU_ROUTINE_CLAUSES)
        return search_clauses(search, walk, from, is_native);
    if (JU_UNLIKELY(routine > JU_ROUTINE_CLAUSES)) {
        search->needs_pass_two = true;
        if (routine == JU_ROUTINE_HIDING_CALL)
            search->from = ju_hidden_call_at(ju_walk_sp(walk))->next;
        bool catches =
            routine == JU_ROUTINE_FILTER_CALL && !(is_native && ju_is_rust_panic(native));
        return catches ? SEARCH_CAUGHT : SEARCH_GOES_ON;
    }
    if (!is_native)
        return from == JU_NO_CLAUSE ? SEARCH_GOES_ON : search_native_frame_for_throw(search, walk);
    _Unwind_Reason_Code code = walk->code.rule.flags & JU_MARK_MAY_CATCH
                                   ? ju_search_native_frame(native, walk)
                                   : _URC_CONTINUE_UNWIND;
    if (JU_LIKELY(code == _URC_HANDLER_FOUND))
        return SEARCH_CAUGHT;
    search->needs_pass_two |= (walk->code.rule.flags & JU_MARK_CLEANS_UP) != 0;
    return code == _URC_CONTINUE_UNWIND ? SEARCH_GOES_ON
           : code == JU_PASS_ON         ? SEARCH_NEEDS_SYSTEM
                                        : SEARCH_REFUSED;
}

/* It leaves the walk at the frame that decided the outcome. */
JU_INLINE search_outcome search_stack(handler_search *search, ju_walk *walk, bool must_advance,
                                      bool is_native) {
    ju_trace *trace = is_native ? NULL : search->trace;
    unsigned stop = JU_MARK_MAY_CATCH | JU_STEP_UNEXAMINED | (trace ? JU_STEP_VALUES : 0);
    do {
        if (JU_LIKELY(must_advance) &&
            (ju_advance(walk, search->from ? JU_STOP_AT_EVERY_FRAME : stop, trace) & JU_ALL_MARKS))
            search->needs_pass_two = true;
        if (trace)
            add_to_trace(trace, walk);
        search_outcome outcome = SEARCH_GOES_ON;
        if (!is_native && JU_UNLIKELY(walk->showing)) {
            if (walk->showing == JU_SHOWING_INTERPRETER && !has_no_room(search->dispatch, walk))
                outcome = search_interpreter_frame(search, walk);
        } else {
            ju_clause_id from = search->from;
            search->from = 0;
            if (JU_LIKELY(!walk->status && ju_marks_of(walk)) &&
                (is_native || !has_no_room(search->dispatch, walk)))
                outcome = search_frame(search, walk, from, is_native);
        }
        if (outcome != SEARCH_GOES_ON)
            return outcome;
    } while ((search->status = ju_leave_frame(walk, &must_advance)) == JU_OK);
    return SEARCH_ENDED;
}

#endif
