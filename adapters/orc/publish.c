/* Matches a linked object's symbols with its FDEs, and registers the result as one batch. Each FDE
 * becomes a function, and so does each symbol that no FDE overlaps. */
#include "adapters/orc/publish.h"

#include "adapters/orc/debug_info.h"
#include "jitunwind/tools.h"

#include <stdlib.h>

typedef struct function {
    uintptr_t start;
    size_t size;
    const ju_orc_symbol *symbol; /* NULL if it has no name */
    const ju_section *eh_frame;  /* NULL if it has no FDE */
    size_t fde_offset;
} function;

typedef struct function_list {
    const ju_orc_code *code;
    bool *has_fde; /* for each symbol */
    function *functions;
    size_t count;
} function_list;

/* The index of the symbol that holds `address`, or else of the next one. */
static size_t symbol_from(const ju_orc_code *code, uint64_t address) {
    size_t next = 0;
    for (size_t high = code->symbol_count; next < high;) {
        size_t middle = next + (high - next) / 2;
        if (code->symbols[middle].start <= address)
            next = middle + 1;
        else
            high = middle;
    }
    if (!next)
        return 0;
    /* Assembly often gives a symbol no size. */
    const ju_orc_symbol *last = &code->symbols[next - 1];
    return address == last->start || address - last->start < last->size ? next - 1 : next;
}

static const char *list_fdes(function_list *list, const ju_section *eh_frame) {
    const ju_orc_code *code = list->code;
    ju_decode_error error;
    ju_fde fde;
    ju_status status;
    for (size_t offset = 0; (status = ju_next_fde(eh_frame, &offset, &fde, &error)) == JU_OK;) {
        if (!fde.size)
            continue;
        function *added = &list->functions[list->count++];
        *added = (function){fde.start, fde.size, NULL, eh_frame, fde.record.offset};
        for (size_t i = symbol_from(code, fde.start);
             i < code->symbol_count && code->symbols[i].start < fde.start + fde.size; i++) {
            list->has_fde[i] = true;
            if (code->symbols[i].start <= fde.start)
                added->symbol = &code->symbols[i];
        }
    }
    return status == JU_END ? NULL : error.reason;
}

static void list_symbols_without_fde(function_list *list) {
    uintptr_t covered = 0;
    for (size_t i = 0; i < list->code->symbol_count; i++) {
        const ju_orc_symbol *symbol = &list->code->symbols[i];
        if (!list->has_fde[i] && symbol->size && symbol->start >= covered) {
            list->functions[list->count++] =
                (function){.start = symbol->start, .size = symbol->size, .symbol = symbol};
            covered = symbol->start + symbol->size;
        }
    }
}

static const char *list_functions(function_list *list) {
    enum { SMALLEST_FDE = 10 };
    const ju_orc_code *code = list->code;
    size_t most = code->symbol_count;
    for (size_t i = 0; i < code->eh_frame_count; i++)
        most += code->eh_frames[i].size / SMALLEST_FDE;
    list->has_fde = calloc(code->symbol_count + 1, sizeof *list->has_fde);
    list->functions = calloc(most + 1, sizeof *list->functions);
    if (!list->has_fde || !list->functions)
        return "out of memory";

    for (size_t i = 0; i < code->eh_frame_count; i++) {
        const char *problem = list_fdes(list, &code->eh_frames[i]);
        if (problem)
            return problem;
    }
    list_symbols_without_fde(list);
    return NULL;
}

/* The context of the import's callbacks. */
typedef struct importing {
    const char *name;
    ju_orc_debug_info *debug_info;
} importing;

static const char *name_function(void *context, uint64_t start, void **user_data) {
    (void)start;
    (void)user_data;
    return ((const importing *)context)->name;
}

static void add_locations(void *context, ju_builder *builder, uint64_t start, uint64_t size) {
    ju_orc_add_locations(((importing *)context)->debug_info, builder, (uintptr_t)start,
                         (size_t)size);
}

static void add_with_fde(ju_batch *batch, const function *added, ju_orc_debug_info *debug_info) {
    ju_fde fde;
    ju_decode_fde(added->eh_frame, added->fde_offset, &fde, NULL); /* It has decoded before. */
    importing context = {added->symbol ? added->symbol->name : NULL, debug_info};
    ju_import_options options = {
        .name = name_function, .describe = add_locations, .context = &context};
    ju_import_fde(batch, &fde, &options);
}

/* An empty builder has the rules of a function's entry, which hold throughout a stub. */
static void add_without_fde(ju_batch *batch, const function *added, ju_orc_debug_info *debug_info) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    if (added->symbol->is_stub)
        ju_set_kind(builder, JU_FUNCTION_TRAMPOLINE, 0);
    else
        ju_set_no_rules(builder);
    ju_orc_add_locations(debug_info, builder, added->start, added->size);
    ju_batch_add(batch, builder, added->symbol->name, (void *)added->start, added->size);
    ju_builder_free(builder);
}

static const char *register_functions(const function_list *list, ju_handle *handle) {
    const ju_orc_object *object = list->code->object;
    ju_orc_debug_info *debug_info = ju_orc_read_debug_info(object);
    if (!debug_info)
        return "out of memory";
    ju_batch *batch =
        ju_batch_new(JU_BATCH_PADDED | (list->code->is_perf_padded ? JU_BATCH_PERF_PADDED : 0));
    for (const function *added = list->functions; added < list->functions + list->count; added++) {
        if (added->eh_frame)
            add_with_fde(batch, added, debug_info);
        else
            add_without_fde(batch, added, debug_info);
    }
    ju_orc_free_debug_info(debug_info);
    /* Only the object itself can show a debugger variables. Without debug info it is better left
     * out, since the core describes many batches in one image, which costs a debugger far less. */
    if (ju_orc_has_debug_info(object))
        ju_batch_set_debug_object(batch, object->bytes, object->size);
    ju_status status = ju_register_batch(batch, handle);
    ju_batch_free(batch);
    return status ? ju_error_message() : NULL;
}

const char *ju_orc_publish(const ju_orc_code *code, ju_handle *handle) {
    function_list list = {.code = code};
    const char *problem = list_functions(&list);
    if (!problem && list.count)
        problem = register_functions(&list, handle);
    free(list.functions);
    free(list.has_fde);
    return problem;
}
