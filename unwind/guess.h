/* Guessing the caller of a frame that has no rules. */
#ifndef JU_UNWIND_GUESS_H
#define JU_UNWIND_GUESS_H

#include "unwind/walk.h"

/* Moves the registers to a plausible caller's, or returns false and changes nothing. */
bool ju_guess_caller(ju_walk *walk);

/* A list of pcs cannot say which of them were guessed, so this process remembers the return
 * addresses that it has guessed. The answer is never a wrong "no", and seldom a wrong "yes". */
bool ju_was_ever_guessed(uintptr_t pc);

#endif
