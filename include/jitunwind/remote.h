/* Walking the stacks of another process, a core file or any other image of memory.
 *
 * The target may have any supported CPU, and must stand still during each call and each walk,
 * unless the walk is of a copied stack. None of its memory is trusted. All addresses are the
 * target's.
 *
 * For every function here, and those of walk.h on a cursor made here:
 * Threads: one at a time for each ju_remote. Signals: unsafe. */
#ifndef JITUNWIND_REMOTE_H
#define JITUNWIND_REMOTE_H

#include "decode.h"
#include "walk.h"

JU_BEGIN_DECLS

#define JU_MAX_REMOTE_MODULES 16384
#define JU_MAX_REMOTE_ROOTS 64
#define JU_MAX_REMOTE_THREADS (1 << 22)
#define JU_MAX_REMOTE_COPY (1 << 29)   /* bytes in one table or list that is read */
#define JU_MAX_SAMPLED_STACK (1 << 23) /* bytes of a thread's stack that a sample copies */

/* ---- An address space ---- */

typedef struct ju_remote_registers {
    ju_registers registers;
    uint64_t unknown[JU_MAX_REGISTERS / 64]; /* a bit for each register that has no value */
    /* AArch64: the bits of a return address that hold its signature; 0 for those from 48 up. */
    uint64_t signature_mask;
    bool pc_is_return;
    uint64_t reserved[4];
} ju_remote_registers;

typedef struct ju_accessors {
    void *context;
    /* Reads all the bytes or returns false. It is also asked for whole aligned blocks, which it may
     * refuse. */
    bool (*read_memory)(void *context, uint64_t address, void *buffer, size_t size);
    /* Optional, for ju_set_register and ju_set_pc. */
    bool (*write_memory)(void *context, uint64_t address, const void *bytes, size_t size);
    /* Optional, for ju_remote_cursor_init. `registers` is zero at first. */
    ju_status (*read_registers)(void *context, int32_t thread_id, ju_remote_registers *registers);
    uintptr_t reserved[4];
} ju_accessors;

typedef struct ju_remote ju_remote;

/* Copies `accessors`. The space has no modules yet. */
JU_API ju_status ju_remote_new(ju_arch arch, const ju_accessors *accessors, ju_remote **remote);

/* Its cursors end with it. May be NULL. */
JU_API void ju_remote_free(ju_remote *remote);

JU_API ju_arch ju_remote_arch(const ju_remote *remote);

/* An ELF module whose file header is at `address`. This gives its unwind tables and, if it holds a
 * copy of this library, that copy's functions and threads. It takes the place of any module that it
 * overlaps. `path` is copied and names its file here, for symbols; NULL if all of the file is in
 * the target's memory, as the vDSO's is. */
JU_API ju_status ju_remote_add_module(ju_remote *remote, uint64_t address, const char *path);

/* The module that holds `address` has been unloaded. JU_NOT_FOUND if there is none. */
JU_API ju_status ju_remote_remove_module(ju_remote *remote, uint64_t address);

/* For a caller that has symbols and no modules: `address` is that of a ju_remote_root. */
JU_API ju_status ju_remote_add_root(ju_remote *remote, uint64_t address);

/* Says that memory is executable, which a guessed caller must be. Modules' executable segments and
 * registered functions are known without this, and a ju_process fills in all of its ranges. */
JU_API ju_status ju_remote_add_code_range(ju_remote *remote, uint64_t start, uint64_t size);
JU_API void ju_remote_clear_code_ranges(ju_remote *remote);

/* Decodes the FDE that covers `address` and returns JU_OK, or has none. `fde->start` is an address
 * in the target, and the FDE's bytes must last until the next call. */
typedef ju_status ju_rule_finder(void *context, uint64_t address, ju_fde *fde);

/* Gives a further source of rules, such as .debug_frame or another JIT's. It is asked about code
 * that is not registered and has no rules in its module, and is never cached. NULL removes it. */
JU_API void ju_remote_set_rule_finder(ju_remote *remote, ju_rule_finder *find, void *context);

/* What is read from modules is kept until they are removed or the cache is flushed. Stacks and JIT
 * functions are read afresh for each cursor and each call here. Caching is on at first; when it is
 * off, every read goes to the accessors. */
JU_API void ju_remote_set_caching(ju_remote *remote, bool on);
JU_API void ju_remote_flush(ju_remote *remote);

/* ---- Threads and cursors ---- */

/* One of the target's ju_thread. */
typedef struct ju_remote_thread {
    uint64_t address;
    uint64_t transitions;
    uint64_t user_data;
    uint64_t stack_low;
    uint64_t stack_high;
    int32_t running_on; /* the kernel's id, as the target sees it, of the thread it is on; or 0 */
    bool is_fibre;
    uint64_t reserved[4];
} ju_remote_thread;

/* Calls `visit` for each, until it returns false. */
JU_API ju_status ju_remote_each_thread(ju_remote *remote,
                                       bool (*visit)(void *context, const ju_remote_thread *thread),
                                       void *context);

/* At the thread's newest frame, with the transition records of its ju_thread if one can be found.
 * Every cursor call of walk.h applies but ju_cursor_set_thread and ju_resume. */
JU_API ju_status ju_remote_cursor_init(ju_remote *remote, ju_cursor *cursor, int32_t thread_id);

/* The same from given registers, such as a parked fibre's. `thread` may be NULL. */
JU_API void ju_remote_cursor_init_registers(ju_remote *remote, ju_cursor *cursor,
                                            const ju_remote_registers *registers,
                                            const ju_remote_thread *thread);

/* Part of a stack as it was at some moment. `address` is where its first byte was. */
typedef struct ju_stack_copy {
    uint64_t address;
    const void *bytes;
    size_t size;
    uintptr_t reserved[4];
} ju_stack_copy;

/* The same for a thread that has run on since its registers and stack were copied. Only code and
 * rules are read from the target, so a walk that leaves the copy gives JU_ERR_UNREADABLE. The bytes
 * must last until the next cursor is made for `remote`, which ends this one. */
JU_API void ju_remote_cursor_init_copy(ju_remote *remote, ju_cursor *cursor,
                                       const ju_remote_registers *registers,
                                       const ju_remote_thread *thread, const ju_stack_copy *stack);

/* ---- Code. `address` is that of an instruction: a frame's pc - pc_is_return. ---- */

/* As ju_function. */
typedef struct ju_remote_function {
    ju_function_id id;
    uint64_t root; /* the copy of the library that has it, within which the id is unique */
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint64_t user_data;
    ju_function_kind kind;
    uint32_t fragment; /* its number */
    uint64_t internal;
    uint64_t reserved[4];
} ju_remote_function;

/* JU_NOT_FOUND if no JIT function holds the address. */
JU_API ju_status ju_remote_lookup(ju_remote *remote, uint64_t address,
                                  ju_remote_function *function);

/* Calls `visit` for each fragment, in no order, until it returns false. */
JU_API ju_status ju_remote_each_function(ju_remote *remote,
                                         bool (*visit)(void *context,
                                                       const ju_remote_function *function),
                                         void *context);

/* As ju_copy_name, ju_find_clauses and ju_get_clause; JU_ERR_STALE if the function is gone. A
 * clause's type is in `type_bits`. */
JU_API ju_status ju_remote_copy_name(ju_remote *remote, const ju_remote_function *function,
                                     char *buffer, size_t size);
JU_API ju_status ju_remote_find_clauses(ju_remote *remote, const ju_remote_function *function,
                                        ju_clause *clauses, size_t max, size_t *count);
JU_API ju_status ju_remote_get_clause(ju_remote *remote, const ju_remote_function *function,
                                      ju_clause_id id, ju_clause *clause);

/* The address from which the JIT or native code around `address` has its whole frame, going by its
 * unwind rules. It is the start of code that builds none. */
JU_API ju_status ju_remote_prologue_end(ju_remote *remote, uint64_t address, uint64_t *end);

/* The strings are good until the module is removed or the cache flushed. */
typedef struct ju_remote_symbol {
    const char *path; /* as given for the module */
    uint64_t module_address;
    const char *name; /* NULL if no symbol covers the address, or the file is not the one loaded */
    uint64_t start;
    uint64_t reserved[4];
} ju_remote_symbol;

/* Names native code from its module's symbol table. JU_NOT_FOUND outside every module. */
JU_API ju_status ju_remote_find_symbol(ju_remote *remote, uint64_t address,
                                       ju_remote_symbol *symbol);

/* ---- A live process, through ptrace. Threads: only the one that attached. ---- */

typedef struct ju_process ju_process;

/* Stops every thread. The process gets no signal from this and loses none, and goes on by itself
 * if the calling thread ends. A thread that has not stopped within a second, in an uninterruptible
 * sleep say, gives JU_ERR_TIMEOUT instead of a cursor. */
JU_API ju_status ju_process_attach(int32_t pid, ju_process **process);

/* The same without stopping it, for ju_process_sample or a later ju_process_stop. */
JU_API ju_status ju_process_open(int32_t pid, ju_process **process);

/* Its address space, with its modules, which the process owns. */
JU_API ju_remote *ju_process_remote(ju_process *process);

/* The ids of its threads in ascending order, good until it goes on. */
JU_API const int32_t *ju_process_threads(const ju_process *process, size_t *count);

/* Lets it go on, keeping what is cached. JU_ERR_TIMEOUT while some thread has still not stopped: it
 * will, and then waits for another call of this or for the end of the calling thread. */
JU_API ju_status ju_process_continue(ju_process *process);

/* Stops it again, and notices the modules that have come and gone. On failure it goes on. */
JU_API ju_status ju_process_stop(ju_process *process);

/* Takes one sample of a process that is not stopped: of the threads that are running or ready to
 * run, or with `idle_too` of all. Each thread in turn is stopped only while its registers and stack
 * are copied, and `visit` then gets a cursor on the copy. Modules that come and go are noticed.
 * JU_ERR_GONE once the process has ended. */
JU_API ju_status ju_process_sample(ju_process *process, bool idle_too,
                                   void (*visit)(void *context, int32_t thread_id,
                                                 ju_cursor *cursor),
                                   void *context);

/* Lets it go on, and frees `process`, which may be NULL. */
JU_API void ju_process_detach(ju_process *process);

JU_END_DECLS
#endif
