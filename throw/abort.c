/* Thread aborts: delaying one until a running finally ends, and deciding whether to throw one again
 * when a catch ends. */
#include "arch/host.h"
#include "throw/clauses.h"
#include "throw/guard.h"
#include "throw/site.h"

typedef struct running_finally {
    ju_function_id function;
    const ju_clause *clause;
    ju_guard guard;
    uint8_t *slot; /* NULL if it has none, or its register is not known */
} running_finally;

static void note_running_finally(const ju_walk *walk, running_finally *found) {
    const ju_record *record = walk->code.record;
    const ju_detail *detail = JU_LOAD(record->detail);
    uint32_t base = ju_fragment_offset(detail, ju_fragment_number(record));
    uint32_t offset = base + (uint32_t)(ju_walk_instruction(walk) - JU_LOAD(record->start));
    bool is_called = JU_LOAD(record->flags) & JU_RECORD_CALLED;
    for (uint32_t i = 0; i < detail->lists[JU_LIST_CLAUSES].count; i++) {
        const ju_clause *clause = &ju_detail_clauses(detail)[i];
        bool whole_funclet = is_called && !clause->handler_end && clause->handler == base;
        if (clause->kind != JU_CLAUSE_FINALLY ||
            !(whole_funclet || ju_handler_holds(clause, offset)))
            continue;
        uint32_t end = whole_funclet ? base + (uint32_t)JU_LOAD(record->size) : clause->handler_end;
        *found = (running_finally){
            ju_walk_function(walk), clause, {(uintptr_t)walk->cfa, clause->handler, end}, NULL};
        return;
    }
}

static bool has_guard_slot(const ju_walk *walk, const ju_clause *clause) {
    return (clause->flags & JU_CLAUSE_GUARDABLE) && ju_set_has(&walk->known, clause->slot_register);
}

/* A called funclet's slot is in its parent's frame, which is the next frame of the same function.
 * The slot is relative to sp or to a register that the funclet may have reused, so its address can
 * be computed only in that frame. */
static running_finally outermost_finally(const ju_cursor *cursor) {
    running_finally found = {0};
    bool seeks_slot = false;
    ju_walk walk = *ju_const_walk_of(cursor);
    walk.runtime = NULL;
    for (bool more = ju_walk_is_local(&walk); more; more = ju_walk_step(&walk) == JU_OK) {
        if (walk.showing || walk.status || !ju_frame_is_dispatched(&walk))
            continue;
        running_finally here = {0};
        note_running_finally(&walk, &here);
        if (here.clause)
            found = here;
        seeks_slot |= here.clause != NULL;
        if (seeks_slot && found.function == ju_walk_function(&walk) &&
            !(here.clause && (JU_LOAD(walk.code.record->flags) & JU_RECORD_CALLED) &&
              !(here.clause->flags & JU_CLAUSE_PAD))) {
            found.slot =
                has_guard_slot(&walk, found.clause) ? ju_slot_of(&walk, found.clause) : NULL;
            seeks_slot = false;
        }
    }
    return found;
}

bool ju_in_finally(const ju_cursor *cursor, ju_function_id *function, ju_clause *clause) {
    running_finally found = outermost_finally(cursor);
    if (found.clause && function)
        *function = found.function;
    if (found.clause && clause)
        *clause = *found.clause;
    return found.clause;
}

ju_status ju_guard_finally(const ju_cursor *cursor) {
    ju_thread_state *thread = ju_const_walk_of(cursor)->thread;
    if (!thread)
        return JU_ERR_ARGUMENT;
    if (thread->guard.cfa)
        return JU_ERR_BUSY;
    running_finally found = outermost_finally(cursor);
    if (!found.slot)
        return found.clause ? JU_ERR_UNSUPPORTED : JU_NOT_FOUND;
    thread->guard = found.guard;
    *found.slot = 1;
    return JU_OK;
}

void ju_release_guard(void) {
    ju_thread_state *thread = ju_this_thread();
    if (thread && thread->guard.cfa)
        ju_end_guard(thread);
}

bool ju_abort_should_rethrow(void) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_walk *walk = ju_walk_of(&cursor);
    ju_thread_state *thread = walk->thread;
    while (ju_walk_kind(walk) != JU_FRAME_METHOD && ju_walk_kind(walk) != JU_FRAME_FUNCLET &&
           ju_walk_kind(walk) != JU_FRAME_INTERPRETER)
        if (ju_walk_step(walk))
            return true;
    uintptr_t sp = (uintptr_t)ju_walk_sp(walk);
    if (thread && thread->abort_threshold &&
        ju_is_newer(thread->stack, walk->cfa - 1, thread->abort_threshold))
        return false;
    ju_raise_threshold(thread, sp);
    return true;
}

void ju_reset_abort(void) {
    ju_thread_state *thread = ju_this_thread();
    if (thread)
        thread->abort_threshold = 0;
}
