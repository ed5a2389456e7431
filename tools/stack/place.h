/* What is known about one address in the target's code. */
#ifndef JU_TOOLS_STACK_PLACE_H
#define JU_TOOLS_STACK_PLACE_H

#include "tools/stack/pool.h"

enum { LONGEST_NAME = 1 << 16 }; /* Longer ones are cut. */

typedef enum name_source {
    NAMED_BY_NOTHING,
    NAMED_BY_SYMBOL,
    NAMED_BY_TABLE, /* this library's; it and those below name generated code */
    NAMED_BY_GDB_LIST,
    NAMED_BY_JITDUMP,
    NAMED_BY_PERF_MAP
} name_source;

/* A function and the position in it. Strings are in a pool. What is not known is NULL or 0. */
typedef struct source_frame {
    const char *name;
    const char *file;
    uint32_t line;
    uint32_t column;
} source_frame;

typedef struct code_place {
    uint64_t start; /* of the named function */
    uint64_t size;  /* of it, if another JIT named it */
    uint64_t module_address;
    const char *module; /* its path in the target, "vdso", or NULL outside every module */
    source_frame function;
    const source_frame *inlined; /* the calls inlined there, innermost first */
    size_t inlined_count;
    name_source named_by;
    unsigned kind; /* ju_function_kind, for generated code */
} code_place;

/* Whether this is the jit_<address> under which this library publishes a function that has no name.
 * It must not hide the real name that the function's own JIT has published. */
bool is_stand_in_name(const char *name, uint64_t start);

/* A lookup passes over at most this many newer records that do not answer it. */
enum { MOST_RECORDS_PASSED = 64 };

#endif
