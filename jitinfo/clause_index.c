/* Builds the index of a function's exception clauses, which clause_index.h describes and searches.
 */
#include "jitinfo/clause_index.h"

#include "base/memory.h"

/* An edge is an offset at which a clause, or a whole group, starts or stops protecting. Each one
 * flips a bit of its parent's mask. As integers, edges sort by parent and then by offset. */
static uint64_t make_edge(uint32_t child, uint32_t offset) {
    return ((uint64_t)(child / JU_GROUP_SIZE) << 32 | offset) << JU_GROUP_BITS |
           child % JU_GROUP_SIZE;
}

static uint32_t edge_parent(uint64_t edge) {
    return (uint32_t)(edge >> (32 + JU_GROUP_BITS));
}

static uint32_t edge_offset(uint64_t edge) {
    return (uint32_t)(edge >> JU_GROUP_BITS);
}

static int compare_edges(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void put_edge(ju_writer *edges, uint32_t child, uint32_t offset) {
    ju_put_uint(edges, make_edge(child, offset), sizeof(uint64_t));
}

static void put_piece(ju_writer *edges, const ju_clause *clause, uint32_t start, uint32_t end) {
    end = end < clause->try_end ? end : clause->try_end;
    if (start < end) {
        put_edge(edges, clause->id, start);
        put_edge(edges, clause->id, end);
    }
}

static void put_clause_edges(ju_writer *edges, const ju_writer *clauses, const ju_writer *holes) {
    size_t next_hole = 0;
    for (size_t i = 0; i < JU_ITEM_COUNT(*clauses, ju_clause); i++) {
        const ju_clause *clause = &JU_ITEMS(*clauses, ju_clause)[i];
        uint32_t from = clause->try_start;
        for (; next_hole < JU_ITEM_COUNT(*holes, ju_hole); next_hole++) {
            const ju_hole *hole = &JU_ITEMS(*holes, ju_hole)[next_hole];
            if (hole->clause != i)
                break;
            put_piece(edges, clause, from, hole->start);
            from = hole->end > from ? hole->end : from;
        }
        put_piece(edges, clause, from, clause->try_end);
    }
}

typedef struct index_level {
    ju_writer edges;
    size_t next_edge;
    ju_writer parent_edges;
    ju_writer bounds;
} index_level;

/* Writes one node from the level's next edges. For the level above, it adds an edge wherever the
 * node's mask becomes empty or stops being so. */
static ju_span put_index_node(ju_writer *out, index_level *level, uint32_t number) {
    const uint64_t *edges = JU_ITEMS(level->edges, uint64_t);
    size_t end = level->next_edge;
    while (end < JU_ITEM_COUNT(level->edges, uint64_t) && edge_parent(edges[end]) == number)
        end++;
    ju_put_padding(out, 0, sizeof(uint64_t));
    ju_span node = {.offset = (uint32_t)out->size};
    level->bounds.size = 0;
    uint64_t mask = 0;
    for (uint32_t offset = 0;; offset = edge_offset(edges[level->next_edge])) {
        bool protected_before = mask;
        for (; level->next_edge < end && edge_offset(edges[level->next_edge]) == offset;
             level->next_edge++)
            mask ^= (uint64_t)1 << edges[level->next_edge] % JU_GROUP_SIZE;
        if (protected_before != (mask != 0))
            put_edge(&level->parent_edges, number, offset);
        ju_put_uint(out, mask, sizeof mask);
        ju_put_uint(&level->bounds, offset, sizeof offset);
        node.count++;
        if (level->next_edge == end)
            break;
    }
    for (uint32_t i = node.count; i < JU_BOUND_WINDOW; i++)
        ju_put_uint(&level->bounds, UINT32_MAX, sizeof(uint32_t));
    ju_put_bytes(out, level->bounds.bytes, level->bounds.size);
    return node;
}

/* Where a group stops protecting and starts again with no other edge between, this drops both
 * edges. A search in that gap then looks into the group and finds nothing, but the node is much
 * shorter for every search. */
static void bridge_gaps(ju_writer *sorted_edges) {
    uint64_t *edges = JU_ITEMS(*sorted_edges, uint64_t);
    size_t count = JU_ITEM_COUNT(*sorted_edges, uint64_t);
    size_t kept = 0;
    uint64_t open = 0; /* the groups that protect here; this is 0 again at each node's end */
    for (size_t i = 0; i < count; i++) {
        uint64_t bit = (uint64_t)1 << edges[i] % JU_GROUP_SIZE;
        if ((open & bit) && i + 1 < count && edge_parent(edges[i + 1]) == edge_parent(edges[i]) &&
            edges[i + 1] % JU_GROUP_SIZE == edges[i] % JU_GROUP_SIZE) {
            i++;
        } else {
            open ^= bit;
            edges[kept++] = edges[i];
        }
    }
    sorted_edges->size = kept * sizeof *edges;
}

static uint32_t groups_of(uint32_t count) {
    return (count + JU_GROUP_SIZE - 1) / JU_GROUP_SIZE;
}

ju_span ju_put_clause_index(ju_writer *out, const ju_writer *clauses, const ju_writer *holes) {
    uint32_t leaves = groups_of((uint32_t)JU_ITEM_COUNT(*clauses, ju_clause));
    ju_span nodes = {(uint32_t)out->size, leaves};
    for (uint32_t count = leaves; count > 1; nodes.count += count)
        count = groups_of(count);
    ju_put_space(out, nodes.count * sizeof(ju_span));

    index_level level = {0};
    put_clause_edges(&level.edges, clauses, holes);
    size_t entry = nodes.offset;
    for (uint32_t count = leaves; count; count = count > 1 ? groups_of(count) : 0) {
        ju_sort(level.edges.bytes, JU_ITEM_COUNT(level.edges, uint64_t), sizeof(uint64_t),
                compare_edges);
        if (entry != nodes.offset)
            bridge_gaps(&level.edges);
        for (uint32_t number = 0; number < count; number++, entry += sizeof(ju_span)) {
            ju_span node = put_index_node(out, &level, number);
            ju_patch_uint(out, entry, (uint64_t)node.count << 32 | node.offset, sizeof node);
        }
        out->failed |= level.edges.failed | level.bounds.failed;
        ju_writer_free(&level.edges);
        level = (index_level){.edges = level.parent_edges, .bounds = level.bounds};
    }
    out->failed |= level.edges.failed;
    ju_writer_free(&level.edges);
    ju_writer_free(&level.bounds);
    return nodes;
}
