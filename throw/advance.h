/* Moving one of an exception's two passes along the stack, without stopping at frames that have no
 * handlers for it. */
#ifndef JU_THROW_ADVANCE_H
#define JU_THROW_ADVANCE_H

#include "jitunwind/throw.h"
#include "unwind/fast_step.h"

#define JU_STOP_AT_EVERY_FRAME (~0U)

/* `record` is that of `function`, unless that is 0. */
JU_INLINE void ju_add_trace_frame(ju_trace *trace, ju_pc pc, ju_frame_kind kind,
                                  ju_function_id function, const ju_record *record,
                                  uintptr_t generic_context) {
    if (JU_UNLIKELY(trace->count == trace->capacity)) {
        trace->truncated = true;
        return;
    }
    ju_trace_frame *frame = &trace->frames[trace->count++];
    frame->pc.address = pc.address;
    frame->pc.is_return = pc.is_return;
    frame->function = function;
    frame->generic_context = generic_context;
    frame->kind = kind;
    frame->reserved = function ? (uint32_t)JU_LOAD(record->start) : 0; /* It shows a later move. */
}

/* Frames up to this CFA hold no transition record. A record that is stale, or lies on another
 * stack, does not say where the next one is. */
JU_INLINE uintptr_t ju_highest_plain_cfa(const ju_walk *walk) {
    uint64_t next = walk->next_transition;
    if (JU_LIKELY(!(next | walk->skipped_transition)))
        return UINTPTR_MAX;
    uint64_t sp = walk->registers.value[JU_HOST_SP];
    return ju_stack_holds(walk->stack, next) && ju_stack_holds(walk->stack, sp) ? (uintptr_t)next
                                                                                : 0;
}

/* Takes fast steps from a frame that has made a call and whose preserved registers are all known.
 * It uses only the walk's registers, window and loaded modules. Returns true at the first frame
 * whose rule has one of the `stop` flags, with the walk's rule and CFA set, and false at one that
 * needs more than a fast step. The frames that it passes add their flags to `*passed`, and
 * themselves to `trace` unless that is NULL. With `leaves_first`, the first frame's flags do not
 * stop it. */
JU_INLINE bool ju_advance_fast(ju_walk *walk, bool leaves_first, unsigned stop,
                               uintptr_t highest_cfa, ju_trace *trace, unsigned *passed) {
    enum { NOT_PLAIN = JU_STEP_NEEDS_WALK | JU_STEP_RELOADS };
    const ju_rule_cache *cache = &ju_local_cache;
    uint32_t epoch = ju_cache_epoch(cache);
    ju_fast_frame frame = ju_fast_frame_of(walk);
    ju_cached_rule code;
    bool has_arrived = false;
    for (ju_cache_entry *entry = ju_cache_candidate(cache, frame.pc);
         JU_LIKELY(ju_cache_read(cache, entry, frame.pc, epoch, &walk->loaded_modules, &code,
                                 &walk->full, NULL) &&
                   !(code.rule.flags & NOT_PLAIN));
         entry = ju_caller_candidate(cache, entry, frame.pc)) {
        uintptr_t cfa = ju_fast_cfa(&frame, &code.rule);
        uintptr_t pc = frame.pc;
        if (JU_UNLIKELY(cfa > highest_cfa))
            break;
        if (!leaves_first && (stop == JU_STOP_AT_EVERY_FRAME || (code.rule.flags & stop))) {
            walk->code = code;
            walk->cfa = cfa;
            has_arrived = true;
            break;
        }
        if (JU_UNLIKELY(!ju_fast_step(&frame, &code.rule, cfa, walk)))
            break;
        ju_frame_kind kind = code.rule.flags & JU_STEP_KIND_MASK;
        if (trace)
            ju_add_trace_frame(trace, (ju_pc){pc, true}, kind,
                               kind == JU_FRAME_NATIVE ? 0 : code.identity, code.record, 0);
        *passed |= code.rule.flags;
        leaves_first = false;
    }
    walk->registers.pc = frame.pc;
    walk->registers.value[JU_HOST_SP] = frame.sp;
    return has_arrived;
}

/* Starts from a walk that has a frame's registers but not yet its rule. It stops, with the rule
 * found, at the first frame whose rule has one of the `stop` flags, or earlier. Returns the flags
 * of the frames passed, which are added to `trace` unless that is NULL. */
JU_INLINE unsigned ju_advance(ju_walk *walk, unsigned stop, ju_trace *trace) {
    unsigned passed = 0;
    if (JU_LIKELY(walk->pc_is_return && ju_set_includes(&walk->known, &JU_HOST_CPU.callee_saved) &&
                  ju_advance_fast(walk, false, stop, ju_highest_plain_cfa(walk), trace, &passed))) {
        walk->status = JU_OK;
        walk->showing = JU_SHOWING_REAL;
    } else {
        ju_begin_walk(walk);
    }
    return passed;
}

/* Steps to the caller. After a fast step the caller's rule has not been found yet, so it sets
 * `*must_advance` to say that ju_advance must be called next. */
JU_INLINE ju_status ju_leave_frame(ju_walk *walk, bool *must_advance) {
    *must_advance = ju_leave_fast(walk);
    return JU_LIKELY(*must_advance) ? JU_OK : ju_step_slowly(walk);
}

#endif
