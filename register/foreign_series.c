/* Implements foreign_series.h. */
#include "register/foreign_series.h"

#include "base/dwarf_constants.h"
#include "base/error.h"
#include "base/pool.h"
#include "dwarf/pointer.h"
#include "jitinfo/series.h"
#include "jitinfo/shape.h"
#include "jitinfo/table.h"

/* A lookup in a series is slower than one that ends at a record, so small tables get none. */
enum { FEWEST_MEMBERS = 128 };

/* A member's end must lie below this offset in its block. */
enum { BLOCK_SPAN = 1 << (31 - JU_GAP_BITS) };

typedef struct series_scan {
    const uint8_t *next;
    const uint8_t *after_last; /* the end of the last member's FDE */
    uint8_t encoding;
    /* CIEs that use `encoding`. Compilers have one for functions with handlers and one for the
     * rest, so two are remembered. */
    const uint8_t *known_cies[2];
    uintptr_t start;
    uintptr_t end;
    size_t count;
} series_scan;

static JU_NOINLINE bool has_same_encoding(const uint8_t *fde, uint8_t encoding) {
    ju_fde decoded;
    return !ju_decode_fde_at(fde, &decoded) && decoded.cie.fde_encoding == encoding;
}

JU_INLINE uintptr_t read_fde_number(const uint8_t *at, size_t width, bool is_signed) {
    uint32_t narrow;
    uintptr_t wide;
    memcpy(width == sizeof narrow ? (void *)&narrow : &wide, at, width);
    return width != sizeof narrow ? wide : is_signed ? (uintptr_t)(int32_t)narrow : narrow;
}

/* The upper limit keeps the offsets of a series' FDEs within 32 bits. */
JU_INLINE bool has_usual_size(const uint8_t *record, size_t width) {
    return ju_frame_record_size(record) - (JU_FDE_START + width) < 1 << 20 &&
           (ju_frame_record_size(record) >= JU_FDE_START + 2 * width || ju_is_cie(record));
}

/* Reads the range of the next FDE, and returns false if there is none that is in the scan's plain
 * encoding. `width` is a constant. */
JU_INLINE bool read_next_range(series_scan *scan, size_t width, uintptr_t *start, uintptr_t *size) {
    if (JU_UNLIKELY(!has_usual_size(scan->next, width)))
        return false;
    if (JU_UNLIKELY(ju_is_cie(scan->next))) {
        scan->next += ju_frame_record_size(scan->next);
        if (!has_usual_size(scan->next, width) || ju_is_cie(scan->next)) {
            scan->next = scan->after_last;
            return false;
        }
    }
    const uint8_t *cie = ju_cie_of(scan->next);
    if (JU_UNLIKELY((cie != scan->known_cies[0]) & (cie != scan->known_cies[1]))) {
        if (!has_same_encoding(scan->next, scan->encoding))
            return false;
        scan->known_cies[1] = scan->known_cies[0];
        scan->known_cies[0] = cie;
    }
    const uint8_t *field = scan->next + JU_FDE_START;
    uintptr_t stored = read_fde_number(field, width, scan->encoding & DW_EH_PE_signed);
    *start = stored + (scan->encoding & DW_EH_PE_pcrel ? (uintptr_t)field : 0);
    *size = read_fde_number(field + width, width, false);
    return stored;
}

/* Returns how many members it has added, which is 0 at the end of the series. */
JU_INLINE size_t fill_series_block(ju_series *series, series_scan *scan, size_t width) {
    uintptr_t start;
    uintptr_t size;
    if (series->block_count == JU_SERIES_BLOCKS || !read_next_range(scan, width, &start, &size) ||
        (start - scan->end) >> JU_GAP_BITS || start < scan->end ||
        start > UINTPTR_MAX - 3 * (uintptr_t)BLOCK_SPAN)
        return 0;
    ju_series_block *block = &series->blocks[series->block_count];
    series->starts[series->block_count] = (uint32_t)(start - scan->start);
    block->fde = (uint32_t)((uintptr_t)scan->next - series->first_fde);
    memset(block->slots, 0xff, sizeof block->slots);
    uintptr_t block_start = start;
    uintptr_t end = start;
    size_t count = 0;
    while (JU_LIKELY(!((start - end) >> JU_GAP_BITS) &&
                     ((size - 1) | (start + size - block_start)) < BLOCK_SPAN)) {
        block->slots[count] =
            (uint32_t)((start + size - block_start) << JU_GAP_BITS | (start - end));
        scan->end = end = start + size;
        scan->after_last = scan->next += ju_frame_record_size(scan->next);
        if (++count == JU_BLOCK_MEMBERS || !read_next_range(scan, width, &start, &size))
            break;
    }
    series->block_count += count != 0;
    return count;
}

JU_INLINE void fill_series(ju_series *series, series_scan *result, size_t width) {
    series_scan scan = *result; /* A local copy stays in registers. */
    for (size_t added; (added = fill_series_block(series, &scan, width));)
        scan.count += added;
    *result = scan;
}

static void scan_series(ju_series *series, series_scan *scan) {
    size_t width = ju_encoded_size(scan->encoding, sizeof(uintptr_t));
    if ((scan->encoding & ~(DW_EH_PE_format_mask | DW_EH_PE_pcrel)) != 0)
        return;
    if (width == sizeof(uint32_t))
        fill_series(series, scan, sizeof(uint32_t));
    else if (width == sizeof(uintptr_t))
        fill_series(series, scan, sizeof(uintptr_t));
}

bool ju_append_series(ju_record_list *records, const ju_fde *first, const uint8_t **end) {
    static ju_series series;
    const uint8_t *fde = ju_bytes_of_fde(first);
    series.block_count = 0;
    series.first_fde = (uintptr_t)fde;
    series.batch = records->first;
    series_scan scan = {.next = fde,
                        .after_last = fde,
                        .encoding = first->cie.fde_encoding,
                        .known_cies = {ju_cie_of(fde), ju_cie_of(fde)},
                        .start = (uintptr_t)first->start,
                        .end = (uintptr_t)first->start};
    scan_series(&series, &scan);
    *end = scan.after_last;
    size_t size = ju_series_size(series.block_count);
    void *index = scan.count >= FEWEST_MEMBERS ? ju_pool_allocate(size) : NULL;
    if (!index)
        return false;
    if (ju_append_record(records, scan.start, scan.end - scan.start,
                         JU_RECORD_FOREIGN | JU_RECORD_SERIES, &(ju_function_id){0})) {
        ju_pool_free(index, size);
        return false;
    }
    ju_reserve_member_ids();
    JU_STORE(ju_used_record(records->last)->fde, memcpy(index, &series, size));
    *ju_attachment_at(records->last) = *ju_attachment_at(records->first);
    return true;
}

static ju_status append_members(ju_record_list *members, uint32_t index) {
    const ju_record *record = ju_used_record(index);
    const ju_series *series = ju_series_of(record);
    for (ju_member member = {0};
         ju_search_series(series, series->block_count, member.offset + member.size, &member);) {
        ju_status status = ju_append_record(members, JU_LOAD(record->start) + member.offset,
                                            member.size, JU_RECORD_FOREIGN, &(ju_function_id){0});
        if (status)
            return status;
        ju_record *added = ju_used_record(members->last);
        JU_STORE(added->flags, JU_RECORD_FOREIGN); /* None of them begins the batch. */
        JU_STORE(added->fde,
                 ju_fde_of_member(record, ju_member_id(JU_LOAD(record->id), member.number)));
        *ju_attachment_at(members->last) = *ju_attachment_at(index);
    }
    return JU_OK;
}

/* Enough is always kept in reserve to put the series back. */
static bool put_members_in_place(uint32_t series, uint32_t members) {
    if (!ju_table_reserve(1))
        return false;
    ju_table_lift(series);
    JU_EACH_INDEX (index, members) {
        if (!ju_table_reserve(2)) {
            for (uint32_t inserted = members; inserted != index;
                 inserted = ju_used_record(inserted)->next)
                ju_table_remove(inserted);
            ju_table_put_back_lifted();
            return false;
        }
        ju_table_insert(index);
    }
    ju_make_records_live(members);
    ju_table_drop_lifted();
    return true;
}

ju_status ju_break_up_series(uint32_t first) {
    for (uint32_t *link = &ju_used_record(first)->next; *link;
         link = &ju_used_record(*link)->next) {
        uint32_t index = *link;
        ju_record *record = ju_used_record(index);
        if (!(JU_LOAD(record->flags) & JU_RECORD_SERIES))
            continue;
        ju_record_list members = {0};
        ju_status status = append_members(&members, index);
        if (status || !put_members_in_place(index, members.first)) {
            ju_discard_records(members.first);
            return status ? status : ju_fail_memory();
        }
        ju_used_record(members.last)->next = record->next;
        *link = members.first;
        record->next = 0;
        ju_discard_records(index);
    }
    return JU_OK;
}

ju_status ju_break_up_all_series(void) {
    ju_status status = JU_OK;
    for (uint32_t index = 1; index <= JU_LOAD(ju_records.end) && !status; index++)
        if (ju_begins_live_batch(index))
            status = ju_break_up_series(index);
    return status;
}
