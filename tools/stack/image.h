/* An ELF file or object, all in our memory. None of its bytes is trusted. */
#ifndef JU_TOOLS_STACK_IMAGE_H
#define JU_TOOLS_STACK_IMAGE_H

#include "elf/reader.h"
#include "os/file.h"

/* An image that is all zero is "absent". The bytes are writable, because libdw relocates them in
 * place. */
typedef struct elf_image {
    uint8_t *bytes;
    size_t size;
    ju_elf elf;
} elf_image;

/* False, and `result` absent, unless the bytes are ELF. */
bool image_of_bytes(uint8_t *bytes, size_t size, elf_image *result);

/* Maps any file and closes it. `elf` is zero if the file is not ELF. */
bool image_map(const ju_file *file, elf_image *result);
void image_unmap(elf_image *mapped);

/* The bytes of a section, or NULL if the image does not hold them. */
const uint8_t *image_contents(const elf_image *object, const Elf64_Shdr *section);

/* The index of the section with this name, or 0. */
uint32_t image_find_section(const elf_image *object, const char *name, Elf64_Shdr *section);

/* Whether it has the DWARF section ".debug_<name>", compressed or not. */
bool image_has_dwarf(const elf_image *object, const char *name);

/* Visits the symbols that the image defines, until `visit` returns false. If `mentioned` is not
 * NULL, it does nothing unless some name holds that. */
typedef bool symbol_visitor(void *context, const Elf64_Sym *symbol, const char *name);
void image_each_symbol(const elf_image *object, const char *mentioned, symbol_visitor *visit,
                       void *context);

#endif
