/* Lines of a backtrace, written to a file descriptor from a signal handler. */
#ifndef JU_SYMBOL_PRINT_H
#define JU_SYMBOL_PRINT_H

#include "jitunwind/symbol.h"

/* Set `fd` and zero the rest. */
typedef struct ju_printer {
    int fd;
    ju_status status;
    bool marks_guess; /* Lines end in "[guessed]" while this is set. */
    size_t size;
    char bytes[256];
} ju_printer;

enum { JU_PRINTED_NAME_SIZE = 512 };

void ju_print_text(ju_printer *printer, const char *text);
void ju_print_number(ju_printer *printer, const char *prefix, uintptr_t value, unsigned base);

/* The whole line "#3 0x1234 text", for a frame that has no name. */
void ju_print_unnamed_frame(ju_printer *printer, size_t number, uintptr_t pc, const char *text);

/* The line "#3 0x1234 name+0x10 (module+0x1234) at file:12", or as much of it as is known. A line
 * for each call that is inlined at the pc comes first. */
void ju_print_named_frame(ju_printer *printer, size_t number, ju_pc pc, const char *name,
                          const ju_symbol *symbol);

/* Ends the line and writes it. */
void ju_print_line_end(ju_printer *printer);

#endif
