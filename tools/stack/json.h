/* Stacks as JSON. docs/ju-stack.md lists the fields. */
#ifndef JU_TOOLS_STACK_JSON_H
#define JU_TOOLS_STACK_JSON_H

#include "tools/stack/stack.h"

/* A quoted string, or null. A byte that is not part of valid UTF-8 becomes the text \xNN. */
void put_json_string(ju_writer *out, const char *text);

/* An object for the thread. `signal` is the one that it got, or 0. */
void put_json_stack(ju_writer *out, const thread_stack *thread, int signal);

#endif
