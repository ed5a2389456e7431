/* Implements dump_reader.h. */
#include "tests/perfjit/dump_reader.h"

#include "jitunwind/decode.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { CODE_LOAD = 0, DEBUG_INFO = 2, UNWINDING_INFO = 4 };

const char *read_whole_file(const char *path, size_t *size) {
    static char bytes[1 << 18];
    FILE *file = fopen(path, "rb");
    *size = file ? fread(bytes, 1, sizeof bytes - 1, file) : 0;
    assert_true(file && fclose(file) == 0 && *size < sizeof bytes - 1);
    bytes[*size] = 0;
    return bytes;
}

static uint64_t field(const char *record, size_t offset, size_t size) {
    uint64_t value = 0;
    memcpy(&value, record + offset, size);
    return value;
}

static void check_lines(dump_load *load, const char *record) {
    assert_int_equal(field(record, 16, 8), load->start);
    load->line_count = field(record, 24, 8);
    uint64_t address = load->start;
    const char *entry = record + 32;
    for (uint64_t i = 0; i < load->line_count; i++, entry += 16 + strlen(entry + 16) + 1) {
        assert_true(field(entry, 0, 8) >= address);
        address = field(entry, 0, 8);
        size_t used = strlen(load->lines);
        snprintf(load->lines + used, sizeof load->lines - used, "+%u %s:%u ",
                 (unsigned)(address - load->start), entry + 16, (unsigned)field(entry, 8, 4));
    }
    assert_int_equal(address, load->start + load->size);
    assert_ptr_equal(entry, record + field(record, 4, 4));
}

/* perf takes .eh_frame to follow the code on a multiple of 8, and .eh_frame_hdr to follow that. */
static void check_unwinding(dump_load *load, const char *record) {
    uint64_t size = field(record, 16, 8);
    uint64_t distance = (load->size + 7) / 8 * 8;
    assert_int_equal(field(record, 32, 8), size);
    load->claimed = distance - load->size + size;
    ju_section frames = {.bytes = record + 40,
                         .size = (size_t)(size - field(record, 24, 8)),
                         .address = load->start + distance};
    ju_section index = {.bytes = record + 40 + frames.size,
                        .size = (size_t)size - frames.size,
                        .address = frames.address + frames.size};
    ju_eh_frame_hdr header;
    assert_int_equal(ju_decode_eh_frame_hdr(&index, &header, NULL), JU_OK);
    size_t filler = 0;
    while (filler < frames.size && !record[40 + filler])
        filler++;
    load->filler_end = distance - load->size + filler;
    assert_int_equal(header.eh_frame_address, frames.address + filler);
    for (uint64_t pc = load->start; pc != load->start + load->size;) {
        uint64_t address;
        ju_fde fde;
        assert_int_equal(ju_search_eh_frame_hdr(&header, pc, &address), JU_OK);
        assert_int_equal(ju_decode_fde(&frames, (size_t)(address - frames.address), &fde, NULL),
                         JU_OK);
        assert_int_equal(fde.start, pc);
        pc += fde.size;
    }
}

static dump_load read_load(const char *record, const char *lines, const char *unwinding) {
    dump_load load = {.name = record + 56,
                      .pid = (uint32_t)field(record, 16, 4),
                      .start = field(record, 32, 8),
                      .size = field(record, 40, 8)};
    load.code = (const uint8_t *)load.name + strlen(load.name) + 1;
    assert_ptr_equal(load.code + load.size, record + field(record, 4, 4));
    if (lines)
        check_lines(&load, lines);
    if (unwinding)
        check_unwinding(&load, unwinding);
    return load;
}

const dump *read_dump(const char *path) {
    static dump result;
    result.count = 0;
    const char *bytes = read_whole_file(path, &result.file_size);
    assert_int_equal(field(bytes, 0, 4), 0x4a695444);
    const char *lines = NULL;
    const char *unwinding = NULL;
    const char *end = bytes + result.file_size;
    for (const char *record = bytes + field(bytes, 8, 4); record != end;
         record += field(record, 4, 4)) {
        assert_in_range(field(record, 4, 4), 16, end - record);
        if (field(record, 0, 4) == DEBUG_INFO) {
            lines = record;
        } else if (field(record, 0, 4) == UNWINDING_INFO) {
            unwinding = record;
        } else {
            assert_int_equal(field(record, 0, 4), CODE_LOAD);
            assert_true(result.count < sizeof result.loads / sizeof *result.loads);
            result.loads[result.count++] = read_load(record, lines, unwinding);
            lines = unwinding = NULL;
        }
    }
    assert_true(!lines && !unwinding);
    return &result;
}
