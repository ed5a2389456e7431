/* One stack of each thread. Both calls append the report to `out`, and return the exit status. */
#ifndef JU_TOOLS_STACK_DUMP_H
#define JU_TOOLS_STACK_DUMP_H

#include "tools/stack/target.h"

int dump_process(stack_target *target, ju_writer *out);
int dump_core_file(stack_target *target, ju_writer *out);

/* Warns, and returns false, if the target has a copy of the library that we cannot read. */
bool check_library_version(stack_target *target);

#endif
