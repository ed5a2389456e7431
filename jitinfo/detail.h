/* A function's "detail": all that it has besides a name and unwind rules, such as clauses,
 * fragments and source locations. It is one immutable block from the pool, which begins with a
 * ju_detail, its "head". It holds no pointers into itself and is laid out alike on every CPU, so
 * another process can use a copy. Core files hold it, so its fields never move. */
#ifndef JU_JITINFO_DETAIL_H
#define JU_JITINFO_DETAIL_H

#include "emit/builder.h"
#include "jitinfo/record.h"
#include "jitinfo/source_table.h"

/* `count` items at `offset` bytes from the start of the detail. */
typedef struct ju_span {
    uint32_t offset;
    uint32_t count;
} ju_span;

typedef struct ju_detail {
    uint32_t size;
    uint32_t source;     /* the offset of the table of source locations, or 0 for none */
    ju_span index_nodes; /* ju_span; see clause_index.h */
    ju_span lists[JU_LIST_COUNT];
    /* Only release 0.1.0 filled in these two, and remote/ reads them in its processes and cores. */
    ju_span plain_lines; /* pairs of uint32_t: a code offset and its line, by ascending offset */
    ju_span plain_file;  /* char, with a terminator */
    ju_span fragments;   /* uint32_t: each one's offset in the function */
    ju_span records;     /* uint32_t: each one's record index */
    uint32_t pads_start; /* every pad lies in this range */
    uint32_t pads_end;
    uint64_t runtime;
    ju_function_id parent;
} ju_detail;

#define JU_SPAN_ITEMS(detail, span, type)                                                          \
    ((const type *)(const void *)((const uint8_t *)(detail) + (span).offset))

/* The last of `count` ascending bounds that is not above `value` is among the `window` that begin
 * at the position returned. */
JU_INLINE size_t ju_bisect(const uint32_t *bounds, size_t count, uint32_t value, size_t window) {
    size_t found = 0;
    while (count > window) {
        size_t half = count / 2;
        found +=
            half & -(size_t)(bounds[found + half] <= value); /* This compiles without a branch. */
        count -= half;
    }
    return found;
}

/* Whether a span of a detail that is not trusted lies within it. */
static inline bool ju_span_fits(const ju_detail *head, ju_span span, size_t item_size,
                                size_t alignment) {
    return span.offset % alignment == 0 &&
           span.offset + (uint64_t)span.count * item_size <= head->size;
}

/* `detail` is that of a function that cannot be removed meanwhile, and may be NULL. */
static inline ju_source_table ju_source_table_of(const ju_detail *detail) {
    return detail && detail->source
               ? ju_source_table_at(ju_pointer((uintptr_t)detail + detail->source))
               : (ju_source_table){0};
}

static inline const ju_clause *ju_detail_clauses(const ju_detail *detail) {
    return JU_SPAN_ITEMS(detail, detail->lists[JU_LIST_CLAUSES], ju_clause);
}

/* `detail` is that of a function that cannot be removed meanwhile, and may be NULL for fragment 0.
 */
static inline uint32_t ju_fragment_offset(const ju_detail *detail, unsigned number) {
    return number ? JU_SPAN_ITEMS(detail, detail->fragments, uint32_t)[number] : 0;
}

static inline bool ju_needs_detail(const ju_builder *builder) {
    return builder->function.has_lists || builder->function.pushes_transitions ||
           builder->function.parent || builder->source.locations.size ||
           ju_fragment_count(builder) > 1;
}

/* Makes the detail of a finished builder, whose fragments have the records that are linked from
 * index `first`. The caller holds the lock. NULL if there is no memory. */
const ju_detail *ju_new_detail(const ju_builder *builder, uint32_t first);
void ju_free_detail(const ju_detail *detail);

/* The function that a lookup found may be removed at any moment, and its detail reused. This copies
 * the head, and returns the detail if there is one and the function was still live after the copy.
 * What the copy's spans lead to is then safe to read, but is valid only if ju_record_still_is
 * afterwards. */
JU_INLINE const ju_detail *ju_peek_detail(const ju_record *record, uint64_t id, ju_detail *head) {
    /* The ju_function of native code, or of another process's, has no record. */
    const ju_detail *detail = JU_LIKELY(record) ? JU_ACQUIRE(record->detail) : NULL;
    if (!detail)
        return NULL;
    *head = *detail;
    return ju_record_still_is(record, id) ? detail : NULL;
}

/* The location of `key` at `offset`. `head` is the detail itself, or a checked copy. */
bool ju_find_value_location(const ju_detail *detail, const ju_detail *head, uint32_t key,
                            size_t offset, ju_value_location *location);

/* The address of an offset in a function that cannot be removed meanwhile. */
JU_INLINE uintptr_t ju_address_of_offset(const ju_detail *detail, uint32_t offset) {
    const uint32_t *offsets = JU_SPAN_ITEMS(detail, detail->fragments, uint32_t);
    size_t found = ju_bisect(offsets, detail->fragments.count, offset, 1);
    const ju_record *record = ju_record_at(JU_SPAN_ITEMS(detail, detail->records, uint32_t)[found]);
    return JU_LOAD(record->start) + (offset - offsets[found]);
}

#endif
