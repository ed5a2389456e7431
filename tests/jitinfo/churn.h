/* A writer that keeps rebuilding part of the table, and checks for readers to make meanwhile.
 *
 * Each round registers an anchor in an empty region, crowds its page until the buckets around it
 * have split twice, and removes it all again. Every function can be checked against its own user
 * data. A wrong answer prints a message and aborts, from any thread or signal handler. */
#ifndef TESTS_JITINFO_CHURN_H
#define TESTS_JITINFO_CHURN_H

#include "tests/support/random.h"

#include <pthread.h>
#include <stddef.h>

typedef struct churn churn;

churn *churn_new(uint64_t seed);
void churn_free(churn *area);

/* One thread at a time. Returns how many functions it registered. */
size_t churn_round(churn *area);

typedef struct churn_reader {
    gen_random random;
    uint64_t lookups;
    uint64_t anchors; /* lookups that had to succeed */
    uint64_t copies;  /* names and clauses that were copied out and compared */
} churn_reader;

/* Threads: any. Signals: safe. */
void churn_check(const churn *area, churn_reader *reader);

/* Stops a thread wherever it is, with SIGUSR1, until it is resumed. One thread at a time. */
void suspend_thread(pthread_t thread);
void resume_thread(void);

/* Runs `handler` for SIGALRM this often; 0 stops it. */
void interrupt_every(long microseconds, void (*handler)(int));

#define REQUIRE(condition) ((condition) ? (void)0 : requirement_failed(#condition, __FILE__))
_Noreturn void requirement_failed(const char *condition, const char *file);

#endif
