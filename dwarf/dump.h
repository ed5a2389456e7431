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

/* Prints a line for each property and each row. Offsets count from `first_offset` at the FDE's
 * first instruction. */
void ju_print_rules(ju_text *text, const ju_fde *fde, uint64_t first_offset);

#endif
