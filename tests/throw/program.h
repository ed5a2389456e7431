/* A little language of exceptions. A program runs as machine code or on a plain model, and either
 * way notes its events. Words and braces are separated by spaces. An exception is a number, and a
 * catch or filter takes the multiples of its own; `catch 0` has no type.
 *
 *   throw N, rethrow N
 *   try {} catch N {}                 notes "caught<exception>"
 *   try {} filter N {} {}             notes "filter<exception>", runs the first block, decides
 *   try {} finally {}, fault {}       funclets that are called
 *   try {} finally_pad {}, fault_pad {}
 *   hole N {}                         in the frame's Nth enclosing clause, from 0
 *   push {}                           with arguments on the stack; no try of this frame inside
 *   call {}                           in another generated function
 *   transition {}                     the same, and it pushes a transition record
 *   destructor {} {}, cxx_catch {} {}, cxx_catch_all {} {}, cxx_rethrow {}, cxx_miss {}
 *                                     generated functions called by a frame of cxx_frames.h
 *   hook N                            calls the test
 *   any other word                    notes itself, with "^<count>" under transition records
 *
 * The machine code also checks its registers and slots in every handler and before every return,
 * and notes a word in capitals where they are wrong. */
#ifndef JU_TESTS_THROW_PROGRAM_H
#define JU_TESTS_THROW_PROGRAM_H

#include "jitunwind/throw.h"
#include "tests/support/shadow.h"

typedef enum node_kind {
    NODE_THROW,
    NODE_RETHROW,
    NODE_CATCH,
    NODE_FILTER,
    NODE_FINALLY,
    NODE_FAULT,
    NODE_FINALLY_PAD,
    NODE_FAULT_PAD,
    NODE_HOLE,
    NODE_PUSH,
    NODE_CALL,
    NODE_TRANSITION,
    NODE_DESTRUCTOR,
    NODE_CXX_CATCH,
    NODE_CXX_CATCH_ALL,
    NODE_CXX_RETHROW,
    NODE_CXX_MISS,
    NODE_HOOK,
    NODE_MARK
} node_kind;

typedef struct node {
    node_kind kind;
    uintptr_t number;
    char word[24];
    struct node *body;
    struct node *filter;
    struct node *handler;
    struct node *next;
    struct node *enclosing; /* the try around it; for a hole, the one that it is in */
} node;

/* The first statement, valid until the next parse. */
const node *parse_program(const char *text);

void run_model(const node *program);

static inline bool takes(uintptr_t divisor, uintptr_t exception) {
    return divisor == 0 || exception % divisor == 0;
}

void note_mark(const char *word, unsigned transitions);

/* How `throw` is compiled. */
typedef enum throw_path {
    BY_DISPATCHER, /* ju_throw */
    BY_CXX,        /* a C++ throw, and so the personality */
    BY_SIGNAL,     /* a load from address 0, and ju_throw_after_signal */
    BY_ANY         /* each one its own way */
} throw_path;

typedef struct program_options {
    throw_path path;
    uint64_t seed;      /* picks the frames and the layout */
    ju_runtime runtime; /* `matches` and `unwrap` are filled in */
    ju_trace *trace;
    void (*hook)(uintptr_t number);
    bool unguardable;    /* finallys are not JU_CLAUSE_GUARDABLE */
    gen_signing signing; /* for every frame; if GEN_UNSIGNED, each has its own */
    unsigned arena_flags;
    bool may_run_twice; /* to fill the caches before a run that is single-stepped */
} program_options;

/* One program at a time is loaded. Its functions are "f0", "f1"... in the order of the text. The
 * result runs it. */
typedef void program_entry(void);
program_entry *load_program(const node *program, const program_options *chosen);
void unload_program(void);

/* Loads, runs and unloads, with a ju_thread attached, and gives the events. */
const char *run_program(const char *text, const program_options *chosen);

/* Writes a random program that catches all that it throws. C++ frames catch only if asked to. */
void write_random_program(char *text, size_t size, uint64_t seed, bool cxx_catches);

#endif
