/* The inlined calls that have code in one fragment, as the tree of address ranges that DWARF wants.
 * Callers hold the library's lock. */
#ifndef JU_GDBJIT_INLINED_CALLS_H
#define JU_GDBJIT_INLINED_CALLS_H

#include "jitinfo/view.h"

/* A fragment that needs more ranges than this is shown with its lines but no inlined calls. */
enum { JU_MAX_INLINED_RANGES = 1 << 22 };

/* Nodes and ranges are linked by their indexes, and 0 ends a list. */
typedef struct ju_inlined_node {
    ju_stored_call call;
    uint32_t parent;
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t first_range; /* they are in ascending order, and include the children's code */
    uint32_t last_range;
} ju_inlined_node;

typedef struct ju_inlined_range {
    uint32_t next;
    uint32_t start; /* from the fragment's start */
    size_t end;
} ju_inlined_range;

/* Zero it at first. It can be used for one fragment after another. */
typedef struct ju_inlined_tree {
    ju_writer nodes;  /* ju_inlined_node; none if nothing is inlined, else node 0 is the function */
    ju_writer ranges; /* ju_inlined_range */
    ju_map nodes_by_site;
    ju_source_table table; /* has the texts that the calls name */
} ju_inlined_tree;

/* False, with no nodes, if there is no memory. */
bool ju_build_inlined_tree(ju_inlined_tree *tree, const ju_record *record);
void ju_free_inlined_tree(ju_inlined_tree *tree);

#endif
