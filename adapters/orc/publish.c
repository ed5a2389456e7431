#include "adapters/orc/publish.h"

#include "jitunwind/tools.h"

#include <stdlib.h>
#include <string.h>

typedef struct function_list {
    ju_orc_symbol *symbols;
    size_t count;
    bool *is_described; /* some FDE covers a part of it */
} function_list;

/* How many of the symbols start below `address`. */
static size_t symbols_below(const function_list *list, uint64_t address) {
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->symbols[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first symbol that ends above `address`. */
static size_t symbol_from(const function_list *list, uint64_t address) {
    size_t next = symbols_below(list, address + 1);
    const ju_orc_symbol *last = &list->symbols[next ? next - 1 : 0];
    return next && address - last->start < last->size ? next - 1 : next;
}

static const char *name_at(void *context, uint64_t start, void **user_data) {
    (void)user_data;
    const function_list *list = context;
    size_t i = symbol_from(list, start);
    return i < list->count && list->symbols[i].start <= start ? list->symbols[i].name : NULL;
}

static void import_section(ju_batch *batch, const ju_orc_section *section, function_list *list) {
    ju_section eh_frame = {
        .bytes = (void *)section->sh_addr, .size = section->sh_size, .address = section->sh_addr};
    ju_import_eh_frame(batch, &eh_frame, &(ju_import_options){.name = name_at, .context = list});

    ju_fde fde;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK;)
        for (size_t i = symbol_from(list, fde.start);
             fde.size && i < list->count && list->symbols[i].start < fde.start + fde.size; i++)
            list->is_described[i] = true;
}

/* The column differs between CPUs, and the emitter's CIE has it. */
static ju_reg return_column(ju_builder *builder) {
    ju_fde fde = {0};
    ju_encoder *encoder = ju_encoder_new();
    if (ju_encode(encoder, builder, 16, 16) == JU_OK) {
        ju_section section = ju_encoder_section(encoder);
        ju_next_fde(&section, &(size_t){0}, &fde, NULL);
    }
    ju_encoder_free(encoder);
    return fde.cie.return_column;
}

/* A function without an FDE gets its name, and a rule that ends a walk instead of misleading it. */
static bool add_undescribed(ju_batch *batch, const function_list *list) {
    ju_builder *builder = NULL;
    ju_reg column = 0;
    uintptr_t covered = 0;
    for (size_t i = 0; i < list->count; i++) {
        const ju_orc_symbol *symbol = &list->symbols[i];
        if (list->is_described[i] || symbol->start < covered)
            continue;
        if (!builder) {
            builder = ju_builder_new(JU_ARCH_HOST);
            column = return_column(builder);
        }
        if (!column)
            break;
        ju_cfi_rule(builder, 0, column, JU_RULE_UNDEFINED, 0);
        ju_batch_add(batch, builder, symbol->name, (void *)symbol->start, symbol->size);
        covered = symbol->start + symbol->size;
    }
    ju_builder_free(builder);
    return !builder || column;
}

static void add_sections(ju_batch *batch, const ju_orc_object *object, function_list *list) {
    bool has_debug_info = false;
    for (size_t i = 0; i < object->section_count; i++) {
        const ju_orc_section *section = &object->sections[i];
        const char *name = ju_orc_section_name(object, section);
        has_debug_info |= strcmp(name, ".debug_info") == 0;
        if (section->sh_addr && strcmp(name, ".eh_frame") == 0)
            import_section(batch, section, list);
    }
    /* Other objects are left to the core, whose shared images cost a debugger far less. */
    if (has_debug_info && list->count)
        ju_batch_set_debug_object(batch, object->bytes, object->size);
}

const char *ju_orc_publish(const ju_orc_object *object, ju_handle *handle) {
    const char *problem = "out of memory";
    function_list list = {0};
    list.symbols = ju_orc_list_functions(object, &list.count);
    list.is_described = calloc(list.count + 1, sizeof(bool));
    ju_batch *batch = ju_batch_new(0);
    if (list.symbols && list.is_described) {
        add_sections(batch, object, &list);
        if (add_undescribed(batch, &list))
            problem = ju_register_batch(batch, handle) ? ju_error_message() : NULL;
    }
    ju_batch_free(batch);
    free(list.is_described);
    free(list.symbols);
    return problem;
}
