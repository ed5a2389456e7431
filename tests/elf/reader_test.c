/* The ELF reader and the symbol index, on 32-bit files that are laid out here. The other tests
 * give them real files of the host's class. */
#include "elf/index.h"
#include "jitunwind/remote.h"
#include "tests/support/random.h"
#include "tests/unwind/walks.h"

#include <stdlib.h>

enum { SYMBOLS = 100, SECOND_SEGMENT = 0x30000 };

typedef struct small_file {
    Elf32_Ehdr header;
    Elf32_Phdr segments[3];
    struct {
        Elf32_Nhdr head;
        char owner[4];
        char value[4];
    } notes[2];
    Elf32_Shdr sections[3];
    Elf32_Sym symbols[SYMBOLS];
    char names[SYMBOLS + 4];
} small_file;

static small_file new_file(void) {
    small_file file = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB},
                   .e_machine = EM_386,
                   .e_phoff = offsetof(small_file, segments),
                   .e_shoff = offsetof(small_file, sections),
                   .e_phentsize = sizeof(Elf32_Phdr),
                   .e_phnum = 3,
                   .e_shentsize = sizeof(Elf32_Shdr),
                   .e_shnum = 3},
        .segments = {{.p_type = PT_LOAD, .p_memsz = sizeof file},
                     {.p_type = PT_LOAD, .p_vaddr = SECOND_SEGMENT, .p_memsz = 16},
                     {.p_type = PT_NOTE,
                      .p_offset = offsetof(small_file, notes),
                      .p_vaddr = offsetof(small_file, notes),
                      .p_filesz = sizeof file.notes}},
        .notes = {{{4, 4, NT_GNU_BUILD_ID}, "Xen", "no"}, {{4, 4, NT_GNU_BUILD_ID}, "GNU", "id"}},
        .sections = {[1] = {.sh_type = SHT_SYMTAB,
                            .sh_offset = offsetof(small_file, symbols),
                            .sh_size = sizeof file.symbols,
                            .sh_link = 2},
                     [2] = {.sh_type = SHT_STRTAB,
                            .sh_offset = offsetof(small_file, names),
                            .sh_size = sizeof file.names}}};
    memset(file.names, 'x', sizeof file.names - 1);
    return file;
}

static ju_elf open_file(const small_file *file, size_t size) {
    ju_elf elf;
    assert_int_equal(ju_elf_open(&elf, &(ju_elf_source){.bytes = (const void *)file, .size = size}),
                     JU_OK);
    return elf;
}

TEST(only_a_note_of_gnus_is_a_build_id) {
    small_file file = new_file();
    ju_elf elf = open_file(&file, sizeof file);
    ju_elf_layout layout;
    assert_int_equal(ju_elf_read_layout(&elf, &layout), JU_OK);
    assert_int_equal(layout.size, SECOND_SEGMENT + 16);
    assert_string_equal((char *)&file + layout.build_id.position, "id");

    ju_elf_layout changed;
    file.notes[1].value[3] = 1;
    assert_int_equal(ju_elf_read_layout(&elf, &changed), JU_OK);
    assert_int_not_equal(changed.fingerprint, layout.fingerprint);
    file.notes[1].head.n_descsz = 5; /* It runs past its segment. */
    assert_int_equal(ju_elf_read_layout(&elf, &changed), JU_OK);
    assert_int_equal(changed.build_id.size, 0);
}

TEST(a_file_that_is_cut_short_has_no_index) {
    small_file file = new_file();
    for (size_t size = sizeof file.header; size <= sizeof file; size++) {
        ju_elf elf = open_file(&file, size);
        ju_elf_symbols table;
        assert_int_equal(ju_plan_symbol_index(&elf, &table) != 0, size == sizeof file);
    }
}

/* Of those that cover the address: the last to start, then the shortest, then the first name. */
static const Elf32_Sym *scan_symbols(const small_file *file, uint32_t address) {
    const Elf32_Sym *best = NULL;
    for (const Elf32_Sym *next = file->symbols; next < file->symbols + SYMBOLS; next++)
        if (next->st_info == STT_FUNC && address - next->st_value < next->st_size &&
            (!best || next->st_value > best->st_value ||
             (next->st_value == best->st_value && next->st_size < best->st_size)))
            best = next;
    return best;
}

TEST(the_index_agrees_with_a_scan_when_symbols_overlap) {
    gen_random random = {1};
    for (uint32_t span = 1; span < 4000; span += 1 + span / 4) {
        small_file file = new_file();
        for (uint32_t i = 0; i < SYMBOLS; i++)
            file.symbols[i] =
                (Elf32_Sym){.st_name = i,
                            .st_value = 8 + (uint32_t)gen_random_below(&random, span),
                            .st_size = (uint32_t)gen_random_below(&random, i % 16 ? 12 : span),
                            .st_info = i % 7 ? STT_FUNC : STT_OBJECT,
                            .st_shndx = 1};
        ju_elf elf = open_file(&file, sizeof file);
        ju_elf_symbols table;
        ju_symbol_index index;
        void *memory = malloc(ju_plan_symbol_index(&elf, &table));
        assert_true(ju_build_symbol_index(&elf, &table, memory, &index));
        for (uint32_t address = 0; address < 2 * span + 32; address++) {
            const Elf32_Sym *expected = scan_symbols(&file, address);
            const ju_indexed_symbol *found = ju_find_indexed_symbol(&index, address);
            assert_int_equal(found ? found->name : SYMBOLS, expected ? expected->st_name : SYMBOLS);
        }
        free(memory);
    }
}

/* The target has a copy of the file every 64 KiB. */
static bool read_copies(void *file, uint64_t address, void *buffer, size_t size) {
    ju_elf_source source = {.bytes = file, .size = sizeof(small_file)};
    return ju_elf_read(&source, address % 0x10000, buffer, size);
}

TEST(a_remote_module_can_lie_in_the_gap_of_another) {
    small_file file = new_file();
    ju_remote *remote;
    ju_accessors accessors = {.context = &file, .read_memory = read_copies};
    assert_int_equal(ju_remote_new(JU_ARCH_I386, &accessors, &remote), JU_OK);
    assert_int_equal(ju_remote_add_module(remote, 0x100000, NULL), JU_OK);
    assert_int_equal(ju_remote_add_module(remote, 0x110000, NULL), JU_OK);
    ju_remote_symbol symbol;
    for (uint64_t start = 0x100000; start <= 0x110000; start += 0x10000) {
        for (uint64_t offset = 8; offset <= SECOND_SEGMENT + 8; offset += SECOND_SEGMENT) {
            assert_int_equal(ju_remote_find_symbol(remote, start + offset, &symbol), JU_OK);
            assert_int_equal(symbol.module_address, start);
        }
    }
    assert_int_equal(ju_remote_find_symbol(remote, 0x120000, &symbol), JU_NOT_FOUND);
    ju_remote_free(remote);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_note_of_gnus_is_a_build_id),
        cmocka_unit_test(a_file_that_is_cut_short_has_no_index),
        cmocka_unit_test(the_index_agrees_with_a_scan_when_symbols_overlap),
        cmocka_unit_test(a_remote_module_can_lie_in_the_gap_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
