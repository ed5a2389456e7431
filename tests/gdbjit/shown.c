/* Reads the list of images as a debugger does, and checks what debuggers rely on. */
#include "tests/gdbjit/shown.h"

#include "jitunwind/decode.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_RANGES = 1 << 15 };

/* As gdb's manual gives them. */
struct jit_code_entry {
    struct jit_code_entry *next_entry;
    struct jit_code_entry *prev_entry;
    const char *symfile_addr;
    uint64_t symfile_size;
};

struct jit_descriptor {
    uint32_t version;
    uint32_t action_flag;
    struct jit_code_entry *relevant_entry;
    struct jit_code_entry *first_entry;
};

static void add_range(shown_ranges *ranges, uint64_t start, uint64_t size, const char *name) {
    assert_true(ranges->count < MOST_RANGES);
    if (size)
        ranges->items[ranges->count++] = (shown_range){(uintptr_t)start, (size_t)size, name};
}

static void read_symbols(shown *all, const char *elf, const ElfW(Shdr) * sections, size_t number) {
    const ElfW(Sym) *symbols = (const void *)(elf + sections[number].sh_offset);
    const char *names = elf + sections[sections[number].sh_link].sh_offset;
    for (size_t i = 0; i < sections[number].sh_size / sizeof *symbols; i++) {
        if (ELF32_ST_TYPE(symbols[i].st_info) != STT_FUNC)
            continue;
        const ElfW(Shdr) *home = &sections[symbols[i].st_shndx];
        assert_in_range(symbols[i].st_value, home->sh_addr,
                        home->sh_addr + home->sh_size - symbols[i].st_size);
        add_range(&all->symbols, symbols[i].st_value, symbols[i].st_size,
                  names + symbols[i].st_name);
    }
}

static void read_frames(shown *all, ju_section section) {
    ju_fde fde;
    ju_status status;
    for (size_t offset = 0; (status = ju_next_fde(&section, &offset, &fde, NULL)) == JU_OK;)
        add_range(&all->frames, fde.start, fde.size, NULL);
    assert_int_equal(status, JU_END);
}

static void read_image(shown *all, const char *elf, uint64_t size) {
    const ElfW(Ehdr) *header = (const void *)elf;
    const ElfW(Shdr) *sections = (const void *)(elf + header->e_shoff);
    assert_memory_equal(elf, ELFMAG, SELFMAG);
    const char *names = elf + sections[header->e_shstrndx].sh_offset;
    for (size_t i = 0; i < header->e_shnum; i++) {
        const ElfW(Shdr) *section = &sections[i];
        if (section->sh_flags & SHF_EXECINSTR)
            add_range(&all->sections, section->sh_addr, section->sh_size, NULL);
        else
            assert_true(section->sh_offset + section->sh_size <= size);
        if (section->sh_type == SHT_SYMTAB)
            read_symbols(all, elf, sections, i);
        if (strcmp(names + section->sh_name, ".eh_frame") == 0)
            read_frames(all, (ju_section){.bytes = elf + section->sh_offset,
                                          .size = (size_t)section->sh_size});
    }
}

static int by_start(const void *left, const void *right) {
    const shown_range *a = left;
    const shown_range *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static uintptr_t end_of(const shown_range *range) {
    return range->start + range->size;
}

static void sort_disjoint(shown_ranges *ranges) {
    qsort(ranges->items, ranges->count, sizeof *ranges->items, by_start);
    for (size_t i = 1; i < ranges->count; i++)
        assert_true(end_of(&ranges->items[i - 1]) <= ranges->items[i].start);
}

static void check_sections_are_tight(const shown *all) {
    const shown_range *symbol = all->symbols.items;
    const shown_range *end = symbol + all->symbols.count;
    for (size_t i = 0; i < all->sections.count; i++) {
        const shown_range *section = &all->sections.items[i];
        assert_true(symbol < end && symbol->start == section->start);
        while (symbol < end && symbol->start < end_of(section))
            symbol++;
        assert_int_equal(end_of(symbol - 1), end_of(section));
    }
}

const shown *read_shown(void) {
    static shown_range storage[3][MOST_RANGES];
    static shown all;
    all = (shown){
        .symbols.items = storage[0], .frames.items = storage[1], .sections.items = storage[2]};
    const struct jit_descriptor *list =
        dlvsym(RTLD_DEFAULT, "__jit_debug_descriptor", "JITUNWIND_DEBUGGER");
    assert_non_null(list);
    assert_int_equal(list->version, 1);
    const struct jit_code_entry *previous = NULL;
    for (const struct jit_code_entry *entry = list->first_entry; entry; entry = entry->next_entry) {
        assert_ptr_equal(entry->prev_entry, previous);
        previous = entry;
        if (!((const ElfW(Ehdr) *)(const void *)entry->symfile_addr)->e_shnum)
            continue; /* The list's head and the reader plug-in's entry are always there. */
        read_image(&all, entry->symfile_addr, entry->symfile_size);
        if (!all.images++) {
            all.newest_image = entry->symfile_addr;
            all.newest_size = (size_t)entry->symfile_size;
        }
    }
    sort_disjoint(&all.symbols);
    sort_disjoint(&all.frames);
    sort_disjoint(&all.sections);
    check_sections_are_tight(&all);
    return &all;
}
