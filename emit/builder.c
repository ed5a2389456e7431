/* Making, resetting and freeing a builder, and keeping its first error. */
#include "emit/builder.h"

#include "base/memory.h"
#include "emit/opcodes.h"

#include <stdio.h>

ju_builder *ju_builder_new(ju_arch arch) {
    const ju_cpu *cpu = ju_cpu_of(arch);
    if (!cpu) {
        ju_fail(JU_ERR_ARGUMENT, "unknown CPU %d", (int)arch);
        return NULL;
    }
    ju_builder *builder = ju_allocate_zeroed(sizeof *builder);
    /* With room for the entry rules and one fragment, a reset cannot fail. */
    if (!builder || !ju_writer_grow(&builder->program, 0) ||
        !ju_writer_grow(&builder->fragments, sizeof(ju_fragment))) {
        ju_builder_free(builder);
        ju_fail_memory();
        return NULL;
    }
    builder->cpu = cpu;
    ju_builder_reset(builder);
    return builder;
}

void ju_builder_free(ju_builder *builder) {
    if (!builder)
        return;
    ju_writer_free(&builder->program);
    ju_writer_free(&builder->fragments);
    ju_writer_free(&builder->depths);
    ju_writer_free(&builder->realignments);
    ju_writer_free(&builder->rows);
    ju_writer_free(&builder->row_rules);
    for (size_t list = 0; list < JU_LIST_COUNT; list++)
        ju_writer_free(&builder->lists[list]);
    ju_free_described_source(&builder->source);
    ju_free(builder, sizeof *builder);
}

void ju_enter_function(ju_builder *builder) {
    const ju_cpu *cpu = builder->cpu;
    ju_frame_state *state = &builder->state;
    memset(state, 0, offsetof(ju_frame_state, saved_at));
    state->cfa_register = cpu->sp;
    state->cfa_offset = state->depth = cpu->call_pushes_return_address ? cpu->word_size : 0;
    builder->function.remembered_count = 0;
}

static void start_default_cie(ju_builder *builder) {
    const ju_cpu *cpu = builder->cpu;
    ju_writer_clear(&builder->program);
    ju_put_cfa(&builder->program, true, builder->state.cfa_register, true,
               builder->state.cfa_offset, cpu->data_align);
    if (cpu->call_pushes_return_address)
        ju_put_rule(&builder->program, cpu->return_column, JU_RULE_OFFSET,
                    -cpu->word_size / cpu->data_align);
    builder->frame = (ju_fde){
        .section.arch = cpu->arch,
        .cie = {.program.size = builder->program.size,
                .code_align = cpu->code_align,
                .data_align = cpu->data_align,
                .return_column = cpu->return_column,
                .address_size = cpu->word_size},
    };
}

void ju_builder_reset(ju_builder *builder) {
    if (!builder)
        return;
    ju_enter_function(builder);
    ju_cie *cie = &builder->frame.cie;
    /* A function with its own personality may have brought its own CIE: see ju_builder_load_fde. */
    if (!cie->address_size || builder->function.has_own_personality)
        start_default_cie(builder);
    cie->personality.value = 0;
    cie->signal_frame = cie->key_b = false;
    if (builder->function.has_lists)
        for (size_t list = 0; list < JU_LIST_COUNT; list++)
            ju_writer_clear(&builder->lists[list]);
    if (builder->function.has_source)
        ju_clear_described_source(&builder->source);
    builder->function = (struct ju_function_traits){0};
    builder->program.size = cie->program.size;
    builder->program.failed = builder->fragments.failed = false;
    ju_writer_clear(&builder->depths);
    ju_writer_clear(&builder->realignments);
    ju_writer_clear(&builder->rows);
    ju_writer_clear(&builder->row_rules);
    builder->fragments.size = sizeof(ju_fragment);
    *ju_fragment_at(builder, 0) = (ju_fragment){.program.offset = cie->program.size};
}

bool ju_builder_refuse(ju_builder *builder, ju_status status) {
    if (builder->function.status == JU_OK) {
        builder->function.status = status;
        (void)snprintf(builder->message, sizeof builder->message, "%s", ju_error_message());
    }
    return false;
}

ju_status ju_builder_status(const ju_builder *builder) {
    if (!builder)
        return ju_fail(JU_ERR_MEMORY, "the builder is NULL: ju_builder_new failed");
    if (builder->function.status)
        return ju_fail(builder->function.status, "%s", builder->message);
    if (builder->program.failed | builder->fragments.failed | builder->depths.failed)
        return ju_fail_memory();
    return JU_OK;
}

ju_fde *ju_builder_frame(ju_builder *builder, const ju_fragment *fragment) {
    ju_fde *frame = &builder->frame;
    frame->section.bytes = builder->program.bytes;
    frame->section.size = builder->program.size;
    frame->program = fragment->program;
    frame->start = fragment->code;
    frame->size = fragment->size;
    return frame;
}

const void *ju_first_ending_after(const void *items, size_t count, size_t item_size,
                                  size_t offset) {
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        uint32_t end;
        memcpy(&end, (const uint8_t *)items + middle * item_size, sizeof end);
        if (end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (const uint8_t *)items + low * item_size;
}

bool ju_close_fragment(ju_builder *builder) {
    ju_fragment *fragment = ju_last_fragment(builder);
    fragment->program.size = builder->program.size - fragment->program.offset;
    fragment->last_rule = builder->function.location;
    return builder->program.size <= JU_MAX_PROGRAM_SIZE ||
           JU_REFUSE(builder, JU_ERR_LIMIT, "the rules are larger than JU_MAX_PROGRAM_SIZE");
}

static bool accept_any_row(void *context, const ju_row *row) {
    (void)context;
    (void)row;
    return true;
}

void ju_builder_load_fde(ju_builder *builder, const ju_fde *fde) {
    if (!ju_builder_ok(builder))
        return;
    if (ju_cpu_of(fde->section.arch) != builder->cpu ||
        fde->cie.address_size != builder->cpu->word_size) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "the FDE is not for %s", builder->cpu->name);
        return;
    }
    builder->function.has_own_personality = true;
    builder->frame = *fde;
    builder->program.size = 0;
    ju_decode_error error;
    if (ju_each_row(fde, accept_any_row, NULL, &error) ||
        ju_detach_programs(&builder->program, &builder->frame, &error))
        JU_REFUSE(builder, error.status, "%s at byte %zu", error.reason, error.offset);
    builder->fragments.size = sizeof(ju_fragment);
    ju_fragment_at(builder, 0)->program.offset = builder->frame.program.offset;
    builder->function.location = 0;
}
