/* Imports a compiler's unwind data. Each FDE is loaded into a builder, and the call sites of its
 * LSDA are added as clauses. From there on it is treated like a function that a JIT described
 * itself. */
#include "jitunwind/import.h"

#include "dwarf/borrowed.h"
#include "emit/builder.h"
#include "jitunwind/tools.h"
#include "os/probe.h"
#include "perfjit/perf.h"
#include "register/batch.h"

#include <inttypes.h>

/* Any number of FDEs can share one long LSDA, so an import's work is limited to keep it linear. A
 * step is the reading of one call site or action. */
enum {
    IMPORT_STEPS_PER_BYTE = 64, /* what each byte of an FDE adds to the limit */
    IMPORT_STEPS_PER_PROBE = 16 /* the cost of asking the system whether a page is readable */
};

enum { READABLE_CACHE_SIZE = 16 };

typedef struct importer {
    ju_batch *batch;
    ju_builder *builder;
    ju_import_options options;
    uint64_t steps_left;
    /* Pages that were found readable. Each is kept as its last byte's address, which is never 0. */
    uintptr_t readable[READABLE_CACHE_SIZE];
} importer;

static ju_status refuse_lsda(ju_decode_error *error, ju_status status, size_t offset,
                             const char *reason) {
    *error = (ju_decode_error){.status = status, .offset = offset, .reason = reason};
    return status;
}

static ju_status take_import_steps(importer *import, size_t steps, size_t offset,
                                   ju_decode_error *error) {
    if (steps > import->steps_left)
        return refuse_lsda(error, JU_ERR_LIMIT, offset, "the import passes JU_MAX_IMPORT_STEPS");
    import->steps_left -= steps;
    return JU_OK;
}

static bool import_can_read(importer *import, uintptr_t address) {
    uintptr_t *known = &import->readable[address / JU_PROBE_PAGE % READABLE_CACHE_SIZE];
    uintptr_t last_byte = address | (JU_PROBE_PAGE - 1);
    if (*known != last_byte && ju_page_readable(address))
        *known = last_byte;
    return *known == last_byte;
}

/* Returns false if the pointer is indirect and the word that it leads to cannot be read. */
static bool follow_pointer(importer *import, ju_encoded_pointer pointer, uint64_t *value) {
    uintptr_t word = (uintptr_t)pointer.value;
    if (pointer.indirect) {
        if (!import_can_read(import, word) || !import_can_read(import, word + sizeof word - 1))
            return false;
        memcpy(&word, ju_pointer(word), sizeof word);
    }
    *value = word;
    return true;
}

static ju_status import_action(importer *import, const ju_fde *fde, const ju_call_site *site,
                               const ju_action *action, ju_decode_error *error) {
    static const uint8_t kinds[] = {[JU_ACTION_CLEANUP] = JU_CLAUSE_FAULT,
                                    [JU_ACTION_CATCH] = JU_CLAUSE_CATCH,
                                    [JU_ACTION_SPECIFICATION] = JU_CLAUSE_SPECIFICATION,
                                    [JU_ACTION_MONO_CLAUSE] = JU_CLAUSE_CATCH};
    ju_clause clause = {.kind = kinds[action->kind],
                        .try_start = (uint32_t)site->start,
                        .try_end = (uint32_t)site->end,
                        .handler = (uint32_t)(site->pad - fde->start),
                        .filter = (uint32_t)action->selector};
    if (!follow_pointer(import, action->type, &clause.type_bits))
        return refuse_lsda(error, JU_ERR_UNREADABLE, site->offset,
                           "the pointer to a type cannot be read");
    if (action->kind == JU_ACTION_MONO_CLAUSE && import->options.resolve_mono_clause)
        import->options.resolve_mono_clause(import->options.context, fde->start, &clause);
    ju_add_clause(import->builder, &clause);
    return take_import_steps(import, 1, site->offset, error);
}

static ju_status check_call_site(const ju_fde *fde, const ju_lsda *lsda, const ju_call_site *site,
                                 ju_decode_error *error) {
    if (site->end > fde->size || site->end > JU_MAX_OFFSET)
        return refuse_lsda(error, JU_ERR_MALFORMED, site->offset,
                           "a call site is outside its function");
    /* When a compiler splits a function, the landing pads of all its parts are in one of them. Such
     * a pad may be outside this FDE's range, and even before it. */
    uint64_t distance = site->pad - fde->start;
    bool reachable = lsda->pad_base == fde->start
                         ? distance < fde->size && distance <= JU_MAX_OFFSET
                         : (int64_t)distance == (int32_t)distance;
    if (site->pad && !reachable)
        return refuse_lsda(error, JU_ERR_MALFORMED, site->offset,
                           "a landing pad is outside its function");
    return JU_OK;
}

static ju_status import_call_sites(importer *import, const ju_fde *fde, ju_lsda *lsda,
                                   ju_decode_error *error) {
    ju_call_site site;
    ju_status status;
    for (size_t cursor = 0; !(status = ju_next_call_site(lsda, &cursor, &site, error));) {
        if (check_call_site(fde, lsda, &site, error) ||
            take_import_steps(import, 1, site.offset, error))
            return error->status;
        ju_action action;
        while (!(status = ju_next_borrowed_action(lsda, &site, &action, error)))
            if (import_action(import, fde, &site, &action, error))
                return error->status;
        if (status != JU_END)
            return status;
    }
    return status == JU_END ? JU_OK : status;
}

static ju_status import_lsda(importer *import, const ju_fde *fde, ju_decode_error *error) {
    uint64_t address = 0;
    if (!follow_pointer(import, fde->lsda, &address) ||
        !import_can_read(import, (uintptr_t)address))
        return refuse_lsda(error, JU_ERR_UNREADABLE, 0, "it cannot be read");
    ju_section section = ju_borrow(address);
    section.text_base = fde->section.text_base;
    section.data_base = fde->section.data_base;
    ju_lsda lsda;
    ju_status status =
        ju_decode_borrowed_lsda(section, fde->start, import->options.lsda_format, &lsda, error);
    if (status == JU_OK)
        status = import_call_sites(import, fde, &lsda, error);
    if (status == JU_OK && lsda.has_this)
        ju_add_value_location(import->builder, &(ju_value_location){.key = JU_VALUE_THIS,
                                                                    .end = JU_MAX_OFFSET,
                                                                    .reg = lsda.this_register,
                                                                    .offset = lsda.this_offset,
                                                                    .in_memory = true});
    size_t probes = lsda.section.size / JU_PROBE_PAGE;
    return take_import_steps(import, probes * IMPORT_STEPS_PER_PROBE, 0, error) ? JU_ERR_LIMIT
                                                                                : status;
}

/* Under JU_LSDA_DETECT, an LSDA that does not decode leaves the function without clauses. */
static ju_status describe_imported(importer *import, const ju_fde *fde) {
    ju_builder *builder = import->builder;
    ju_lsda_format format = import->options.lsda_format;
    ju_decode_error error;
    ju_builder_load_fde(builder, fde);
    if (ju_builder_ok(builder) && fde->lsda.value && format != JU_LSDA_OPAQUE &&
        import_lsda(import, fde, &error)) {
        if (format != JU_LSDA_DETECT || error.status == JU_ERR_LIMIT)
            return ju_fail(error.status, "its LSDA at %#" PRIx64 ": %s at byte %zu",
                           fde->lsda.value, error.reason, error.offset);
        ju_builder_reset(builder);
        ju_builder_load_fde(builder, fde);
    }
    return ju_builder_status(builder);
}

static ju_status import_function(importer *import, const ju_fde *fde) {
    /* A linker zeroes the address of a function that it drops. */
    if (!fde->size || !fde->start)
        return JU_OK;
    import->steps_left += (uint64_t)fde->record.size * IMPORT_STEPS_PER_BYTE;
    ju_status status = describe_imported(import, fde);
    if (status)
        return ju_fail(status, "the FDE at byte %zu: %s", fde->record.offset, ju_error_message());
    void *user_data = NULL;
    const ju_import_options *options = &import->options;
    const char *name =
        options->name ? options->name(options->context, fde->start, &user_data) : NULL;
    ju_set_user_data(import->builder, user_data);
    if (options->describe)
        options->describe(options->context, import->builder, fde->start, fde->size);
    ju_batch_add(import->batch, import->builder, name, ju_pointer(fde->start), (size_t)fde->size);
    return ju_batch_status(import->batch);
}

static ju_status begin_import(importer *import, ju_batch *batch, const ju_import_options *options) {
    *import = (importer){.batch = batch, .steps_left = JU_MAX_IMPORT_STEPS};
    if (options)
        import->options = *options;
    if (ju_batch_status(batch))
        return ju_batch_status(batch);
    if ((unsigned)import->options.lsda_format > JU_LSDA_OPAQUE)
        return ju_fail(JU_ERR_ARGUMENT, "unknown LSDA format %d", (int)import->options.lsda_format);
    import->builder = ju_builder_new(JU_ARCH_HOST);
    return import->builder ? JU_OK : JU_ERR_MEMORY;
}

static ju_status end_import(importer *import, ju_status status) {
    ju_builder_free(import->builder);
    if (status)
        ju_batch_fail(import->batch, status);
    return status;
}

ju_status ju_import_fde(ju_batch *batch, const ju_fde *fde, const ju_import_options *options) {
    importer import;
    ju_status status = begin_import(&import, batch, options);
    return end_import(&import, status ? status : import_function(&import, fde));
}

ju_status ju_import_eh_frame(ju_batch *batch, const ju_section *eh_frame,
                             const ju_import_options *options) {
    importer import;
    ju_status status = begin_import(&import, batch, options);
    for (size_t offset = 0; status == JU_OK;) {
        ju_fde fde;
        ju_decode_error error;
        status = ju_next_fde(eh_frame, &offset, &fde, &error);
        if (status == JU_OK)
            status = import_function(&import, &fde);
        else if (status != JU_END)
            ju_fail(status, "%s at byte %zu of .eh_frame", error.reason, error.offset);
    }
    return end_import(&import, status == JU_END ? JU_OK : status);
}

ju_status ju_register_eh_frame(const ju_section *eh_frame, const ju_import_options *options,
                               ju_handle *handle) {
    ju_batch *batch = ju_batch_new(0);
    ju_import_eh_frame(batch, eh_frame, options);
    ju_status status = ju_register_batch(batch, handle);
    ju_batch_free(batch);
    return status;
}

size_t ju_import_perf_padding(size_t eh_frame_size) {
    return ju_enabled_tools() & JU_TOOL_JITDUMP ? ju_jitdump_section_padding(eh_frame_size) : 0;
}
