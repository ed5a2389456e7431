/* The ELF header of the images that we give to debuggers. */
#ifndef JU_GDBJIT_ELF_HEADER_H
#define JU_GDBJIT_ELF_HEADER_H

#include "arch/host.h"
#include "gdbjit/list.h"

#include <link.h>

/* On its own, this header is a valid image that describes nothing. */
static inline ElfW(Ehdr) ju_empty_elf_header(void) {
    return (ElfW(Ehdr)){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, JU_HOST_ELF_CLASS, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC, /* In this type of file, symbols hold absolute addresses. */
        .e_machine = JU_HOST_CPU.elf_machine,
        .e_version = EV_CURRENT,
        .e_flags = JU_HOST_CPU.elf_flags,
        .e_ehsize = sizeof(ElfW(Ehdr)),
        .e_shentsize = sizeof(ElfW(Shdr))};
}

#endif
