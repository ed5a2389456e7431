/* The header at the start of a snapshot's buffer, which taking and reading a snapshot share. */
#ifndef JU_INSPECT_SNAPSHOT_H
#define JU_INSPECT_SNAPSHOT_H

#include "jitunwind/snapshot.h"
#include "unwind/walk.h"

typedef struct ju_snapshot_head {
    ju_snapshot snapshot;
    atomic_bool has_expired;
    ju_walk start;
} ju_snapshot_head;

#endif
