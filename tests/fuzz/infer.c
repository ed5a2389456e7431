/* Any bytes as machine code. The first byte chooses the CPU and the options, and the next three
 * give an entry, the offset that it is like, and data. */
#include "tests/fuzz/fuzz.h"

#include <jitunwind/infer.h>

#include <string.h>

enum { HEADER = 4, ADDRESS = 0x10000 };

static bool check_row(void *return_column, const ju_row *row) {
    FUZZ_CHECK(row->cfa_kind == JU_RULE_REGISTER || row->cfa_kind == JU_RULE_VAL_EXPRESSION);
    FUZZ_CHECK(row->kind[*(ju_reg *)return_column] != JU_RULE_VAL_OFFSET);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= HEADER)
        return 0;
    bool is_x86 = data[0] & 1;
    size -= HEADER;
    ju_row rules = {
        .cfa_kind = JU_RULE_REGISTER, .cfa_register = data[2] % 32, .cfa_offset = data[3]};
    rules.kind[data[2] % JU_MAX_REGISTERS] = data[3] % 8;
    rules.operand[data[2] % JU_MAX_REGISTERS] = data[1] - 128;
    ju_code_entry entry = {.offset = data[1],
                           .kind = data[0] >> 1 & 3,
                           .like = data[2],
                           .try_end = data[3],
                           .rules = &rules,
                           .depth = data[3] & 0xf8};
    size_t refused_at = SIZE_MAX;
    ju_code_options options = {.address = ADDRESS,
                               .entries = &entry,
                               .entry_count = data[0] >> 3 & 1,
                               .data = &(ju_extent){data[3], data[2] % 16},
                               .data_count = data[0] >> 4 & 1,
                               .changes_preserved_registers = data[0] >> 5 & 1,
                               .refused_at = &refused_at};
    ju_builder *builder = ju_builder_new(is_x86 ? JU_ARCH_X86_64 : JU_ARCH_AARCH64);
    ju_encoder *encoder = ju_encoder_new();
    ju_status status = ju_describe_code_with(builder, data + HEADER, size, &options);
    FUZZ_CHECK(ju_encode(encoder, builder, ADDRESS, size) == status);
    if (status) {
        FUZZ_CHECK(refused_at < size || (status == JU_ERR_ARGUMENT && refused_at != SIZE_MAX));
        FUZZ_CHECK(strstr(ju_error_message(), "cannot infer rules at offset"));
    } else {
        ju_section section = ju_encoder_section(encoder);
        ju_fde fde;
        FUZZ_CHECK(ju_next_fde(&section, &(size_t){0}, &fde, NULL) == JU_OK);
        FUZZ_CHECK(ju_each_row(&fde, check_row, &fde.cie.return_column, NULL) == JU_OK);
    }
    ju_encoder_free(encoder);
    ju_builder_free(builder);
    return 0;
}
