/* The GDB JIT interface: a list of ELF images, and a function that debuggers keep a breakpoint on.
 * Callers hold the library's lock, so it covers both an edit and its announcement. */
#ifndef JU_GDBJIT_LIST_H
#define JU_GDBJIT_LIST_H

#include "base/compiler.h"
#include "jitunwind/register.h"

#include <stdbool.h>
#include <stdint.h>

enum { JU_HOST_ELF_CLASS = sizeof(uintptr_t) / 4 }; /* ELFCLASS32 or ELFCLASS64 */

/* gdb's manual fixes the layout of these two structs. Only `is_listed` is our own. */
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

/* A __jit_debug_descriptor and its __jit_debug_register_code. As an argument or a result, a zeroed
 * one stands for our own list. */
typedef struct ju_debug_list {
    ju_debug_descriptor *descriptor;
    void (*announce)(void);
} ju_debug_list;

/* The descriptors that lead to our own list, from symbols.c or else program_symbols.c. A zeroed
 * element ends them. */
extern JU_HIDDEN const ju_debug_list ju_own_debug_lists[];

/* Connects our list to its descriptors. Call it at start-up, before another JIT can be running in
 * another thread. It needs no lock then, allocates nothing, and does nothing the second time. */
void ju_start_debug_list(void);

/* Returns another JIT's list, if joining that would help a debugger. It takes the loader's lock, so
 * callers must not hold ours. */
ju_debug_list ju_find_shared_list(void);

/* Chooses where entries are listed from now on. Those listed before must have been unlisted. */
void ju_use_list(ju_debug_list list);

/* Both do nothing the second time. A listed image must not change: gdb reads parts of it late. */
void ju_list_entry(ju_debug_entry *entry);
void ju_unlist_entry(ju_debug_entry *entry);

/* Lists an entry that is never unlisted. It goes on our own list even if another is in use, since
 * another JIT's list would still point to it after we are unloaded. */
void ju_list_for_good(ju_debug_entry *entry);

#endif
