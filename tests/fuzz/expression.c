/* The DWARF stack machine. */
#include "tests/fuzz/fuzz.h"

static ju_status read_register(void *context, ju_reg reg, uint64_t *value) {
    (void)context;
    FUZZ_CHECK(reg < JU_MAX_REGISTERS);
    *value = (uint64_t)1 << reg % 64;
    return reg == 5 ? JU_ERR_NO_VALUE : JU_OK;
}

static ju_status read_memory(void *context, uint64_t address, size_t size, uint64_t *value) {
    (void)context;
    FUZZ_CHECK(size >= 1 && size <= 8);
    *value = ~address >> (64 - 8 * size);
    return address ? JU_OK : JU_ERR_UNREADABLE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ju_section expression = fuzz_section(data, size);
    const uint64_t cfa = 0x7000;
    ju_expression_inputs inputs = {
        .read_register = read_register, .read_memory = read_memory, .cfa = size % 2 ? &cfa : NULL};
    ju_decode_error error = {0};
    uint64_t result = 0;
    if (fuzz_decoded(ju_evaluate(&expression, &inputs, &result, &error), &error, &expression))
        FUZZ_CHECK(expression.arch != JU_ARCH_I386 || result <= UINT32_MAX);
    return 0;
}
