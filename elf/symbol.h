/* What the local and the remote symboliser agree on. */
#ifndef JU_ELF_SYMBOL_H
#define JU_ELF_SYMBOL_H

#include <elf.h>
#include <stdbool.h>

static inline bool ju_is_function_symbol(uint64_t info) {
    return ELF64_ST_TYPE(info) == STT_FUNC || ELF64_ST_TYPE(info) == STT_GNU_IFUNC;
}

/* Among aliases, the highest is shown: `read` rather than `__libc_read`. */
static inline unsigned ju_symbol_rank(char initial, uint64_t info) {
    return 2U * (initial != '_') + (ELF64_ST_BIND(info) != STB_LOCAL);
}

#endif
