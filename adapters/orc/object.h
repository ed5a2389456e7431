/* A relocatable ELF object on its way through LLVM's linker. */
#ifndef JU_ADAPTERS_ORC_OBJECT_H
#define JU_ADAPTERS_ORC_OBJECT_H

#include "elf/reader.h"

#include <link.h>

typedef ElfW(Shdr) ju_orc_section;

/* A checked copy, whose headers are edited in place. A section's sh_addr is 0 until it is placed.
 */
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
    size_t loaded_size;                  /* of all sections that take memory; saturates */
} ju_orc_object;

typedef struct ju_orc_symbol {
    uintptr_t start;
    size_t size;
    const char *name; /* in the object */
    bool is_local;
} ju_orc_symbol;

/* Returns NULL, or why the object is refused; it is then left empty. */
const char *ju_orc_read_object(ju_orc_object *object, const void *bytes, size_t size);
void ju_orc_free_object(ju_orc_object *object);

const char *ju_orc_section_name(const ju_orc_object *object, const ju_orc_section *section);

/* The object for the linker, from malloc, or NULL. Each section that takes memory has a label in
 * place of its name. That tells apart sections of one name, which is all that LLVM says about
 * those it allocates, and it hides .eh_frame, which LLVM would register. Personality pointers are
 * made local. */
void *ju_orc_edit_for_linker(const ju_orc_object *object, size_t *size);

/* Notes where the section with this label is. Ignores any other name. */
void ju_orc_place_section(ju_orc_object *object, const char *label, void *address, size_t size);

/* The functions in placed sections, ascending and without aliases. From malloc, or NULL. */
ju_orc_symbol *ju_orc_list_functions(const ju_orc_object *object, size_t *count);

#endif
