/* Publication and reuse, as jitinfo/record.h (R1-R4) and jitinfo/table.h (T1-T4) describe them.
 *
 * One writer makes every short sequence of additions and removals, and one lookup runs across any
 * part of it. Functions have one byte, a bucket has two lanes, and a split has two cells. spin
 * keeps statements in order, so each fence is modelled by the bug of the order that it forbids.
 * The environment variable BUG plants one; model_test.sh expects each to be caught. */

#define NO_SECOND_ID_CHECK 1 /* R4 */
#define ID_BEFORE_FIELDS 2 /* R3 */
#define FREE_BEFORE_CLEARING_ID 3 /* R3 */
#define ID_COMES_BACK 4 /* R2 */
#define FREED_BUCKET_CHANGES_TYPE 5 /* R1, T1 */
#define TREE_IS_TRUSTED 6 /* T2 */
#define LINK_BEFORE_FILLING 7 /* T3 */
#define KEYS_BEFORE_RECORD 8 /* T3 */
#define MISS_IS_TRUSTED 9 /* T4 */
#define CHANGE_BEFORE_COUNTING 10 /* T4 */

#define STEPS 4
#define RECORDS 4 /* from 1 */
#define BUCKETS 2

/* Addresses 0 to 3 are in the root cell slots[0], and 4 and 5 in slots[1]. The split's cells come
 * after those. A slot is 0, a record, BUCKET plus a number, or SPLIT. */
#define ADDRESSES 6
#define BUCKET 10
#define SPLIT 20
#define SPLIT_CELL(address) (2 + (address) / 2 % 2)
#define IS_RECORD(slot) ((slot) > 0 && (slot) < RECORDS)
#define IS_BUCKET(slot) ((slot) >= BUCKET && (slot) < SPLIT)
#define LANE(slot, number) (2 * ((slot) - BUCKET) + (number))
#define IN_USE(slot, number) (first[LANE(slot, number)] <= last[LANE(slot, number)])

byte bug;
byte slots[4];
byte first[2 * BUCKETS] = 255, last[2 * BUCKETS], lane_record[2 * BUCKETS];
byte id[RECORDS], start[RECORDS], name[RECORDS];
byte recycled;

/* The writer's own. */
byte record_at[ADDRESSES];
bool record_used[RECORDS], bucket_used[BUCKETS];

/* The truth, which only assertions read. A function's name is the step that added it. */
byte start_of[STEPS + 1], id_of[STEPS + 1];
bool is_registered[ADDRESSES];
byte wanted = ADDRESSES;
bool must_be_found, finished;

inline add_lane(bucket, added) {
    d_step { lane = LANE(bucket, (IN_USE(bucket, 0) -> 1 : 0)) }
    if
    :: bug == KEYS_BEFORE_RECORD ->
        first[lane] = start[added]; last[lane] = start[added]; lane_record[lane] = added
    :: else ->
        lane_record[lane] = added; first[lane] = start[added]; last[lane] = start[added]
    fi
}

/* The cell is empty, or has a record or a bucket with room. */
inline place(cell, added) {
    if
    :: slots[cell] == 0 -> slots[cell] = added
    :: IS_BUCKET(slots[cell]) -> add_lane(slots[cell], added)
    :: IS_RECORD(slots[cell]) ->
        d_step {
            only = slots[cell];
            fresh = BUCKET + (bucket_used[0] -> 1 : 0);
            bucket_used[fresh - BUCKET] = true
        }
        if
        :: bug == LINK_BEFORE_FILLING -> slots[cell] = fresh; add_lane(fresh, only)
        :: else -> add_lane(fresh, only); slots[cell] = fresh
        fi;
        add_lane(fresh, added)
    fi
}

inline clear_lane(cleared) {
    first[cleared] = 255;
    last[cleared] = 0
}

inline clear_bucket() {
    clear_lane(LANE(old, 0));
    clear_lane(LANE(old, 1));
    d_step {
        bucket_used[old - BUCKET] = false;
        if
        :: bug == FREED_BUCKET_CHANGES_TYPE -> lane_record[LANE(old, 0)] = SPLIT
        :: else
        fi
    }
}

inline recycle(cell, replacement) {
    d_step { old = slots[cell]; slots[cell] = replacement }
    if
    :: old == SPLIT -> recycled++
    :: old != SPLIT && bug == CHANGE_BEFORE_COUNTING -> clear_bucket(); recycled++
    :: else -> recycled++; clear_bucket()
    fi
}

inline publish() {
    d_step {
        id_of[step] = (bug == ID_COMES_BACK -> record : step);
        id[record] = id_of[step]
    }
}

inline add() {
    d_step {
        record = (!record_used[1] -> 1 : (!record_used[2] -> 2 : 3));
        record_used[record] = true;
        record_at[address] = record;
        start_of[step] = address
    }
    if
    :: bug == ID_BEFORE_FIELDS -> publish()
    :: else
    fi;
    start[record] = address;
    name[record] = step;
    if
    :: IS_BUCKET(slots[root]) && IN_USE(slots[root], 0) && IN_USE(slots[root], 1) ->
        moved = lane_record[LANE(slots[root], 0)];
        place(SPLIT_CELL(start[moved]), moved);
        moved = lane_record[LANE(slots[root], 1)];
        place(SPLIT_CELL(start[moved]), moved);
        recycle(root, SPLIT)
    :: else
    fi;
    leaf = (slots[root] == SPLIT -> SPLIT_CELL(address) : root);
    place(leaf, record);
    publish();
    is_registered[address] = true
}

inline remove() {
    d_step {
        record = record_at[address];
        is_registered[address] = false;
        must_be_found = must_be_found && wanted != address;
        leaf = (slots[root] == SPLIT -> SPLIT_CELL(address) : root)
    }
    if
    :: IS_BUCKET(slots[leaf]) ->
        /* In two steps: spin cannot undo a store whose index reads the same array. */
        lane = LANE(slots[leaf], (first[LANE(slots[leaf], 0)] == address -> 0 : 1));
        clear_lane(lane);
        if
        :: !IN_USE(slots[leaf], 0) && !IN_USE(slots[leaf], 1) -> recycle(leaf, 0)
        :: else
        fi
    :: else -> slots[leaf] = 0
    fi;
    if
    :: slots[root] == SPLIT && !slots[2] && !slots[3] -> recycle(root, 0)
    :: else
    fi;
    if
    :: bug == FREE_BEFORE_CLEARING_ID -> name[record] = 0; id[record] = 0
    :: else -> id[record] = 0; name[record] = 0
    fi;
    d_step { record_used[record] = false; record_at[address] = 0 }
}

proctype writer() provided (!finished) {
    byte step, address, root, leaf, record, moved, only, fresh, old, lane;
    for (step : 1 .. STEPS) {
        atomic {
            if
            :: address = 0 :: address = 1 :: address = 2 :: address = 4 :: address = 5
            fi;
            root = address / 4
        }
        if
        :: record_at[address] -> remove()
        :: !record_at[address] && !(record_used[1] && record_used[2] && record_used[3]) -> add()
        :: else -> break
        fi;
        d_step { leaf = 0; record = 0; moved = 0; only = 0; fresh = 0; old = 0; lane = 0 }
    }
}

/* Ends the lookup if the record is live and covers the address. */
inline read_record() {
    d_step { assert(IS_RECORD(record)); seen_id = id[record] }
    if
    :: seen_start = start[record]; seen_name = name[record]
    :: seen_name = name[record]; seen_start = start[record]
    fi;
    atomic {
        if
        :: seen_id && (seen_start == wanted || bug == TREE_IS_TRUSTED) &&
           (id[record] == seen_id || bug == NO_SECOND_ID_CHECK) ->
            assert(seen_name && start_of[seen_name] == wanted && id_of[seen_name] == seen_id);
            finished = true;
            goto done
        :: else -> record = 0; seen_id = 0; seen_start = 0; seen_name = 0
        fi
    }
}

proctype reader() {
    byte slot, number, record, seen_id, seen_start, seen_name, seen_recycled;
    bool matches;
    atomic {
        if
        :: wanted = 0 :: wanted = 2
        fi;
        must_be_found = is_registered[wanted]
    }
    if
    :: true
    :: /* A stale shortcut can lead to any record. */
        atomic { select (record : 1 .. RECORDS - 1) }
        read_record();
        finished = true;
        goto done
    fi;
    do
    :: seen_recycled = recycled;
        slot = slots[wanted / 4];
        slot = (slot == SPLIT -> slots[SPLIT_CELL(wanted)] : slot);
        if
        :: IS_RECORD(slot) -> record = slot; read_record()
        :: IS_BUCKET(slot) ->
            for (number : 0 .. 1) {
                if /* a vector load reads its keys in no order */
                :: matches = first[LANE(slot, number)] <= wanted;
                    matches = matches && last[LANE(slot, number)] >= wanted
                :: matches = last[LANE(slot, number)] >= wanted;
                    matches = matches && first[LANE(slot, number)] <= wanted
                fi;
                if
                :: matches -> record = lane_record[LANE(slot, number)]; read_record()
                :: else
                fi
            }
        :: else
        fi;
        /* There is no statement at which it could wait for the writer. */
        atomic {
            if
            :: recycled == seen_recycled || bug == MISS_IS_TRUSTED ->
                assert(!must_be_found);
                finished = true;
                goto done
            :: else -> slot = 0; number = 0; matches = false
            fi
        }
    od;
done:
    skip
}

init {
    c_code { now.bug = (unsigned char)atoi(getenv("BUG")); };
    atomic { run reader(); run writer() }
}
