/* The clauses of one JIT frame. The dispatcher and the personality routine both work through these.
 */
#ifndef JU_THROW_CLAUSES_H
#define JU_THROW_CLAUSES_H

#include "jitinfo/clause_index.h"
#include "throw/dispatch.h"
#include "unwind/resume.h"

typedef struct ju_frame_clauses {
    ju_clause_search search;
    ju_clause_id from;
    /* In a called funclet only the tries that start in it count: the others are its parent's. */
    uint32_t lowest_start;
    uint32_t start_range;
} ju_frame_clauses;

/* The record is JU_RECORD_DISPATCHED and has a frame at instruction `address`. */
JU_INLINE void ju_open_clauses(ju_frame_clauses *clauses, const ju_record *record, uint64_t address,
                               ju_clause_id from) {
    const ju_detail *detail = JU_LOAD(record->detail);
    uint32_t base = ju_fragment_offset(detail, ju_fragment_number(record));
    bool is_called = JU_LOAD(record->flags) & JU_RECORD_CALLED;
    ju_begin_clause_search(&clauses->search, detail, detail,
                           base + ((uintptr_t)address - JU_LOAD(record->start)));
    clauses->from = from;
    clauses->lowest_start = is_called ? base : 0;
    clauses->start_range = is_called ? (uint32_t)JU_LOAD(record->size) : UINT32_MAX;
}

JU_INLINE const ju_clause *ju_next_frame_clause(ju_frame_clauses *clauses) {
    const ju_clause *clause;
    while ((clause = ju_next_clause(&clauses->search)) &&
           (clause->id < clauses->from ||
            clause->try_start - clauses->lowest_start >= clauses->start_range))
        continue;
    return clause;
}

static inline const ju_runtime *ju_runtime_of(const ju_detail *detail) {
    return ju_pointer(detail->runtime);
}

static inline bool ju_is_cleanup(const ju_clause *clause) {
    return clause->kind & (JU_CLAUSE_FINALLY | JU_CLAUSE_FAULT);
}

/* Whether an exception at this offset may be leaving a pad. */
static inline bool ju_may_be_in_pad(const ju_frame_clauses *clauses) {
    const ju_detail *detail = clauses->search.detail;
    return clauses->search.offset < detail->pads_end &&
           clauses->search.offset >= detail->pads_start;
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
