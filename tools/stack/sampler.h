/* Samples a process for a time, and counts its stacks. */
#ifndef JU_TOOLS_STACK_SAMPLER_H
#define JU_TOOLS_STACK_SAMPLER_H

#include "tools/stack/target.h"

/* Appends the folded stacks or their JSON to `out`, and returns the exit status. */
int sample_process(stack_target *target, ju_writer *out);

#endif
