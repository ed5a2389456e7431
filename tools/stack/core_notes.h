/* The segments and notes of a core file, from the kernel, gcore or qemu-user, for any of our CPUs.
 */
#ifndef JU_TOOLS_STACK_CORE_NOTES_H
#define JU_TOOLS_STACK_CORE_NOTES_H

#include "os/proc.h"
#include "remote/remote.h"
#include "tools/stack/ranges.h"

typedef struct core_thread {
    int32_t id;
    ju_elf_range registers; /* in the file */
} core_thread;

/* What a note did not say is 0. */
typedef struct core_notes {
    const ju_cpu *cpu;
    ju_writer threads; /* core_thread; the first is the one that got the signal */
    int signal;
    int32_t pid;
    uint32_t user;
    uint64_t signature_mask;
    uint64_t entry_point;
    uint64_t program_name; /* its address in the target */
    uint64_t vdso;
    ju_memory_map files; /* from NT_FILE */
    ranges contents;     /* the memory that the file holds; each value is its position there */
    ranges segments;     /* all memory that it lists; each value is the PF_ flags */
    bool is_truncated;
} core_notes;

/* Returns NULL, or what is wrong with the file. Either way, free `notes`. */
const char *core_notes_read(const ju_elf_source *file, core_notes *notes);
void core_notes_free(core_notes *notes);

#endif
