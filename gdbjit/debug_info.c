/* Writes .debug_abbrev, .debug_info, .debug_line and .debug_ranges, in forms whose entries can be
 * erased in place. */
#include "gdbjit/debug_info.h"

enum {
    DW_TAG_compile_unit = 0x11,
    DW_TAG_inlined_subroutine = 0x1d,
    DW_TAG_subprogram = 0x2e,
    DW_TAG_dwarf_procedure = 0x36,
    DW_AT_name = 0x03,
    DW_AT_stmt_list = 0x10,
    DW_AT_low_pc = 0x11,
    DW_AT_high_pc = 0x12,
    DW_AT_language = 0x13,
    DW_AT_const_value = 0x1c,
    DW_AT_inline = 0x20,
    DW_AT_abstract_origin = 0x31,
    DW_AT_external = 0x3f,
    DW_AT_ranges = 0x55,
    DW_AT_call_column = 0x57,
    DW_AT_call_file = 0x58,
    DW_AT_call_line = 0x59,
    DW_FORM_addr = 0x01,
    DW_FORM_block4 = 0x04,
    DW_FORM_data4 = 0x06,
    DW_FORM_data8 = 0x07,
    DW_FORM_string = 0x08,
    DW_FORM_data1 = 0x0b,
    DW_FORM_udata = 0x0f,
    DW_FORM_ref4 = 0x13,
    DW_FORM_sec_offset = 0x17,
    DW_FORM_flag_present = 0x19,
    DW_INL_inlined = 1,
    DW_LANG_C99 = 0x0c,
    DW_LNS_copy = 1,
    DW_LNS_advance_pc = 2,
    DW_LNS_advance_line = 3,
    DW_LNS_set_file = 4,
    DW_LNS_set_column = 5,
    DW_LNS_set_basic_block = 7,
    DW_LNE_end_sequence = 1,
    DW_LNE_set_address = 2,
};

enum {
    DEBUG_INFO_VERSION = 4,
    FORM_WORD = sizeof(uintptr_t) == 8 ? DW_FORM_data8 : DW_FORM_data4,
    ABBREV_UNIT = 1,
    ABBREV_FUNCTION,
    ABBREV_INLINED_FUNCTION,
    ABBREV_INLINED_CALL,
    ABBREV_ERASED /* Its entries can have any size, and debuggers ignore them. */
};

static void put_abbreviations(ju_writer *out) {
    /* clang-format off */
    static const uint8_t table[] = {
        ABBREV_UNIT, DW_TAG_compile_unit, true,
            DW_AT_low_pc, DW_FORM_addr,
            DW_AT_ranges, DW_FORM_sec_offset,
            DW_AT_stmt_list, DW_FORM_sec_offset,
            DW_AT_language, DW_FORM_data1,
            DW_AT_name, DW_FORM_string, 0, 0,
        ABBREV_FUNCTION, DW_TAG_subprogram, true,
            DW_AT_low_pc, DW_FORM_addr,
            DW_AT_high_pc, FORM_WORD,
            DW_AT_external, DW_FORM_flag_present,
            DW_AT_name, DW_FORM_string, 0, 0,
        ABBREV_INLINED_FUNCTION, DW_TAG_subprogram, false,
            DW_AT_inline, DW_FORM_data1,
            DW_AT_name, DW_FORM_string, 0, 0,
        ABBREV_INLINED_CALL, DW_TAG_inlined_subroutine, true,
            DW_AT_abstract_origin, DW_FORM_ref4,
            DW_AT_ranges, DW_FORM_sec_offset,
            DW_AT_call_file, DW_FORM_udata,
            DW_AT_call_line, DW_FORM_udata,
            DW_AT_call_column, DW_FORM_udata, 0, 0,
        ABBREV_ERASED, DW_TAG_dwarf_procedure, false,
            DW_AT_const_value, DW_FORM_block4, 0, 0,
        0};
    /* clang-format on */
    ju_put_bytes(out, table, sizeof table);
}

/* Sets the 32-bit length at `offset` to what has been put after it. */
static void end_dwarf_length(ju_writer *out, size_t offset) {
    ju_patch_uint(out, offset, out->size - offset - 4, 4);
}

static void put_line_header(ju_writer *out, const ju_writer *file_names) {
    static const uint8_t operand_counts[] = {0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    ju_put_uint(out, 0, 4);
    ju_put_uint(out, DEBUG_INFO_VERSION, 2);
    size_t header = out->size;
    ju_put_uint(out, 0, 4);
    ju_put_u8(out, 1);    /* minimum_instruction_length */
    ju_put_u8(out, 1);    /* maximum_operations_per_instruction */
    ju_put_u8(out, true); /* default_is_stmt */
    ju_put_u8(out, 0);    /* line_base and line_range, for special opcodes, which we do not use */
    ju_put_u8(out, 1);
    ju_put_u8(out, sizeof operand_counts + 1);
    ju_put_bytes(out, operand_counts, sizeof operand_counts);
    ju_put_u8(out, 0); /* no directories */
    ju_put_bytes(out, file_names->bytes, file_names->size);
    ju_put_u8(out, 0); /* no more files */
    end_dwarf_length(out, header);
}

/* The number of a file in the open unit's line table, which gets the file if it lacks it. */
static uintptr_t number_of_file(ju_debug_info *dwarf, const char *file) {
    uintptr_t number = ju_map_next(&dwarf->file_numbers, (uintptr_t)file, &(size_t){0});
    if (number)
        return number;
    number = dwarf->file_numbers.count + 1;
    dwarf->line->failed |= !ju_map_add(&dwarf->file_numbers, (uintptr_t)file, number);
    ju_put_string(&dwarf->file_names, file);
    ju_put_uint(&dwarf->file_names, 0, 3); /* its directory, time and size */
    return number;
}

static void put_address_pair(ju_writer *out, uintptr_t start, uintptr_t end) {
    ju_put_uint(out, start, sizeof start);
    ju_put_uint(out, end, sizeof end);
}

const char *ju_file_of_unit(const ju_record *record) {
    ju_location_view view = ju_view_locations(record);
    if (!ju_next_location(&view))
        return NULL;
    ju_source_place place = view.place;
    while (place.site)
        place = ju_source_call_at(&view.table, place.site, NULL).place;
    return ju_view_file(&view.table, place.file);
}

size_t ju_open_unit(ju_debug_info *dwarf, const char *file) {
    ju_writer *info = dwarf->info;
    if (!dwarf->abbrev->size)
        put_abbreviations(dwarf->abbrev);
    dwarf->file = file;
    dwarf->unit_in_info = info->size;
    number_of_file(dwarf, file);
    size_t range = dwarf->ranges->size;
    put_address_pair(dwarf->ranges, 0, 0);
    put_address_pair(dwarf->ranges, 0, 0); /* the end of the list */

    ju_put_uint(info, 0, 4);
    ju_put_uint(info, DEBUG_INFO_VERSION, 2);
    ju_put_uint(info, 0, 4); /* the offset of the abbreviations */
    ju_put_u8(info, sizeof(uintptr_t));
    ju_put_u8(info, ABBREV_UNIT);
    /* All of the unit's ranges count from this address. At 0, it can stay when the unit shrinks. */
    ju_put_uint(info, 0, sizeof(uintptr_t));
    ju_put_uint(info, range, 4);
    ju_put_uint(info, dwarf->line->size, 4);
    ju_put_u8(info, DW_LANG_C99); /* In C, debuggers take names as they are. */
    ju_put_string(info, file);
    return range;
}

uint32_t ju_close_unit(ju_debug_info *dwarf) {
    ju_put_u8(dwarf->info, 0);
    end_dwarf_length(dwarf->info, dwarf->unit_in_info);

    ju_writer *line = dwarf->line;
    size_t table = line->size;
    put_line_header(line, &dwarf->file_names);
    size_t program = line->size;
    ju_put_bytes(line, dwarf->line_rows.bytes, dwarf->line_rows.size);
    end_dwarf_length(line, table);
    line->failed |= dwarf->file_names.failed || dwarf->line_rows.failed;

    dwarf->file = NULL;
    ju_writer_clear(&dwarf->file_names);
    ju_writer_clear(&dwarf->line_rows);
    ju_map_free(&dwarf->file_numbers);
    ju_map_free(&dwarf->inlined_origins);
    return (uint32_t)program;
}

void ju_free_debug_info(ju_debug_info *dwarf) {
    ju_writer_free(&dwarf->file_names);
    ju_writer_free(&dwarf->line_rows);
    ju_free_inlined_tree(&dwarf->inlined);
}

static void put_extended_opcode(ju_writer *out, unsigned opcode, uint64_t operand, size_t size) {
    ju_put_u8(out, 0);
    ju_put_uleb(out, 1 + size);
    ju_put_u8(out, opcode);
    ju_put_uint(out, operand, size);
}

static void put_line_opcode(ju_writer *out, unsigned opcode, uint64_t operand) {
    ju_put_u8(out, opcode);
    ju_put_uleb(out, operand);
}

static void put_line_sequence(ju_debug_info *dwarf, const ju_record *record) {
    ju_writer *out = &dwarf->line_rows;
    put_extended_opcode(out, DW_LNE_set_address, JU_LOAD(record->start), sizeof(uintptr_t));
    const char *last_file = dwarf->file; /* A sequence begins in file 1. */
    ju_source_place last = {.line = 1};
    uint32_t last_offset = 0;
    for (ju_location_view view = ju_view_locations(record); ju_next_location(&view);) {
        const char *file = ju_view_file(&view.table, view.place.file);
        if (file != last_file)
            put_line_opcode(out, DW_LNS_set_file, number_of_file(dwarf, file));
        if (view.place.column != last.column)
            put_line_opcode(out, DW_LNS_set_column, view.place.column);
        put_line_opcode(out, DW_LNS_advance_pc, view.offset - last_offset);
        ju_put_u8(out, DW_LNS_advance_line);
        ju_put_sleb(out, (int64_t)view.place.line - last.line);
        ju_put_u8(out, DW_LNS_copy);
        last_file = file;
        last = view.place;
        last_offset = view.offset;
    }
    put_line_opcode(out, DW_LNS_advance_pc, JU_LOAD(record->size) - last_offset);
    put_extended_opcode(out, DW_LNE_end_sequence, 0, 0);
}

/* The offset in the unit of an inlined function's own entry, which is added if it is missing. gdb
 * indexes only the top level of a unit, so it needs that entry to set a breakpoint by the name. */
static uintptr_t origin_of_inlined(ju_debug_info *dwarf, const char *name) {
    uintptr_t origin = ju_map_next(&dwarf->inlined_origins, (uintptr_t)name, &(size_t){0});
    if (origin || dwarf->info->failed)
        return origin;
    origin = dwarf->info->size - dwarf->unit_in_info;
    dwarf->info->failed |= !ju_map_add(&dwarf->inlined_origins, (uintptr_t)name, origin);
    ju_put_u8(dwarf->info, ABBREV_INLINED_FUNCTION);
    ju_put_u8(dwarf->info, DW_INL_inlined);
    ju_put_one_line(dwarf->info, *name ? name : "jit_inlined");
    ju_put_u8(dwarf->info, 0);
    return origin;
}

static void put_inlined_call(ju_debug_info *dwarf, uintptr_t code, const ju_inlined_node *node) {
    ju_writer *info = dwarf->info;
    const ju_source_table *table = &dwarf->inlined.table;
    ju_put_u8(info, ABBREV_INLINED_CALL);
    ju_put_uint(info, origin_of_inlined(dwarf, ju_source_text_at(table, node->call.name)), 4);
    ju_put_uint(info, dwarf->ranges->size, 4);
    ju_put_uleb(info, number_of_file(dwarf, ju_view_file(table, node->call.place.file)));
    ju_put_uleb(info, node->call.place.line);
    ju_put_uleb(info, node->call.place.column);
    const ju_inlined_range *ranges = JU_ITEMS(dwarf->inlined.ranges, ju_inlined_range);
    for (uint32_t i = node->first_range; i; i = ranges[i].next)
        put_address_pair(dwarf->ranges, code + ranges[i].start, code + ranges[i].end);
    put_address_pair(dwarf->ranges, 0, 0);
}

/* Each entry is followed by those of its children, and then by a zero. */
static void put_inlined_calls(ju_debug_info *dwarf, uintptr_t code) {
    const ju_inlined_node *nodes = JU_ITEMS(dwarf->inlined.nodes, ju_inlined_node);
    for (uint32_t at = nodes[0].first_child; at;) {
        put_inlined_call(dwarf, code, &nodes[at]);
        uint32_t next = nodes[at].first_child;
        for (; !next && at; at = nodes[at].parent) {
            ju_put_u8(dwarf->info, 0);
            next = nodes[at].next_sibling;
        }
        at = next;
    }
}

ju_debug_place ju_put_subprogram(ju_debug_info *dwarf, const ju_record *record) {
    ju_writer *info = dwarf->info;
    info->failed |= !ju_build_inlined_tree(&dwarf->inlined, record);
    const ju_inlined_node *nodes = JU_ITEMS(dwarf->inlined.nodes, ju_inlined_node);
    size_t node_count = JU_ITEM_COUNT(dwarf->inlined.nodes, ju_inlined_node);
    for (size_t i = 1; i < node_count; i++)
        origin_of_inlined(dwarf, ju_source_text_at(&dwarf->inlined.table, nodes[i].call.name));

    ju_debug_place place = {.info = (uint32_t)info->size, .line = (uint32_t)dwarf->line_rows.size};
    ju_put_u8(info, ABBREV_FUNCTION);
    ju_put_uint(info, JU_LOAD(record->start), sizeof(uintptr_t));
    ju_put_uint(info, JU_LOAD(record->size), sizeof(uintptr_t));
    ju_put_label(info, record);
    ju_put_u8(info, 0);
    if (node_count)
        put_inlined_calls(dwarf, JU_LOAD(record->start));
    ju_put_u8(info, 0); /* the end of the function's children */
    put_line_sequence(dwarf, record);
    place.info_size = (uint32_t)info->size - place.info;
    place.line_size = (uint32_t)dwarf->line_rows.size - place.line;
    return place;
}

void ju_erase_subprogram(uint8_t *info, uint8_t *line, ju_debug_place place) {
    if (!place.line_size)
        return;
    uint32_t block_size = place.info_size - 1 - (uint32_t)sizeof block_size;
    info[place.info] = ABBREV_ERASED;
    memcpy(info + place.info + 1, &block_size, sizeof block_size);
    memset(line + place.line, DW_LNS_set_basic_block, place.line_size);
}
