/* Prints an FDE's rows as text, one line for each. */
#include "dwarf/dump.h"

#include "arch/cpu.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

typedef struct row_printer {
    ju_text *text;
    const ju_fde *fde;
    uint64_t first_offset;
} row_printer;

void ju_print(ju_text *text, const char *format, ...) {
    size_t room = text->length < text->size ? text->size - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    text->length +=
        (size_t)vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
}

void ju_print_register(ju_text *text, ju_arch arch, ju_reg reg) {
    const char *name = ju_register_name(arch, reg);
    if (name)
        ju_print(text, "%s", name);
    else
        ju_print(text, "reg%u", reg);
}

static void print_expression(const row_printer *printer, int32_t operand) {
    enum { MOST_SHOWN = 32 }; /* Each row repeats it, so a long one would flood the dump. */
    ju_section expression = ju_row_expression(printer->fde, operand);
    const uint8_t *bytes = expression.bytes;
    ju_print(printer->text, "expr(");
    for (size_t i = 0; i < expression.size && i < MOST_SHOWN; i++)
        ju_print(printer->text, "%s%02x", i ? " " : "", bytes[i]);
    ju_print(printer->text, "%s)", expression.size > MOST_SHOWN ? " ..." : "");
}

static void print_rule(const row_printer *printer, ju_rule_kind kind, int32_t operand) {
    bool in_memory = kind == JU_RULE_OFFSET || kind == JU_RULE_EXPRESSION;
    ju_print(printer->text, "=%s", in_memory ? "[" : "");
    if (kind == JU_RULE_OFFSET || kind == JU_RULE_VAL_OFFSET)
        ju_print(printer->text, "cfa%+" PRId32, operand);
    else if (kind == JU_RULE_EXPRESSION || kind == JU_RULE_VAL_EXPRESSION)
        print_expression(printer, operand);
    else if (kind == JU_RULE_REGISTER)
        ju_print_register(printer->text, printer->fde->section.arch, (ju_reg)operand);
    else
        ju_print(printer->text, "%s", kind == JU_RULE_SAME_VALUE ? "same" : "undefined");
    ju_print(printer->text, "%s", in_memory ? "]" : "");
}

static bool print_row(void *context, const ju_row *row) {
    const row_printer *printer = context;
    ju_text *text = printer->text;
    ju_print(text, "  %" PRIu64 ": cfa", row->start - printer->fde->start + printer->first_offset);
    if (row->cfa_kind == JU_RULE_REGISTER) {
        print_rule(printer, JU_RULE_REGISTER, (int32_t)row->cfa_register);
        ju_print(text, "%+" PRId64, row->cfa_offset);
    } else {
        print_rule(printer, row->cfa_kind, row->cfa_operand);
    }
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        ju_print(text, " ");
        ju_print_register(text, printer->fde->section.arch, reg);
        print_rule(printer, row->kind[reg], row->operand[reg]);
    }
    if (row->args_size)
        ju_print(text, " args=%" PRIu64, row->args_size);
    ju_print(text, "%s\n", row->return_address_signed ? " signed" : "");
    return true;
}

static void print_encoded_pointer(ju_text *text, const char *label, ju_encoded_pointer pointer) {
    if (pointer.indirect)
        ju_print(text, "  %s [0x%" PRIx64 "]\n", label, pointer.value);
    else if (pointer.value)
        ju_print(text, "  %s 0x%" PRIx64 "\n", label, pointer.value);
}

void ju_print_rules(ju_text *text, const ju_fde *fde, uint64_t first_offset) {
    print_encoded_pointer(text, "personality", fde->cie.personality);
    print_encoded_pointer(text, "lsda", fde->lsda);
    ju_print(text, "%s%s%s", fde->cie.signal_frame ? "  signal frame\n" : "",
             fde->cie.key_b ? "  key B\n" : "", fde->cie.tagged_stack ? "  tagged stack\n" : "");
    ju_decode_error error;
    if (ju_each_row(fde, print_row, &(row_printer){text, fde, first_offset}, &error))
        ju_print(text, "  error at byte %zu: %s\n", error.offset, error.reason);
}

size_t ju_dump_fde(const ju_fde *fde, char *buffer, size_t size) {
    ju_text text = {buffer, size, 0};
    ju_print(&text, "fde 0x%" PRIx64 "..0x%" PRIx64 "\n", fde->start, fde->start + fde->size);
    ju_print_rules(&text, fde, 0);
    return text.length;
}
