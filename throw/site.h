/* What a frame does about an exception that passes its call site. That is worked out once, from its
 * clauses or its LSDA, and cached with its unwind rule. */
#ifndef JU_THROW_SITE_H
#define JU_THROW_SITE_H

#include "throw/languages.h"
#include "unwind/walk.h"

/* Marks are flags of a cached rule that say what its frame does about exceptions. A pass need not
 * stop at a frame that has none. */
enum {
    JU_MARK_MAY_CATCH = JU_STEP_FIRST_MARK,
    JU_MARK_CLEANS_UP = JU_STEP_FIRST_MARK << 1,
    JU_MARK_IN_PAD = JU_STEP_FIRST_MARK << 2, /* It may be running a pad of its own clauses. */
    JU_ALL_MARKS = JU_MARK_MAY_CATCH | JU_MARK_CLEANS_UP | JU_MARK_IN_PAD
};

/* What an LSDA says about a call site. */
enum {
    JU_SITE_CLEANS_UP = 1 << 0,
    JU_SITE_CATCHES_ALL = 1 << 1,
    JU_SITE_TESTS_TYPE = 1 << 2,        /* It has a typed catch or a list of allowed types. */
    JU_SITE_BEGINS_WITH_CATCH = 1 << 3, /* Its first handler is the catch of `type`. */
    JU_SITE_HAS_MORE = 1 << 4,          /* It has other handlers than that one. */
    JU_SITE_TYPE_IS_INDIRECT = 1 << 5,
    /* Only the personality routine can say. No exception may pass, or we cannot read the LSDA. */
    JU_SITE_OPAQUE = 1 << 6,
    /* It is a compiler's, so ju_throw can enter its pad without calling the routine. */
    JU_SITE_COMPILED = 1 << 7
};

/* What is cached, in ju_full_rule.annotation, with a rule that has marks. */
typedef struct __attribute__((may_alias)) ju_site {
    union {
        /* For JU_ROUTINE_CLAUSES: those that apply, if they are all in one group of the clause
         * index. Otherwise the mask is 0. */
        struct {
            uint64_t clause_mask;
            uint32_t clause_group;
            /* If the only one is a pad: how far its handler is from the call, and the clause. */
            int32_t sole_pad_distance;
            const ju_clause *sole_pad;
        };
        struct {
            uintptr_t pad;
            uintptr_t type;
            int32_t selector;
            int32_t catch_all_selector;
        };
    };
    uint8_t routine; /* a ju_routine */
    uint8_t actions;
    uint8_t binding;  /* a ju_binding */
    bool is_not_rust; /* Its routine has been looked up, and does not have the name of Rust's. */
} ju_site;

_Static_assert(sizeof(ju_site) <= sizeof((ju_full_rule *)0)->annotation, "a rule can hold a site");

static inline const ju_site *ju_site_of(const ju_walk *walk) {
    return (const ju_site *)walk->full.annotation;
}

void ju_examine_site(ju_walk *walk);

/* The marks of the walk's frame, which has rules. */
JU_INLINE unsigned ju_marks_of(ju_walk *walk) {
    if (JU_UNLIKELY(walk->code.rule.flags & JU_STEP_UNEXAMINED))
        ju_examine_site(walk);
    return walk->code.rule.flags & JU_ALL_MARKS;
}

/* Follows a pointer in the unwind data of code that has a frame on this thread's stack. */
static inline uintptr_t ju_live_pointer(ju_encoded_pointer pointer) {
    return pointer.indirect && pointer.value ? *(const uintptr_t *)ju_pointer(pointer.value)
                                             : (uintptr_t)pointer.value;
}

/* Whether the frame's personality routine can be given the accelerator's contexts. */
bool ju_routine_reads_our_contexts(ju_walk *walk, const ju_handler_data *handlers);

/* Whether our dispatcher runs the frame's clauses. The record of a foreign function can be replaced
 * while it has frames, and then be reused for a function that has clauses. */
static inline bool ju_frame_is_dispatched(const ju_walk *walk) {
    const ju_record *record = walk->code.record;
    return record && (JU_ACQUIRE(record->flags) & JU_RECORD_DISPATCHED) &&
           ju_record_still_is(record, walk->code.identity);
}

#endif
