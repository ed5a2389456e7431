/* Finds the exception clauses that protect an offset in a function.
 *
 * The clauses are divided, in order, into groups of 64. Each group has a leaf node, which lists the
 * offsets at which the set of protecting clauses changes, and gives each set as a mask. Each 64
 * nodes have a parent of the same form, and so on up to the root, which is stored last. Memory is
 * linear in the clauses and holes however they nest, and a search costs one bisection for each
 * group that has an answer.
 *
 * A node is a span that leads to `count` masks and then `count` ascending offsets, the first of
 * them 0. The offsets are padded with UINT32_MAX to at least JU_BOUND_WINDOW. Above the leaves, a
 * mask may include a group that turns out to have no answer. */
#ifndef JU_JITINFO_CLAUSE_INDEX_H
#define JU_JITINFO_CLAUSE_INDEX_H

#include "jitinfo/detail.h"

enum {
    JU_GROUP_BITS = 6,
    JU_GROUP_SIZE = 1 << JU_GROUP_BITS,
    JU_INDEX_LEVELS = 3,
    JU_BOUND_WINDOW = 16
};
_Static_assert(JU_MAX_CLAUSES == 1 << (JU_GROUP_BITS * JU_INDEX_LEVELS), "the root is one node");

/* Appends the index of sorted `holes` in `clauses`, and returns its nodes. Failure shows in `out`.
 */
ju_span ju_put_clause_index(ju_writer *out, const ju_writer *clauses, const ju_writer *holes);

typedef struct ju_clause_search {
    const ju_detail *detail;
    uint32_t size;
    ju_span nodes;
    ju_span clauses;
    uint32_t offset;
    uint32_t leaf; /* the nodes that masks[0] and masks[1] came from */
    uint32_t middle;
    uint64_t masks[JU_INDEX_LEVELS];
} ju_clause_search;

/* A node's mask at the search's offset. The detail may have been freed and reused, so this stays
 * within its bounds whatever it holds. */
JU_INLINE uint64_t ju_index_node_mask(const ju_clause_search *search, uint32_t number) {
    if (number >= search->nodes.count)
        return 0;
    const volatile ju_span *stored = &JU_SPAN_ITEMS(search->detail, search->nodes, ju_span)[number];
    ju_span node = {stored->offset, stored->count};
    size_t padded = node.count > JU_BOUND_WINDOW ? node.count : JU_BOUND_WINDOW;
    if (!node.count || node.offset % 8 ||
        node.offset + (uint64_t)node.count * 8 + (uint64_t)padded * 4 > search->size)
        return 0;
    const uint64_t *masks = JU_SPAN_ITEMS(search->detail, node, uint64_t);
    const uint32_t *bounds = (const uint32_t *)(masks + node.count);
    /* The last few are compared all at once, which is quicker than four more steps in a row. */
    size_t first = ju_bisect(bounds, node.count, search->offset, JU_BOUND_WINDOW);
    first = first < padded - JU_BOUND_WINDOW ? first : padded - JU_BOUND_WINDOW;
    uint32_t reached = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < JU_BOUND_WINDOW; i++)
        reached += bounds[first + i] <= search->offset;
    size_t found = first + reached - 1;
    return found < node.count ? masks[found] : 0;
}

/* `head` is the detail itself, or a checked copy of its fixed part. */
JU_INLINE void ju_begin_clause_search(ju_clause_search *search, const ju_detail *detail,
                                      const ju_detail *head, size_t offset) {
    *search = (ju_clause_search){.detail = detail,
                                 .size = head->size,
                                 .nodes = head->index_nodes,
                                 .clauses = head->lists[JU_LIST_CLAUSES],
                                 .offset = offset < UINT32_MAX ? (uint32_t)offset : UINT32_MAX};
    uint64_t root = ju_index_node_mask(search, search->nodes.count - 1);
    if (JU_LIKELY(search->clauses.count <= JU_GROUP_SIZE))
        search->masks[0] = root;
    else if (search->clauses.count <= JU_GROUP_SIZE * JU_GROUP_SIZE)
        search->masks[1] = root;
    else
        search->masks[2] = root;
}

/* Moves masks[0] on to the next group that may protect the offset. False if there is none. */
JU_INLINE bool ju_next_clause_group(ju_clause_search *search) {
    uint64_t *masks = search->masks;
    while (!masks[1]) {
        if (!masks[2])
            return false;
        uint32_t leaves = (search->clauses.count + JU_GROUP_SIZE - 1) / JU_GROUP_SIZE;
        search->middle = ju_take_lowest_bit(&masks[2]);
        masks[1] = ju_index_node_mask(search, leaves + search->middle);
    }
    search->leaf = search->middle * JU_GROUP_SIZE + ju_take_lowest_bit(&masks[1]);
    masks[0] = ju_index_node_mask(search, search->leaf);
    return true;
}

/* The next clause that protects the offset, or NULL. */
JU_INLINE const ju_clause *ju_next_clause(ju_clause_search *search) {
    uint64_t *masks = search->masks;
    while (!masks[0])
        if (!ju_next_clause_group(search))
            return NULL;
    uint32_t id = search->leaf * JU_GROUP_SIZE + ju_take_lowest_bit(&masks[0]);
    return id < search->clauses.count
               ? &JU_SPAN_ITEMS(search->detail, search->clauses, ju_clause)[id]
               : NULL;
}

#endif
