/* The public calls: from the caller's entries, through the analysis, to the builder. */
#include "infer/analysis.h"
#include "infer/rules.h"

#include <stdio.h>

/* Zeros are instructions on both CPUs: an addition on x86-64, and a trap on AArch64. */
static bool check_is_written(analysis *a) {
    bool is_all_zero = !a->code[0] && !memcmp(a->code, a->code + 1, a->size - 1);
    return !is_all_zero || a->marks[0] & MARK_DECLARED_DATA ||
           ju_refuse_code(a, JU_ERR_MALFORMED, 0, NO_REGISTER,
                          "every byte is zero: write the code before describing it");
}

/* What is learnt about a call can change all that came after it, so the search starts again. */
static bool find_frames(analysis *a) {
    for (;; ju_forget_flow(a)) {
        bool followed = !a->failure.status && ju_follow_entries(a) && ju_follow_unreached(a) &&
                        ju_follow_remaining_entries(a) && ju_settle_calls(a);
        if (has_failed_for_good(a))
            return false;
        if (!a->must_start_again && (followed || !ju_blame_call(a, &a->failure)))
            return followed;
    }
}

/* ---- The result. ---- */

typedef struct writer {
    ju_builder *builder;
    frame_rules rules[2];
    unsigned current;
    int signing_key; /* of which an FDE has one; -1 until it is used */
    uint32_t frame;  /* that the current rules are from, or 0 where there are none */
} writer;

/* Without a frame, the return address is undefined, which stops a walk. */
static bool change_rules(analysis *a, writer *out, uint32_t offset, uint32_t frame_number) {
    const frame_rules *before = &out->rules[out->current];
    frame_rules *after = &out->rules[out->current ^= 1];
    if (frame_number) {
        ju_rules_of_frame(a->cpu, frame_numbered(a, frame_number), after);
    } else {
        *after = *before;
        after->moved |= REGISTER_BIT(a->cpu->return_column);
        after->registers[a->cpu->return_column] = (rule){RULE_LOST, 0, 0};
    }
    if (after->is_signed && out->signing_key < 0)
        out->signing_key = after->signing_key;
    if (after->is_signed && after->signing_key != out->signing_key)
        return ju_refuse_code(a, JU_ERR_UNSUPPORTED, offset, NO_REGISTER,
                              "return addresses are signed with both keys");
    ju_write_rules(out->builder, offset, before, after);
    out->frame = frame_number;
    return true;
}

/* Branches over a prefix make instructions overlap, which is harmless if their rules agree. */
static bool check_overlaps(analysis *a, const node *outer) {
    for (uint32_t offset = outer->offset + 1; offset < outer->offset + outer->code.length;
         offset++) {
        const node *inner = node_numbered(a, a->node_at[offset]);
        if (inner->flow.rules &&
            (inner->offset + inner->code.length != outer->offset + outer->code.length ||
             !ju_same_rules(a->cpu, frame_numbered(a, inner->flow.rules),
                            frame_numbered(a, outer->flow.rules))))
            return ju_refuse_code(a, JU_ERR_UNSUPPORTED, offset, NO_REGISTER,
                                  "a path leads into the middle of an instruction");
    }
    return true;
}

static bool write_rules(analysis *a, ju_builder *builder) {
    writer out;
    out.builder = builder;
    out.current = 0;
    out.signing_key = -1;
    out.frame = UINT32_MAX;
    frame entry;
    ju_frame_at_entry(a->cpu, &entry);
    ju_rules_of_frame(a->cpu, &entry, out.rules);
    int32_t pushed = 0;
    for (uint32_t offset = 0; offset < a->size;) {
        /* Nops have the rules of the code that they lead to, in case they are ever run. */
        uint32_t start = offset;
        const node *at = node_numbered(a, a->node_at[offset]);
        while (!at->flow.rules && at->code.operation == OP_NOP)
            at = node_numbered(a, a->node_at[offset += at->code.length]);
        if (at->flow.rules != out.frame && !change_rules(a, &out, start, at->flow.rules))
            return false;
        if (!at->flow.rules) {
            offset = start + a->cpu->alignment;
            while (offset < a->size && !is_reached(a, offset))
                offset += a->cpu->alignment;
            continue;
        }
        if (is_call(&at->code) && at->code.step != pushed)
            ju_cfi_args_size(builder, offset, (size_t)(pushed = at->code.step));
        if (a->has_overlapping_nodes && !check_overlaps(a, at))
            return false;
        if (!a->has_overlapping_nodes && !a->pops_arguments)
            at = skip_reached(at, false);
        offset = at->offset + at->code.length;
    }
    return true;
}

static ju_status report_failure(const analysis *a, ju_builder *builder) {
    const failure *failed = &a->failure;
    const char *name =
        failed->reg == NO_REGISTER ? "" : ju_register_name(a->cpu->arch, dwarf_number(failed->reg));
    char message[200];
    (void)snprintf(message, sizeof message, "cannot infer rules at offset %u: %s%s%s",
                   (unsigned)failed->offset, name, *name ? " " : "", failed->reason);
    if (a->options->refused_at)
        *a->options->refused_at = failed->offset;
    return ju_builder_fail(builder, failed->status, message);
}

ju_status ju_describe_code_with(ju_builder *builder, const void *code, size_t size,
                                const ju_code_options *options) {
    static const ju_code_options no_options;
    ju_status status = ju_builder_status(builder);
    if (status)
        return status;
    ju_arch arch = ju_builder_arch(builder);
    if (arch != JU_ARCH_X86_64 && arch != JU_ARCH_AARCH64)
        return ju_builder_fail(builder, JU_ERR_UNSUPPORTED,
                               "rules are inferred only for x86-64 and AArch64");
    if (!code || !size)
        return ju_builder_fail(builder, JU_ERR_ARGUMENT, "the code is NULL or its size is 0");
    if (size > JU_MAX_INFERRED_SIZE)
        return ju_builder_fail(builder, JU_ERR_LIMIT,
                               "the code is larger than JU_MAX_INFERRED_SIZE");

    analysis a = {
        .cpu = arch == JU_ARCH_X86_64 ? &ju_x86_64_instructions : &ju_aarch64_instructions,
        .code = code,
        .size = (uint32_t)size,
        .options = options ? options : &no_options,
        .address = options && options->address ? options->address : (uintptr_t)code,
    };
    bool described = ju_begin_analysis(&a) && ju_mark_options(&a) && check_is_written(&a) &&
                     ju_list_code(&a) && find_frames(&a) && ju_find_pushed_arguments(&a) &&
                     write_rules(&a, builder);
    ju_end_analysis(&a);
    return described ? ju_builder_status(builder) : report_failure(&a, builder);
}

ju_status ju_describe_code(ju_builder *builder, const void *code, size_t size) {
    return ju_describe_code_with(builder, code, size, NULL);
}

ju_status ju_register_code(const char *name, const void *code, size_t size, ju_handle *handle) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_describe_code(builder, code, size);
    ju_status status = ju_register(builder, name, code, size, handle);
    ju_builder_free(builder);
    return status;
}
