/* Uncompresses the DWARF that ju-stack reads. Left to libdw, which inflates every section with
 * zlib, that would be most of the time of a dump. */
#ifndef JU_TOOLS_STACK_INFLATE_H
#define JU_TOOLS_STACK_INFLATE_H

#include "base/writer.h"
#include "tools/stack/image.h"

/* Makes in `out` an ELF file that has the sections for lines and inlined calls, and no others.
 * False, and `out` empty, if the image is better read as it is. */
bool inflate_dwarf(const elf_image *object, ju_writer *out);

#endif
