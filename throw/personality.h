/* The personality routine through which system unwinders handle JIT frames. */
#ifndef JU_THROW_PERSONALITY_H
#define JU_THROW_PERSONALITY_H

#include "throw/call.h"

/* It is the routine of every function that has clauses and no personality routine of its own. */
JU_HIDDEN ju_personality_routine ju_personality;

#endif
