/* A way to walk the one thread of a child. */
#ifndef BENCH_REMOTE_TRACER_H
#define BENCH_REMOTE_TRACER_H

#include "bench/harness/worker.h"

/* Stops it, with nothing cached; and lets it go. */
void bench_attach(int32_t child);
void bench_detach(void);

/* Every step recovers every register. Returns the number of frames. */
size_t bench_walk_child(uint64_t *pcs, size_t max);

#endif
