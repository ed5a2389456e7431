/* Reads ELF's tables from a source of bytes, and widens those of 32-bit files. */
#include "elf/reader.h"

#include "base/hash.h"

#define SIZE_IN_FILE(elf, type) ((elf)->is_64 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

ju_status ju_elf_open(ju_elf *elf, const ju_elf_source *source) {
    *elf = (ju_elf){.source = *source};
    Elf32_Ehdr h;
    if (!ju_elf_read(source, 0, &h, sizeof h))
        return JU_ERR_UNREADABLE;
    elf->is_64 = h.e_ident[EI_CLASS] == ELFCLASS64;
    if (memcmp(h.e_ident, ELFMAG, SELFMAG) != 0 ||
        (!elf->is_64 && h.e_ident[EI_CLASS] != ELFCLASS32))
        return JU_ERR_MALFORMED;
    if (h.e_ident[EI_DATA] != ELFDATA2LSB)
        return JU_ERR_UNSUPPORTED;
    if (elf->is_64)
        return ju_elf_read(source, 0, &elf->header, sizeof elf->header) ? JU_OK : JU_ERR_UNREADABLE;
    elf->header = (Elf64_Ehdr){{0},       h.e_type,      h.e_machine, h.e_version, h.e_entry,
                               h.e_phoff, h.e_shoff,     h.e_flags,   h.e_ehsize,  h.e_phentsize,
                               h.e_phnum, h.e_shentsize, h.e_shnum,   h.e_shstrndx};
    memcpy(elf->header.e_ident, h.e_ident, EI_NIDENT);
    return JU_OK;
}

bool ju_elf_segment(const ju_elf *elf, size_t index, Elf64_Phdr *segment) {
    uint64_t position = elf->header.e_phoff + index * SIZE_IN_FILE(elf, Phdr);
    if (index >= elf->header.e_phnum)
        return false;
    if (elf->is_64)
        return ju_elf_read(&elf->source, position, segment, sizeof *segment);
    Elf32_Phdr p;
    if (!ju_elf_read(&elf->source, position, &p, sizeof p))
        return false;
    *segment = (Elf64_Phdr){p.p_type,  p.p_flags,  p.p_offset, p.p_vaddr,
                            p.p_paddr, p.p_filesz, p.p_memsz,  p.p_align};
    return true;
}

ju_elf_range ju_elf_notes_of(const ju_elf *elf, const ju_elf_layout *layout,
                             const Elf64_Phdr *segment) {
    enum { LARGEST_NOTES = 1 << 16 };
    return (ju_elf_range){elf->source.is_loaded ? segment->p_vaddr - layout->base
                                                : segment->p_offset,
                          segment->p_filesz < LARGEST_NOTES ? segment->p_filesz : LARGEST_NOTES};
}

static bool add_build_id_to_fingerprint(const ju_elf *elf, ju_elf_layout *layout) {
    uint8_t piece[64];
    for (uint64_t done = 0; done < layout->build_id.size; done += sizeof piece) {
        uint64_t left = layout->build_id.size - done;
        size_t size = left < sizeof piece ? (size_t)left : sizeof piece;
        if (!ju_elf_read(&elf->source, layout->build_id.position + done, piece, size))
            return false;
        layout->fingerprint = ju_mix_bytes(layout->fingerprint, piece, size);
    }
    return true;
}

ju_status ju_elf_read_layout(const ju_elf *elf, ju_elf_layout *layout) {
    enum { MOST_SEGMENTS = 1024 };
    *layout = (ju_elf_layout){0};
    if (elf->header.e_phnum > MOST_SEGMENTS || elf->header.e_phentsize != SIZE_IN_FILE(elf, Phdr))
        return JU_ERR_MALFORMED;
    Elf64_Phdr segment;
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        if (!ju_elf_segment(elf, i, &segment))
            return JU_ERR_UNREADABLE;
        layout->fingerprint = ju_mix_bytes(layout->fingerprint, &segment, sizeof segment);
        if (segment.p_type == PT_LOAD && !layout->size)
            layout->base = segment.p_vaddr - segment.p_offset;
        if (segment.p_type == PT_LOAD)
            layout->size = segment.p_vaddr + segment.p_memsz - layout->base;
    }
    /* Notes can come before the first loaded segment, so they need a pass of their own. */
    for (size_t i = 0; !layout->build_id.size && ju_elf_segment(elf, i, &segment); i++) {
        ju_elf_range notes = ju_elf_notes_of(elf, layout, &segment);
        if (segment.p_type == PT_NOTE)
            ju_elf_next_note(&elf->source, &notes, segment.p_align, "GNU", NT_GNU_BUILD_ID,
                             &layout->build_id);
    }
    if (!layout->build_id.size)
        layout->fingerprint = ju_mix_bytes(layout->fingerprint, &elf->header, sizeof elf->header);
    if (!add_build_id_to_fingerprint(elf, layout))
        return JU_ERR_UNREADABLE;
    return layout->size ? JU_OK : JU_ERR_MALFORMED;
}

bool ju_elf_section(const ju_elf *elf, size_t index, Elf64_Shdr *section) {
    uint64_t position = elf->header.e_shoff + (uint64_t)index * SIZE_IN_FILE(elf, Shdr);
    if (index >= elf->section_count)
        return false;
    if (elf->is_64)
        return ju_elf_read(&elf->source, position, section, sizeof *section);
    Elf32_Shdr s;
    if (!ju_elf_read(&elf->source, position, &s, sizeof s))
        return false;
    *section = (Elf64_Shdr){s.sh_name, s.sh_type, s.sh_flags, s.sh_addr,      s.sh_offset,
                            s.sh_size, s.sh_link, s.sh_info,  s.sh_addralign, s.sh_entsize};
    return true;
}

bool ju_elf_open_sections(ju_elf *elf) {
    const Elf64_Ehdr *header = &elf->header;
    Elf64_Shdr first; /* It holds the numbers that are too large for the file header. */
    elf->section_count = 1;
    bool has_first = header->e_shentsize == SIZE_IN_FILE(elf, Shdr) &&
                     header->e_shoff >= SIZE_IN_FILE(elf, Ehdr) && ju_elf_section(elf, 0, &first);
    elf->section_count = 0;
    if (!has_first)
        return false;
    uint64_t count = header->e_shnum ? header->e_shnum : first.sh_size;
    if (count > UINT32_MAX ||
        !ju_elf_holds(&elf->source, header->e_shoff, count * header->e_shentsize))
        return false;
    elf->section_count = (uint32_t)count;
    elf->section_names = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
    return true;
}

/* Reading it shows that the section is there, even in a source of unknown size. */
static bool read_last_byte(const ju_elf *elf, const Elf64_Shdr *section, uint8_t *byte) {
    return section->sh_size && ju_elf_holds(&elf->source, section->sh_offset, section->sh_size) &&
           ju_elf_read(&elf->source, section->sh_offset + section->sh_size - 1, byte, 1);
}

bool ju_elf_string_table(const ju_elf *elf, size_t index, Elf64_Shdr *section) {
    uint8_t last;
    return ju_elf_section(elf, index, section) && section->sh_type == SHT_STRTAB &&
           read_last_byte(elf, section, &last) && !last;
}

ju_status ju_elf_find_symbols(const ju_elf *elf, ju_elf_symbols *table) {
    *table = (ju_elf_symbols){0};
    Elf64_Shdr chosen = {0};
    Elf64_Shdr section;
    for (uint32_t i = 0; chosen.sh_type != SHT_SYMTAB && ju_elf_section(elf, i, &section); i++) {
        if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM) {
            chosen = section;
            table->section = i;
        }
    }
    if (!chosen.sh_size)
        return JU_NOT_FOUND;
    uint8_t last;
    uint64_t count = chosen.sh_size / SIZE_IN_FILE(elf, Sym);
    if (chosen.sh_size % SIZE_IN_FILE(elf, Sym) || count > UINT32_MAX ||
        !read_last_byte(elf, &chosen, &last) || !ju_elf_string_table(elf, chosen.sh_link, &section))
        return JU_ERR_MALFORMED;
    *table = (ju_elf_symbols){
        table->section, chosen.sh_offset, (uint32_t)count, {section.sh_offset, section.sh_size}};
    return JU_OK;
}

bool ju_elf_read_symbols(const ju_elf *elf, const ju_elf_symbols *table, size_t first, size_t count,
                         Elf64_Sym *symbols) {
    size_t stride = SIZE_IN_FILE(elf, Sym);
    if (!ju_elf_read(&elf->source, table->position + (uint64_t)first * stride, symbols,
                     count * stride))
        return false;
    /* Widening from the end overwrites only those that are done. */
    while (!elf->is_64 && count--) {
        Elf32_Sym s;
        memcpy(&s, (const uint8_t *)symbols + count * stride, sizeof s);
        symbols[count] =
            (Elf64_Sym){s.st_name, s.st_info, s.st_other, s.st_shndx, s.st_value, s.st_size};
    }
    return true;
}
