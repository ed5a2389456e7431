/* Sections of an ELF file of any CPU, through libelf. */
#ifndef TESTS_DWARF_ELF_FILE_H
#define TESTS_DWARF_ELF_FILE_H

#include <jitunwind/decode.h>

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

/* NULL if it cannot be read. Release it with elf_end. */
static inline Elf *open_elf(const char *path) {
    elf_version(EV_CURRENT);
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0)
        return NULL;
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    close(descriptor);
    return elf;
}

static inline ju_arch arch_of_elf(Elf *elf) {
    GElf_Ehdr header;
    switch (gelf_getehdr(elf, &header)->e_machine) {
    case EM_X86_64:
        return JU_ARCH_X86_64;
    case EM_AARCH64:
        return JU_ARCH_AARCH64;
    case EM_386:
        return JU_ARCH_I386;
    case EM_PPC64:
        return JU_ARCH_PPC64LE;
    default:
        return JU_ARCH_RISCV64;
    }
}

/* Empty if there is none. */
static inline ju_section section_of_elf(Elf *elf, const char *name) {
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!strcmp(elf_strptr(elf, names, gelf_getshdr(section, &header)->sh_name), name))
            return (ju_section){.bytes = elf_rawfile(elf, NULL) + header.sh_offset,
                                .size = header.sh_size,
                                .address = header.sh_addr,
                                .arch = arch_of_elf(elf)};
    }
    return (ju_section){0};
}

#endif
