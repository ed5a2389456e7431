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

static const char *read_symbols(ju_orc_object *object) {
    if (!object->symbols)
        return NULL;
    const ju_orc_section *names = string_table(object, object->symbols->sh_link);
    if (!names || object->symbols->sh_offset % alignof(elf_symbol) ||
        object->symbols->sh_size % sizeof(elf_symbol))
        return "the object's symbol table is malformed";
    object->symbol_names = (const char *)object->bytes + names->sh_offset;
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

/* The linker's copy of an object. A table that must grow is moved to its end. */
typedef struct edited_object {
    uint8_t *bytes;
    size_t size;
    ju_orc_section *sections;
} edited_object;

static void *move_to_end(edited_object *copy, const ju_orc_object *object,
                         const ju_orc_section *section) {
    while (copy->size % alignof(elf_symbol))
        copy->bytes[copy->size++] = 0;
    copy->sections[section - object->sections].sh_offset = copy->size;
    return memcpy(copy->bytes + copy->size, object->bytes + section->sh_offset, section->sh_size);
}

static void end_table(edited_object *copy, size_t index, size_t size) {
    copy->sections[index].sh_size = size;
    copy->size += size;
}

static void label_sections(edited_object *copy, const ju_orc_object *object) {
    char *text = move_to_end(copy, object, object->section_names);
    size_t used = object->section_names->sh_size;
    for (size_t i = 0; i < object->section_count; i++) {
        if (copy->sections[i].sh_flags & SHF_ALLOC) {
            copy->sections[i].sh_name = (uint32_t)used;
            used += (size_t)snprintf(text + used, LABEL_SIZE, LABEL_PREFIX "%zu", i) + 1;
        }
    }
    end_table(copy, (size_t)(object->section_names - object->sections), used);
}

/* Position-independent code reaches its personality routine through a weak DW.ref.* symbol. ORC
 * does not expect that from IR, so RuntimeDyld drops it and the link fails. Here relocations get a
 * local symbol in its place, and the weak one goes last, for objects that have promised it. */
static void keep_personality_pointers(edited_object *copy, const ju_orc_object *object) {
    if (!object->symbols || object->large_indexes)
        return;
    elf_symbol *symbols = move_to_end(copy, object, object->symbols);
    size_t count = symbol_count(object);
    for (size_t i = 0; i < symbol_count(object); i++) {
        elf_symbol *symbol = &symbols[i];
        if (symbol->st_info == ELF64_ST_INFO(STB_WEAK, STT_OBJECT) && symbol->st_shndx &&
            strncmp(object->symbol_names + symbol->st_name, "DW.ref.", strlen("DW.ref.")) == 0) {
            symbols[count++] = *symbol;
            symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_OBJECT);
            symbol->st_name += strlen("DW");
        }
    }
    end_table(copy, (size_t)(object->symbols - object->sections), count * sizeof *symbols);
}

void *ju_orc_edit_for_linker(const ju_orc_object *object, size_t *size) {
    size_t growth = object->section_names->sh_size + object->section_count * LABEL_SIZE +
                    (2 * symbol_count(object) + 2) * sizeof(elf_symbol);
    edited_object copy = {.bytes = malloc(object->size + growth), .size = object->size};
    if (!copy.bytes)
        return NULL;
    memcpy(copy.bytes, object->bytes, object->size);
    copy.sections = (void *)(copy.bytes + ((uint8_t *)object->sections - object->bytes));
    label_sections(&copy, object);
    keep_personality_pointers(&copy, object);
    *size = copy.size;
    return copy.bytes;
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
        list[found++] = (ju_orc_symbol){.start = home->sh_addr + symbol->st_value,
                                        .size = symbol->st_size,
                                        .name = object->symbol_names + symbol->st_name,
                                        .is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL};
    }
    qsort(list, found, sizeof *list, compare_symbols);

    *count = 0;
    for (size_t i = 0; i < found; i++)
        if (!*count || list[i].start != list[*count - 1].start)
            list[(*count)++] = list[i];
    return list;
}
