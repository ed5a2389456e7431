/* Implements samples.h. */
#include "tests/dwarf/samples.h"

#include "tests/dwarf/rows_equal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { AREA = 1 << 16 }; /* a multiple of every page size */

ju_section sample_of(const void *bytes, size_t size) {
    static uint8_t *area;
    if (!area) {
        area = mmap(NULL, 2 * AREA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(mprotect(area, AREA, PROT_READ | PROT_WRITE), 0);
    }
    assert_true(size <= AREA);
    return (ju_section){.bytes = memmove(area + AREA - size, bytes, size),
                        .size = size,
                        .address = SAMPLE_ADDRESS,
                        .arch = JU_ARCH_X86_64};
}

ju_section sample(const char *format, ...) {
    static char text[AREA];
    static uint8_t bytes[AREA];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = 0;
    size_t record = 0;
    for (char *next = text; *next;) {
        char first = *next++;
        uint64_t value = size;
        size_t width = 0;
        if (first == '{') {
            record = size;
            width = 4;
        } else if (first == '}') {
            value = size - record - 4;
            memcpy(bytes + record, &value, 4);
        } else if (first == '^') {
            width = 4;
        } else if (first == '\'') {
            while (*next++ != '\'')
                bytes[size++] = (uint8_t)next[-1];
        } else if (first == 'w' || first == 'q') {
            value = strtoull(next + 1, &next, 16);
            width = first == 'w' ? 4 : 8;
        } else if (first != ' ') {
            value = strtoul((char[]){first, *next++, 0}, NULL, 16);
            width = 1;
        }
        memcpy(bytes + size, &value, width);
        size += width;
    }
    return sample_of(bytes, size);
}

const char *rules_of(const ju_fde *fde) {
    static char text[AREA];
    assert_true(ju_dump_fde(fde, text, sizeof text) < sizeof text);
    char *end = text;
    char *rest = NULL;
    strtok_r(text, "\n", &rest);
    for (const char *line; (line = strtok_r(NULL, "\n", &rest));) {
        if (end != text)
            end = stpcpy(end, "; ");
        size_t length = strlen(line + 2);
        end = (char *)memmove(end, line + 2, length) + length;
    }
    *end = 0;
    return text;
}

size_t check_row_at(const ju_fde *fde) {
    row_comparison comparison = {.fde = fde};
    assert_int_equal(ju_each_row(fde, compare_with_row_at, &comparison, NULL), JU_OK);
    if (comparison.differs)
        fail_msg("ju_row_at differs in row %zu of %s", comparison.rows, rules_of(fde));
    return comparison.rows;
}

void check_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

void check_error(ju_status returned, const ju_decode_error *error, ju_status status, size_t offset,
                 const char *reason) {
    if (returned == JU_OK || returned == JU_END)
        fail_msg("no error, though \"%s\" was expected", reason);
    check_contains(error->reason, reason);
    if (returned != status || error->status != status || error->offset != offset)
        fail_msg("\"%s\": status %d at %zu, not %d at %zu", error->reason, returned, error->offset,
                 status, offset);
}
