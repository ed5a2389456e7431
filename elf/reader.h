/* The one reader of ELF: headers, segments, notes, sections and symbols, of either class, from
 * this process's memory or through a callback. It trusts none of the bytes, allocates nothing and
 * is signal-safe. Structures of a 32-bit file are widened to the 64-bit ones.
 * The ORC adapter compiles reader.c too, so that must call nothing else in the core. */
#ifndef JU_ELF_READER_H
#define JU_ELF_READER_H

#include "base/compiler.h"
#include "jitunwind/status.h"

#include <elf.h>
#include <string.h>

typedef struct ju_elf_source {
    const uint8_t *bytes; /* used if there is no `read` */
    uint64_t size;        /* UINT64_MAX if only `read` can tell */
    bool (*read)(void *context, uint64_t position, void *buffer, size_t size);
    void *context;
    bool is_loaded; /* segments are at their addresses, less the header's, not their offsets */
} ju_elf_source;

static inline bool ju_elf_holds(const ju_elf_source *source, uint64_t position, uint64_t size) {
    return position <= source->size && size <= source->size - position;
}

/* All of it or false. */
JU_INLINE bool ju_elf_read(const ju_elf_source *source, uint64_t position, void *buffer,
                           size_t size) {
    if (!ju_elf_holds(source, position, size))
        return false;
    if (source->read)
        return source->read(source->context, position, buffer, size);
    memcpy(buffer, source->bytes + position, size);
    return true;
}

typedef struct ju_elf {
    ju_elf_source source;
    Elf64_Ehdr header;
    bool is_64;
    uint32_t section_count; /* these two are 0 until ju_elf_open_sections */
    uint32_t section_names;
} ju_elf;

/* Reads the file header. JU_ERR_UNREADABLE, JU_ERR_MALFORMED if it is not ELF, or
 * JU_ERR_UNSUPPORTED if it is big-endian. It sets no error message. */
ju_status ju_elf_open(ju_elf *elf, const ju_elf_source *source);

static inline bool ju_elf_is_for(const ju_elf *elf, unsigned machine, size_t word_size) {
    return elf->header.e_machine == machine && elf->is_64 == (word_size == 8);
}

/* ---- Segments and notes ---- */

/* False past the last one, or if it cannot be read. */
bool ju_elf_segment(const ju_elf *elf, size_t index, Elf64_Phdr *segment);

typedef struct ju_elf_range {
    uint64_t position; /* in the source */
    uint64_t size;
} ju_elf_range;

/* Takes notes off the front of `notes`, up to the first with this owner and type, and gives its
 * value. `alignment` is the segment's. */
JU_INLINE bool ju_elf_next_note(const ju_elf_source *source, ju_elf_range *notes,
                                uint64_t alignment, const char *owner, uint32_t type,
                                ju_elf_range *value) {
    uint64_t padding = alignment == 8 ? 7 : 3;
    size_t owner_size = strlen(owner) + 1;
    char name[16];
    Elf32_Nhdr head; /* Both classes have the same. */
    while (notes->size >= sizeof head && ju_elf_read(source, notes->position, &head, sizeof head)) {
        uint64_t note = notes->position;
        uint64_t start = (sizeof head + (uint64_t)head.n_namesz + padding) & ~padding;
        if (start + head.n_descsz > notes->size)
            break;
        uint64_t size = (start + head.n_descsz + padding) & ~padding;
        *notes = (ju_elf_range){note + size, size < notes->size ? notes->size - size : 0};
        if (head.n_type == type && head.n_namesz == owner_size && owner_size <= sizeof name &&
            ju_elf_read(source, note + sizeof head, name, owner_size) &&
            !memcmp(name, owner, owner_size)) {
            *value = (ju_elf_range){note + start, head.n_descsz};
            return true;
        }
    }
    return false;
}

/* What the program headers say. Addresses are the file's own. */
typedef struct ju_elf_layout {
    uint64_t base;         /* the address of the file header */
    uint64_t size;         /* from there to the end of the last segment */
    ju_elf_range build_id; /* empty if it has none */
    /* A hash that is the same for a file and for the module loaded from it: of the program headers
     * and the build id, or without a build id of the file header too. */
    uint64_t fingerprint;
} ju_elf_layout;

/* JU_ERR_UNREADABLE, or JU_ERR_MALFORMED if nothing would be loaded. */
ju_status ju_elf_read_layout(const ju_elf *elf, ju_elf_layout *layout);

/* Where a note segment is in the source, cut to a size that is quick to search. */
ju_elf_range ju_elf_notes_of(const ju_elf *elf, const ju_elf_layout *layout,
                             const Elf64_Phdr *segment);

/* ---- Sections and symbols ---- */

/* False unless the source holds a whole table of section headers. */
bool ju_elf_open_sections(ju_elf *elf);

/* False past the last one, or if it cannot be read. */
bool ju_elf_section(const ju_elf *elf, size_t index, Elf64_Shdr *section);

/* The same for a table in which every offset begins a terminated string. */
bool ju_elf_string_table(const ju_elf *elf, size_t index, Elf64_Shdr *section);

typedef struct ju_elf_symbols {
    uint32_t section; /* the table's index */
    uint64_t position;
    uint32_t count;
    ju_elf_range names;
} ju_elf_symbols;

/* Finds .symtab, or else .dynsym, and checks that the source holds it and its names.
 * JU_NOT_FOUND if there is neither, or JU_ERR_MALFORMED. */
ju_status ju_elf_find_symbols(const ju_elf *elf, ju_elf_symbols *table);

/* Reads `count` of the table's symbols at once. */
bool ju_elf_read_symbols(const ju_elf *elf, const ju_elf_symbols *table, size_t first, size_t count,
                         Elf64_Sym *symbols);

/* Whether the symbol names a stretch of code that the file defines. */
static inline bool ju_elf_is_function(const Elf64_Sym *symbol) {
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_size &&
           symbol->st_shndx != SHN_UNDEF;
}

#endif
