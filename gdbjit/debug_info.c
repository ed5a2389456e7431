/* Writes .debug_abbrev, .debug_info and .debug_line, in forms whose entries can be erased in place.
 */
#include "gdbjit/debug_info.h"

enum {
    DW_TAG_compile_unit = 0x11,
    DW_TAG_subprogram = 0x2e,
    DW_TAG_dwarf_procedure = 0x36,
    DW_AT_name = 0x03,
    DW_AT_stmt_list = 0x10,
    DW_AT_low_pc = 0x11,
    DW_AT_high_pc = 0x12,
    DW_AT_language = 0x13,
    DW_AT_const_value = 0x1c,
    DW_AT_external = 0x3f,
    DW_AT_byte_stride = 0x51,
    DW_AT_description = 0x5a,
    DW_FORM_addr = 0x01,
    DW_FORM_data4 = 0x06,
    DW_FORM_data8 = 0x07,
    DW_FORM_string = 0x08,
    DW_FORM_data1 = 0x0b,
    DW_FORM_sec_offset = 0x17,
    DW_FORM_flag_present = 0x19,
    DW_LANG_C99 = 0x0c,
    DW_LNS_copy = 1,
    DW_LNS_advance_pc = 2,
    DW_LNS_advance_line = 3,
    DW_LNS_set_basic_block = 7,
    DW_LNE_end_sequence = 1,
    DW_LNE_set_address = 2,
};

enum {
    DEBUG_INFO_VERSION = 4,
    FORM_WORD = sizeof(uintptr_t) == 8 ? DW_FORM_data8 : DW_FORM_data4,
    ABBREV_UNIT = 1,
    ABBREV_FUNCTION,
    ABBREV_ERASED /* Its entries have the size of a function's, and debuggers ignore them. */
};

static void put_abbreviations(ju_writer *out) {
    /* clang-format off */
    static const uint8_t table[] = {
        ABBREV_UNIT, DW_TAG_compile_unit, true,
            DW_AT_low_pc, DW_FORM_addr,
            DW_AT_high_pc, FORM_WORD,
            DW_AT_stmt_list, DW_FORM_sec_offset,
            DW_AT_language, DW_FORM_data1,
            DW_AT_name, DW_FORM_string, 0, 0,
        ABBREV_FUNCTION, DW_TAG_subprogram, false,
            DW_AT_low_pc, DW_FORM_addr,
            DW_AT_high_pc, FORM_WORD,
            DW_AT_external, DW_FORM_flag_present,
            DW_AT_name, DW_FORM_string, 0, 0,
        ABBREV_ERASED, DW_TAG_dwarf_procedure, false,
            DW_AT_const_value, FORM_WORD,
            DW_AT_byte_stride, FORM_WORD,
            DW_AT_description, DW_FORM_string, 0, 0,
        0};
    /* clang-format on */
    ju_put_bytes(out, table, sizeof table);
}

/* Sets the 32-bit length at `offset` to what has been put after it. */
static void end_dwarf_length(ju_writer *out, size_t offset) {
    ju_patch_uint(out, offset, out->size - offset - 4, 4);
}

static void put_line_header(ju_writer *out, const char *file) {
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
    ju_put_string(out, file);
    ju_put_uint(out, 0, 3); /* its directory, time and size */
    ju_put_u8(out, 0);      /* no more files */
    end_dwarf_length(out, header);
}

size_t ju_open_unit(ju_debug_info *dwarf, const char *file) {
    ju_writer *info = dwarf->info;
    if (!dwarf->abbrev->size)
        put_abbreviations(dwarf->abbrev);
    dwarf->file = file;
    dwarf->unit_in_info = info->size;
    dwarf->unit_in_line = dwarf->line->size;
    put_line_header(dwarf->line, file);

    ju_put_uint(info, 0, 4);
    ju_put_uint(info, DEBUG_INFO_VERSION, 2);
    ju_put_uint(info, 0, 4); /* the offset of the abbreviations */
    ju_put_u8(info, sizeof(uintptr_t));
    ju_put_u8(info, ABBREV_UNIT);
    size_t range = info->size;
    ju_put_space(info, 2 * sizeof(uintptr_t));
    ju_put_uint(info, dwarf->unit_in_line, 4);
    ju_put_u8(info, DW_LANG_C99); /* In C, debuggers take names as they are. */
    ju_put_string(info, file);
    return range;
}

void ju_close_unit(ju_debug_info *dwarf) {
    if (!dwarf->file)
        return;
    dwarf->file = NULL;
    ju_put_u8(dwarf->info, 0);
    end_dwarf_length(dwarf->info, dwarf->unit_in_info);
    end_dwarf_length(dwarf->line, dwarf->unit_in_line);
}

static void put_extended_opcode(ju_writer *out, unsigned opcode, uint64_t operand, size_t size) {
    ju_put_u8(out, 0);
    ju_put_uleb(out, 1 + size);
    ju_put_u8(out, opcode);
    ju_put_uint(out, operand, size);
}

static void put_line_sequence(ju_writer *out, const ju_record *record) {
    put_extended_opcode(out, DW_LNE_set_address, JU_LOAD(record->start), sizeof(uintptr_t));
    ju_location_view last = {.place.line = 1};
    for (ju_location_view view = ju_view_locations(record); ju_next_location(&view); last = view) {
        ju_put_u8(out, DW_LNS_advance_pc);
        ju_put_uleb(out, view.offset - last.offset);
        ju_put_u8(out, DW_LNS_advance_line);
        ju_put_sleb(out, (int64_t)view.place.line - last.place.line);
        ju_put_u8(out, DW_LNS_copy);
    }
    ju_put_u8(out, DW_LNS_advance_pc);
    ju_put_uleb(out, JU_LOAD(record->size) - last.offset);
    put_extended_opcode(out, DW_LNE_end_sequence, 0, 0);
}

ju_debug_place ju_put_subprogram(ju_debug_info *dwarf, const ju_record *record) {
    ju_debug_place place = {.info = (uint32_t)dwarf->info->size,
                            .line = (uint32_t)dwarf->line->size};
    ju_put_u8(dwarf->info, ABBREV_FUNCTION);
    ju_put_uint(dwarf->info, JU_LOAD(record->start), sizeof(uintptr_t));
    ju_put_uint(dwarf->info, JU_LOAD(record->size), sizeof(uintptr_t));
    ju_put_label(dwarf->info, record);
    ju_put_u8(dwarf->info, 0);
    put_line_sequence(dwarf->line, record);
    place.line_size = (uint32_t)dwarf->line->size - place.line;
    return place;
}

void ju_erase_subprogram(uint8_t *info, uint8_t *line, ju_debug_place place) {
    if (!place.line_size)
        return;
    info[place.info] = ABBREV_ERASED;
    memset(line + place.line, DW_LNS_set_basic_block, place.line_size);
}
