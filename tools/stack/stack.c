/* The order of the sources of names: this library's table, a module's symbols, and then what other
 * JITs publish. A registered function without a name takes one from the last too. */
#include "tools/stack/stack.h"

#include "jitinfo/view.h"
#include "jitunwind/source.h"
#include "tools/stack/demangle.h"

static ju_status find_rules(void *context, uint64_t address, ju_fde *fde) {
    stack_walker *walker = context;
    if (walker->guesses.on_trial && address == walker->guesses.trial_address) {
        *fde = *walker->guesses.on_trial;
        return JU_OK;
    }
    return modules_find_rules(&walker->modules, address, fde) ||
                   other_jits_find_rules(&walker->jits, address, fde)
               ? JU_OK
               : JU_NOT_FOUND;
}

void walker_init(stack_walker *walker, stack_target *target) {
    *walker = (stack_walker){.target = target,
                             .modules.target = target,
                             .jits.modules = &walker->modules,
                             .guesses.remote = target->remote};
    ju_remote_set_rule_finder(target->remote, find_rules, walker);
}

void walker_free(stack_walker *walker) {
    ju_remote_set_rule_finder(walker->target->remote, NULL, NULL);
    inferred_rules_free(&walker->guesses.inferred);
    other_jits_free(&walker->jits);
    modules_free(&walker->modules);
    ju_map_free(&walker->native_places);
}

static const code_place *keep_place(stack_target *target, code_place *found) {
    byte_pool *strings = &target->strings;
    if (target->options->wants_demangling) {
        found->function.name = demangle(found->function.name, strings);
        ju_writer calls = {0};
        for (size_t i = 0; i < found->inlined_count; i++) {
            source_frame call = found->inlined[i];
            call.name = demangle(call.name, strings);
            ju_put_bytes(&calls, &call, sizeof call);
        }
        found->inlined = calls.size ? pool_keep(strings, calls.bytes, calls.size) : NULL;
        ju_writer_free(&calls);
    }
    return pool_keep(strings, found, sizeof *found);
}

static void add_registered_source(stack_target *target, const ju_remote_function *function,
                                  code_place *result) {
    static ju_remote_source_frame found[JU_MAX_INLINE_DEPTH + 1];
    static source_frame frames[JU_COUNT(found)];
    byte_pool *strings = &target->strings;
    size_t count;
    if (ju_remote_find_source_frames(target->remote, function, found, JU_COUNT(found), &count) ||
        !count || count > JU_COUNT(found))
        return;
    for (size_t i = 0; i < count; i++)
        frames[i] = (source_frame){
            i + 1 < count ? pool_keep_text(strings, found[i].name) : result->function.name,
            pool_keep_text(strings, found[i].file), found[i].line, found[i].column};
    result->function = frames[count - 1];
    result->inlined_count = count - 1;
    result->inlined = pool_keep(strings, frames, (count - 1) * sizeof *frames);
}

static void describe_registered(stack_walker *walker, uint64_t address,
                                const ju_remote_function *function, code_place *result) {
    stack_target *target = walker->target;
    static char name[JU_MAX_NAME_LENGTH + 1];
    ju_remote_copy_name(target->remote, function, name, sizeof name); /* It is empty on failure. */
    if (*name || !other_jits_describe(&walker->jits, address, result)) {
        /* ju_put_label_of escapes control characters, but JSON needs the name as it is. So the
         * label is made with "?" for the name, and the real name then replaces that character. */
        ju_writer label = {0};
        size_t stand_in = *name ? 1 : 0;
        ju_put_label_of(&label, stand_in ? "?" : "", function->start, function->fragment);
        ju_writer whole = {0};
        put_format(&whole, "%s%.*s", name, (int)(label.size - stand_in),
                   JU_ITEMS(label, char) + stand_in);
        *result =
            (code_place){.start = function->start,
                         .function.name = pool_keep(&target->strings, whole.bytes, whole.size),
                         .named_by = NAMED_BY_TABLE};
        ju_writer_free(&label);
        ju_writer_free(&whole);
        if (target->options->wants_source)
            add_registered_source(target, function, result);
    }
    result->kind = function->kind;
}

/* NULL for native code. */
static const code_place *generated_place(stack_walker *walker, const ju_frame *frame) {
    ju_remote *remote = walker->target->remote;
    uint64_t address = frame->pc - frame->pc_is_return;
    code_place found = {0};
    ju_remote_function function;
    if (frame->function && !ju_remote_lookup(remote, address, &function))
        describe_registered(walker, address, &function, &found);
    else if (modules_open(&walker->modules, modules_original_address(&walker->modules, address)))
        return NULL;
    else
        other_jits_describe(&walker->jits, address, &found);
    return keep_place(walker->target, &found);
}

/* Sets `*is_guessed` for a guess that the cursor does not know of. Those would lose a runtime's
 * transition records, so they are made only in a process that has none. */
static ju_status step(stack_walker *walker, const ju_frame *frame, const code_place *place,
                      ju_cursor *cursor, bool *is_guessed) {
    const stack_target *target = walker->target;
    bool may_guess =
        target->options->wants_guesses && place && !frame->cfa && !target->remote->running.size;
    if ((*is_guessed = may_guess && guess_by_inference(&walker->guesses, place, cursor)))
        return JU_OK;
    ju_cursor_allow_guesses(cursor, target->options->wants_guesses);
    ju_status status = ju_step(cursor);
    *is_guessed = may_guess && status == JU_ERR_NO_UNWIND_INFO &&
                  guess_by_whole_chain(&walker->guesses, cursor);
    return *is_guessed ? JU_OK : status;
}

void stack_walk(stack_walker *walker, ju_cursor *cursor, thread_stack *result) {
    const command_options *chosen = walker->target->options;
    ju_writer_clear(&result->frames);
    walker->guesses.chain_end = 0;
    bool is_guessed = false;
    ju_status status = JU_OK;
    for (unsigned long count = 0; status == JU_OK;) {
        ju_frame frame;
        ju_get_frame(cursor, &frame);
        /* The kernel clears the registers of its workers, such as io_uring's. A thread that has
         * jumped to 0 still has a stack pointer. */
        if ((result->is_kernel_worker = !count && !frame.pc && !frame.sp)) {
            status = JU_END;
            break;
        }
        bool is_marker = frame.kind == JU_FRAME_TRANSITION;
        if (!is_marker && chosen->most_frames && count == chosen->most_frames)
            break;
        count += !is_marker;
        stack_frame kept = {.pc = frame.pc,
                            .sp = frame.sp,
                            .kind = frame.kind,
                            .pc_is_return = frame.pc_is_return,
                            .is_guessed = frame.is_guessed || is_guessed,
                            .transition_kind = frame.transition_kind,
                            .transition_tag = frame.transition_tag,
                            .place = is_marker ? NULL : generated_place(walker, &frame)};
        ju_put_bytes(&result->frames, &kept, sizeof kept);
        status = step(walker, &frame, kept.place, cursor, &is_guessed);
    }
    result->why_incomplete = status == JU_END ? NULL
                             : status         ? ju_status_text(status)
                                              : "there are more frames; see -n";
}

static const code_place *native_place(stack_walker *walker, uint64_t address) {
    const ju_remote_module *module = ju_remote_module_at(walker->target->remote, address);
    /* A sampled process may load another module at the same address. */
    struct cached_place {
        uint64_t address, module_address, fingerprint;
    } wanted = {address, module ? module->start : 0, module ? module->fingerprint : 0};
    uintptr_t key = (uintptr_t)pool_keep(&walker->target->strings, &wanted, sizeof wanted);
    const code_place *known = ju_pointer(ju_map_next(&walker->native_places, key, &(size_t){0}));
    if (known)
        return known;
    code_place found = {0};
    uint64_t original = modules_original_address(&walker->modules, address);
    modules_describe(&walker->modules, original, &found);
    found.start += address - original;
    found.module_address += address - original;
    /* Some runtimes list code that is inside their executable. */
    if (found.function.name || !other_jits_describe(&walker->jits, address, &found)) {
        known = keep_place(walker->target, &found);
        ju_map_add(&walker->native_places, key, (uintptr_t)known);
        return known;
    }
    return keep_place(walker->target, &found);
}

void stack_name(stack_walker *walker, thread_stack *result) {
    for (size_t i = 0; i < JU_ITEM_COUNT(result->frames, stack_frame); i++) {
        stack_frame *frame = &JU_ITEMS(result->frames, stack_frame)[i];
        if (!frame->place && frame->kind != JU_FRAME_TRANSITION)
            frame->place = native_place(walker, frame->pc - frame->pc_is_return);
    }
}

const char *transition_name(unsigned kind) {
    static const char *const kinds[] = {[JU_TRANSITION_NATIVE_CALL] = "native call",
                                        [JU_TRANSITION_DEBUGGER_INVOKE] = "debugger invoke",
                                        [JU_TRANSITION_INTERPRETER_ENTRY] = "interpreter entry",
                                        [JU_TRANSITION_INTERPRETER_EXIT] = "interpreter exit",
                                        [JU_TRANSITION_CLASS_INIT] = "class initialiser",
                                        [JU_TRANSITION_SECURITY] = "security check",
                                        [JU_TRANSITION_INTERNAL] = "internal call"};
    return kind < JU_COUNT(kinds) ? kinds[kind] : "unknown transition";
}
