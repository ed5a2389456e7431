/* Comparing inferred rules with the call frame information that a compiler wrote. */
#ifndef TESTS_INFER_ORACLE_H
#define TESTS_INFER_ORACLE_H

#include <jitunwind/infer.h>

typedef struct tally {
    size_t functions; /* that start as an entry does */
    size_t refused;
    size_t wrong_at_a_call; /* functions */
    size_t wrong_elsewhere; /* functions */
    size_t calls;
    size_t instructions;
    size_t wrong_instructions;
    size_t without_rules;  /* instructions */
    size_t without_oracle; /* further instructions, where the compiler's rule is out of date */
} tally;

typedef struct comparison {
    size_t stride;       /* takes one function in so many */
    size_t together;     /* so many neighbouring functions are given as one piece of code */
    bool gives_handlers; /* as entries; only for code that pushes no arguments */
    bool lists;          /* prints each refusal and each function that differs */
} comparison;

/* Returns false if the ELF file cannot be read. */
bool compare_with_compiler(const char *path, comparison how, tally *result);

#endif
