/* Stacks as text: rows for people, and folded lines for flame graphs. */
#ifndef JU_TOOLS_STACK_TEXT_H
#define JU_TOOLS_STACK_TEXT_H

#include "tools/stack/stack.h"

/* `signal` is the one that the thread got, or 0. */
void put_stack_rows(ju_writer *out, const thread_stack *thread, int signal);

/* The names from the outermost frame in, with a semicolon between them. */
void put_folded_stack(ju_writer *out, const thread_stack *thread, bool with_thread);

/* "native", "jit", "jit trampoline" or "jit funclet". */
const char *code_kind_name(const code_place *code);

#endif
