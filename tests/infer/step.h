/* Checking registered rules against what the machine does. There is one step_<cpu>.c for each CPU.
 */
#ifndef TESTS_INFER_STEP_H
#define TESTS_INFER_STEP_H

#include <jitunwind/status.h>

JU_BEGIN_DECLS

/* Runs `run`, which calls the code once, and checks the rules before the instructions that it
 * executes. Returns how many were checked, or 0 after printing what was wrong. */
size_t check_by_stepping(void *code, size_t size, void (*run)(void *), void *argument);

JU_END_DECLS
#endif
