/* The state of malloc for workers whose operations need large blocks for a moment. */
#ifndef BENCH_INFER_HEAP_H
#define BENCH_INFER_HEAP_H

#include <malloc.h>

/* glibc raises this threshold by itself as a program frees large blocks, up to this size, but not
 * once the harness has set another option. */
static inline void keep_large_blocks(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
}

#endif
