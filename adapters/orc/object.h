/* A relocatable ELF object that LLVM is about to link: its sections, and where they were placed. */
#ifndef JU_ADAPTERS_ORC_OBJECT_H
#define JU_ADAPTERS_ORC_OBJECT_H

#include "elf/reader.h"

#include <link.h>

typedef ElfW(Shdr) ju_orc_section;

/* A copy of the object, whose headers and symbols have been checked. A section's sh_addr is 0 until
 * the linker's address for it is written there, which is also what debuggers expect. */
typedef struct ju_orc_object {
    uint8_t *bytes;
    size_t size;
    ju_elf elf;
    ju_orc_section *sections;
    size_t section_count;
    const ju_orc_section *section_names;
    ju_elf_symbols symbols; /* may be empty */
    const char *symbol_names;
    const ju_orc_section *large_indexes; /* SHT_SYMTAB_SHNDX; may be NULL */
    size_t loaded_size;                  /* of all sections that take memory, or SIZE_MAX */
} ju_orc_object;

typedef struct ju_orc_symbol {
    uintptr_t start;
    size_t size;
    const char *name; /* borrowed */
    bool is_local;
    bool is_stub; /* It only jumps on to another function. */
} ju_orc_symbol;

/* Returns NULL, or why the object is refused; it is then left empty. */
const char *ju_orc_read_object(ju_orc_object *object, const void *bytes, size_t size);
void ju_orc_free_object(ju_orc_object *object);

const char *ju_orc_section_name(const ju_orc_object *object, const ju_orc_section *section);
bool ju_orc_has_debug_info(const ju_orc_object *object);

/* For each section, the bytes of .eh_frame that describe its code, where a function symbol counts
 * as one more small FDE. The array is from malloc, and NULL if there is no memory. */
size_t *ju_orc_measure_fdes(const ju_orc_object *object);

/* Returns a copy for RuntimeDyld, from malloc, or NULL. In it each section that takes memory is
 * renamed to a label that holds its index. RuntimeDyld gives only the name of a section that it
 * allocates, and names can repeat. The labels also hide .eh_frame, which LLVM would register. */
void *ju_orc_edit_for_linker(const ju_orc_object *object, size_t *size);

/* Notes where the section with this label is. Ignores any other name. */
void ju_orc_place_section(ju_orc_object *object, const char *label, void *address, size_t size);

/* The index in a label, or 0 if `name` is not the label of one of the object's sections. */
size_t ju_orc_labelled_section(const ju_orc_object *object, const char *name);

/* Sorts symbols by address, except that further names for one address are moved to the end. Returns
 * the number of distinct addresses. */
size_t ju_orc_sort_symbols(ju_orc_symbol *symbols, size_t count);

/* The functions in placed sections, as ju_orc_sort_symbols leaves them. From malloc, or NULL. */
ju_orc_symbol *ju_orc_list_functions(const ju_orc_object *object, size_t *count);

#endif
