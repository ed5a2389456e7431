/* binutils' reading of an .eh_frame as an oracle for ours. */
#ifndef TESTS_DWARF_READELF_H
#define TESTS_DWARF_READELF_H

#include <jitunwind/decode.h>

/* Fails the test unless `readelf` finds in the ELF file the FDEs and rows that we find in
 * `eh_frame`, and has no complaint. Returns the number of rows compared. */
size_t check_rows_with_readelf(const char *path, const ju_section *eh_frame);

#endif
