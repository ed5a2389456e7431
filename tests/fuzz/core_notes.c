/* ju-stack's reader of a core file's segments and notes. It opens none of the files that they name.
 */
#include "tools/stack/core_notes.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_elf_source file = {.bytes = data, .size = size};
    core_notes notes;
    if (!core_notes_read(&file, &notes))
        FUZZ_CHECK(notes.cpu && notes.threads.size);
    for (size_t i = 0; i < JU_ITEM_COUNT(notes.threads, core_thread); i++) {
        ju_elf_range registers = JU_ITEMS(notes.threads, core_thread)[i].registers;
        FUZZ_CHECK(ju_elf_holds(&file, registers.position, registers.size));
    }
    for (size_t i = 0; i < JU_ITEM_COUNT(notes.files.mappings, ju_mapping); i++)
        FUZZ_CHECK(strlen(JU_ITEMS(notes.files.mappings, ju_mapping)[i].path) < size);
    core_notes_free(&notes);
    return 0;
}
