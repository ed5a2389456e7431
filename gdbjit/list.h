/* The GDB JIT interface: a list of ELF images, and a function that debuggers keep a breakpoint on.
 * Callers hold the lock, which so covers both an edit and its announcement. */
#ifndef JU_GDBJIT_LIST_H
#define JU_GDBJIT_LIST_H

#include <stdbool.h>
#include <stdint.h>

enum { JU_HOST_ELF_CLASS = sizeof(uintptr_t) / 4 }; /* ELFCLASS32 or ELFCLASS64 */

/* Debuggers know the layout of these two, but for `is_listed`. */
typedef struct ju_debug_entry {
    struct ju_debug_entry *next;
    struct ju_debug_entry *previous;
    const void *elf;
    uint64_t size;
    bool is_listed;
} ju_debug_entry;

typedef struct ju_debug_descriptor {
    uint32_t version;
    uint32_t action;
    ju_debug_entry *relevant;
    ju_debug_entry *first;
} ju_debug_descriptor;

/* Zero stands for our own. */
typedef struct ju_debug_list {
    ju_debug_descriptor *descriptor;
    void (*announce)(void);
} ju_debug_list;

/* Another JIT's list, unless it is in a later module than ours. It takes the loader's lock, so
 * callers do not hold ours. */
ju_debug_list ju_find_shared_list(void);

/* Nothing of ours may be listed. */
void ju_use_list(ju_debug_list list);

/* Both do nothing the second time. A listed image must not change: gdb reads parts of it late. */
void ju_list_entry(ju_debug_entry *entry);
void ju_unlist_entry(ju_debug_entry *entry);

/* On our own list, whichever is in use, since that goes away with the entry if we are unloaded. */
void ju_list_for_good(ju_debug_entry *entry);

#endif
