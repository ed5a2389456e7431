/* The clauses of one JIT frame. The dispatcher and the personality routine both work through these.
 */
#ifndef JU_THROW_CLAUSES_H
#define JU_THROW_CLAUSES_H

#include "jitinfo/frame_clauses.h"
#include "throw/dispatch.h"
#include "unwind/resume.h"

/* The record is JU_RECORD_DISPATCHED and has a frame at instruction `address`. */
JU_INLINE void ju_search_clauses(ju_frame_clauses *clauses, const ju_record *record,
                                 uint64_t address, ju_clause_id from) {
    const ju_detail *detail = JU_LOAD(record->detail);
    ju_open_clauses(clauses, record, detail, detail, address, from);
}

/* The same for a walk's frame, from its rule if that has the answer. */
JU_INLINE void ju_clauses_of_frame(ju_frame_clauses *clauses, const ju_walk *walk,
                                   ju_clause_id from) {
    if (JU_UNLIKELY(!walk->full.clause_mask)) {
        ju_search_clauses(clauses, ju_walk_record(walk), ju_walk_instruction(walk), from);
        return;
    }
    const ju_detail *detail = JU_LOAD(ju_walk_record(walk)->detail);
    *clauses = (ju_frame_clauses){.search = {.detail = detail,
                                             .clauses = detail->lists[JU_LIST_CLAUSES],
                                             .leaf = walk->full.clause_group,
                                             .masks = {walk->full.clause_mask}},
                                  .from = from,
                                  .start_range = UINT32_MAX};
}

static inline const ju_runtime *ju_runtime_of(const ju_detail *detail) {
    return ju_pointer(detail->runtime);
}

/* Pass one: the next catch that matches, or filter to ask. Sets `*cleans_up` on passing a handler
 * that pass two must run. */
JU_INLINE const ju_clause *ju_next_candidate(ju_frame_clauses *clauses,
                                             const ju_exception *exception, bool *cleans_up) {
    const ju_runtime *runtime = ju_runtime_of(clauses->search.detail);
    for (const ju_clause *clause; (clause = ju_next_frame_clause(clauses));) {
        if (ju_is_cleanup(clause))
            *cleans_up = true;
        else if (clause->kind == JU_CLAUSE_FILTER || !clause->type ||
                 (runtime && runtime->matches
                      ? runtime->matches(runtime->context, clause->type, exception)
                      : clause->type == exception->cxx_type))
            return clause;
    }
    return NULL;
}

bool ju_filter_accepts(ju_walk *walk, const ju_clause *clause, const ju_exception *exception);

/* Pass two in the walk's frame. Returns only if the exception leaves it. */
void ju_unwind_frame(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

_Noreturn void ju_enter_catch(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause);

/* Where a clause's slot is in the walk's frame. */
static inline void *ju_slot_of(const ju_walk *walk, const ju_clause *clause) {
    ju_reg reg = clause->slot_register;
    uint64_t base = reg == walk->cpu->sp ? ju_handler_sp(walk) : walk->registers.value[reg];
    return ju_pointer(base + (uint64_t)(int64_t)clause->slot_offset);
}

#endif
