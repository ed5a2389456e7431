/* What api.c has described and registered, kept in plain arrays and searched by brute force. */
#ifndef TESTS_FUZZ_API_MODEL_H
#define TESTS_FUZZ_API_MODEL_H

#include <jitunwind/register.h>
#include <jitunwind/source.h>

enum {
    MOST_FRAGMENTS = 4,
    MOST_CLAUSES = 48,
    MOST_HOLES = 16,
    MOST_CALLS = 8,
    MOST_LOCATIONS = 40,
    MOST_FUNCTIONS = 96
};

typedef struct model_fragment {
    size_t offset;
    uintptr_t start; /* 0 until it is placed or located */
    size_t size;
} model_fragment;

typedef struct model_range {
    ju_clause_id clause;
    size_t start;
    size_t end;
} model_range;

typedef struct model_location {
    size_t offset;
    ju_source_location place;
} model_location;

typedef struct model_call {
    const char *name;
    ju_source_location place;
} model_call;

typedef struct model_function {
    ju_function_id id;
    ju_handle handle; /* 0 while it waits in the batch */
    bool index_only;
    size_t fragment_count;
    size_t clause_count;
    size_t hole_count;
    size_t call_count;
    size_t location_count;
    model_fragment fragments[MOST_FRAGMENTS];
    model_range clauses[MOST_CLAUSES];
    model_range holes[MOST_HOLES];
    model_call calls[MOST_CALLS];
    model_location locations[MOST_LOCATIONS];
} model_function;

/* An unplaced fragment takes the rest of the one before it. */
static inline void model_locate(model_function *function, uintptr_t code, size_t size) {
    function->fragments[0] = (model_fragment){0, code, size};
    for (model_fragment *next = function->fragments + 1;
         next < function->fragments + function->fragment_count; next++) {
        size_t distance = next->offset - next[-1].offset;
        if (!next->start) {
            *next =
                (model_fragment){next->offset, next[-1].start + distance, next[-1].size - distance};
            next[-1].size = distance;
        }
    }
}

static inline bool model_overlap(const model_function *a, const model_function *b) {
    for (const model_fragment *x = a->fragments; x < a->fragments + a->fragment_count; x++)
        for (const model_fragment *y = b->fragments; y < b->fragments + b->fragment_count; y++)
            if (x != y && x->start < y->start + y->size && y->start < x->start + x->size)
                return true;
    return false;
}

static inline bool model_protects(const model_function *function, ju_clause_id clause,
                                  size_t offset) {
    for (const model_range *hole = function->holes; hole < function->holes + function->hole_count;
         hole++)
        if (hole->clause == clause && hole->start <= offset && offset < hole->end)
            return false;
    return function->clauses[clause].start <= offset && offset < function->clauses[clause].end;
}

static inline ju_source_location model_place(const model_function *function, size_t offset) {
    model_location found = {.place.file = ""};
    for (size_t i = 0; i < function->location_count; i++)
        if (function->locations[i].offset >= found.offset &&
            function->locations[i].offset <= offset)
            found = function->locations[i];
    return found.place;
}

#endif
