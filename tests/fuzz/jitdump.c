/* ju-stack's reader of jitdumps, on a file that grows. */
#include "tools/stack/jitdump.h"
#include "tests/fuzz/stack_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    jitdump dump = {0};
    byte_pool strings = {0};
    ju_elf_source file = {.bytes = data, .size = size};
    jitdump_update(&dump, &(ju_elf_source){.bytes = data, .size = size / 2});
    jitdump_update(&dump, &file);
    for (size_t i = 0; i < ranges_count(&dump.code) && i < RANGES_TRIED; i++) {
        uint64_t address = address_in_range(&dump.code, i);
        code_place found = {0};
        ju_fde fde;
        if (jitdump_describe(&dump, &file, address, &strings, &found))
            check_place(&found, address);
        if (jitdump_find_rules(&dump, &file, JU_ARCH_X86_64, address, &fde))
            check_rules(&fde, address);
    }
    jitdump_free(&dump);
    pool_free(&strings);
    return 0;
}
