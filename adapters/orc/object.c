/* Checks an object from the JIT, edits it for the linker, and lists its functions once placed. */
#include "adapters/orc/object.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef ElfW(Sym) elf_symbol;

#define LABEL_PREFIX ".jitunwind."
enum { LABEL_SIZE = sizeof LABEL_PREFIX + 20 };

/* Placing a section writes to its header, which must not change anything that was checked. */
static bool overlaps_headers(const ju_orc_object *object, const ju_orc_section *section) {
    size_t start = (size_t)((uint8_t *)object->sections - object->bytes);
    return section->sh_size && section->sh_offset + section->sh_size > start &&
           section->sh_offset < start + object->section_count * sizeof *section;
}

static const char *read_header(ju_orc_object *object) {
    ju_elf *elf = &object->elf;
    ju_status status =
        ju_elf_open(elf, &(ju_elf_source){.bytes = object->bytes, .size = object->size});
    if (status && status != JU_ERR_UNSUPPORTED)
        return "the object is not ELF";
    if (status || elf->is_64 != (sizeof(void *) == 8))
        return "the object's word size or byte order is not this machine's";
    if (elf->header.e_type != ET_REL)
        return "the object is not relocatable";
    if (!ju_elf_open_sections(elf) || elf->header.e_shoff % alignof(ju_orc_section))
        return "the object's section headers are misplaced";
    Elf64_Shdr names;
    if (!ju_elf_string_table(elf, elf->section_names, &names))
        return "the object has no valid table of section names";
    object->sections = (void *)(object->bytes + elf->header.e_shoff);
    object->section_count = elf->section_count;
    object->section_names = &object->sections[elf->section_names];
    return NULL;
}

static const char *read_sections(ju_orc_object *object) {
    for (size_t i = 0; i < object->section_count; i++) {
        ju_orc_section *section = &object->sections[i];
        if (section->sh_name >= object->section_names->sh_size)
            return "a section's name is outside its table";
        if (section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL &&
            (!ju_elf_holds(&object->elf.source, section->sh_offset, section->sh_size) ||
             overlaps_headers(object, section)))
            return "a section's contents are misplaced";
        section->sh_addr = 0;
        if (section->sh_type == SHT_SYMTAB_SHNDX)
            object->large_indexes = section;
        if ((section->sh_flags & SHF_ALLOC) &&
            __builtin_add_overflow(object->loaded_size, section->sh_size, &object->loaded_size))
            object->loaded_size = SIZE_MAX;
    }
    return NULL;
}

static Elf64_Sym symbol_at(const ju_orc_object *object, size_t index) {
    Elf64_Sym symbol = {0};
    ju_elf_read_symbols(&object->elf, &object->symbols, index, 1, &symbol);
    return symbol;
}

/* The index of the section that a symbol is defined in, or 0. */
static size_t section_of_symbol(const ju_orc_object *object, size_t index) {
    Elf64_Sym symbol = symbol_at(object, index);
    uint32_t section = symbol.st_shndx < SHN_LORESERVE ? symbol.st_shndx : SHN_UNDEF;
    const ju_orc_section *large = object->large_indexes;
    if (symbol.st_shndx == SHN_XINDEX && large && index < large->sh_size / sizeof section)
        memcpy(&section, object->bytes + large->sh_offset + index * sizeof section, sizeof section);
    return section < object->section_count ? section : 0;
}

/* NULL unless the symbol is a function that the object defines. */
static const ju_orc_section *section_of_function(const ju_orc_object *object, size_t index) {
    Elf64_Sym symbol = symbol_at(object, index);
    size_t section = section_of_symbol(object, index);
    return ju_elf_is_function(&symbol) && section ? &object->sections[section] : NULL;
}

static const char *read_symbols(ju_orc_object *object) {
    if (ju_elf_find_symbols(&object->elf, &object->symbols) == JU_ERR_MALFORMED)
        return "the object's symbol table is malformed";
    object->symbol_names = (const char *)object->bytes + object->symbols.names.position;
    for (size_t i = 0; i < object->symbols.count; i++) {
        Elf64_Sym symbol = symbol_at(object, i);
        const ju_orc_section *section = section_of_function(object, i);
        if (symbol.st_name >= object->symbols.names.size)
            return "a symbol's name is outside its table";
        if (section && (symbol.st_value > section->sh_size ||
                        symbol.st_size > section->sh_size - symbol.st_value))
            return "a function is outside its section";
    }
    return NULL;
}

const char *ju_orc_read_object(ju_orc_object *object, const void *bytes, size_t size) {
    *object = (ju_orc_object){0};
    if (!size)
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

bool ju_orc_has_debug_info(const ju_orc_object *object) {
    for (size_t i = 0; i < object->section_count; i++)
        if (strcmp(ju_orc_section_name(object, &object->sections[i]), ".debug_info") == 0)
            return true;
    return false;
}

/* An FDE's third word is the address of its code, so a relocation there names the code's section.
 */
static void measure_relocated_fdes(const ju_orc_object *object, const ju_orc_section *relocations,
                                   const ju_orc_section *eh_frame, size_t *sizes) {
    enum { ADDRESS_OFFSET = 8, SYMBOL_SHIFT = sizeof(void *) == 8 ? 32 : 8 };
    size_t step = relocations->sh_type == SHT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    for (size_t i = 0; i < relocations->sh_size / step; i++) {
        ElfW(Rel) relocation;
        memcpy(&relocation, object->bytes + relocations->sh_offset + i * step, sizeof relocation);
        size_t symbol = relocation.r_info >> SYMBOL_SHIFT;
        if (symbol >= object->symbols.count || relocation.r_offset < ADDRESS_OFFSET ||
            relocation.r_offset > eh_frame->sh_size)
            continue;
        uint32_t length;
        memcpy(&length, object->bytes + eh_frame->sh_offset + relocation.r_offset - ADDRESS_OFFSET,
               sizeof length);
        /* The other relocations, of personality routines and LSDAs, are not at a multiple of 4. */
        if (relocation.r_offset % sizeof length == 0 && length < eh_frame->sh_size)
            sizes[section_of_symbol(object, symbol)] += sizeof length + length;
    }
}

size_t *ju_orc_measure_fdes(const ju_orc_object *object) {
    enum { SMALL_FDE = 16 };
    size_t *sizes = calloc(object->section_count + 1, sizeof *sizes);
    for (size_t i = 0; sizes && i < object->symbols.count; i++)
        if (section_of_function(object, i))
            sizes[section_of_symbol(object, i)] += SMALL_FDE;
    for (size_t i = 0; sizes && i < object->section_count; i++) {
        const ju_orc_section *relocations = &object->sections[i];
        if ((relocations->sh_type != SHT_RELA && relocations->sh_type != SHT_REL) ||
            relocations->sh_info >= object->section_count)
            continue;
        const ju_orc_section *target = &object->sections[relocations->sh_info];
        if (target->sh_type != SHT_NOBITS && target->sh_type != SHT_NULL &&
            strcmp(ju_orc_section_name(object, target), ".eh_frame") == 0)
            measure_relocated_fdes(object, relocations, target, sizes);
    }
    return sizes;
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
 * does not expect that symbol from IR, so RuntimeDyld drops it and the link fails. We therefore
 * make the symbol that relocations use local. A weak copy is appended, because for an object that
 * was added ready-made ORC has read the symbol table and does expect it. */
static void keep_personality_pointers(edited_object *copy, const ju_orc_object *object) {
    if (!object->symbols.count || object->large_indexes)
        return;
    elf_symbol *symbols = move_to_end(copy, object, &object->sections[object->symbols.section]);
    size_t count = object->symbols.count;
    for (size_t i = 0; i < object->symbols.count; i++) {
        elf_symbol *symbol = &symbols[i];
        if (symbol->st_info == ELF64_ST_INFO(STB_WEAK, STT_OBJECT) && symbol->st_shndx &&
            strncmp(object->symbol_names + symbol->st_name, "DW.ref.", strlen("DW.ref.")) == 0) {
            symbols[count++] = *symbol;
            symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_OBJECT);
            symbol->st_name += strlen("DW");
        }
    }
    end_table(copy, object->symbols.section, count * sizeof *symbols);
}

void *ju_orc_edit_for_linker(const ju_orc_object *object, size_t *size) {
    size_t growth = object->section_names->sh_size + object->section_count * LABEL_SIZE +
                    (2 * (size_t)object->symbols.count + 2) * sizeof(elf_symbol);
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

size_t ju_orc_labelled_section(const ju_orc_object *object, const char *name) {
    if (strncmp(name, LABEL_PREFIX, strlen(LABEL_PREFIX)) != 0)
        return 0;
    size_t index = strtoul(name + strlen(LABEL_PREFIX), NULL, 10);
    return index < object->section_count ? index : 0;
}

void ju_orc_place_section(ju_orc_object *object, const char *label, void *address, size_t size) {
    size_t index = ju_orc_labelled_section(object, label);
    if (index && object->sections[index].sh_size <= size)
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

size_t ju_orc_sort_symbols(ju_orc_symbol *symbols, size_t count) {
    if (count)
        qsort(symbols, count, sizeof *symbols, compare_symbols);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        ju_orc_symbol symbol = symbols[i];
        if (kept && symbol.start == symbols[kept - 1].start)
            continue;
        symbols[i] = symbols[kept];
        symbols[kept++] = symbol;
    }
    return kept;
}

ju_orc_symbol *ju_orc_list_functions(const ju_orc_object *object, size_t *count) {
    ju_orc_symbol *list = calloc(object->symbols.count + 1, sizeof *list);
    if (!list)
        return NULL;
    size_t found = 0;
    for (size_t i = 0; i < object->symbols.count; i++) {
        const ju_orc_section *section = section_of_function(object, i);
        if (!section || !section->sh_addr)
            continue;
        Elf64_Sym symbol = symbol_at(object, i);
        list[found++] = (ju_orc_symbol){.start = section->sh_addr + (uintptr_t)symbol.st_value,
                                        .size = (size_t)symbol.st_size,
                                        .name = object->symbol_names + symbol.st_name,
                                        .is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL};
    }
    *count = ju_orc_sort_symbols(list, found);
    return list;
}
