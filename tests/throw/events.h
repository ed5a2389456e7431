/* What happened, as words in order. One thread at a time writes it. */
#ifndef JU_TESTS_THROW_EVENTS_H
#define JU_TESTS_THROW_EVENTS_H

#include "jitunwind/status.h"

JU_BEGIN_DECLS

/* Adds a word. It does not allocate. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* The words since the last call, valid until the next note. */
const char *take_events(void);

JU_END_DECLS
#endif
