/* True FDEs are made on demand, without a lock, in blocks that are cut from mapped segments. Each
 * record index has a slot for its current block, which the next function at that index takes over.
 *
 * F1. A block is written only by the thread that has changed its stamp to STAMP_WRITING. Any other
 *     that needs it meanwhile, perhaps in a signal handler above the writer, makes a new one.
 * F2. The stamp is stored (release) after the bytes, and names a function only if that was still
 *     live after they were copied (record.h R4). It pairs with the acquire in ju_true_fde.
 * F3. A thread that is late for a function which has gone or moved never writes to a block that
 *     holds a later FDE, because it checks the record after it has claimed the block.
 * F4. Blocks are never unmapped, and the offset of a block's FDE always lies inside it. So a late
 *     reader sees wrong bytes at worst, and only for a function that has gone.
 *
 * Tests: tests/register/true_fde_test.c. */
#include "register/true_fde.h"

#include "jitinfo/shape.h"
#include "os/file.h"

#include <errno.h>

typedef struct fde_block {
    _Atomic uint32_t stamp; /* odd while it holds the FDE of the function with that serial number */
    uint32_t size;          /* of `bytes` */
    uint8_t bytes[];        /* the FDE, after its CIE unless that is the segment's */
} fde_block;

enum { STAMP_WRITING = 0, STAMP_UNUSED = 2, SEGMENT_SIZE = 1 << 16 };

/* Mapped memory that blocks are cut from. It is aligned only to a page, so a block's address does
 * not lead to it. An FDE reaches the shared CIE through its CIE pointer. */
typedef struct fde_segment {
    struct fde_segment *older;
    size_t size;
    atomic_size_t used;
    alignas(8) uint8_t cie[]; /* the CIE of the function that caused it to be mapped */
} fde_segment;

/* The low bit of a slot says that the block has no CIE of its own. */
enum { SHARES_CIE = 1, GROUP_BITS = 14, GROUP_SLOTS = 1 << GROUP_BITS };

/* A block that its function has grown out of. Another thread may still be reading it, so it waits
 * for a later function at the same record index. */
typedef struct spare_block {
    struct spare_block *next;
    atomic_uintptr_t slot;
} spare_block;

/* For each record index there are two words: its current block, and its list of spare ones. */
typedef enum slot_kind { CURRENT_BLOCK, SPARE_BLOCKS, SLOT_KINDS } slot_kind;
enum { GROUPS_OF_A_KIND = JU_MAX_FUNCTIONS / GROUP_SLOTS };

static _Atomic(atomic_uintptr_t *) slot_groups[SLOT_KINDS * GROUPS_OF_A_KIND];
static _Atomic(fde_segment *) newest_segment;

/* What a record says, copied while it was live. The bytes may be recycled at any time. */
typedef struct wanted_fde {
    const ju_record *record;
    uint64_t id;
    uint32_t index;
    uintptr_t range[2]; /* as an FDE holds it: the start and the size */
    const uint8_t *cie;
    const uint8_t *fde;
    size_t cie_size;
    size_t fde_size;
} wanted_fde;

static uint32_t stamp_of(uint64_t id) {
    return (uint32_t)(id >> JU_INDEX_BITS) << 1 | 1;
}

static void *map_keeping_errno(size_t size) {
    int saved_errno = errno;
    void *pages = ju_map_pages(size);
    errno = saved_errno;
    return pages;
}

static atomic_uintptr_t *slot_of(slot_kind kind, uint32_t index) {
    _Atomic(atomic_uintptr_t *) *link =
        &slot_groups[(size_t)kind * GROUPS_OF_A_KIND + (index >> GROUP_BITS)];
    atomic_uintptr_t *group = JU_ACQUIRE(*link);
    if (JU_UNLIKELY(!group)) {
        atomic_uintptr_t *fresh = map_keeping_errno(GROUP_SLOTS * sizeof *fresh);
        if (!fresh)
            return NULL;
        if (atomic_compare_exchange_strong(link, &group, fresh))
            group = fresh;
        else
            ju_unmap_pages(fresh, GROUP_SLOTS * sizeof *fresh);
    }
    return &group[index % GROUP_SLOTS];
}

/* Returns the record's index, or 0 if its function is gone. The id gives the index of the first
 * fragment, and the others are linked after it. */
static JU_UNCHECKED_READS uint32_t own_index(const ju_record *record, uint64_t id) {
    uint32_t index = ju_index_of(id);
    while (index && ju_used_record(index) != record) {
        const ju_record *earlier = ju_used_record(index);
        index = *(const volatile uint32_t *)&earlier->next;
        if (!ju_record_still_is(earlier, id))
            return 0;
    }
    return index;
}

static JU_UNCHECKED_READS uint32_t word_at(const uint8_t *bytes) {
    return *(const volatile uint32_t *)(const void *)bytes;
}

/* Returns whether the bytes were equal. Unlike memcpy and memcmp, it is hidden from sanitizers. */
static JU_UNCHECKED_READS bool copy_or_compare(uint8_t *target, const uint8_t *source, size_t size,
                                               bool copies) {
    for (size_t i = 0; i < size; i += sizeof(uint32_t)) {
        if (copies)
            *(uint32_t *)(void *)(target + i) = word_at(source + i);
        else if (word_at(target + i) != word_at(source + i))
            return false;
    }
    return true;
}

static bool is_wanted_cie(const uint8_t *cie, const wanted_fde *wanted) {
    return copy_or_compare(ju_pointer((uintptr_t)cie), wanted->cie, wanted->cie_size, false);
}

static bool measure_shape(wanted_fde *wanted) {
    wanted->fde = JU_ACQUIRE(wanted->record->fde);
    if (!ju_record_still_is(wanted->record, wanted->id))
        return false;
    wanted->fde_size = sizeof(uint32_t) + word_at(wanted->fde);
    wanted->cie_size = word_at(wanted->fde + JU_FDE_CIE_POINTER) - JU_FDE_CIE_POINTER;
    wanted->cie = ju_pointer((uintptr_t)wanted->fde - wanted->cie_size);
    return ju_record_still_is(wanted->record, wanted->id);
}

static fde_block *block_in(uintptr_t slot) {
    return ju_pointer(slot & ~(uintptr_t)SHARES_CIE);
}

static uint8_t *fde_in(uintptr_t slot) {
    fde_block *block = block_in(slot);
    return block->bytes + (slot & SHARES_CIE ? 0 : sizeof(uint32_t) + word_at(block->bytes));
}

static fde_segment *add_segment(const wanted_fde *wanted, size_t room) {
    size_t used = sizeof(fde_segment) + ju_align_up(wanted->cie_size, 8);
    size_t size = ju_align_up(used + room, SEGMENT_SIZE);
    fde_segment *segment = map_keeping_errno(size);
    if (!segment)
        return NULL;
    segment->size = size;
    JU_STORE(segment->used, used);
    copy_or_compare(segment->cie, wanted->cie, wanted->cie_size, true);
    segment->older = JU_LOAD(newest_segment);
    while (!atomic_compare_exchange_weak(&newest_segment, &segment->older, segment))
        continue;
    return segment;
}

/* Returns a slot's value for a block that is being written, or 0. A block that has been outgrown is
 * never freed, so its successor is at least `least` bytes long. */
static uintptr_t carve_block(const wanted_fde *wanted, size_t least) {
    for (fde_segment *segment = JU_ACQUIRE(newest_segment);;) {
        bool shares_cie = segment && !least && is_wanted_cie(segment->cie, wanted);
        size_t size = wanted->fde_size + (shares_cie ? 0 : wanted->cie_size);
        size = ju_align_up(size > least ? size : least, 8);
        size_t room = sizeof(fde_block) + size;
        size_t at = segment ? atomic_fetch_add(&segment->used, room) : 0;
        if (segment && at + room <= segment->size) {
            fde_block *block = ju_pointer((uintptr_t)segment + at);
            block->size = (uint32_t)size;
            uint32_t to_cie = (uint32_t)(block->bytes + JU_FDE_CIE_POINTER - segment->cie);
            memcpy(block->bytes + JU_FDE_CIE_POINTER, &to_cie, sizeof to_cie);
            return (uintptr_t)block | shares_cie;
        }
        if (!(segment = add_segment(wanted, room + wanted->cie_size)))
            return 0;
    }
}

static bool block_fits(uintptr_t slot, const wanted_fde *wanted) {
    const fde_block *block = block_in(slot);
    if (!(slot & SHARES_CIE))
        return wanted->cie_size + wanted->fde_size <= block->size;
    const uint8_t *pointer = block->bytes + JU_FDE_CIE_POINTER;
    return wanted->fde_size <= block->size && is_wanted_cie(pointer - word_at(pointer), wanted);
}

static bool fill_block(uintptr_t slot, const wanted_fde *wanted) {
    fde_block *block = block_in(slot);
    uint8_t *fde = block->bytes;
    if (slot & SHARES_CIE) {
        copy_or_compare(fde, wanted->fde, sizeof(uint32_t), true);
    } else {
        /* F4: the CIE's length was measured while the function was live, and so is not copied. */
        uint32_t length = (uint32_t)(wanted->cie_size - sizeof length);
        memcpy(fde, &length, sizeof length);
        copy_or_compare(fde + sizeof length, wanted->cie + sizeof length, length + JU_FDE_START,
                        true);
        fde += wanted->cie_size;
    }
    copy_or_compare(fde + JU_FDE_START, wanted->fde + JU_FDE_START, wanted->fde_size - JU_FDE_START,
                    true);
    memcpy(fde + JU_FDE_START, wanted->range, sizeof wanted->range);
    bool is_live = ju_record_still_is(wanted->record, wanted->id);
    JU_RELEASE(block->stamp, is_live ? stamp_of(wanted->id) : STAMP_UNUSED);
    return is_live;
}

static bool is_up_to_date(const wanted_fde *wanted) {
    return JU_LOAD(wanted->record->start) == wanted->range[0] &&
           ju_record_still_is(wanted->record, wanted->id);
}

/* Returns whether this thread may write the block. See F1 and F3 above. */
static bool claim_block(fde_block *block, uint32_t stamp, const wanted_fde *wanted) {
    if (stamp == STAMP_WRITING ||
        !atomic_compare_exchange_strong(&block->stamp, &stamp, STAMP_WRITING))
        return false;
    if (is_up_to_date(wanted))
        return true;
    JU_RELEASE(block->stamp, stamp);
    return false;
}

/* Makes `outgrown` a spare block, and returns the slot's value for one that is being written, or 0.
 */
static uintptr_t exchange_for_spare(uintptr_t outgrown, const wanted_fde *wanted) {
    atomic_uintptr_t *list = slot_of(SPARE_BLOCKS, wanted->index);
    if (!list)
        return 0;
    uintptr_t first = JU_ACQUIRE(*list);
    for (spare_block *node = ju_pointer(first); node; node = node->next) {
        uintptr_t slot = JU_ACQUIRE(node->slot);
        fde_block *block = block_in(slot);
        uint32_t stamp = JU_ACQUIRE(block->stamp);
        if (stamp != stamp_of(wanted->id) && block_fits(slot, wanted) &&
            claim_block(block, stamp, wanted)) {
            JU_RELEASE(node->slot, outgrown);
            return slot;
        }
    }
    uintptr_t room = carve_block(wanted, 0); /* Any FDE is larger than a spare_block. */
    if (!room)
        return 0;
    spare_block *node = ju_pointer(room & ~(uintptr_t)SHARES_CIE);
    JU_STORE(node->slot, outgrown);
    do
        node->next = ju_pointer(first);
    while (!atomic_compare_exchange_weak(list, &first, (uintptr_t)node));
    return carve_block(wanted, 0);
}

static JU_NOINLINE const uint8_t *make_true_fde(atomic_uintptr_t *place, uintptr_t slot,
                                                uint32_t stamp, wanted_fde *wanted) {
    if (!measure_shape(wanted))
        return NULL;
    fde_block *old = block_in(slot);
    bool fits = slot && block_fits(slot, wanted);
    /* A function that has grown may have frames, so another thread may be reading its old FDE. */
    bool has_grown = slot && stamp == stamp_of(wanted->id) &&
                     !memcmp(fde_in(slot) + JU_FDE_START, wanted->range, sizeof(uintptr_t));
    if (fits && !has_grown && claim_block(old, stamp, wanted))
        return fill_block(slot, wanted) ? fde_in(slot) : NULL;
    if (!is_up_to_date(wanted))
        return NULL;
    size_t least = slot && !fits ? 2 * (size_t)old->size : 0;
    uintptr_t fresh = !place      ? 0
                      : has_grown ? exchange_for_spare(slot, wanted)
                                  : carve_block(wanted, least);
    if (!fresh)
        return wanted->fde;
    if (!fill_block(fresh, wanted))
        return NULL;
    JU_RELEASE(*place, fresh);
    return fde_in(fresh);
}

const uint8_t *ju_true_fde(const ju_record *record, uint64_t id) {
    uint32_t index = ju_index_of(id);
    if (JU_UNLIKELY(ju_used_record(index) != record) && !(index = own_index(record, id)))
        return NULL;
    wanted_fde wanted = {.record = record,
                         .id = id,
                         .index = index,
                         .range = {JU_LOAD(record->start), JU_ACQUIRE(record->size)}};
    atomic_uintptr_t *place = slot_of(CURRENT_BLOCK, index);
    uintptr_t slot = place ? JU_ACQUIRE(*place) : 0;
    const fde_block *block = block_in(slot);
    uint32_t stamp = slot ? JU_ACQUIRE(block->stamp) : STAMP_UNUSED;
    if (JU_LIKELY(slot && stamp == stamp_of(id))) {
        uint8_t *fde = fde_in(slot);
        if (JU_LIKELY(!memcmp(fde + JU_FDE_START, wanted.range, sizeof wanted.range)))
            return fde;
    }
    return make_true_fde(place, slot, stamp, &wanted);
}

void ju_forget_true_fdes(void) {
    for (size_t i = 0; i < JU_COUNT(slot_groups); i++)
        if (JU_LOAD(slot_groups[i]))
            ju_unmap_pages(atomic_exchange(&slot_groups[i], NULL), GROUP_SLOTS * sizeof(uintptr_t));
    for (fde_segment *segment = atomic_exchange(&newest_segment, NULL); segment;) {
        fde_segment *older = segment->older;
        ju_unmap_pages(segment, segment->size);
        segment = older;
    }
}
