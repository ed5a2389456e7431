/* Formats the lines of a backtrace without stdio, which a signal handler cannot use. */
#include "symbol/print.h"

#include "arch/host.h"
#include "base/text.h"
#include "elf/module.h"
#include "jitinfo/lookup.h"
#include "jitinfo/source_frames.h"
#include "os/copy.h"
#include "os/file.h"
#include "unwind/guess.h"

#include <errno.h>

static void flush_printer(ju_printer *printer) {
    int saved_errno = errno;
    if (!printer->status && !ju_write_all(printer->fd, printer->bytes, printer->size))
        printer->status = JU_ERR_SYSTEM;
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

void ju_print_number(ju_printer *printer, const char *prefix, uintptr_t value, unsigned base) {
    char digits[24] = "";
    size_t first = sizeof digits - 1;
    do
        digits[--first] = "0123456789abcdef"[value % base];
    while (value /= base);
    ju_print_text(printer, prefix);
    ju_print_text(printer, digits + first);
}

static void print_frame_head(ju_printer *printer, size_t number, uintptr_t pc) {
    ju_print_number(printer, "#", number, 10);
    ju_print_number(printer, " 0x", pc, 16);
    ju_print_text(printer, " ");
}

static void print_symbol(ju_printer *printer, const char *name, const ju_symbol *symbol) {
    ju_print_text(printer, *name ? name : "??");
    if (*name || symbol->function)
        ju_print_number(printer, "+0x", symbol->offset, 16);
    if (symbol->function) {
        ju_print_text(printer, " (JIT)");
    } else if (symbol->module) {
        ju_print_text(printer, " (");
        ju_print_text(printer, symbol->module);
        ju_print_number(printer, "+0x", symbol->module_address, 16);
        ju_print_text(printer, ")");
    }
}

void ju_print_line_end(ju_printer *printer) {
    if (printer->marks_guess)
        ju_print_text(printer, " [guessed]");
    printer->bytes[printer->size++] = '\n';
    flush_printer(printer);
}

void ju_print_unnamed_frame(ju_printer *printer, size_t number, uintptr_t pc, const char *text) {
    print_frame_head(printer, number, pc);
    ju_print_text(printer, text);
    ju_print_line_end(printer);
}

static JU_NOINLINE void print_source_text(ju_printer *printer, const ju_function *function,
                                          const char *text) {
    char copy[JU_PRINTED_NAME_SIZE];
    ju_copy_source_text(function, text, copy, sizeof copy);
    ju_print_text(printer, *copy ? copy : "??");
}

static void print_source_place(ju_printer *printer, const ju_function *function,
                               const ju_source_frame *frame) {
    if (!frame->line)
        return;
    ju_print_text(printer, " at ");
    print_source_text(printer, function, frame->file);
    ju_print_number(printer, ":", frame->line, 10);
    if (frame->column)
        ju_print_number(printer, ":", frame->column, 10);
}

/* Prints the calls that are inlined at the pc, and leaves the function's own frame in `frame`.
 * False if the function that was named is not there any more. */
static bool print_inlined_calls(ju_printer *printer, size_t number, ju_pc pc,
                                const ju_symbol *symbol, ju_function *function,
                                ju_source_frame *frame) {
    /* A symbol without an offset may be of a function that has moved since the pc was taken. */
    if (!symbol->function || !ju_lookup(pc, function) || function->id != symbol->function ||
        (!symbol->offset && function->offset))
        return false;
    ju_source_chain chain;
    ju_open_source_chain(&chain, function);
    while (ju_next_source_frame(&chain, function, frame)) {
        if (!frame->is_inlined)
            return true;
        print_frame_head(printer, number, pc.address);
        print_source_text(printer, function, frame->name);
        ju_print_text(printer, " (inlined)");
        print_source_place(printer, function, frame);
        ju_print_line_end(printer);
    }
    return false;
}

JU_NOINLINE void ju_print_named_frame(ju_printer *printer, size_t number, ju_pc pc,
                                      const char *name, const ju_symbol *symbol) {
    ju_function function;
    ju_source_frame frame;
    bool has_frame = print_inlined_calls(printer, number, pc, symbol, &function, &frame);
    print_frame_head(printer, number, pc.address);
    print_symbol(printer, name, symbol);
    if (has_frame)
        print_source_place(printer, &function, &frame);
    ju_print_line_end(printer);
}

static ju_status copy_for_walk(ju_space *space, uint64_t address, void *buffer, size_t size) {
    (void)space;
    return ju_copy_own_memory((uintptr_t)address, buffer, size) ? JU_OK : JU_ERR_UNREADABLE;
}

static ju_status find_no_code(ju_space *space, uint64_t address, ju_code *code) {
    (void)space;
    (void)address;
    (void)code;
    return JU_ERR_NO_UNWIND_INFO;
}

/* step_flags_at returns this if it finds no rule. No JU_STEP_ flag is as high. */
enum { MAY_LACK_RULES = 1 << 16 };

/* A list of pcs does not say which were interrupted, but the frame before each does. The tables of
 * a library that may be unloaded meanwhile cannot be read, so there the walker gets only copies of
 * the code, in which it recognises the return from a signal. */
static JU_NOINLINE unsigned step_flags_at(ju_pc pc) {
    uintptr_t address = (uintptr_t)ju_instruction_of(pc.address, pc.is_return);
    ju_function function;
    ju_module_place place;
    bool has_lasting_rules = ju_find_function(address, &function) ||
                             (ju_place_module(address, &place) && place.permanent);
    ju_space copies = {.cpu = &JU_HOST_CPU,
                       .code_mask = UINT64_MAX,
                       .read = copy_for_walk,
                       .find_code = find_no_code};
    ju_walk walk;
    ju_prepare_walk(&walk, has_lasting_rules ? &ju_local_space : &copies, NULL);
    walk.registers.pc = pc.address;
    walk.pc_is_return = pc.is_return;
    return ju_locate_rule(&walk) ? MAY_LACK_RULES : walk.code.rule.flags;
}

ju_status ju_print_backtrace(int fd, void *const *pcs, size_t count, bool first_is_exact) {
    ju_printer printer = {.fd = fd};
    ju_pc pc = {.is_return = !first_is_exact};
    unsigned flags = 0;
    for (size_t i = 0; i < count && !printer.status; i++) {
        pc.address = (uintptr_t)pcs[i];
        printer.marks_guess = (flags & MAY_LACK_RULES) && ju_was_ever_guessed(pc.address);
        flags = step_flags_at(pc);
        if (flags & JU_STEP_SIGRETURN) {
            ju_print_unnamed_frame(&printer, i, pc.address, "<signal>");
        } else {
            char name[JU_PRINTED_NAME_SIZE];
            ju_symbol symbol;
            ju_symbolize(pc, &symbol, name, sizeof name);
            ju_print_named_frame(&printer, i, pc, name, &symbol);
        }
        pc.is_return = !(flags & JU_STEP_SIGNAL);
    }
    return printer.status;
}
