/* The parts of a text dump that FDEs and registered functions share. */
#ifndef JU_DWARF_DUMP_H
#define JU_DWARF_DUMP_H

#include "base/compiler.h"
#include "jitunwind/dump.h"

/* A caller's buffer. `length` goes on counting when it is full. */
typedef struct ju_text {
    char *buffer;
    size_t size;
    size_t length;
} ju_text;

JU_PRINTF(2, 3) void ju_print(ju_text *text, const char *format, ...);
void ju_print_register(ju_text *text, ju_arch arch, ju_reg reg);

/* A line for each property and each row. The FDE's first byte has the offset `first_offset`. */
void ju_print_rules(ju_text *text, const ju_fde *fde, uint64_t first_offset);

#endif
