/* A loaded module's dynamic section: its name, its exported symbols and its GOT slots. The loader
 * has already used these tables, so they are trusted. */
#include "arch/host.h"
#include "elf/module.h"
#include "os/objects.h"

#include <string.h>

/* The value of the dynamic entry with this tag, or 0. */
static uintptr_t dynamic_value(const ju_module *module, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc relocates addresses in place, except in the vDSO and on some CPUs; musl never does. */
const void *ju_module_table(const ju_module *module, ElfW(Sxword) tag) {
    uintptr_t value = dynamic_value(module, tag);
    bool is_relocated = value >= module->start && value < module->end;
    return ju_pointer(!value || is_relocated ? value : value + module->bias);
}

const char *ju_module_soname(const ju_module *module) {
    uintptr_t name = dynamic_value(module, DT_SONAME);
    return name ? (const char *)ju_module_table(module, DT_STRTAB) + name : NULL;
}

typedef struct dynamic_symbols {
    const ElfW(Sym) * entries;
    const char *names;
    const ElfW(Half) * versions; /* or NULL */
} dynamic_symbols;

static dynamic_symbols dynamic_symbols_of(const ju_module *module) {
    return (dynamic_symbols){ju_module_table(module, DT_SYMTAB), ju_module_table(module, DT_STRTAB),
                             ju_module_table(module, DT_VERSYM)};
}

/* A program without PIE gives an undefined symbol the address of its PLT entry, so a value alone
 * does not make a definition. */
static bool is_export_named(const dynamic_symbols *symbols, uint32_t index, const char *name) {
    enum { NOT_DEFAULT_VERSION = 0x8000 };
    const ElfW(Sym) *symbol = &symbols->entries[index];
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && type != STT_TLS &&
           type != STT_GNU_IFUNC && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           !(symbols->versions && (symbols->versions[index] & NOT_DEFAULT_VERSION)) &&
           !strcmp(symbols->names + symbol->st_name, name);
}

/* The table has four counts, a Bloom filter, the buckets, and a hash for each exported symbol, of
 * which the lowest bit ends a chain. Returns the symbol's index, or 0. */
static uint32_t search_gnu_hash(const uint32_t *table, const dynamic_symbols *symbols,
                                const char *name) {
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    uint32_t bucket_count = table[0];
    uint32_t first_export = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first_export];
        if ((link | 1) == (hash | 1) && is_export_named(symbols, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* The table has two counts, the buckets, and for each symbol the next in its chain. */
static uint32_t search_sysv_hash(const uint32_t *table, const dynamic_symbols *symbols,
                                 const char *name) {
    uint32_t hash = 0;
    for (const char *next = name; *next; next++) {
        hash = (hash << 4) + (unsigned char)*next;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count = table[0];
    uint32_t index = bucket_count ? table[2 + hash % bucket_count] : 0;
    while (index && !is_export_named(symbols, index, name))
        index = table[2 + bucket_count + index];
    return index;
}

void *ju_module_symbol(const ju_module *module, const char *name) {
    dynamic_symbols symbols = dynamic_symbols_of(module);
    const uint32_t *table = ju_module_table(module, DT_GNU_HASH);
    uint32_t index = 0;
    if (table)
        index = search_gnu_hash(table, &symbols, name);
    else if ((table = ju_module_table(module, DT_HASH)))
        index = search_sysv_hash(table, &symbols, name);
    return index ? ju_pointer(module->bias + symbols.entries[index].st_value) : NULL;
}

/* PowerPC and RISC-V fill GOT slots with their plain relocation for a word. */
static bool fills_got_slot(uint32_t type) {
    switch (JU_HOST_CPU.elf_machine) {
    case EM_386: /* It has the same numbers. */
    case EM_X86_64:
        return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
    case EM_AARCH64:
        return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
    case EM_PPC64:
        return type == R_PPC64_JMP_SLOT || type == R_PPC64_GLOB_DAT || type == R_PPC64_ADDR64;
    default:
        return type == R_RISCV_JUMP_SLOT || type == R_RISCV_64;
    }
}

/* `format` is DT_REL or DT_RELA. The first `skipped` relocations refer to no symbol. */
static void **search_relocations(const ju_module *module, const uint8_t *table, size_t size,
                                 uintptr_t format, size_t skipped, const char *name) {
    enum { TYPE_BITS = sizeof(uintptr_t) == 8 ? 32 : 8 };
    dynamic_symbols symbols = dynamic_symbols_of(module);
    size_t stride = format == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    for (size_t at = skipped * stride; table && symbols.names && at < size; at += stride) {
        const ElfW(Rel) *relocation = (const void *)(table + at);
        size_t index = relocation->r_info >> TYPE_BITS;
        if (index && fills_got_slot((uint32_t)(relocation->r_info - (index << TYPE_BITS))) &&
            !strcmp(symbols.names + symbols.entries[index].st_name, name))
            return ju_pointer(module->bias + relocation->r_offset);
    }
    return NULL;
}

void **ju_module_import_slot(const ju_module *module, const char *name) {
    void **slot = search_relocations(module, ju_module_table(module, DT_JMPREL),
                                     dynamic_value(module, DT_PLTRELSZ),
                                     dynamic_value(module, DT_PLTREL), 0, name);
    if (!slot)
        slot = search_relocations(module, ju_module_table(module, DT_RELA),
                                  dynamic_value(module, DT_RELASZ), DT_RELA,
                                  dynamic_value(module, DT_RELACOUNT), name);
    if (!slot)
        slot = search_relocations(module, ju_module_table(module, DT_REL),
                                  dynamic_value(module, DT_RELSZ), DT_REL,
                                  dynamic_value(module, DT_RELCOUNT), name);
    return slot;
}

/* glibc and musl both round each end of the segment down to a page. */
bool ju_module_is_relro(const ju_module *module, const void *address) {
    uintptr_t page_mask = ~(ju_system_page_size() - 1);
    for (size_t i = 0; i < module->segment_count; i++) {
        uintptr_t start = module->bias + module->segments[i].p_vaddr;
        if (module->segments[i].p_type == PT_GNU_RELRO)
            return (uintptr_t)address >= (start & page_mask) &&
                   (uintptr_t)address < ((start + module->segments[i].p_memsz) & page_mask);
    }
    return false;
}
