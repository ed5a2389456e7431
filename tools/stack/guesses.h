/* Two guesses at the caller of another JIT's frame, beyond those that the library makes. */
#ifndef JU_TOOLS_STACK_GUESSES_H
#define JU_TOOLS_STACK_GUESSES_H

#include "tools/stack/inferred.h"

/* To make one, set `remote` and zero the rest. */
typedef struct guesser {
    ju_remote *remote;
    inferred_rules inferred;
    const ju_fde *on_trial; /* what the rule finder must give for `trial_address`, or NULL */
    uint64_t trial_address;
    uint64_t chain_end; /* Links below this are known to be good. Clear it for each walk. */
} guesser;

/* Each moves the cursor to the caller, or returns false and leaves it. The cursor then has no
 * transition records and does not guess. */

/* By inferred rules, where those show that the function has not set up a frame pointer. */
bool guess_by_inference(guesser *guesses, const code_place *function, ju_cursor *cursor);

/* By a frame-pointer chain that leads through generated code to a call in a module. The library
 * wants a call before every return address, but OpenJDK's interpreter pushes one and jumps. */
bool guess_by_whole_chain(guesser *guesses, ju_cursor *cursor);

#endif
