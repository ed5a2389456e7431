/* Names for pcs, and printing backtraces. Nothing here locks, calls an allocator or is a
 * cancellation point, errno is kept, and other threads may unload a pc's library meanwhile.
 * Threads: any. Signals: safe. */
#ifndef JITUNWIND_SYMBOL_H
#define JITUNWIND_SYMBOL_H

#include "walk.h"

JU_BEGIN_DECLS

typedef struct ju_symbol {
    ju_function_id function; /* 0 for native code */
    uintptr_t offset;        /* of the pc from what is named; 0 if nothing is */
    /* Native code only: its file, still valid after dlclose, and the pc's address in the file. */
    const char *module;
    uintptr_t module_address;
    uintptr_t reserved[4];
} ju_symbol;

/* `name` gets the function's name, cut to fit, or "". A native one comes from the symbol table of
 * its module's file, and is not demangled. The first call for a module copies that table into
 * mapped pages, which ju_release_memory gives back. JU_NOT_FOUND if the pc is in no function or
 * module. */
JU_API ju_status ju_symbolize(ju_pc pc, ju_symbol *symbol, char *name, size_t size);

/* Names `count` pcs at once. The name of pcs[i] goes to names + i * name_size, and a pc in no
 * function or module gets a zero symbol. A library from dlopen costs ju_symbolize system calls for
 * each pc, to see that it is still loaded; here it costs them once. */
JU_API ju_status ju_symbolize_many(const ju_pc *pcs, size_t count, ju_symbol *symbols, char *names,
                                   size_t name_size);

/* Writes a line for each pc and for each call inlined there, with file and line where they are
 * known, and with control characters escaped. `first_is_exact` is for what
 * ju_backtrace_context gave. JU_ERR_SYSTEM if a write fails. */
JU_API ju_status ju_print_backtrace(int fd, void *const *pcs, size_t count, bool first_is_exact);

JU_END_DECLS
#endif
