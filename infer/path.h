/* One path through the code as it is being followed, for flow.c and the files under it. */
#ifndef JU_INFER_PATH_H
#define JU_INFER_PATH_H

#include "infer/analysis.h"

/* The path being followed. */
typedef struct path {
    uint32_t kept;  /* the number of a copy of `now`, or 0 */
    uint32_t rules; /* the number of a frame that has the same rules */
    uint32_t last_call;

    uint32_t last_exit_rules;
    bool has_misaligned_call;    /* in this block, since `last_call` */
    const instruction *previous; /* in this block; valid until the next is decoded */
    frame now;
} path;

/* Each instruction has two origins for sp: for the paths that join at it, and for its result. */
static inline uint32_t origin_at_join(uint32_t offset) {
    return FIRST_UNKNOWN_SP + 2 * offset;
}

static inline uint32_t origin_of_result(uint32_t offset) {
    return origin_at_join(offset) + 1;
}

/* ---- path.c. Calls that return bool give false on failure. ---- */

/* These fail the analysis, with the path's last call as a suspect. */
bool ju_refuse_on_path(analysis *a, const path *on, ju_status status, uint32_t offset, unsigned reg,
                       const char *reason);
bool ju_cannot_follow(analysis *a, const path *on, uint32_t offset, unsigned reg,
                      const char *reason);
bool ju_paths_disagree(analysis *a, const path *on, const node *at, unsigned reg);

/* The node that starts the lowest block which is waiting to be followed. */
uint32_t ju_dequeue(analysis *a);

/* Gives the path's frame a number, if it has none; and does so because its rules have changed. */
bool ju_keep_path(analysis *a, path *on);
bool ju_keep_rules(analysis *a, path *on, uint32_t offset);

/* Whether the path's frame differs from its numbered copy in what outlasts a block. */
bool ju_differs_from_kept(const analysis *a, const path *on);

/* Takes the path on to the block at `offset`. */
bool ju_join(analysis *a, path *on, uint32_t offset);

/* Control leaves for somewhere unknown, from where it may come back to code that is not reached. */
bool ju_note_exit(analysis *a, path *on, uint32_t number);

/* The path's function returns with other values in `clobbers`, and with sp higher by `pops`. */
bool ju_note_return(analysis *a, const path *on, uint32_t offset, register_mask clobbers,
                    int32_t pops);

/* ---- calls.c ---- */

/* Returns whether the path goes on after the call. */
bool ju_follow_call(analysis *a, path *on, uint32_t number);
bool ju_follow_return(analysis *a, path *on, uint32_t number);

/* The path leaves with its frame, so no return will show whether its last call came back. */
void ju_end_without_return(analysis *a, const path *on);

/* A preserved register is stored after a call, which may show that the call does not return. */
void ju_notice_late_save(analysis *a, const path *on, const node *store);

static inline void set_flow(analysis *a, node *at, uint32_t rules, uint32_t arrival,
                            uint32_t origin) {
    if (a->trial.number) {
        /* What the trial reached first is undone by its first record alone. */
        bool is_recorded = at->flow.rules && at->flow.trial == a->trial.number;
        undo_record *record = is_recorded ? NULL : list_add(a, &a->undo, sizeof *record);
        if (record)
            *record = (undo_record){a->node_at[at->offset], 1, at->flow};
    }
    at->flow =
        (node_flow){rules, arrival, origin, at->flow.rules ? at->flow.trial : a->trial.number};
}

static inline bool is_on_trial(const analysis *a, const path *on) {
    return a->trial.number && on->now.function == a->trial.function;
}

/* Takes note of what the instruction at `offset` has changed. */
static inline bool after_change(analysis *a, path *on, unsigned changed, uint32_t offset) {
    if (changed == CHANGED_VALUES && on->kept && !ju_differs_from_kept(a, on))
        return true;
    if (changed)
        on->kept = 0;
    return changed != CHANGED_RULES || ju_keep_rules(a, on, offset);
}

static inline void copy_path(const analysis *a, path *to, const path *from) {
    memcpy(to, from, offsetof(path, now) + a->frame_size);
}

#endif
