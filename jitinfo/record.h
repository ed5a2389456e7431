/* A "record" describes one fragment of a registered function. It is read without a lock, by these
 * rules:
 *
 * R1. A record's memory is never unmapped, and is only ever reused for another record. What it
 *     points to is never unmapped either (base/pool.h). So a stale pointer can always be followed.
 * R2. `id` is positive exactly while the record is live. An id comes back only after 2^36 more
 *     registrations, and then only if its function lands in the same record.
 * R3. A writer fills a record, and what it points to, before it stores the id (release). It clears
 *     the id, and then fences (release), before it changes or frees any of that. In a live
 *     record, `start` changes when its function moves, and a borrowed `fde` when its owner
 *     deregisters it. When a function grows, `detail`, `flags`, `fde` and `size` change in that
 *     order (release), and what the old ones point to stays until it is removed.
 * R4. A reader loads the id (acquire), copies what it needs, fences (acquire) and loads the id
 *     again. If it saw a later write, the fences make it see the cleared id too. So equal positive
 *     ids mean that the copy is of one live function. Otherwise the reader reports that the
 *     function is gone; it never waits.
 *
 * tests/jitinfo has a model of this and of table.h for the Spin model checker. */
#ifndef JU_JITINFO_RECORD_H
#define JU_JITINFO_RECORD_H

#include "base/compiler.h"
#include "jitunwind/function.h"

#include <stdalign.h>

/* An id is a serial number above the index of the function's first record. The members of a
 * series (series.h) have the JU_SERIES_IDS serial numbers from that of its record on. */
enum {
    JU_SERIES_IDS = 1024,
    JU_INDEX_BITS = 27,
    JU_CHUNK_BITS = 9,
    JU_CHUNK_RECORDS = 1 << JU_CHUNK_BITS
};
#define JU_ID_PENDING ((uint64_t)1 << 63) /* filled in, but not yet published */

enum {
    JU_RECORD_KIND_MASK = 3,
    JU_RECORD_HEAD = 1 << 2,       /* the first of its batch: its id is the handle */
    JU_RECORD_FOREIGN = 1 << 3,    /* from the accelerator; `fde` is borrowed */
    JU_RECORD_INDEX_ONLY = 1 << 4, /* not given to the system unwinders */
    JU_RECORD_DISPATCHED = 1 << 5, /* our personality and dispatcher run its clauses */
    JU_RECORD_MOVING = 1 << 6,     /* new code may overlap it for now */
    JU_RECORD_GROWN = 1 << 7,      /* first records only: it keeps older descriptions */
    JU_RECORD_SERIES = 1 << 8,     /* foreign; it covers many functions, and `fde` is their index */
    JU_RECORD_DISPLACED = 1 << 10, /* foreign, and an index-only record has its place */
    JU_RECORD_BORROWS_FDE = 1 << 11, /* index-only, and `fde` is the displaced record's */
    JU_RECORD_CALLED = 1 << 12,      /* a fragment that begins a funclet */
    JU_RECORD_PADDED = 1 << 13,      /* JU_BATCH_PADDED */
    JU_RECORD_PERF_PADDED = 1 << 14, /* JU_BATCH_PERF_PADDED */
    JU_RECORD_NO_RULES = 1 << 15,    /* ju_set_no_rules: its FDE only stops other unwinders */
    JU_RECORD_FRAGMENT_SHIFT = 16    /* the fragment's number is above this */
};

typedef struct ju_record {
    alignas(64) _Atomic uint64_t id; /* shared by a function's fragments */
    atomic_uintptr_t start;
    atomic_uintptr_t size;
    _Atomic(const char *) name; /* its length is in the 32 bits before it */
    _Atomic(void *) user_data;
    /* An FDE whose CIE comes before it. Its rules count from `start`, whatever address it holds. */
    _Atomic(const uint8_t *) fde;
    _Atomic(const struct ju_detail *) detail; /* or NULL; shared by a function's fragments */
    _Atomic uint32_t flags;
    uint32_t next; /* writers only: the next record of the batch or free list; index 0 is none */
} ju_record;

typedef struct ju_record_chunk {
    ju_record records[JU_CHUNK_RECORDS];
    void *attachments[JU_CHUNK_RECORDS]; /* writers only: a word that register/ keeps for each */
} ju_record_chunk;

typedef struct ju_record_store {
    _Atomic uint32_t end; /* indexes from 1 up to here have been used */
    uint32_t first_free;
    uint32_t in_use;
    uint64_t serial;
    /* For each chunk, its address less the size of all the records before it. Adding the size of
     * `index` records then gives the address of that record. Every lookup reads this, so it shares
     * no cache line with the fields that every registration writes. */
    alignas(64) uintptr_t origins[JU_MAX_FUNCTIONS / JU_CHUNK_RECORDS];
} ju_record_store;

extern JU_HIDDEN ju_record_store ju_records;

/* The record at an index that has been handed out at some time. */
JU_INLINE ju_record *ju_used_record(uint32_t index) {
    return ju_pointer(ju_records.origins[index >> JU_CHUNK_BITS] +
                      (uintptr_t)index * sizeof(ju_record));
}

/* NULL for index 0. */
static inline ju_record *ju_record_at(uint32_t index) {
    return index ? ju_used_record(index) : NULL;
}

static inline void **ju_attachment_at(uint32_t index) {
    ju_record_chunk *chunk = (ju_record_chunk *)ju_used_record(index & ~(JU_CHUNK_RECORDS - 1U));
    return &chunk->attachments[index % JU_CHUNK_RECORDS];
}

static inline uint32_t ju_index_of(ju_function_id id) {
    return (uint32_t)id % (1U << JU_INDEX_BITS);
}

/* For writers: `record` takes each value in the batch that begins at `first`. */
#define JU_EACH_RECORD(record, first)                                                              \
    for (ju_record * (record) = (first); record; (record) = ju_record_at((record)->next))

#define JU_EACH_INDEX(index, first)                                                                \
    for (uint32_t index = (first); index; (index) = ju_used_record(index)->next)

static inline bool ju_id_is_live(uint64_t id) {
    return (int64_t)id > 0;
}

static inline uintptr_t ju_record_end(const ju_record *record) {
    return JU_LOAD(record->start) + JU_LOAD(record->size);
}

static inline unsigned ju_fragment_number(const ju_record *record) {
    return JU_LOAD(record->flags) >> JU_RECORD_FRAGMENT_SHIFT;
}

/* Whether `id`, which a record has once given out, is a member of the series that it now holds. Any
 * later use of the record has a higher serial number. */
JU_INLINE bool ju_is_member_id(uint64_t record_id, uint64_t id) {
    return ju_id_is_live(record_id) && id - record_id < (uint64_t)JU_SERIES_IDS << JU_INDEX_BITS;
}

/* Ends a read that began by loading `id`, and says whether what was read is valid (R4). */
JU_INLINE bool ju_record_still_is(const ju_record *record, uint64_t id) {
    JU_FENCE(memory_order_acquire);
    uint64_t now = JU_LOAD(record->id);
    return JU_LIKELY(now == id) || ju_is_member_id(now, id);
}

/* The live record that `id` names, or NULL. A series may have no member with that id. Readers check
 * it again when they have read it. */
ju_record *ju_record_of(ju_function_id id);

/* Fills in `function` for the instruction at `address`. False if the record is not live or does
 * not cover it. */
bool ju_read_record(const ju_record *record, uintptr_t address, ju_function *function);

/* Decodes the FDE of the record that was live as `id`, with the record's own start and size.
 * JU_ERR_STALE if it is gone. Unless the function cannot be removed, whatever is read from the
 * result counts only if ju_record_still_is afterwards. */
struct ju_fde;
ju_status ju_decode_record(const ju_record *record, uint64_t id, struct ju_fde *fde);

/* Decodes an FDE of this process, whose CIE comes before it. */
ju_status ju_decode_fde_at(const uint8_t *bytes, struct ju_fde *fde);

/* ---- Writers, under the lock. ---- */

/* Gives the index of an unpublished record, which has no id, successor or attachment. */
ju_status ju_new_record(uint32_t *index);

/* An id, not yet published, for the function whose first record is at `index`. */
ju_function_id ju_new_id(uint32_t index);

/* Keeps the ids after the latest for the members of its series. */
void ju_reserve_member_ids(void);

/* Lets readers see the records of a batch, which are filled in (R3). */
static inline void ju_make_records_live(uint32_t first) {
    JU_EACH_RECORD (record, ju_record_at(first))
        JU_RELEASE(record->id, JU_LOAD(record->id) & ~JU_ID_PENDING);
}

/* For going through every batch: `index` is from 1 to ju_records.end. */
static inline bool ju_begins_live_batch(uint32_t index) {
    const ju_record *record = ju_record_at(index);
    return ju_id_is_live(JU_LOAD(record->id)) && (JU_LOAD(record->flags) & JU_RECORD_HEAD);
}

/* Clears the id, so that readers take the function to be gone (R3). */
static inline void ju_kill_record(ju_record *record) {
    JU_STORE(record->id, 0);
    JU_FENCE(memory_order_release);
}

/* For sorting pointers to records. */
static inline int ju_compare_record_starts(const void *left, const void *right) {
    uintptr_t a = JU_LOAD((*(const ju_record *const *)left)->start);
    uintptr_t b = JU_LOAD((*(const ju_record *const *)right)->start);
    return (a > b) - (a < b);
}

/* The record must have been killed, and be out of the table. */
void ju_free_record(uint32_t index);

static inline const char *ju_no_name(void) {
    static const uint32_t length_and_terminator[2] = {0};
    return (const char *)&length_and_terminator[1];
}

/* A copy for ju_record.name, or NULL if there is no memory. */
const char *ju_new_name(const char *name, size_t length);
void ju_free_name(const char *name);

/* Forgets every record, before the pool is released. */
void ju_forget_records(void);

#endif
