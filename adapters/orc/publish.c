#include "adapters/orc/publish.h"

#include "jitunwind/tools.h"

#include <stdlib.h>
#include <string.h>

/* What becomes one function: an FDE, or a symbol that no FDE touches. */
typedef struct piece {
    uintptr_t start;
    size_t size;
    const char *name;
    const ju_orc_section *eh_frame; /* NULL if it has no FDE */
    size_t fde_offset;
} piece;

typedef struct layout {
    ju_orc_symbol *symbols;
    size_t symbol_count;
    bool *has_fde; /* for each symbol */
    piece *pieces;
    size_t piece_count;
} layout;

static bool is_placed_eh_frame(const ju_orc_object *object, const ju_orc_section *section) {
    return section->sh_addr && strcmp(ju_orc_section_name(object, section), ".eh_frame") == 0;
}

static ju_section linked_bytes(const ju_orc_section *section) {
    return (ju_section){
        .bytes = (void *)section->sh_addr, .size = section->sh_size, .address = section->sh_addr};
}

/* The symbol that holds `address`, or else the next. */
static size_t symbol_from(const layout *code, uint64_t address) {
    size_t next = 0;
    for (size_t high = code->symbol_count; next < high;) {
        size_t middle = next + (high - next) / 2;
        if (code->symbols[middle].start <= address)
            next = middle + 1;
        else
            high = middle;
    }
    const ju_orc_symbol *last = &code->symbols[next ? next - 1 : 0];
    return next && address - last->start < last->size ? next - 1 : next;
}

static const char *list_fdes(layout *code, const ju_orc_section *eh_frame) {
    ju_section bytes = linked_bytes(eh_frame);
    ju_decode_error error;
    ju_fde fde;
    ju_status status;
    for (size_t offset = 0; (status = ju_next_fde(&bytes, &offset, &fde, &error)) == JU_OK;) {
        if (!fde.size)
            continue;
        piece *added = &code->pieces[code->piece_count++];
        *added = (piece){fde.start, fde.size, NULL, eh_frame, fde.record.offset};
        for (size_t i = symbol_from(code, fde.start);
             i < code->symbol_count && code->symbols[i].start < fde.start + fde.size; i++) {
            code->has_fde[i] = true;
            if (code->symbols[i].start <= fde.start)
                added->name = code->symbols[i].name;
        }
    }
    return status == JU_END ? NULL : error.reason;
}

static void list_bare_symbols(layout *code) {
    uintptr_t covered = 0;
    for (size_t i = 0; i < code->symbol_count; i++) {
        const ju_orc_symbol *symbol = &code->symbols[i];
        if (!code->has_fde[i] && symbol->start >= covered) {
            code->pieces[code->piece_count++] =
                (piece){.start = symbol->start, .size = symbol->size, .name = symbol->name};
            covered = symbol->start + symbol->size;
        }
    }
}

static const char *lay_out(layout *code, const ju_orc_object *object) {
    enum { SMALLEST_FDE = 10 };
    size_t most_fdes = 0;
    for (size_t i = 0; i < object->section_count; i++)
        if (is_placed_eh_frame(object, &object->sections[i]))
            most_fdes += object->sections[i].sh_size / SMALLEST_FDE;
    code->symbols = ju_orc_list_functions(object, &code->symbol_count);
    code->has_fde = calloc(code->symbol_count + 1, sizeof *code->has_fde);
    code->pieces = calloc(code->symbol_count + most_fdes + 1, sizeof *code->pieces);
    if (!code->symbols || !code->has_fde || !code->pieces)
        return "out of memory";

    for (size_t i = 0; i < object->section_count; i++) {
        const ju_orc_section *section = &object->sections[i];
        const char *problem = is_placed_eh_frame(object, section) ? list_fdes(code, section) : NULL;
        if (problem)
            return problem;
    }
    list_bare_symbols(code);

    return NULL;
}

static const char *given_name(void *context, uint64_t start, void **user_data) {
    (void)start;
    (void)user_data;
    return context;
}

void ju_orc_import_named(ju_batch *batch, const ju_fde *fde, const char *name) {
    ju_import_fde(batch, fde, &(ju_import_options){.name = given_name, .context = (void *)name});
}

static void add_described(ju_batch *batch, const piece *function) {
    ju_section bytes = linked_bytes(function->eh_frame);
    ju_fde fde;
    ju_decode_fde(&bytes, function->fde_offset, &fde, NULL); /* it has decoded once */

    ju_orc_import_named(batch, &fde, function->name);
}

/* It gets its name, and a rule that ends a walk instead of misleading it. The column of the return
 * address differs between CPUs, and the emitter's CIE has it. */
static bool add_bare(ju_batch *batch, const piece *function) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_encoder *encoder = ju_encoder_new();
    bool encoded = ju_encode(encoder, builder, function->start, function->size) == JU_OK;
    if (encoded) {
        ju_section section = ju_encoder_section(encoder);
        ju_fde fde;
        ju_next_fde(&section, &(size_t){0}, &fde, NULL);
        ju_cfi_rule(builder, 0, fde.cie.return_column, JU_RULE_UNDEFINED, 0);
        ju_batch_add(batch, builder, function->name, (void *)function->start, function->size);
    }
    ju_encoder_free(encoder);
    ju_builder_free(builder);
    return encoded;
}

static bool has_debug_info(const ju_orc_object *object) {
    for (size_t i = 0; i < object->section_count; i++)
        if (strcmp(ju_orc_section_name(object, &object->sections[i]), ".debug_info") == 0)
            return true;
    return false;
}

static bool register_pieces(const layout *code, const ju_orc_object *object, ju_handle *handle) {
    ju_batch *batch = ju_batch_new(JU_BATCH_PADDED);
    bool added = true;
    for (size_t i = 0; added && i < code->piece_count; i++) {
        if (code->pieces[i].eh_frame)
            add_described(batch, &code->pieces[i]);
        else
            added = add_bare(batch, &code->pieces[i]);
    }
    /* Other objects are left to the core, whose shared images cost a debugger far less. */
    if (has_debug_info(object))
        ju_batch_set_debug_object(batch, object->bytes, object->size);
    bool registered = added && ju_register_batch(batch, handle) == JU_OK;
    ju_batch_free(batch);
    return registered;
}

const char *ju_orc_publish(const ju_orc_object *object, ju_handle *handle) {
    layout code = {0};
    const char *problem = lay_out(&code, object);
    if (!problem && code.piece_count && !register_pieces(&code, object, handle))
        problem = ju_error_message();
    free(code.pieces);
    free(code.has_fde);
    free(code.symbols);
    return problem;
}
