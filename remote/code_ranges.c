/* Which of the target's memory is executable. */
#include "base/error.h"
#include "remote/remote.h"

#include <stdlib.h>

ju_status ju_remote_add_code_range(ju_remote *remote, uint64_t start, uint64_t size) {
    if (!size || size > UINT64_MAX - start)
        return ju_fail(JU_ERR_ARGUMENT, "a code range is empty or wraps around");
    remote->code_ranges.failed = remote->is_code_sorted = false;
    ju_put_bytes(&remote->code_ranges, &(ju_elf_range){start, size}, sizeof(ju_elf_range));
    return remote->code_ranges.failed ? ju_fail_memory() : JU_OK;
}

void ju_remote_clear_code_ranges(ju_remote *remote) {
    ju_writer_clear(&remote->code_ranges);
}

static int compare_code_ranges(const void *left, const void *right) {
    uint64_t a = ((const ju_elf_range *)left)->position;
    uint64_t b = ((const ju_elf_range *)right)->position;
    return (a > b) - (a < b);
}

static void sort_and_merge_code_ranges(ju_writer *list) {
    ju_elf_range *ranges = JU_ITEMS(*list, ju_elf_range);
    size_t count = JU_ITEM_COUNT(*list, ju_elf_range);
    qsort(ranges, count, sizeof *ranges, compare_code_ranges);
    ju_elf_range *last = ranges;
    for (size_t i = 1; i < count; i++) {
        uint64_t distance = ranges[i].position - last->position;
        if (distance > last->size)
            *++last = ranges[i];
        else if (distance + ranges[i].size > last->size)
            last->size = distance + ranges[i].size;
    }
    list->size = (size_t)(last + 1 - ranges) * sizeof *ranges;
}

static int compare_with_code_range(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const ju_elf_range *range = item;
    return address < range->position ? -1 : address - range->position >= range->size;
}

static bool is_in_code_range(ju_remote *remote, uint64_t address) {
    ju_writer *list = &remote->code_ranges;
    if (!list->size)
        return false;
    if (!remote->is_code_sorted)
        sort_and_merge_code_ranges(list);
    remote->is_code_sorted = true;
    return bsearch(&address, list->bytes, JU_ITEM_COUNT(*list, ju_elf_range), sizeof(ju_elf_range),
                   compare_with_code_range);
}

static bool is_in_module_code(const ju_remote *remote, uint64_t address) {
    const ju_remote_module *module = ju_remote_module_at(remote, address);
    for (size_t i = 0; module && i < JU_ITEM_COUNT(module->code, ju_elf_range); i++) {
        ju_elf_range range = JU_ITEMS(module->code, ju_elf_range)[i];
        if (address - module->start - range.position < range.size)
            return true;
    }
    return false;
}

bool ju_remote_is_executable(ju_remote *remote, uint64_t address) {
    ju_remote_function function;
    return is_in_code_range(remote, address) || is_in_module_code(remote, address) ||
           ju_search_roots(remote, address, &function) == JU_OK;
}
