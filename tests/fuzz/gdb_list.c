/* ju-stack's reader of gdb's JIT list. The input is the memory of an x86-64 process from address 0,
 * where the descriptor is. It is also read as a .debug_frame. */
#include "tools/stack/gdb_list.h"
#include "tests/fuzz/stack_checks.h"
#include "tools/stack/frame_table.h"
#include "tools/stack/image.h"

static bool read_input(void *memory, uint64_t address, void *buffer, size_t size) {
    return ju_elf_read(memory, address, buffer, size);
}

static void check_debug_frame(const uint8_t *data, size_t size) {
    frame_table table = {0};
    ju_section section = fuzz_section(data, size);
    frame_table_of_debug_frame(&table, &section);
    for (size_t i = 0; i < ranges_count(&table.fdes) && i < RANGES_TRIED; i++) {
        ju_fde fde;
        FUZZ_CHECK(frame_table_find(&table, address_in_range(&table.fdes, i), 0, &fde));
        check_rules(&fde, address_in_range(&table.fdes, i));
    }
    frame_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_debug_frame(data, size);
    ju_elf_source memory = {.bytes = data, .size = size};
    ju_remote *remote;
    FUZZ_CHECK(!ju_remote_new(
        JU_ARCH_X86_64, &(ju_accessors){.context = &memory, .read_memory = read_input}, &remote));
    gdb_list list = {0};
    byte_pool strings = {0};
    for (int pass = 0; pass < 2; pass++) {
        gdb_list_update(&list, remote, &(uint64_t){0}, 1);
        for (size_t i = 0; i < ranges_count(&list.code) && i < RANGES_TRIED; i++) {
            uint64_t address = address_in_range(&list.code, i);
            code_place found = {0};
            ju_fde fde;
            if (gdb_list_describe(&list, address, true, &strings, &found))
                check_place(&found, address);
            if (gdb_list_find_rules(&list, remote, address, &fde))
                check_rules(&fde, address);
        }
    }
    gdb_list_free(&list);
    pool_free(&strings);
    ju_remote_free(remote);
    return 0;
}
