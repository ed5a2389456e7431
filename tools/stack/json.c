/* Writes JSON. Addresses are strings, since many readers keep only 53 bits of a number. */
#include "tools/stack/json.h"

#include "tools/stack/text.h"

#include <inttypes.h>

/* The length of the valid UTF-8 sequence at `bytes`, or 0. A terminator is never part of one. */
static size_t utf8_length(const unsigned char *bytes) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*bytes < 0x80)
        return 1;
    size_t length = *bytes >= 0xf0 ? 4 : *bytes >= 0xe0 ? 3 : 2;
    uint32_t point = *bytes & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = point >= 0xd800 && point < 0xe000;
    return *bytes < 0xc0 || *bytes >= 0xf8 || point < smallest[length] || point > 0x10ffff ||
                   is_surrogate
               ? 0
               : length;
}

void put_json_string(ju_writer *out, const char *text) {
    if (!text) {
        put_format(out, "null");
        return;
    }
    ju_put_u8(out, '"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = utf8_length(next);
        if (!length)
            put_format(out, "\\\\x%02x", *next);
        else if (*next < ' ' || *next == 0x7f)
            put_format(out, "\\u%04x", *next);
        else if (*next == '"' || *next == '\\')
            put_format(out, "\\%c", *next);
        else
            ju_put_bytes(out, next, length);
        next += length ? length : 1;
    }
    ju_put_u8(out, '"');
}

static void put_text_field(ju_writer *out, const char *key, const char *text) {
    if (text) {
        put_format(out, ", \"%s\": ", key);
        put_json_string(out, text);
    }
}

static void put_source_fields(ju_writer *out, const source_frame *frame) {
    put_format(out, "\"name\": ");
    put_json_string(out, frame->name);
    if (!frame->line)
        return;
    put_text_field(out, "file", frame->file);
    put_format(out, ", \"line\": %" PRIu32, frame->line);
    if (frame->column)
        put_format(out, ", \"column\": %" PRIu32, frame->column);
}

static void put_code_fields(ju_writer *out, uint64_t pc, const code_place *code) {
    static const char *const sources[] = {[NAMED_BY_SYMBOL] = "symbols",
                                          [NAMED_BY_TABLE] = "jitunwind",
                                          [NAMED_BY_GDB_LIST] = "gdb list",
                                          [NAMED_BY_JITDUMP] = "jitdump",
                                          [NAMED_BY_PERF_MAP] = "perf map"};
    put_source_fields(out, &code->function);
    put_text_field(out, "named_by", sources[code->named_by]);
    if (code->function.name)
        put_format(out, ", \"offset\": %" PRIu64, pc - code->start);
    put_text_field(out, "module", code->module);
    if (code->module)
        put_format(out, ", \"module_offset\": %" PRIu64, pc - code->module_address);
    put_format(out, ", \"inlined\": [");
    for (size_t i = 0; i < code->inlined_count; i++) {
        put_format(out, "%s{", i ? ", " : "");
        put_source_fields(out, &code->inlined[i]);
        put_format(out, "}");
    }
    put_format(out, "]");
}

static void put_frame(ju_writer *out, const stack_frame *frame) {
    const code_place *code = frame->place;
    const char *kind = !code                            ? "transition"
                       : frame->kind == JU_FRAME_SIGNAL ? "signal"
                       : code->module || code->named_by ? code_kind_name(code)
                                                        : "unknown";
    put_format(out,
               "{\"kind\": \"%s\", \"pc\": \"0x%" PRIx64 "\", \"sp\": \"0x%" PRIx64
               "\", \"guessed\": %s, ",
               kind, frame->pc, frame->sp, frame->is_guessed ? "true" : "false");
    if (code)
        put_code_fields(out, frame->pc, code);
    else
        put_format(out, "\"name\": \"%s\", \"tag\": %u", transition_name(frame->transition_kind),
                   frame->transition_tag);
    put_format(out, "}");
}

void put_json_stack(ju_writer *out, const thread_stack *thread, int signal) {
    put_format(out, "{\"id\": %" PRId32, thread->thread_id);
    put_text_field(out, "name", thread->thread_name);
    if (signal)
        put_format(out, ", \"signal\": %d", signal);
    if (thread->is_kernel_worker)
        put_format(out, ", \"kernel_worker\": true");
    put_format(out, ", \"complete\": %s", thread->why_incomplete ? "false" : "true");
    put_text_field(out, "reason", thread->why_incomplete);
    put_format(out, ", \"frames\": [");
    for (size_t i = 0; i < JU_ITEM_COUNT(thread->frames, stack_frame); i++) {
        put_format(out, "%s\n    ", i ? "," : "");
        put_frame(out, &JU_ITEMS(thread->frames, stack_frame)[i]);
    }
    put_format(out, "]}");
}
