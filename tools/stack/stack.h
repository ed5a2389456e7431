/* Walks a thread's stack and names its frames, from every source that there is. */
#ifndef JU_TOOLS_STACK_STACK_H
#define JU_TOOLS_STACK_STACK_H

#include "tools/stack/guesses.h"
#include "tools/stack/other_jits.h"

typedef struct stack_frame {
    uint64_t pc;
    uint64_t sp;
    ju_frame_kind kind;
    bool pc_is_return;
    bool is_guessed;
    unsigned transition_kind; /* these two are for JU_FRAME_TRANSITION */
    unsigned transition_tag;
    const code_place *place; /* NULL for a transition, and for native code until stack_name */
} stack_frame;

typedef struct thread_stack {
    int32_t thread_id;
    const char *thread_name;    /* or NULL */
    ju_writer frames;           /* stack_frame, newest first */
    const char *why_incomplete; /* NULL if it is whole */
    bool is_kernel_worker;
} thread_stack;

typedef struct stack_walker {
    stack_target *target;
    module_set modules;
    other_jits jits;
    guesser guesses;
    ju_map native_places; /* a cache, by address */
} stack_walker;

/* Gives the target's ju_remote its further sources of rules. */
void walker_init(stack_walker *walker, stack_target *target);
void walker_free(stack_walker *walker);

/* Replaces the frames, and names those of generated code, which may be gone once the target runs.
 */
void stack_walk(stack_walker *walker, ju_cursor *cursor, thread_stack *result);

/* Names the rest. This can take long, and does not need the target to be stopped. */
void stack_name(stack_walker *walker, thread_stack *result);

/* What a kind of transition record is called, such as "class initialiser". */
const char *transition_name(unsigned kind);

#endif
