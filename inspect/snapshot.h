/* The head of a snapshot's buffer, and what the layer above tells snapshots. */
#ifndef JU_INSPECT_SNAPSHOT_H
#define JU_INSPECT_SNAPSHOT_H

#include "jitunwind/snapshot.h"
#include "unwind/walk.h"

typedef struct ju_snapshot_head {
    ju_snapshot snapshot;
    atomic_bool has_expired;
    ju_walk start;
} ju_snapshot_head;

/* The JU_FRAME_CALL function through which the dispatcher runs filters, or 0. throw/ sets it. */
extern JU_HIDDEN uintptr_t ju_filter_caller;

#endif
