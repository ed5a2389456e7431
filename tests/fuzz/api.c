/* Sequences of calls that describe, register, move, remove and look up functions, beside a model.
 */
#include "tests/fuzz/api_model.h"
#include "tests/fuzz/fuzz.h"

#include <jitunwind/jitunwind.h>

#include <string.h>
#include <sys/mman.h>

enum { SPACE = 1 << 29 };

typedef struct fde_bases {
    void *text, *data, *function;
} fde_bases;

const void *system_find_fde(uintptr_t pc, fde_bases *bases) __asm__("_Unwind_Find_FDE");

static const uint8_t *input;
static const uint8_t *input_end;
static uintptr_t space;
static size_t scale; /* of addresses and sizes, to reach each level of the table */

static ju_builder *builder;
static size_t location;
static model_function described;

static ju_batch *batch;
static bool batch_is_index_only;
static bool batch_has_failed;

static model_function functions[MOST_FUNCTIONS];
static size_t function_count;
static ju_handle stale_handle;

static unsigned take(void) {
    return input < input_end ? *input++ : 0;
}

/* Mostly small, sometimes at the edge of a type. */
static int64_t take_number(void) {
    static const int64_t edges[] = {INT64_MIN, INT32_MIN, -1,         1,
                                    3,         INT32_MAX, UINT32_MAX, INT64_MAX};
    unsigned byte = take();
    return byte < 248 ? 8 * ((int64_t)byte - 64) : edges[byte - 248];
}

/* In the middle half of the space, so that a batch stays inside wherever it moves. */
static uintptr_t take_address(void) {
    size_t high = take();
    return space + SPACE / 4 + (high << 8 | take()) * scale;
}

static size_t take_size(void) {
    return take() * scale;
}

static void add_rule(void) {
    unsigned step = take();
    size_t at = location += step == 255 ? (size_t)-4 : step % 4 * 4;
    ju_reg reg = take() % 132;
    int64_t number = take_number();
    static void (*const with_register[])(ju_builder *, size_t, ju_reg) = {ju_emit_push, ju_emit_pop,
                                                                          ju_emit_restore};
    static void (*const with_number[])(ju_builder *, size_t, int64_t) = {
        ju_emit_adjust_stack, ju_emit_leave_frame_pointer};
    static void (*const with_both[])(ju_builder *, size_t, ju_reg, int64_t) = {
        ju_emit_set_frame_pointer, ju_emit_save, ju_cfi_def_cfa};
    static void (*const with_neither[])(ju_builder *, size_t) = {ju_emit_remember_state,
                                                                 ju_emit_restore_state};
    unsigned choice = step / 4 % 14;
    if (choice < 3)
        with_register[choice](builder, at, reg);
    else if (choice < 5)
        with_number[choice - 3](builder, at, number);
    else if (choice < 8)
        with_both[choice - 5](builder, at, reg, number);
    else if (choice < 10)
        with_neither[choice - 8](builder, at);
    else if (choice == 10)
        ju_cfi_rule(builder, at, reg, (ju_rule_kind)(take() % 8), number);
    else if (choice == 11)
        ju_cfi_expression(builder, at, reg, (ju_rule_kind)(take() % 8), "\x30\x96", 2);
    else if (choice == 12)
        ju_cfi_def_cfa_expression(builder, at, "\x30\x96", reg % 3);
    else
        ju_cfi_args_size(builder, at, (size_t)number);
}

/* The steps that belong to realigned frames and to signed return addresses. */
static void add_special_rule(void) {
    unsigned step = take();
    size_t at = location += step % 4 * 4;
    ju_reg reg = take() % 34;
    int64_t number = take_number();
    unsigned choice = step / 4 % 8;
    if (choice == 0)
        ju_emit_realign_stack(builder, at);
    else if (choice == 1)
        ju_emit_copy_stack_pointer(builder, at, reg, number);
    else if (choice == 2)
        ju_emit_save_stack_pointer(builder, at, number);
    else if (choice == 3)
        ju_emit_reload_stack_pointer(builder, at, reg);
    else if (choice == 4)
        ju_emit_save_in_frame(builder, at, reg, number);
    else if (choice == 5)
        ju_emit_sign_return_address(builder, at, (ju_signing_key)(reg % 3));
    else if (choice == 6)
        ju_emit_authenticate_return_address(builder, at);
    else
        ju_emit_push(builder, at, ju_hardware_register(ju_builder_arch(builder), reg));
}

static void set_trait(void) {
    unsigned choice = take() % 3;
    if (choice == 0)
        ju_set_no_rules(builder);
    else if (choice == 1)
        ju_set_signal_frame(builder);
    else
        FUZZ_CHECK(ju_builder_fail(builder, JU_ERR_ARGUMENT, "refused") != JU_OK);
}

static const char *take_text(void) {
    static const char *const texts[] = {"", "a", "b", "two\nlines", "a rather longer text"};
    return texts[take() % (sizeof texts / sizeof *texts)];
}

/* Now and then its site is one that was not added. */
static ju_source_location take_place(void) {
    ju_source_location place = {.file = take_text()};
    place.line = (uint32_t)take_number();
    place.column = (uint32_t)take_number();
    unsigned site = take();
    place.site = site == 255 ? site : site % (ju_inline_site)(described.call_count + 1);
    return place;
}

static void add_inlined_call(void) {
    if (described.call_count == MOST_CALLS)
        return;
    model_call call = {.name = take_text()};
    call.place = take_place();
    described.calls[described.call_count++] = call;
    ju_inline_site site = ju_add_inlined_call(builder, call.name, NULL, &call.place);
    FUZZ_CHECK(site == (ju_builder_status(builder) ? 0 : described.call_count));
}

static void add_location(void) {
    if (described.location_count == MOST_LOCATIONS)
        return;
    model_location added = {.offset = take_size()};
    added.place = take_place();
    described.locations[described.location_count++] = added;
    if (*added.place.file && take() & 1) {
        ju_set_source_file(builder, added.place.file);
        added.place.file = NULL;
    }
    ju_add_location(builder, added.offset, &added.place);
}

static void keep_removed(void) {
    size_t count = take() % 8;
    FUZZ_CHECK(ju_keep_removed_functions(count, 16 * (size_t)take()) == JU_OK);
}

static void add_fragment(void) {
    if (described.fragment_count == MOST_FRAGMENTS)
        return;
    unsigned choice = take();
    model_fragment *fragment = &described.fragments[described.fragment_count++];
    *fragment = (model_fragment){.offset = location += take_size()};
    unsigned number = choice & 1 ? ju_begin_funclet(builder, location)
                                 : ju_begin_fragment(builder, location, take());
    if (choice & 2) {
        fragment->start = take_address();
        fragment->size = take_size();
        ju_place_fragment(builder, number, (void *)fragment->start, fragment->size);
    }
}

static model_range take_range(size_t clause) {
    size_t start = take();
    return (model_range){(ju_clause_id)clause, start, start + take()};
}

static void add_clause(void) {
    if (described.clause_count == MOST_CLAUSES)
        return;
    model_range range = take_range(described.clause_count);
    described.clauses[described.clause_count++] = range;
    ju_clause_id id = ju_add_catch(builder, range.start, range.end, 0, NULL);
    FUZZ_CHECK(id == range.clause || ju_builder_status(builder));
}

static void add_hole(void) {
    if (described.hole_count == MOST_HOLES)
        return;
    model_range range = take_range(take() % (described.clause_count + 1));
    described.holes[described.hole_count++] = range;
    ju_add_hole(builder, range.clause, range.start, range.end);
}

static void forget_description(void) {
    described.fragment_count = 1;
    described.clause_count = described.hole_count = location = 0;
    described.call_count = described.location_count = 0;
}

static model_function *finish_description(uintptr_t code, size_t size) {
    model_function *function = &functions[function_count++];
    *function = described;
    model_locate(function, code, size);
    forget_description();
    return function;
}

/* Whether a function under `handle` overlaps another of those, or a registered one. */
static bool collides(ju_handle handle) {
    for (const model_function *a = functions; a < functions + function_count; a++)
        for (const model_function *b = functions;
             a->handle == handle && b < functions + function_count; b++)
            if ((b->handle || !handle) && model_overlap(a, b))
                return true;
    return false;
}

static void drop_functions(ju_handle handle) {
    for (size_t i = function_count; i--;)
        if (functions[i].handle == handle)
            functions[i] = functions[--function_count];
}

static void register_at(uintptr_t code, size_t size) {
    const ju_handle undecided = UINT64_MAX;
    model_function *function = finish_description(code, size);
    function->handle = undecided;
    ju_status status = ju_register(builder, "f", (void *)code, size, &function->id);
    if (status != JU_ERR_ARGUMENT && status != JU_ERR_LIMIT)
        FUZZ_CHECK(status == (collides(undecided) ? JU_ERR_OVERLAP : JU_OK));
    if (status)
        drop_functions(undecided);
    else
        function->handle = function->id;
}

static void register_one(void) {
    uintptr_t code = take_address();
    register_at(code, take_size());
}

/* Close neighbours, which fill and split the table's nodes. */
static void register_run(void) {
    uintptr_t code = take_address();
    size_t size = 1 + take() % 16;
    for (unsigned left = take() % 64; left-- && function_count < MOST_FUNCTIONS; code += size)
        register_at(code, size);
}

static void add_to_batch(void) {
    uintptr_t code = take_address();
    size_t size = take_size();
    model_function *function = finish_description(code, size);
    function->index_only = batch_is_index_only;
    function->id = ju_batch_add(batch, builder, "f", (void *)code, size);
    batch_has_failed |= !function->id;
}

static void register_batch(void) {
    ju_handle handle = 0;
    ju_status status = ju_register_batch(batch, &handle);
    FUZZ_CHECK(batch_has_failed ? status != JU_OK
                                : status == (collides(0) ? JU_ERR_OVERLAP : JU_OK));
    for (size_t i = 0; i < function_count; i++)
        if (!functions[i].handle)
            functions[i].handle = handle;
    drop_functions(0);
    batch_has_failed = false;
}

static void replace_batch(void) {
    ju_batch_free(batch);
    drop_functions(0);
    batch_has_failed = false;
    batch_is_index_only = take() & 1;
    batch = ju_batch_new(batch_is_index_only ? JU_BATCH_INDEX_ONLY : 0);
}

static model_function *take_registered(void) {
    model_function *function = function_count ? &functions[take() % function_count] : NULL;
    return function && function->handle ? function : NULL;
}

static void shift_functions(ju_handle handle, uintptr_t distance) {
    for (model_function *function = functions; function < functions + function_count; function++)
        for (size_t i = 0; function->handle == handle && i < function->fragment_count; i++)
            function->fragments[i].start += distance;
}

static void move_one(void) {
    const model_function *function = take_registered();
    if (!function || function->id != function->handle)
        return;
    uintptr_t code = take_address();
    uintptr_t distance = code - function->fragments[0].start;
    shift_functions(function->handle, distance);
    bool overlaps = collides(function->handle);
    FUZZ_CHECK(ju_move(function->handle, (void *)code) == (overlaps ? JU_ERR_OVERLAP : JU_OK));
    if (overlaps)
        shift_functions(function->handle, -distance);
}

static void check_source_frames(const model_function *model, size_t offset,
                                const ju_source_frame *frames, size_t count) {
    ju_source_location place = model_place(model, offset);
    FUZZ_CHECK(count >= 1 && count <= MOST_CALLS + 1);
    for (size_t i = 0; i < count; i++) {
        model_call call = place.site ? model->calls[place.site - 1] : (model_call){.name = "f"};
        FUZZ_CHECK(frames[i].is_inlined == (i + 1 < count) && frames[i].is_inlined == !!place.site);
        FUZZ_CHECK(!strcmp(frames[i].name, call.name) && !strcmp(frames[i].file, place.file));
        FUZZ_CHECK(frames[i].line == place.line && frames[i].column == place.column);
        place = call.place;
    }
}

static void check_if_kept(const model_function *model, size_t offset) {
    ju_source_frame frames[MOST_CALLS + 1];
    char texts[512];
    size_t count;
    if (!ju_recall_source_frames(model->id, offset, frames, MOST_CALLS + 1, &count, texts,
                                 sizeof texts))
        check_source_frames(model, offset, frames, count);
}

static void remove_one(void) {
    const model_function *function = take_registered();
    FUZZ_CHECK(!stale_handle || ju_deregister(stale_handle) == JU_ERR_STALE);
    if (!function)
        return;
    FUZZ_CHECK(function->id == function->handle || ju_deregister(function->id) == JU_ERR_ARGUMENT);
    FUZZ_CHECK(ju_deregister(function->handle) == JU_OK);
    check_if_kept(function, function->location_count ? function->locations[0].offset : 0);
    drop_functions(stale_handle = function->handle);
}

static void check_clauses(const model_function *model, const ju_function *function) {
    ju_clause found[MOST_CLAUSES];
    size_t count = ju_find_clauses(function, found, MOST_CLAUSES);
    size_t expected = 0;
    for (ju_clause_id id = 0; id < model->clause_count; id++) {
        if (model_protects(model, id, function->offset)) {
            FUZZ_CHECK(expected < count && found[expected].id == id);
            expected++;
        }
    }
    FUZZ_CHECK(count == expected);
}

static void check_address(uintptr_t address) {
    ju_function found;
    ju_function next;
    bool is_found = ju_lookup((ju_pc){.address = address}, &found);
    bool is_expected = false;
    uintptr_t next_start = UINTPTR_MAX;
    for (const model_function *f = functions; f < functions + function_count; f++) {
        for (const model_fragment *part = f->fragments;
             f->handle && part < f->fragments + f->fragment_count; part++) {
            if (part->start >= address && part->start < next_start)
                next_start = part->start;
            if (address - part->start >= part->size)
                continue;
            FUZZ_CHECK(is_found && found.id == f->id && found.start == part->start &&
                       found.size == part->size);
            FUZZ_CHECK(found.offset == part->offset + (address - part->start));
            check_clauses(f, &found);
            ju_source_frame frames[MOST_CALLS + 1];
            check_source_frames(f, found.offset, frames,
                                ju_find_source_frames(&found, frames, MOST_CALLS + 1));
            fde_bases bases;
            FUZZ_CHECK(f->index_only || (system_find_fde(address, &bases) &&
                                         (uintptr_t)bases.function == part->start));
            is_expected = true;
        }
    }
    FUZZ_CHECK(is_found == is_expected);
    /* Not always, as listing scans the empty space too. */
    if (take() & 1)
        FUZZ_CHECK((ju_lookup_next(address, &next) ? next.start : UINTPTR_MAX) == next_start);
}

static void check_function(const model_function *function) {
    for (const model_fragment *part = function->fragments;
         part < function->fragments + function->fragment_count; part++) {
        check_address(part->start - 1);
        check_address(part->start);
        check_address(part->start + take() % part->size);
        check_address(part->start + part->size - 1);
        check_address(part->start + part->size);
    }
    char text[1024];
    ju_dump_function(function->id, text, sizeof text);
    FUZZ_CHECK(!strstr(text, "error"));
}

static void look_up(void) {
    const model_function *function = take_registered();
    if (function)
        check_function(function);
    else
        check_address(take_address());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const operations[])(void) = {
        add_rule,         add_fragment,  add_clause,       add_hole,     register_one, add_to_batch,
        register_batch,   replace_batch, move_one,         remove_one,   look_up,      register_run,
        add_special_rule, set_trait,     add_inlined_call, add_location, keep_removed};
    if (!space)
        space = (uintptr_t)mmap(NULL, SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    input = data;
    input_end = data + size;
    scale = (size_t)1 << take() % 12;
    builder = ju_builder_new(JU_ARCH_HOST);
    forget_description();
    replace_batch();
    while (input < input_end && function_count < MOST_FUNCTIONS)
        operations[take() % (sizeof operations / sizeof *operations)]();

    ju_builder_free(builder);
    ju_batch_free(batch);
    batch = NULL;
    drop_functions(0);
    while (function_count) {
        check_function(functions);
        FUZZ_CHECK(ju_deregister(functions->handle) == JU_OK);
        drop_functions(functions->handle);
    }
    check_address(space);
    stale_handle = 0;
    FUZZ_CHECK(ju_release_memory() == JU_OK);
    return 0;
}
