/* ju-stack's reader of perf maps, on a file that grows, and the ranges that it keeps. */
#include "tools/stack/perf_map.h"
#include "tests/fuzz/stack_checks.h"
#include "tools/stack/demangle.h"
#include "tools/stack/json.h"

static const address_range *search_every_range(const ranges *set, uint64_t address) {
    for (size_t i = ranges_count(set); i--;) {
        const address_range *item = &JU_ITEMS(set->items, address_range)[i];
        if (address - item->start < item->size)
            return item;
    }
    return NULL;
}

static void check_as_json(const char *name) {
    ju_writer text = {0};
    put_json_string(&text, name);
    for (size_t i = 1; i + 1 < text.size; i += text.bytes[i] == '\\' ? 2 : 1)
        FUZZ_CHECK(text.bytes[i] >= ' ' && text.bytes[i] != '"' && text.bytes[i] < 0xf5);
    ju_writer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    perf_map map = {0};
    byte_pool strings = {0};
    ju_elf_source file = {.bytes = data, .size = size};
    FUZZ_CHECK(perf_map_update(&map, &(ju_elf_source){.bytes = data, .size = size / 2}));
    FUZZ_CHECK(perf_map_update(&map, &file));
    for (size_t i = 0; i < ranges_count(&map.functions) && i < RANGES_TRIED; i++) {
        uint64_t address = address_in_range(&map.functions, i);
        FUZZ_CHECK(ranges_find(&map.functions, address) ==
                   search_every_range(&map.functions, address));
        code_place found = {0};
        FUZZ_CHECK(perf_map_describe(&map, &file, address, &strings, &found));
        check_place(&found, address);
        check_as_json(demangle(found.function.name, &strings));
    }
    perf_map_free(&map);
    pool_free(&strings);
    return 0;
}
