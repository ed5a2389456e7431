/* A core file as a target. */
#ifndef JU_TOOLS_STACK_CORE_FILE_H
#define JU_TOOLS_STACK_CORE_FILE_H

#include "tools/stack/core_notes.h"
#include "tools/stack/target.h"

typedef struct core_file {
    stack_target *target;
    ju_elf_source source;
    core_notes notes;
    ranges mapped;      /* each value is an index in `notes.files` */
    ju_map files;       /* each path in the pool, to the image that backs its mappings */
    size_t next_thread; /* where the search for a thread's registers begins */
} core_file;

/* Fills in the target. False, with a warning, on failure. Either way, close it. */
bool core_file_open(core_file *core, stack_target *target, const ju_elf_source *source);
void core_file_close(core_file *core);

#endif
