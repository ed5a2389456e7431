/* JIT frames, as a system unwinder meets them. */
#ifndef JU_THROW_PERSONALITY_H
#define JU_THROW_PERSONALITY_H

#include "throw/dispatch.h"

#include <unwind.h>

typedef _Unwind_Reason_Code ju_personality_routine(int version, _Unwind_Action actions,
                                                   _Unwind_Exception_Class class,
                                                   struct _Unwind_Exception *native,
                                                   struct _Unwind_Context *context);

/* Of every function with clauses and no personality of its own, and of the two calls in call.h. */
JU_HIDDEN ju_personality_routine ju_personality;
JU_ASM_TARGET ju_personality_routine ju_hidden_call_personality;
JU_ASM_TARGET ju_personality_routine ju_catching_call_personality;

/* Pass two in the walk's frame for a native exception, and then back to the system unwinder. */
_Noreturn void ju_unwind_for_system(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

/* `object` is about to be thrown as a C++ exception, and the frames below `sp` have declined it. */
void ju_note_searched_frames(void *object, uintptr_t sp);

/* Call it before the personality can first run, and without the lock. */
void ju_prime_bound_unwinder(void);

#endif
