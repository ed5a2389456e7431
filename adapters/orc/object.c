#include "adapters/orc/object.h"

#include <endian.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef ElfW(Ehdr) elf_header;
typedef ElfW(Sym) elf_symbol;

#define LABEL_PREFIX ".jitunwind."
enum { LABEL_SIZE = sizeof LABEL_PREFIX + 20 };

static bool holds(const ju_orc_object *object, size_t offset, size_t count, size_t item_size,
                  size_t alignment) {
    return offset <= object->size && count <= (object->size - offset) / item_size &&
           offset % alignment == 0;
}

/* NULL unless the section is a table whose every offset gives a terminated string. */
static const ju_orc_section *string_table(const ju_orc_object *object, size_t index) {
    const ju_orc_section *table = index < object->section_count ? &object->sections[index] : NULL;
    bool is_good = table && table->sh_type == SHT_STRTAB && table->sh_size &&
                   holds(object, table->sh_offset, table->sh_size, 1, 1) &&
                   !object->bytes[table->sh_offset + table->sh_size - 1];
    return is_good ? table : NULL;
}

/* Placing a section writes to its header, which must not change anything that was checked. */
static bool overlaps_headers(const ju_orc_object *object, const ju_orc_section *section) {
    size_t start = (size_t)((uint8_t *)object->sections - object->bytes);
    return section->sh_size && section->sh_offset + section->sh_size > start &&
           section->sh_offset < start + object->section_count * sizeof *section;
}

static const char *read_header(ju_orc_object *object) {
    const elf_header *header = (const void *)object->bytes;
    if (header->e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32) ||
        header->e_ident[EI_DATA] != (BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB))
        return "the object's word size or byte order is not this machine's";
    if (header->e_type != ET_REL)
        return "the object is not relocatable";
    size_t entry_size = sizeof(ju_orc_section);
    if (header->e_shentsize != entry_size || header->e_shoff < sizeof *header ||
        !holds(object, header->e_shoff, 1, entry_size, alignof(ju_orc_section)))
        return "the object's section headers are misplaced";
    object->sections = (void *)(object->bytes + header->e_shoff);

    /* Numbers too large for the header are in section 0. */
    object->section_count = header->e_shnum ? header->e_shnum : object->sections->sh_size;
    if (!holds(object, header->e_shoff, object->section_count, entry_size, 1))
        return "the object ends within its section headers";
    object->section_names = string_table(
        object, header->e_shstrndx == SHN_XINDEX ? object->sections->sh_link : header->e_shstrndx);
    return object->section_names ? NULL : "the object has no valid table of section names";
}

static const char *read_sections(ju_orc_object *object) {
    for (size_t i = 0; i < object->section_count; i++) {
        ju_orc_section *section = &object->sections[i];
        if (section->sh_name >= object->section_names->sh_size)
            return "a section's name is outside its table";
        if (section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL &&
            (!holds(object, section->sh_offset, section->sh_size, 1, 1) ||
             overlaps_headers(object, section)))
            return "a section's contents are misplaced";
        section->sh_addr = 0;
        if (section->sh_type == SHT_SYMTAB)
            object->symbols = section;
        if (section->sh_type == SHT_SYMTAB_SHNDX)
            object->large_indexes = section;
        if ((section->sh_flags & SHF_ALLOC) &&
            __builtin_add_overflow(object->loaded_size, section->sh_size, &object->loaded_size))
            object->loaded_size = SIZE_MAX;
    }
    return NULL;
}

static size_t symbol_count(const ju_orc_object *object) {
    return object->symbols ? object->symbols->sh_size / sizeof(elf_symbol) : 0;
}

static const elf_symbol *symbol_at(const ju_orc_object *object, size_t index) {
    return (const elf_symbol *)(object->bytes + object->symbols->sh_offset) + index;
}

/* The section that the symbol is a function in, or NULL. */
static const ju_orc_section *home_of_function(const ju_orc_object *object, size_t index) {
    const elf_symbol *symbol = symbol_at(object, index);
    uint32_t home = symbol->st_shndx < SHN_LORESERVE ? symbol->st_shndx : SHN_UNDEF;
    const ju_orc_section *large = object->large_indexes;
    if (symbol->st_shndx == SHN_XINDEX && large && index < large->sh_size / sizeof home)
        memcpy(&home, object->bytes + large->sh_offset + index * sizeof home, sizeof home);
    bool is_function = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size;
    return is_function && home && home < object->section_count ? &object->sections[home] : NULL;
}

static const char *read_symbols(const ju_orc_object *object) {
    if (!object->symbols)
        return NULL;
    const ju_orc_section *names = string_table(object, object->symbols->sh_link);
    if (!names || object->symbols->sh_offset % alignof(elf_symbol))
        return "the object's symbol table is malformed";
    for (size_t i = 0; i < symbol_count(object); i++) {
        const elf_symbol *symbol = symbol_at(object, i);
        const ju_orc_section *home = home_of_function(object, i);
        if (symbol->st_name >= names->sh_size)
            return "a symbol's name is outside its table";
        if (home && (symbol->st_value > home->sh_size ||
                     symbol->st_size > home->sh_size - symbol->st_value))
            return "a function is outside its section";
    }
    return NULL;
}

const char *ju_orc_read_object(ju_orc_object *object, const void *bytes, size_t size) {
    *object = (ju_orc_object){0};
    if (size < sizeof(elf_header) || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return "the object is not ELF";
    object->bytes = malloc(size);
    if (!object->bytes)
        return "out of memory";
    memcpy(object->bytes, bytes, size);
    object->size = size;

    const char *problem = read_header(object);
    if (!problem)
        problem = read_sections(object);
    if (!problem)
        problem = read_symbols(object);
    if (problem)
        ju_orc_free_object(object);
    return problem;
}

void ju_orc_free_object(ju_orc_object *object) {
    free(object->bytes);
    *object = (ju_orc_object){0};
}

const char *ju_orc_section_name(const ju_orc_object *object, const ju_orc_section *section) {
    return (const char *)object->bytes + object->section_names->sh_offset + section->sh_name;
}

/* The table of names moves to the end, where it can grow. Symbols may share it. */
void *ju_orc_label_sections(const ju_orc_object *object, size_t *size) {
    const ju_orc_section *old_names = object->section_names;
    uint8_t *copy = malloc(object->size + old_names->sh_size + object->section_count * LABEL_SIZE);
    if (!copy)
        return NULL;
    char *text = (char *)copy + object->size;
    memcpy(copy, object->bytes, object->size);
    memcpy(text, object->bytes + old_names->sh_offset, old_names->sh_size);

    ju_orc_section *sections = (void *)(copy + ((uint8_t *)object->sections - object->bytes));
    size_t used = old_names->sh_size;
    for (size_t i = 0; i < object->section_count; i++) {
        if (sections[i].sh_flags & SHF_ALLOC) {
            sections[i].sh_name = (uint32_t)used;
            used += (size_t)snprintf(text + used, LABEL_SIZE, LABEL_PREFIX "%zu", i) + 1;
        }
    }
    ju_orc_section *names = &sections[old_names - object->sections];
    names->sh_offset = object->size;
    names->sh_size = used;
    *size = object->size + used;
    return copy;
}

void ju_orc_place_section(ju_orc_object *object, const char *label, void *address, size_t size) {
    if (strncmp(label, LABEL_PREFIX, strlen(LABEL_PREFIX)) != 0)
        return;
    size_t index = strtoul(label + strlen(LABEL_PREFIX), NULL, 10);
    if (index < object->section_count && object->sections[index].sh_size <= size)
        object->sections[index].sh_addr = (uintptr_t)address;
}

/* Among aliases, an exported name comes first. */
static int compare_symbols(const void *left, const void *right) {
    const ju_orc_symbol *a = left;
    const ju_orc_symbol *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->is_local != b->is_local ? a->is_local - b->is_local : strcmp(a->name, b->name);
}

ju_orc_symbol *ju_orc_list_functions(const ju_orc_object *object, size_t *count) {
    ju_orc_symbol *list = calloc(symbol_count(object) + 1, sizeof *list);
    if (!list)
        return NULL;
    size_t found = 0;
    for (size_t i = 0; i < symbol_count(object); i++) {
        const ju_orc_section *home = home_of_function(object, i);
        if (!home || !home->sh_addr)
            continue;
        const elf_symbol *symbol = symbol_at(object, i);
        const uint8_t *names = object->bytes + object->sections[object->symbols->sh_link].sh_offset;
        list[found++] = (ju_orc_symbol){.start = home->sh_addr + symbol->st_value,
                                        .size = symbol->st_size,
                                        .name = (const char *)names + symbol->st_name,
                                        .is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL};
    }
    qsort(list, found, sizeof *list, compare_symbols);

    *count = 0;
    for (size_t i = 0; i < found; i++)
        if (!*count || list[i].start != list[*count - 1].start)
            list[(*count)++] = list[i];
    return list;
}
