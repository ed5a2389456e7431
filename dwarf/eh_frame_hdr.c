/* Decodes and searches .eh_frame_hdr, the linker's sorted index of .eh_frame. */
#include "base/dwarf_constants.h"
#include "dwarf/pointer.h"

ju_status ju_decode_eh_frame_hdr(const ju_section *section, ju_eh_frame_hdr *hdr,
                                 ju_decode_error *error) {
    *hdr = (ju_eh_frame_hdr){.section = *section};
    hdr->section.data_base = section->address;
    ju_pointer_bases bases;
    ju_reader reader = ju_open_section(&hdr->section, 0, &bases);
    if (ju_read_u8(&reader) != 1)
        ju_reader_fail(&reader, JU_ERR_UNSUPPORTED, 0, "unknown .eh_frame_hdr version");
    unsigned pointer_encoding = ju_read_u8(&reader);
    unsigned count_encoding = ju_read_u8(&reader);
    hdr->table_encoding = ju_read_u8(&reader);
    hdr->eh_frame_address = ju_read_pointer(&reader, pointer_encoding, &bases).value;
    uint64_t count = ju_read_pointer(&reader, count_encoding, &bases).value;
    hdr->table_offset = reader.at;
    if (count && hdr->table_encoding != DW_EH_PE_omit) {
        size_t entry_size = 2 * ju_encoded_size(hdr->table_encoding, bases.word_size);
        if (!entry_size)
            ju_reader_fail(&reader, JU_ERR_UNSUPPORTED, 3,
                           "the search table's entries vary in size");
        else if (count > (reader.end - reader.at) / entry_size)
            ju_reader_fail(&reader, JU_ERR_TRUNCATED, reader.at,
                           "the search table runs past the end");
        else
            hdr->count = (size_t)count;
    }
    return ju_reader_finish(&reader, error);
}

/* Reads one field of the table, which has two for each FDE. `is_usual` says that they have the
 * encoding that every linker uses, and is a constant so that the other branch compiles away. */
JU_INLINE uint64_t hdr_table_field(const ju_eh_frame_hdr *hdr, ju_reader *reader,
                                   const ju_pointer_bases *bases, size_t index, bool is_usual) {
    if (is_usual) {
        int32_t distance; /* decoding the header has checked the table's bounds */
        memcpy(&distance, reader->bytes + hdr->table_offset + index * sizeof distance,
               sizeof distance);
        return (hdr->section.address + (uint64_t)distance) &
               (UINT64_MAX >> (64 - 8 * bases->word_size));
    }
    ju_seek(reader,
            hdr->table_offset + index * ju_encoded_size(hdr->table_encoding, bases->word_size));
    return ju_read_pointer(reader, hdr->table_encoding, bases).value;
}

JU_INLINE ju_status search_hdr_table(const ju_eh_frame_hdr *hdr, uint64_t pc, uint64_t *fde_address,
                                     bool is_usual) {
    ju_pointer_bases bases;
    ju_reader reader = ju_open_section(&hdr->section, 0, &bases);
    if (!hdr->count || hdr_table_field(hdr, &reader, &bases, 0, is_usual) > pc)
        return JU_NOT_FOUND;
    /* This binary search has no branch to mispredict, so the CPU does not load ahead by itself.
     * Both possible next entries are prefetched instead. */
    size_t low = 0;
    for (size_t count = hdr->count; count > 1; count -= count / 2) {
        size_t middle = low + count / 2;
        if (is_usual) {
            __builtin_prefetch(reader.bytes + hdr->table_offset + 8 * (low + count / 4));
            __builtin_prefetch(reader.bytes + hdr->table_offset + 8 * (middle + count / 4));
        }
        low = hdr_table_field(hdr, &reader, &bases, 2 * middle, is_usual) <= pc ? middle : low;
    }
    *fde_address = hdr_table_field(hdr, &reader, &bases, 2 * low + 1, is_usual);
    return reader.error.status;
}

ju_status ju_search_eh_frame_hdr(const ju_eh_frame_hdr *hdr, uint64_t pc, uint64_t *fde_address) {
    if (JU_LIKELY(hdr->table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)))
        return search_hdr_table(hdr, pc, fde_address, true);
    return search_hdr_table(hdr, pc, fde_address, false);
}
