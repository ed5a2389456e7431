/* Writes stacks as text. Control characters in names are escaped, so each row stays one line. */
#include "tools/stack/text.h"

#include "jitinfo/view.h"

#include <inttypes.h>

static const char signal_frame_name[] = "<signal handler called>";

const char *code_kind_name(const code_place *code) {
    static const char *const kinds[] = {[JU_FUNCTION_METHOD] = "jit",
                                        [JU_FUNCTION_TRAMPOLINE] = "jit trampoline",
                                        [JU_FUNCTION_FUNCLET] = "jit funclet"};
    return code->named_by >= NAMED_BY_TABLE ? kinds[code->kind] : "native";
}

static const char *module_name(const code_place *code) {
    const char *slash = strrchr(code->module, '/');
    return slash ? slash + 1 : code->module;
}

static void put_name(ju_writer *out, const source_frame *frame) {
    ju_put_one_line(out, frame->name ? frame->name : "??");
}

static void end_row(ju_writer *out, const source_frame *frame) {
    if (frame->line) {
        put_format(out, " at ");
        ju_put_one_line(out, frame->file ? frame->file : "??");
        put_format(out, ":%" PRIu32, frame->line);
    }
    put_format(out, "\n");
}

static void put_code(ju_writer *out, uint64_t pc, const code_place *code) {
    put_name(out, &code->function);
    if (code->function.name)
        put_format(out, "+0x%" PRIx64, pc - code->start);
    if (code->named_by >= NAMED_BY_TABLE) {
        put_format(out, " [%s]", code_kind_name(code));
    } else if (code->module) {
        put_format(out, " (");
        ju_put_one_line(out, module_name(code));
        if (!code->function.name)
            put_format(out, "+0x%" PRIx64, pc - code->module_address);
        put_format(out, ")");
    }
}

static void put_frame_rows(ju_writer *out, const stack_frame *frame, unsigned long number) {
    bool is_signal = frame->kind == JU_FRAME_SIGNAL;
    const code_place *code = frame->place;
    for (size_t i = 0; !is_signal && i < code->inlined_count; i++) {
        put_format(out, "%25s", "");
        put_name(out, &code->inlined[i]);
        put_format(out, " [inlined]");
        end_row(out, &code->inlined[i]);
    }
    put_format(out, "#%-4lu 0x%016" PRIx64 " ", number, frame->pc);
    if (is_signal)
        put_format(out, "%s", signal_frame_name);
    else
        put_code(out, frame->pc, code);
    put_format(out, "%s", frame->is_guessed ? " [guessed]" : "");
    end_row(out, is_signal ? &(source_frame){0} : &code->function);
}

void put_stack_rows(ju_writer *out, const thread_stack *thread, int signal) {
    put_format(out, "Thread %" PRId32 "\n", thread->thread_id);
    if (signal)
        put_format(out, "      <got signal %d, %s>\n", signal, strsignal(signal));
    if (thread->is_kernel_worker)
        put_format(out, "      <kernel worker, without a stack of its own>\n");
    unsigned long number = 0;
    for (size_t i = 0; i < JU_ITEM_COUNT(thread->frames, stack_frame); i++) {
        const stack_frame *frame = &JU_ITEMS(thread->frames, stack_frame)[i];
        if (frame->kind == JU_FRAME_TRANSITION)
            put_format(out, "      <%s, tag %u>\n", transition_name(frame->transition_kind),
                       frame->transition_tag);
        else
            put_frame_rows(out, frame, number++);
    }
    if (thread->why_incomplete)
        put_format(out, "      <incomplete: %s>\n", thread->why_incomplete);
}

/* The format has no escape for its separator, so it becomes a colon, as in FlameGraph's scripts. */
static void put_folded_name(ju_writer *out, const char *before, const char *name,
                            const char *after) {
    put_format(out, "%s%s", out->size ? ";" : "", before);
    size_t start = out->size;
    ju_put_one_line(out, name ? name : "??");
    for (size_t i = start; i < out->size; i++)
        out->bytes[i] = out->bytes[i] == ';' ? ':' : out->bytes[i];
    put_format(out, "%s", after);
}

void put_folded_stack(ju_writer *out, const thread_stack *thread, bool with_thread) {
    if (with_thread) {
        put_folded_name(out, "", thread->thread_name, "");
        put_format(out, " (%" PRId32 ")", thread->thread_id);
    }
    if (thread->why_incomplete)
        put_folded_name(out, "[", "incomplete", "]");
    for (size_t i = JU_ITEM_COUNT(thread->frames, stack_frame); i--;) {
        const stack_frame *frame = &JU_ITEMS(thread->frames, stack_frame)[i];
        const code_place *code = frame->place;
        if (frame->kind == JU_FRAME_TRANSITION)
            continue;
        if (frame->kind == JU_FRAME_SIGNAL) {
            put_folded_name(out, "", signal_frame_name, "");
            continue;
        }
        if (code->function.name)
            put_folded_name(out, "", code->function.name, "");
        else
            put_folded_name(out, "[", code->module ? module_name(code) : "unknown", "]");
        for (size_t call = code->inlined_count; call--;)
            put_folded_name(out, "", code->inlined[call].name, "");
    }
}
