/* Interrupting a closure at each of its instructions. There is one step_<cpu>.c for each CPU. */
#ifndef JU_TESTS_ADAPTERS_STEP_H
#define JU_TESTS_ADAPTERS_STEP_H

/* Until step_stop, a signal handler calls `visit` before this thread first runs any instruction of
 * the trampoline at `code` or of libffi, and perhaps before others. */
void step_start(void *code, void (*visit)(void *ucontext));
void step_stop(void);

#endif
