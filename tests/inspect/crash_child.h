/* Runs a function that crashes in a child process, and keeps what the child wrote to stderr. */
#ifndef JU_TESTS_INSPECT_CRASH_CHILD_H
#define JU_TESTS_INSPECT_CRASH_CHILD_H

#include "tests/unwind/walks.h"

/* These describe the latest child. The status is that of waitpid. */
extern char child_output[];
extern int child_status;

/* The child has no handlers and no alternate stack, writes no core file, and exits with 0 if the
 * function returns. */
void run_child(void (*scenario)(void));

/* For a child that the caller has forked itself. */
void prepare_to_crash(void);

/* For the child, where cmocka's assertions do not work: it exits with 99 unless `holds`. */
void require(bool holds);
void enable_report(void);

/* Stores to BAD_ADDRESS, and recurses until the stack ends. */
#define BAD_ADDRESS 0x128
void store_to_bad_address(void);
uintptr_t recurse_for_ever(uintptr_t depth);

void run_in_thread(void *(*start)(void *));

size_t count_in_output(const char *text);

/* Asserts that the output has these texts, in this order. */
#define assert_output(...) assert_output_has((const char *[]){__VA_ARGS__, NULL})
void assert_output_has(const char *const *texts);

/* Asserts that the child wrote so many reports, and ended in this way. */
void assert_killed(int signal, size_t reports);
void assert_exited(int code, size_t reports);

#endif
