/* Inflates sections with libdeflate, where that is installed. */
#include "tools/stack/inflate.h"

#if JU_HAS_LIBDEFLATE
#include <libdeflate.h>

enum { BEST_RATIO = 1032, SECTION_ALIGNMENT = 8 }; /* Deflate cannot compress by more than that. */

static const char *const wanted_names[] = {
    ".debug_info", ".debug_abbrev",      ".debug_addr",   ".debug_line",     ".debug_line_str",
    ".debug_str",  ".debug_str_offsets", ".debug_ranges", ".debug_rnglists", ".shstrtab"};

typedef struct wanted_section {
    Elf64_Shdr header;
    uint32_t index;       /* 0 if the image has none */
    const uint8_t *bytes; /* after any header of compression */
    size_t size;
    uint64_t full_size;
} wanted_section;

static bool find_wanted(const elf_image *object, const char *name, wanted_section *found) {
    Elf64_Shdr *header = &found->header;
    if (!(found->index = image_find_section(object, name, header)))
        return true;
    found->bytes = image_contents(object, header);
    found->full_size = found->size = (size_t)header->sh_size;
    if (!found->bytes || !(header->sh_flags & SHF_COMPRESSED))
        return found->bytes;
    Elf64_Chdr compression;
    if (found->size < sizeof compression)
        return false;
    memcpy(&compression, found->bytes, sizeof compression);
    found->bytes += sizeof compression;
    found->size -= sizeof compression;
    found->full_size = compression.ch_size;
    return compression.ch_type == ELFCOMPRESS_ZLIB && found->full_size / BEST_RATIO <= found->size;
}

static bool put_section(struct libdeflate_decompressor *inflater, wanted_section *section,
                        ju_writer *out) {
    ju_put_padding(out, 0, SECTION_ALIGNMENT);
    Elf64_Shdr *header = &section->header;
    bool is_compressed = header->sh_flags & SHF_COMPRESSED;
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header->sh_offset = out->size;
    header->sh_size = section->full_size;
    void *space = ju_put_space(out, (size_t)section->full_size);
    if (!is_compressed)
        memcpy(space, section->bytes, section->size);
    return !is_compressed ||
           libdeflate_zlib_decompress(inflater, section->bytes, section->size, space,
                                      (size_t)section->full_size, NULL) == LIBDEFLATE_SUCCESS;
}

bool inflate_dwarf(const elf_image *object, ju_writer *out) {
    enum { COUNT = JU_COUNT(wanted_names) };
    wanted_section sections[COUNT] = {0};
    uint64_t size = sizeof(Elf64_Ehdr) + (1 + COUNT) * sizeof(Elf64_Shdr);
    if (!object->elf.is_64 || object->elf.header.e_type == ET_REL)
        return false;
    for (size_t i = 0; i < COUNT; i++) {
        if (!find_wanted(object, wanted_names[i], &sections[i]))
            return false;
        size += sections[i].full_size + SECTION_ALIGNMENT;
    }
    if (!sections[0].index || !(sections[0].header.sh_flags & SHF_COMPRESSED) ||
        sections[COUNT - 1].index != object->elf.section_names || size > UINT32_MAX / 2)
        return false;

    Elf64_Ehdr file = object->elf.header;
    file.e_phoff = file.e_phnum = 0;
    file.e_shoff = sizeof file;
    file.e_shnum = 1 + COUNT;
    file.e_shstrndx = COUNT;
    Elf64_Shdr headers[1 + COUNT] = {0};
    ju_begin_put(out, (size_t)size);
    ju_put_bytes(out, &file, sizeof file);
    ju_put_space(out, sizeof headers);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_sound = inflater;
    for (size_t i = 0; i < COUNT && is_sound; i++)
        if (sections[i].index && (is_sound = put_section(inflater, &sections[i], out)))
            headers[1 + i] = sections[i].header;
    libdeflate_free_decompressor(inflater);
    memcpy(out->bytes + sizeof file, headers, sizeof headers);
    if (!is_sound)
        ju_writer_free(out);
    return is_sound;
}
#else
bool inflate_dwarf(const elf_image *object, ju_writer *out) {
    (void)object;
    (void)out;
    return false;
}
#endif
