#include "symbol/print.h"

#include "base/text.h"
#include "unwind/walk.h"

#include <errno.h>
#include <unistd.h>

static void flush_printer(ju_printer *printer) {
    int saved_errno = errno;
    for (size_t done = 0; done < printer->size && !printer->status;) {
        ssize_t written = write(printer->fd, printer->bytes + done, printer->size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            printer->status = JU_ERR_SYSTEM;
    }
    printer->size = 0;
    errno = saved_errno;
}

/* It always leaves room for the end of the line. */
void ju_print_text(ju_printer *printer, const char *text) {
    for (; *text; text++) {
        if (printer->size + JU_LONGEST_ESCAPE >= sizeof printer->bytes)
            flush_printer(printer);
        printer->size += ju_escape(*text, printer->bytes + printer->size);
    }
}

static void print_number(ju_printer *printer, const char *prefix, uintptr_t value, unsigned base) {
    char digits[24] = "";
    size_t first = sizeof digits - 1;
    do
        digits[--first] = "0123456789abcdef"[value % base];
    while (value /= base);
    ju_print_text(printer, prefix);
    ju_print_text(printer, digits + first);
}

void ju_print_frame_head(ju_printer *printer, size_t number, uintptr_t pc) {
    print_number(printer, "#", number, 10);
    print_number(printer, " 0x", pc, 16);
    ju_print_text(printer, " ");
}

void ju_print_symbol(ju_printer *printer, const char *name, const ju_symbol *symbol) {
    ju_print_text(printer, *name ? name : "??");
    if (*name || symbol->function)
        print_number(printer, "+0x", symbol->offset, 16);
    if (symbol->function) {
        ju_print_text(printer, " (JIT)");
    } else if (symbol->module) {
        ju_print_text(printer, " (");
        ju_print_text(printer, symbol->module);
        print_number(printer, "+0x", symbol->module_address, 16);
        ju_print_text(printer, ")");
    }
}

void ju_print_line_end(ju_printer *printer) {
    printer->bytes[printer->size++] = '\n';
    flush_printer(printer);
}

/* A list of pcs does not say which were interrupted, but the frame before each does. */
static JU_NOINLINE unsigned step_flags_at(ju_pc pc) {
    ju_walk walk;
    ju_prepare_walk(&walk, NULL);
    walk.registers.pc = pc.address;
    walk.pc_is_return = pc.is_return;
    return ju_locate_rule(&walk, false) ? 0 : walk.code.rule.flags;
}

ju_status ju_print_backtrace(int fd, void *const *pcs, size_t count, bool first_is_exact) {
    ju_printer printer = {.fd = fd};
    ju_pc pc = {.is_return = !first_is_exact};
    for (size_t i = 0; i < count && !printer.status; i++) {
        pc.address = (uintptr_t)pcs[i];
        unsigned flags = step_flags_at(pc);
        ju_print_frame_head(&printer, i, pc.address);
        if (flags & JU_STEP_SIGRETURN) {
            ju_print_text(&printer, "<signal>");
        } else {
            char name[JU_PRINTED_NAME_SIZE];
            ju_symbol symbol;
            ju_symbolize(pc, &symbol, name, sizeof name);
            ju_print_symbol(&printer, name, &symbol);
        }
        ju_print_line_end(&printer);
        pc.is_return = !(flags & JU_STEP_SIGNAL);
    }
    return printer.status;
}
