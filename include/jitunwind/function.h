/* Finding registered functions and their clauses.
 *
 * Offsets count from a function's first byte. A fragment that lies elsewhere in memory keeps the
 * offsets that it was described with. */
#ifndef JITUNWIND_FUNCTION_H
#define JITUNWIND_FUNCTION_H

#include "arch.h"

JU_BEGIN_DECLS

#define JU_MAX_FUNCTIONS (1 << 27) /* counting each fragment */
#define JU_MAX_NAME_LENGTH (1 << 20)
#define JU_MAX_CLAUSES (1 << 18)
#define JU_MAX_HOLES (1 << 20)
#define JU_MAX_FRAGMENTS (1 << 16)

/* Names one function, also after it has moved, and nothing once it is gone. Never 0. */
typedef uint64_t ju_function_id;

typedef enum ju_function_kind {
    JU_FUNCTION_METHOD = 0,
    JU_FUNCTION_TRAMPOLINE, /* also stubs and thunks */
    JU_FUNCTION_FUNCLET     /* a handler or filter with a frame of its own */
} ju_function_kind;

/* One fragment of a function, as seen from a pc in it. The one that ju_get_procedure gives for
 * native code or for another process has no clauses, parent or source frames, and copying its name
 * gives "" and JU_NOT_FOUND. */
typedef struct ju_function {
    ju_function_id id;
    uintptr_t start; /* of the fragment */
    size_t size;     /* of the fragment */
    /* "" if it has none. Read it only while the function cannot be removed, as when it has a frame
     * on a stack; otherwise use ju_copy_name. */
    const char *name;
    void *user_data;
    size_t offset; /* of the pc's instruction in the function */
    ju_function_kind kind;
    const void *internal;
    uintptr_t reserved[2];
} ju_function;

/* Finds the function that holds `pc`. Takes no lock and holds nothing afterwards.
 * Threads: any. Signals: safe. */
JU_API bool ju_lookup(ju_pc pc, ju_function *function);

/* The same for a function's first byte; false once it is gone. Threads: any. Signals: safe. */
JU_API bool ju_lookup_id(ju_function_id id, ju_function *function);

/* Finds the lowest fragment that starts at or above `address`. To list all code, begin at 0 and go
 * on from start + size: whatever stays registered meanwhile is seen once.
 * Threads: any. Signals: safe. */
JU_API bool ju_lookup_next(uintptr_t address, ju_function *function);

/* Copies the name, cut to fit and terminated. JU_ERR_STALE if the function is gone.
 * Threads: any. Signals: safe. */
JU_API ju_status ju_copy_name(const ju_function *function, char *buffer, size_t size);

/* The function that a funclet belongs to; 0 for other kinds and once it is gone.
 * Threads: any. Signals: safe. */
JU_API ju_function_id ju_function_parent(const ju_function *function);

typedef enum ju_clause_kind {
    JU_CLAUSE_CATCH = 0,
    JU_CLAUSE_FILTER = 1,
    JU_CLAUSE_FINALLY = 2,
    JU_CLAUSE_FAULT = 4,        /* a finally for exceptions only; an imported cleanup */
    JU_CLAUSE_SPECIFICATION = 8 /* an imported C++ exception specification */
} ju_clause_kind;

enum {
    /* The finally or fault handler is jumped to and ends in ju_resume_unwind, instead of being
     * called. Its slot holds a ju_pad_state. */
    JU_CLAUSE_PAD = 1,
    /* The finally has a one-byte slot that ju_guard_finally may set. A pad uses its first byte. */
    JU_CLAUSE_GUARDABLE = 2
};

/* A clause's position among its function's, from 0. Inner clauses come before outer ones. */
typedef uint32_t ju_clause_id;

/* docs/exceptions.md has the convention by which each kind of handler is entered. */
typedef struct ju_clause {
    uint8_t kind; /* ju_clause_kind */
    uint8_t flags;
    uint16_t slot_register; /* the slot is at this register's value plus slot_offset */
    int32_t slot_offset;
    uint32_t try_start;
    uint32_t try_end;
    uint32_t handler;
    uint32_t handler_end; /* of a finally or fault; 0 if not known */
    uint32_t filter;      /* a filter's entry; in an imported clause, the pad's selector */
    ju_clause_id id;      /* set by the library */
    union {
        const void *type; /* what a catch takes, for the runtime to match; NULL takes everything */
        uint64_t type_bits;
    };
    uint64_t reserved;
} ju_clause;

/* Copies up to `max` of the clauses that protect `function->offset`, in order, honouring holes.
 * Returns how many there are, or 0 if the function is gone; the rest of `clauses` may be
 * overwritten. Threads: any. Signals: safe. */
JU_API size_t ju_find_clauses(const ju_function *function, ju_clause *clauses, size_t max);

/* JU_END past the last clause; JU_ERR_STALE if the function is gone. Threads: any. Signals: safe.
 */
JU_API ju_status ju_get_clause(const ju_function *function, ju_clause_id id, ju_clause *clause);

/* Keys of the values that a function can locate in its frames. */
enum { JU_VALUE_THIS = 0, JU_VALUE_GENERIC_CONTEXT = 1, JU_VALUE_FIRST_USER = 16 };

/* Where a value lives while the offset is in [start, end). */
typedef struct ju_value_location {
    uint32_t key;
    uint32_t start;
    uint32_t end;
    ju_reg reg;
    int32_t offset;
    bool in_memory; /* the word at reg + offset; otherwise the register itself */
    uint8_t reserved[3];
} ju_value_location;

JU_END_DECLS
#endif
