/* Goes through the exception clauses that protect one frame's instruction, innermost first. */
#ifndef JU_JITINFO_FRAME_CLAUSES_H
#define JU_JITINFO_FRAME_CLAUSES_H

#include "jitinfo/clause_index.h"

typedef struct ju_frame_clauses {
    ju_clause_search search;
    ju_clause_id from;
    /* A funclet has a frame of its own, so only the try ranges that start inside it apply to that
     * frame. The others belong to its parent's frame. */
    uint32_t lowest_start;
    uint32_t start_range;
} ju_frame_clauses;

/* For a frame at instruction `address`. `head` is the record's detail, or a checked copy of it. */
JU_INLINE void ju_open_clauses(ju_frame_clauses *clauses, const ju_record *record,
                               const ju_detail *detail, const ju_detail *head, uint64_t address,
                               ju_clause_id from) {
    uint32_t flags = JU_LOAD(record->flags);
    uint32_t fragment = flags >> JU_RECORD_FRAGMENT_SHIFT;
    uint32_t base = fragment < head->fragments.count
                        ? JU_SPAN_ITEMS(detail, head->fragments, uint32_t)[fragment]
                        : 0;
    ju_begin_clause_search(&clauses->search, detail, head,
                           base + ((uintptr_t)address - JU_LOAD(record->start)));
    clauses->from = from;
    clauses->lowest_start = flags & JU_RECORD_CALLED ? base : 0;
    clauses->start_range = flags & JU_RECORD_CALLED ? (uint32_t)JU_LOAD(record->size) : UINT32_MAX;
}

JU_INLINE bool ju_frame_owns(const ju_frame_clauses *clauses, const ju_clause *clause) {
    return clause->try_start - clauses->lowest_start < clauses->start_range;
}

JU_INLINE const ju_clause *ju_next_frame_clause(ju_frame_clauses *clauses) {
    const ju_clause *clause;
    while ((clause = ju_next_clause(&clauses->search)) &&
           (clause->id < clauses->from || !ju_frame_owns(clauses, clause)))
        continue;
    return clause;
}

static inline bool ju_is_cleanup(const ju_clause *clause) {
    return clause->kind & (JU_CLAUSE_FINALLY | JU_CLAUSE_FAULT);
}

/* Whether an exception at this offset may be leaving a handler that has JU_CLAUSE_PAD. */
static inline bool ju_may_be_in_pad(const ju_detail *head, uint32_t offset) {
    return offset < head->pads_end && offset >= head->pads_start;
}

#endif
