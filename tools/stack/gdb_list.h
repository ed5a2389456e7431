/* Reads the ELF objects that JITs list for debuggers, from each __jit_debug_descriptor. */
#ifndef JU_TOOLS_STACK_GDB_LIST_H
#define JU_TOOLS_STACK_GDB_LIST_H

#include "jitunwind/remote.h"
#include "tools/stack/place.h"
#include "tools/stack/ranges.h"

enum { MOST_GDB_OBJECTS = 1 << 20, MOST_GDB_BYTES = 1 << 30 /* in all of them */ };

/* Zero is a valid empty one. */
typedef struct gdb_list {
    ju_map objects; /* by a hash of the bytes */
    ranges code;    /* each value points to an object */
    uint64_t generation;
} gdb_list;

/* Reads the lists afresh. False if one is broken or past a limit. What came before still counts. */
bool gdb_list_update(gdb_list *list, ju_remote *remote, const uint64_t *descriptors, size_t count);

/* Sets the name and start of `result`, and with `wants_source` its position and inlined calls. */
bool gdb_list_describe(gdb_list *list, uint64_t address, bool wants_source, byte_pool *strings,
                       code_place *result);

/* The FDE is good until the next update. */
bool gdb_list_find_rules(gdb_list *list, ju_remote *remote, uint64_t address, ju_fde *fde);

void gdb_list_free(gdb_list *list);

#endif
