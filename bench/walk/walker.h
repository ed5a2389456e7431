/* Ways to walk the calling thread's stack. Each worker links one set. */
#ifndef BENCH_WALK_WALKER_H
#define BENCH_WALK_WALKER_H

#include "bench/harness/population.h"
#include "tests/support/gen.h"

JU_BEGIN_DECLS

typedef struct bench_walker {
    /* Makes the builder's function known. They come in ascending order, and then `ready`, if any.
     */
    void (*add)(ju_builder *builder, gen_function function);
    void (*ready)(void);
    /* Walks `count` frames, of which the first is its own. */
    void (*walk)(void **pcs, size_t count);
    bool stores_last_only;
} bench_walker;

const bench_walker *bench_chosen_walker(void);

JU_END_DECLS
#endif
