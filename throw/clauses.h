/* The clauses of one JIT frame. The dispatcher and the personality routine both work through these.
 */
#ifndef JU_THROW_CLAUSES_H
#define JU_THROW_CLAUSES_H

#include "jitinfo/frame_clauses.h"
#include "throw/call.h"
#include "throw/cxx.h"
#include "throw/site.h"
#include "unwind/resume.h"

/* The frame has nothing more to do after this pad. */
enum { JU_LAST_PAD = 1 << 30 };

_Static_assert(JU_MAX_CLAUSES < JU_LAST_PAD, "a clause's id leaves room for the flag");

/* What a ju_pad_state holds. */
typedef struct __attribute__((may_alias)) ju_running_pad {
    uintptr_t guard_flag;
    uintptr_t seal; /* While the pad runs, this is a value that stack garbage does not have. */
    ju_dispatch dispatch;
    uintptr_t pc; /* where the exception came through the frame, as a return address */
    uintptr_t sp;
    uint32_t next; /* the id of the clause after it, perhaps with JU_LAST_PAD */
} ju_running_pad;

_Static_assert(sizeof(ju_running_pad) <= sizeof(ju_pad_state), "a pad's slot holds its state");

/* Starts a search of the clauses that apply at instruction `address`. The record must be
 * JU_RECORD_DISPATCHED, and have a frame on the stack. */
JU_INLINE void ju_search_clauses(ju_frame_clauses *clauses, const ju_record *record,
                                 uint64_t address, ju_clause_id from) {
    const ju_detail *detail = JU_LOAD(record->detail);
    ju_open_clauses(clauses, record, detail, detail, address, from);
}

/* The same for a walk's frame, for which ju_examine_site has been called. */
JU_INLINE void ju_clauses_of_frame(ju_frame_clauses *clauses, const ju_walk *walk,
                                   ju_clause_id from) {
    if (JU_UNLIKELY(!ju_site_of(walk)->clause_mask)) {
        ju_search_clauses(clauses, walk->code.record, ju_walk_instruction(walk), from);
        return;
    }
    const ju_detail *detail = JU_LOAD(walk->code.record->detail);
    *clauses = (ju_frame_clauses){.search = {.detail = detail,
                                             .clauses = detail->lists[JU_LIST_CLAUSES],
                                             .leaf = ju_site_of(walk)->clause_group,
                                             .masks = {ju_site_of(walk)->clause_mask}},
                                  .from = from,
                                  .start_range = UINT32_MAX};
}

static inline const ju_runtime *ju_runtime_of(const ju_detail *detail) {
    return ju_pointer(detail->runtime);
}

/* Pass one, for a native exception in a frame with this detail and sp: describes the exception as
 * the frame's runtime sees it, and returns whether the frame's catches need be tried. */
bool ju_may_catch_native(ju_exception *exception, const ju_detail *detail, uintptr_t sp);

JU_INLINE bool ju_type_matches(const ju_runtime *runtime, const void *type,
                               const ju_exception *exception) {
    void *adjusted;
    if (runtime && runtime->matches)
        return runtime->matches(runtime->context, type, exception);
    return exception->cxx_type && ju_cxx_catches(type, exception->native, &adjusted);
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
                 ju_type_matches(runtime, clause->type, exception))
            return clause;
    }
    return NULL;
}

bool ju_filter_accepts(ju_walk *walk, const ju_clause *clause, const ju_exception *exception);

/* Pass two in the walk's frame. Returns only if the exception leaves it. */
void ju_run_handlers(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

/* The same for a system unwinder, which then goes on. It is a ju_frame_finisher. */
_Noreturn void ju_finish_frame_for_system(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

/* Pass two in a frame whose only clause at its call site is a pad. The frame must not be running a
 * pad or have pushed arguments. Of the walk, only `cpu`, `thread`, `shadow`, `pc_is_return`, the
 * registers, the rule and the CFA need be set. */
_Noreturn void ju_enter_sole_pad(const ju_dispatch *dispatch, ju_walk *walk);

_Noreturn void ju_enter_catch(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause);

/* Where a clause's slot is in the walk's frame. */
static inline void *ju_slot_of(const ju_walk *walk, const ju_clause *clause) {
    ju_reg reg = clause->slot_register;
    uint64_t base = reg == walk->cpu->sp ? ju_handler_sp(walk) : walk->registers.value[reg];
    return ju_pointer(base + (uint64_t)(int64_t)clause->slot_offset);
}

#endif
