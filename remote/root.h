/* The root: where a reader in another process begins. Each copy of the library has one, which an
 * ELF note points to. A note is loaded, survives stripping and static linking, and lies in the
 * first page of its module, which core files keep. */
#ifndef JU_REMOTE_ROOT_H
#define JU_REMOTE_ROOT_H

#include "jitinfo/clause_index.h"
#include "jitinfo/table.h"

#include <link.h>

#define JU_ROOT_MAGIC "ju-root"
#define JU_NOTE_OWNER "jitunwind"
#define JU_NOTE_ROOT 1 /* holds the distance from itself to the root, in 32 bits */

/* Raise it when the meaning of anything that is read through a root changes. */
enum { JU_ROOT_VERSION = 1 };

/* The numbers that are alike on every CPU, which a reader takes from its own headers. A change to
 * any of them tells the formats apart without a new version. */
#define JU_MIX(a, b, c, d) ((uint32_t)((((a) * 1009ULL + (b)) * 1013 + (c)) * 1019 + (d)))
#define JU_ROOT_FORMAT                                                                             \
    JU_MIX(JU_MIX(JU_MIX(JU_DIRECTORY_BITS, JU_SPLIT_BITS, JU_PAGE_SHIFT, JU_LANES),               \
                  JU_MIX(JU_SLOT_RECORD, JU_SLOT_BUCKET, JU_SLOT_SPLIT, JU_SLOT_DIRECTORY),        \
                  JU_SLOT_TAG_BITS, sizeof(ju_lanes)),                                             \
           JU_MIX(JU_CHUNK_BITS, JU_RECORD_KIND_MASK, JU_RECORD_DISPATCHED,                        \
                  JU_RECORD_FRAGMENT_SHIFT),                                                       \
           JU_MIX(sizeof(ju_detail), offsetof(ju_detail, index_nodes), offsetof(ju_detail, lists), \
                  offsetof(ju_detail, fragments)),                                                 \
           JU_MIX(JU_MIX(JU_LIST_CLAUSES, JU_LIST_VALUES, JU_GROUP_BITS, JU_INDEX_LEVELS),         \
                  sizeof(ju_clause), sizeof(ju_value_location), sizeof(ju_span)))

/* Alike on every CPU. Every version begins with the magic and the version. The rest are the
 * numbers that depend on the word size: offsets of fields, unless they say otherwise. */
typedef struct ju_root_head {
    char magic[8];
    uint32_t version;
    uint32_t format;
    uint16_t word_size;
    uint16_t root_shift; /* JU_ROOT_SHIFT */
    uint16_t node_slots;
    uint16_t bucket_lanes;
    uint16_t bucket_records;
    uint16_t record_stride; /* the size of one */
    uint16_t record_id;
    uint16_t record_start;
    uint16_t record_size;
    uint16_t record_name;
    uint16_t record_user_data;
    uint16_t record_fde;
    uint16_t record_detail;
    uint16_t record_flags;
    uint16_t thread_transitions;
    uint16_t thread_user_data;
    uint16_t thread_next;
    uint16_t thread_stack;
    uint16_t thread_running_on;
    uint16_t thread_is_fibre;
} ju_root_head;

_Static_assert(sizeof(ju_root_head) % 8 == 0, "the words follow without padding on every CPU");

enum {
    JU_ROOT_SELF,
    JU_ROOT_SLOTS,   /* ju_table.roots */
    JU_ROOT_ORIGINS, /* ju_records.origins */
    JU_ROOT_END,     /* ju_records.end */
    JU_ROOT_THREADS, /* ju_all_threads */
    JU_ROOT_WORDS
};

/* From ju_table.roots to ju_table.lifted, on every CPU. In 0.1.0 that place is zeroed padding. */
enum { JU_ROOT_LIFTED_DISTANCE = 72 };
_Static_assert(offsetof(ju_range_table, lifted) - offsetof(ju_range_table, roots) ==
                   JU_ROOT_LIFTED_DISTANCE,
               "readers in other processes find the lifted record here");

typedef struct ju_root {
    ju_root_head head;
    const volatile void *words[JU_ROOT_WORDS];
} ju_root;

extern JU_HIDDEN ju_root ju_own_root;

/* A gdb plug-in has no way to modules or symbols, only to the entries of the JIT interface. So one
 * entry is always there: the header of an ELF file with nothing in it, and then this. */
typedef struct ju_root_signpost {
    char magic[8];
    uint32_t arch;
    uint32_t unused;
    uint64_t root;
} ju_root_signpost;

/* Puts that entry on the list. */
void ju_show_root_to_debuggers(void);

#endif
