/* The ELF reader and the symbol index, on a file of either class. */
#include "elf/index.h"
#include "tests/fuzz/fuzz.h"

static void check_index(const ju_elf *elf, const ju_elf_symbols *table, size_t size) {
    void *memory = malloc(size);
    ju_symbol_index index;
    FUZZ_CHECK(ju_build_symbol_index(elf, table, memory, &index));
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        FUZZ_CHECK(ju_elf_read_symbols(elf, table, i, 1, &symbol));
        const ju_indexed_symbol *found = ju_find_indexed_symbol(&index, symbol.st_value);
        if (ju_elf_is_function(&symbol) && symbol.st_name < table->names.size &&
            symbol.st_size <= UINT32_MAX)
            FUZZ_CHECK(found && found->start == symbol.st_value);
        if (found)
            FUZZ_CHECK(symbol.st_value - found->start < found->size &&
                       strlen(index.names + found->name) == found->name_size);
    }
    free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_elf elf;
    if (ju_elf_open(&elf, &(ju_elf_source){.bytes = data, .size = size, .is_loaded = size % 2}))
        return 0;
    ju_elf_layout layout;
    if (ju_elf_read_layout(&elf, &layout) == JU_OK)
        FUZZ_CHECK(ju_elf_holds(&elf.source, layout.build_id.position, layout.build_id.size) ||
                   !layout.build_id.size);
    ju_elf_symbols table;
    size_t index_size = ju_plan_symbol_index(&elf, &table);
    if (index_size)
        check_index(&elf, &table, index_size);
    return 0;
}
