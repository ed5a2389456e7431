/* What JITs that do not use this library publish: gdb's list, jitdumps and the perf map. Nothing is
 * read until some address needs it. */
#ifndef JU_TOOLS_STACK_OTHER_JITS_H
#define JU_TOOLS_STACK_OTHER_JITS_H

#include "tools/stack/gdb_list.h"
#include "tools/stack/growing_file.h"
#include "tools/stack/jitdump.h"
#include "tools/stack/perf_map.h"

enum { MOST_JITDUMPS = 16 };

/* To make an empty one, set `modules` and zero the rest. */
typedef struct other_jits {
    module_set *modules;
    bool is_current; /* Clear it when the target has run. */
    gdb_list list;
    int64_t next_list_time; /* on ju_tracing_clock */
    growing_file map_file;
    perf_map map;
    size_t dump_count;
    growing_file dump_files[MOST_JITDUMPS];
    jitdump dumps[MOST_JITDUMPS];
} other_jits;

/* Sets the name and start of `result`, and its source if that is known. False, with `result`
 * unchanged, if no JIT has a real name for the address. */
bool other_jits_describe(other_jits *jits, uint64_t address, code_place *result);

bool other_jits_find_rules(other_jits *jits, uint64_t address, ju_fde *fde);
void other_jits_free(other_jits *jits);

#endif
