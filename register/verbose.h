/* What JITUNWIND=verbose reports: the routes in use, and how much code was registered. */
#ifndef JU_REGISTER_VERBOSE_H
#define JU_REGISTER_VERBOSE_H

#include "jitinfo/record.h"

/* In verbose mode, names these JU_ROUTE_ bits unless they are the same as last time. The caller
 * holds the lock. */
void ju_report_routes(unsigned routes);

/* Counts a newly registered batch, given its first record. The caller holds the lock. */
void ju_count_batch(const ju_record *first);

/* A forked child reports only what it has registered itself. */
void ju_reset_counts(void);

/* In verbose mode, reports the counts. It takes no lock, since another thread may hold that while
 * the process exits. */
void ju_report_counts(void);

#endif
