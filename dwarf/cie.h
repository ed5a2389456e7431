/* What the CIEs of .eh_frame and of Mono's table have in common. */
#ifndef JU_DWARF_CIE_H
#define JU_DWARF_CIE_H

#include "base/reader.h"

/* Reads the two alignment factors and the return column. */
static inline void ju_read_cie_factors(ju_reader *reader, ju_cie *cie) {
    cie->code_align = ju_read_uleb(reader);
    cie->data_align = ju_read_sleb(reader);
    size_t column_at = reader->at;
    uint64_t column = cie->version == 1 ? ju_read_u8(reader) : ju_read_uleb(reader);
    if (column >= JU_MAX_REGISTERS)
        ju_reader_fail(reader, JU_ERR_LIMIT, column_at, "the return column is too high");
    cie->return_column = (ju_reg)column;
}

/* A CIE is decoded again for each of its FDEs, so only a bound on its size keeps the time for a
 * section linear. */
static inline void ju_check_cie_size(ju_reader *reader, const ju_cie *cie) {
    if (cie->record.size > JU_MAX_CIE_SIZE)
        ju_reader_fail(reader, JU_ERR_LIMIT, cie->record.offset, "a CIE is too long");
}

#endif
