/* Finds sections and symbols by name, with the library's ELF reader. */
#include "tools/stack/image.h"

#include <stdio.h>
#include <sys/mman.h>

bool image_of_bytes(uint8_t *bytes, size_t size, elf_image *result) {
    *result = (elf_image){0};
    ju_elf elf;
    if (ju_elf_open(&elf, &(ju_elf_source){.bytes = bytes, .size = size}))
        return false;
    ju_elf_open_sections(&elf);
    *result = (elf_image){bytes, size, elf};
    return true;
}

bool image_map(const ju_file *file, elf_image *result) {
    size_t size = (size_t)file->size;
    void *bytes = size == file->size ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_NORESERVE, file->descriptor, 0)
                                     : MAP_FAILED;
    ju_close_file(file);
    *result = (elf_image){0};
    if (bytes != MAP_FAILED && !image_of_bytes(bytes, size, result))
        *result = (elf_image){.bytes = bytes, .size = size};
    return result->bytes;
}

void image_unmap(elf_image *mapped) {
    if (mapped->bytes)
        munmap(mapped->bytes, mapped->size);
    *mapped = (elf_image){0};
}

const uint8_t *image_contents(const elf_image *object, const Elf64_Shdr *section) {
    return section->sh_type != SHT_NOBITS &&
                   ju_elf_holds(&object->elf.source, section->sh_offset, section->sh_size)
               ? object->bytes + section->sh_offset
               : NULL;
}

uint32_t image_find_section(const elf_image *object, const char *name, Elf64_Shdr *section) {
    Elf64_Shdr names;
    if (!ju_elf_string_table(&object->elf, object->elf.section_names, &names))
        return 0;
    for (uint32_t i = 1; ju_elf_section(&object->elf, i, section); i++)
        if (section->sh_name < names.sh_size &&
            !strcmp((const char *)object->bytes + names.sh_offset + section->sh_name, name))
            return i;
    return 0;
}

bool image_has_dwarf(const elf_image *object, const char *name) {
    for (int is_old_style = 0; is_old_style < 2; is_old_style++) {
        char whole[32];
        Elf64_Shdr section;
        snprintf(whole, sizeof whole, ".%sdebug_%s", is_old_style ? "z" : "", name);
        if (image_find_section(object, whole, &section) && image_contents(object, &section))
            return true;
    }
    return false;
}

void image_each_symbol(const elf_image *object, const char *mentioned, symbol_visitor *visit,
                       void *context) {
    ju_elf_symbols table;
    if (ju_elf_find_symbols(&object->elf, &table))
        return;
    const char *names = (const char *)object->bytes + table.names.position;
    if (mentioned && !memmem(names, (size_t)table.names.size, mentioned, strlen(mentioned)))
        return;
    Elf64_Sym symbol;
    for (size_t i = 0; i < table.count && ju_elf_read_symbols(&object->elf, &table, i, 1, &symbol);
         i++)
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < table.names.size &&
            !visit(context, &symbol, names + symbol.st_name))
            return;
}
