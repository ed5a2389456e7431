/* Static functions are named only in a module's file, and dladdr takes the loader's lock. */
#include "jitunwind/symbol.h"

#include "arch/cpu.h"
#include "elf/module.h"
#include "elf/symbol.h"
#include "jitinfo/lookup.h"
#include "os/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct elf_image {
    const uint8_t *bytes;
    size_t size;
} elf_image;

/* NULL unless all of it is in the image. */
static const void *image_part(elf_image image, uint64_t offset, uint64_t size) {
    return offset <= image.size && size <= image.size - offset ? image.bytes + offset : NULL;
}

/* .symtab, or else .dynsym. */
static const ElfW(Shdr) * best_symbol_table(const ElfW(Shdr) * sections, size_t count) {
    const ElfW(Shdr) *best = NULL;
    for (const ElfW(Shdr) *section = sections; section < sections + count; section++)
        if (section->sh_link < count &&
            (section->sh_type == SHT_SYMTAB || (section->sh_type == SHT_DYNSYM && !best)))
            best = section;
    return best;
}

static void name_from_image(elf_image image, uintptr_t address, ju_symbol *symbol, char *name,
                            size_t size) {
    const ElfW(Ehdr) *header = image_part(image, 0, sizeof *header);
    const ElfW(Shdr) *sections =
        header ? image_part(image, header->e_shoff, header->e_shnum * sizeof *sections) : NULL;
    const ElfW(Shdr) *table = sections ? best_symbol_table(sections, header->e_shnum) : NULL;
    if (!table)
        return;
    const ElfW(Sym) *entries = image_part(image, table->sh_offset, table->sh_size);
    size_t strings_size = sections[table->sh_link].sh_size;
    const char *strings = image_part(image, sections[table->sh_link].sh_offset, strings_size);
    const ElfW(Sym) *best = NULL;
    for (size_t i = 0; entries && strings && i < table->sh_size / sizeof *entries; i++) {
        const ElfW(Sym) *entry = &entries[i];
        if (address - entry->st_value < entry->st_size && ju_is_function_symbol(entry->st_info) &&
            entry->st_shndx != SHN_UNDEF && entry->st_name < strings_size &&
            (!best || ju_symbol_rank(strings[entry->st_name], entry->st_info) >
                          ju_symbol_rank(strings[best->st_name], best->st_info)))
            best = entry;
    }
    if (!best)
        return;
    size_t room = strings_size - best->st_name;
    size_t length = strnlen(strings + best->st_name, room < size ? room : size - 1);
    memcpy(name, strings + best->st_name, length);
    name[length] = '\0';
    symbol->offset = symbol->module_address - best->st_value;
}

/* The file may have been replaced since it was loaded. Its headers and build id come first in both.
 */
static bool is_file_of(elf_image image, const ju_module *module) {
    const ElfW(Ehdr) *loaded = ju_pointer(module->start);
    if (!ju_page_readable(module->start) || memcmp(loaded->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    size_t size = module->build_id
                      ? (uintptr_t)module->build_id + module->build_id_size - module->start
                      : SIZE_MAX;
    if (size > JU_PROBE_PAGE)
        size = sizeof *loaded;
    return image_part(image, 0, size) && !memcmp(image.bytes, loaded, size);
}

static void name_from_file(const ju_module *module, uintptr_t address, ju_symbol *symbol,
                           char *name, size_t size) {
    int fd = open(*module->path ? module->path : "/proc/self/exe",
                  O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return;
    struct stat facts;
    void *bytes = fstat(fd, &facts)
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return;
    elf_image image = {bytes, (size_t)facts.st_size};
    if (is_file_of(image, module))
        name_from_image(image, address, symbol, name, size);
    munmap(bytes, image.size);
}

ju_status ju_symbolize(ju_pc pc, ju_symbol *symbol, char *name, size_t size) {
    enum { LARGEST_VDSO = 64 << 10 };
    *symbol = (ju_symbol){0};
    if (!size)
        return JU_ERR_ARGUMENT;
    *name = '\0';
    uintptr_t address = (uintptr_t)ju_instruction_of(pc.address, pc.is_return);
    ju_function function;
    if (ju_find_function(address, &function) && ju_copy_name(&function, name, size) == JU_OK) {
        symbol->function = function.id;
        symbol->offset = function.offset + (pc.address - address);
        return JU_OK;
    }
    ju_module module;
    if (ju_find_module(address, &module))
        return JU_NOT_FOUND;
    int saved_errno = errno;
    symbol->module = *module.path ? module.path : ju_pointer(getauxval(AT_EXECFN));
    symbol->module_address = pc.address - module.bias;
    if (module.start == getauxval(AT_SYSINFO_EHDR))
        name_from_image(
            (elf_image){ju_pointer(module.start), ju_readable_size(module.start, LARGEST_VDSO)},
            address - module.bias, symbol, name, size);
    else
        name_from_file(&module, address - module.bias, symbol, name, size);
    errno = saved_errno;
    return JU_OK;
}
