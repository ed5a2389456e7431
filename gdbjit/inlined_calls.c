/* Turns a fragment's locations, which each name only their innermost inlined call, into the address
 * ranges of every call. */
#include "gdbjit/inlined_calls.h"

static ju_inlined_node *inlined_node_at(const ju_inlined_tree *tree, uintptr_t index) {
    return &JU_ITEMS(tree->nodes, ju_inlined_node)[index];
}

static uint32_t index_of_site(const ju_inlined_tree *tree, uint32_t site) {
    return (uint32_t)ju_map_next(&tree->nodes_by_site, site, &(size_t){0});
}

/* Starts a range of the call at `site`. Returns the call's node, or NULL if there is no memory. */
static const ju_inlined_node *enter_call(ju_inlined_tree *tree, uint32_t site, uint32_t offset) {
    uint32_t index = index_of_site(tree, site);
    if (!index) {
        index = (uint32_t)JU_ITEM_COUNT(tree->nodes, ju_inlined_node);
        ju_inlined_node added = {.call = ju_source_call_at(&tree->table, site, NULL)};
        ju_put_bytes(&tree->nodes, &added, sizeof added);
        tree->nodes.failed |= !ju_map_add(&tree->nodes_by_site, site, index);
    }
    uint32_t range = (uint32_t)JU_ITEM_COUNT(tree->ranges, ju_inlined_range);
    ju_put_bytes(&tree->ranges, &(ju_inlined_range){.start = offset}, sizeof(ju_inlined_range));
    if (tree->nodes.failed || tree->ranges.failed)
        return NULL;
    ju_inlined_node *node = inlined_node_at(tree, index);
    if (node->last_range)
        JU_ITEMS(tree->ranges, ju_inlined_range)[node->last_range].next = range;
    else
        node->first_range = range;
    node->last_range = range;
    return node;
}

/* Leaves the calls that enclose only the site `from`, and enters those that enclose only `to`. A
 * call's site is greater than that of the call around it, so the greater of the two is not shared.
 */
static bool change_site(ju_inlined_tree *tree, uint32_t from, uint32_t to, size_t offset) {
    while (from != to) {
        if (from > to) {
            const ju_inlined_node *left = inlined_node_at(tree, index_of_site(tree, from));
            JU_ITEMS(tree->ranges, ju_inlined_range)[left->last_range].end = offset;
            from = left->call.place.site;
        } else {
            const ju_inlined_node *entered = enter_call(tree, to, (uint32_t)offset);
            if (!entered)
                return false;
            to = entered->call.place.site;
        }
    }
    return JU_ITEM_COUNT(tree->ranges, ju_inlined_range) <= JU_MAX_INLINED_RANGES + 1;
}

static bool collect_inlined_ranges(ju_inlined_tree *tree, ju_location_view *view, size_t size) {
    uint32_t open_site = 0;
    for (bool has_more = ju_next_location(view); has_more;) {
        uint32_t offset = view->offset;
        uint32_t site = view->place.site;
        has_more = ju_next_location(view);
        if (has_more && view->offset == offset)
            continue; /* This location has no code. */
        if (!change_site(tree, open_site, site, offset))
            return false;
        open_site = site;
    }
    return change_site(tree, open_site, 0, size);
}

/* Going backwards leaves each node's children in the order in which their code begins. */
static void link_inlined_nodes(ju_inlined_tree *tree) {
    for (uint32_t i = (uint32_t)JU_ITEM_COUNT(tree->nodes, ju_inlined_node) - 1; i; i--) {
        ju_inlined_node *node = inlined_node_at(tree, i);
        node->parent = index_of_site(tree, node->call.place.site);
        node->next_sibling = inlined_node_at(tree, node->parent)->first_child;
        inlined_node_at(tree, node->parent)->first_child = i;
    }
}

bool ju_build_inlined_tree(ju_inlined_tree *tree, const ju_record *record) {
    ju_writer_clear(&tree->nodes);
    ju_writer_clear(&tree->ranges);
    ju_location_view view = ju_view_locations(record);
    tree->table = view.table;
    if (!view.table.header.sites_size)
        return true;
    ju_put_bytes(&tree->nodes, &(ju_inlined_node){0}, sizeof(ju_inlined_node));
    ju_put_bytes(&tree->ranges, &(ju_inlined_range){0}, sizeof(ju_inlined_range));
    if (!tree->nodes.failed && collect_inlined_ranges(tree, &view, JU_LOAD(record->size)))
        link_inlined_nodes(tree);
    else
        tree->nodes.size = 0;
    ju_map_free(&tree->nodes_by_site);
    return !tree->nodes.failed && !tree->ranges.failed;
}

void ju_free_inlined_tree(ju_inlined_tree *tree) {
    ju_writer_free(&tree->nodes);
    ju_writer_free(&tree->ranges);
}
