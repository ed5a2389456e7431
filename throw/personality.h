/* Our frames, as a system unwinder meets them. */
#ifndef JU_THROW_PERSONALITY_H
#define JU_THROW_PERSONALITY_H

#include "throw/call.h"

/* That of every function that has clauses and no personality routine of its own. */
JU_HIDDEN ju_personality_routine ju_personality;

#endif
