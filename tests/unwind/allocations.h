/* Counts the calling thread's requests for memory, by replacing the C library's functions. A
 * program that links this cannot be static or sanitized. */
#ifndef JU_TESTS_UNWIND_ALLOCATIONS_H
#define JU_TESTS_UNWIND_ALLOCATIONS_H

#include <stddef.h>

/* How many there have been so far. A signal handler may ask. */
size_t allocation_count(void);

/* A cmocka test, and the control for all that expect no allocation. */
void the_librarys_own_allocations_are_counted(void **state);

#endif
