/* From a frame's pc to its rule, personality and LSDA, when the cache does not have them. */
#include "unwind/walk.h"

static bool is_plt_stub(const ju_walk *walk, uint64_t start) {
    const ju_cpu *cpu = walk->cpu;
    uint32_t words[1 + JU_LONGEST_PLT_STUB]; /* from the instruction before the stub */
    bool matches =
        !ju_walk_peek(walk, start - sizeof *words, words, (1 + cpu->plt.length) * sizeof *words) &&
        (!cpu->plt.lazy_push || words[0] != cpu->plt.lazy_push);
    for (size_t i = 0; matches && i < cpu->plt.length; i++)
        matches = (words[1 + i] & cpu->plt.masks[i]) == cpu->plt.opcodes[i];
    return matches;
}

/* Some linkers give PLT stubs no rules. In one, the rules are those of a function's entry. */
static bool find_plt_row(const ju_walk *walk, ju_code *code, ju_row *row) {
    for (size_t i = 0; !walk->pc_is_return && i < walk->cpu->plt.length; i++) {
        if (is_plt_stub(walk, walk->registers.pc - i * sizeof(uint32_t))) {
            code->fde = (ju_fde){.cie.return_column = walk->cpu->return_column};
            *row = (ju_row){.cfa_kind = JU_RULE_REGISTER, .cfa_register = walk->cpu->sp};
            return true;
        }
    }
    return false;
}

ju_status ju_find_row(const ju_walk *walk, ju_code *code, ju_row *row) {
    uint64_t address = ju_walk_instruction(walk);
    ju_status status;
    do {
        status = ju_find_code(walk->space, address, code);
        if (status == JU_ERR_NO_UNWIND_INFO && !code->function.id && find_plt_row(walk, code, row))
            return JU_OK;
        if (status == JU_OK)
            status = code->has_no_rules ? JU_ERR_NO_UNWIND_INFO
                                        : ju_row_at(&code->fde, address, row, NULL);
    } while (!ju_code_is_live(code));
    return status;
}

static bool has_code(const ju_walk *walk, uint64_t address, const void *code, size_t size) {
    uint8_t found[sizeof walk->cpu->system_stubs->code];
    return ju_walk_peek(walk, address, found, size) == JU_OK && !memcmp(found, code, size);
}

static const ju_system_stub *find_system_stub(const ju_walk *walk) {
    for (const ju_system_stub *stub = walk->cpu->system_stubs; stub->size; stub++)
        if (has_code(walk, walk->registers.pc - stub->pc, stub->code, stub->size))
            return stub;
    return NULL;
}

static void take_rule_of_stub(ju_walk *walk, const ju_system_stub *stub) {
    ju_step_rule *rule = &walk->code.rule;
    if (stub->kind == JU_STUB_SIGRETURN) {
        rule->flags |= JU_STEP_SIGRETURN | JU_STEP_SIGNAL;
        rule->cfa_offset = stub->context;
    } else if (stub->kind == JU_STUB_EXIT) {
        rule->flags |= JU_STEP_OUTERMOST;
    } else {
        rule->cfa_offset = walk->cpu->word_size;
        rule->return_offset = rule->fp_offset = -rule->cfa_offset;
        walk->full.lowest_save = walk->full.highest_save = rule->return_offset;
    }
}

static unsigned flags_of_code(const ju_walk *walk, const ju_code *code) {
    const uint32_t *reload = &walk->cpu->reload.instruction;
    unsigned flags = code->function.id ? code->function.kind : JU_FRAME_NATIVE;
    if (code->fde.cie.personality.value)
        flags |= JU_STEP_UNEXAMINED;
    if (code->detail && code->head.lists[JU_LIST_VALUES].count)
        flags |= JU_STEP_VALUES;
    if (*reload && has_code(walk, walk->registers.pc, reload, sizeof *reload))
        flags |= JU_STEP_RELOADS;
    return flags;
}

/* makecontext makes a fibre return to the first byte of a function, which no call comes before. */
static bool is_at_fibre_exit(const ju_walk *walk, ju_code *code) {
    return walk->pc_is_return && ju_find_code(walk->space, walk->registers.pc, code) == JU_OK &&
           !code->function.id;
}

static ju_handler_data handler_data_of(const ju_fde *fde) {
    return (ju_handler_data){fde->start, fde->cie.personality, fde->lsda};
}

static void cache_rule(const ju_walk *walk, uint32_t epoch, const ju_handler_data *handlers) {
    if (walk->space->cache && walk->code.record)
        ju_cache_put(walk->space->cache, ju_walk_instruction(walk) + 1, epoch, &walk->code,
                     &walk->full, handlers);
}

static uint32_t epoch_of_space(const ju_space *space) {
    return space->cache ? ju_cache_epoch(space->cache) : 0;
}

ju_status ju_locate_rule(ju_walk *walk) {
    uint32_t epoch = epoch_of_space(walk->space); /* cache.h C4 */
    ju_code code;
    ju_row row;
    ju_status status = ju_find_row(walk, &code, &row);
    ju_handler_data handlers = status ? (ju_handler_data){0} : handler_data_of(&code.fde);
    bool lost = status == JU_ERR_NO_UNWIND_INFO || status == JU_ERR_UNKNOWN_MODULE;
    ju_step_rule *rule = &walk->code.rule;
    *rule = (ju_step_rule){.cfa_register = walk->cpu->sp,
                           .flags = JU_FRAME_NATIVE | JU_STEP_NEEDS_WALK};
    const ju_system_stub *stub;
    if (!code.function.id && (lost || (!status && code.fde.cie.signal_frame)) &&
        (stub = find_system_stub(walk))) {
        take_rule_of_stub(walk, stub);
        status = JU_OK;
    } else if (status == JU_OK) {
        rule->flags = (uint16_t)flags_of_code(walk, &code);
        ju_reduce_row(walk->cpu, &code.fde, &row, rule, &walk->full);
    } else if (code.has_no_rules) {
        rule->flags = (uint16_t)(code.function.kind | JU_STEP_NEEDS_WALK);
    } else if (lost && is_at_fibre_exit(walk, &code)) {
        rule->flags |= JU_STEP_OUTERMOST;
        status = JU_OK;
    }
    walk->code.record = code.record;
    walk->code.identity = code.identity;
    if (status == JU_OK)
        cache_rule(walk, epoch, &handlers);
    return status;
}

JU_UNCHECKED_READS ju_status ju_find_handler_data(ju_walk *walk, ju_handler_data *handlers) {
    const ju_rule_cache *cache = walk->space->cache;
    uint64_t key = ju_walk_instruction(walk) + 1;
    ju_cached_rule cached;
    if (JU_LIKELY(cache) &&
        JU_LIKELY(ju_cache_read(cache, ju_cache_candidate(cache, key), key, ju_cache_epoch(cache),
                                &walk->loaded_modules, &cached, NULL, handlers)))
        return JU_OK;
    ju_code code;
    ju_status status = ju_find_code(walk->space, key - 1, &code);
    *handlers = status ? (ju_handler_data){0} : handler_data_of(&code.fde);
    return status;
}

/* The frame is on a stack, so its code cannot have changed since its rule was found. */
void ju_annotate_rule(ju_walk *walk, const ju_handler_data *handlers, unsigned marks) {
    unsigned own_flags = walk->code.rule.flags & (JU_STEP_FIRST_MARK - 1) & ~JU_STEP_UNEXAMINED;
    walk->code.rule.flags = (uint16_t)(own_flags | marks);
    cache_rule(walk, epoch_of_space(walk->space), handlers);
}
