/* Naming a trace's frames, perhaps long after the throw. */
#include "jitunwind/throw.h"

#include "jitinfo/record.h"
#include "symbol/print.h"

/* After a short move the old pc is still in the function, but at another offset. The frame's
 * reserved word has the low bits of its record's start as it was. */
static bool has_moved_a_little(const ju_trace_frame *frame) {
    ju_function function;
    return frame->function && frame->reserved && ju_lookup(frame->pc, &function) &&
           (uint32_t)JU_LOAD(((const ju_record *)function.internal)->start) != frame->reserved;
}

ju_status ju_symbolize_trace_frame(const ju_trace_frame *frame, ju_symbol *symbol, char *name,
                                   size_t size) {
    ju_status status = ju_symbolize(frame->kind == JU_FRAME_INTERPRETER ? (ju_pc){0} : frame->pc,
                                    symbol, name, size);
    if (status == JU_ERR_ARGUMENT ||
        (symbol->function == frame->function && !has_moved_a_little(frame)))
        return status;
    /* The code has moved or gone, and its old address may now hold another function. */
    ju_function function;
    *symbol = (ju_symbol){.function = frame->function};
    *name = '\0';
    return ju_lookup_id(frame->function, &function) ? ju_copy_name(&function, name, size)
                                                    : JU_ERR_STALE;
}

ju_status ju_print_trace(int fd, const ju_trace *trace) {
    ju_printer printer = {.fd = fd};
    for (size_t i = 0; i < trace->count && !printer.status; i++) {
        const ju_trace_frame *frame = &trace->frames[i];
        char name[JU_PRINTED_NAME_SIZE];
        ju_symbol symbol;
        if (frame->kind == JU_FRAME_INTERPRETER)
            ju_print_unnamed_frame(&printer, i, frame->pc.address, "<interpreted>");
        else if (frame->kind == JU_FRAME_SIGNAL)
            ju_print_unnamed_frame(&printer, i, frame->pc.address, "<signal>");
        else if (ju_symbolize_trace_frame(frame, &symbol, name, sizeof name) == JU_ERR_STALE)
            ju_print_unnamed_frame(&printer, i, frame->pc.address, "<unloaded>");
        else
            ju_print_named_frame(&printer, i, frame->pc, name, &symbol);
    }
    if (trace->truncated) {
        ju_print_text(&printer, "...");
        ju_print_line_end(&printer);
    }
    return printer.status;
}
