/* From a pc to its rule, when the cache does not have it. */
#include "elf/module.h"
#include "jitinfo/frame_clauses.h"
#include "jitinfo/lookup.h"
#include "unwind/walk.h"

static ju_status find_jit_code(uintptr_t address, ju_code *code) {
    const ju_record *record = code->function.internal;
    code->witness = &record->id;
    code->stamp = code->function.id;
    code->detail = JU_ACQUIRE(record->detail);
    code->flags = JU_LOAD(record->flags) & JU_RECORD_DISPATCHED ? JU_STEP_DISPATCHED : 0;
    code->has_no_rules = JU_LOAD(record->flags) & JU_RECORD_NO_RULES;
    ju_status status = ju_decode_record(record, code->stamp, &code->fde);
    bool gone = status == JU_ERR_STALE || (!status && address - code->fde.start >= code->fde.size);
    return gone ? JU_ERR_NO_UNWIND_INFO : status;
}

static ju_status find_native_code(uintptr_t address, ju_code *code) {
    ju_module module;
    ju_status status = ju_find_module(address, &module);
    if (status)
        return status == JU_NOT_FOUND ? JU_ERR_NO_UNWIND_INFO : status;
    code->stamp = module.is_permanent ? 0 : ju_module_identity(&module);
    code->witness = module.is_permanent || code->stamp ? &ju_unchanging : NULL;
    code->flags = module.is_permanent ? 0 : JU_STEP_UNLOADABLE;
    return ju_find_module_fde(&module, address, &code->fde);
}

ju_status ju_find_code(const ju_walk *walk, uint64_t address, ju_code *code) {
    if (!walk->space && ju_find_function((uintptr_t)address, &code->function))
        return find_jit_code((uintptr_t)address, code);
    code->function = (ju_function){0};
    code->detail = NULL;
    code->witness = NULL;
    code->stamp = 0;
    code->flags = 0;
    code->has_no_rules = false;
    if (walk->space)
        return walk->space->find_code(walk->space, address, code);
    return find_native_code((uintptr_t)address, code);
}

static bool is_plt_stub(const ju_walk *walk, uint64_t start) {
    const ju_cpu *cpu = walk->cpu;
    uint32_t words[1 + JU_LONGEST_PLT_STUB]; /* from the one before it */
    bool matches =
        !ju_walk_peek(walk, start - sizeof *words, words, (1 + cpu->plt.length) * sizeof *words) &&
        (!cpu->plt.lazy_push || words[0] != cpu->plt.lazy_push);
    for (size_t i = 0; matches && i < cpu->plt.length; i++)
        matches = (words[1 + i] & cpu->plt.masks[i]) == cpu->plt.opcodes[i];
    return matches;
}

/* In a stub the rules are those of a function's entry. */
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
    ju_status status = ju_find_code(walk, address, code);
    if (status)
        return status == JU_ERR_NO_UNWIND_INFO && !code->function.id &&
                       find_plt_row(walk, code, row)
                   ? JU_OK
                   : status;
    status = code->has_no_rules ? JU_ERR_NO_UNWIND_INFO : ju_row_at(&code->fde, address, row, NULL);
    /* A wild pc can be in a function that another thread is removing. */
    if (!walk->space && code->function.id &&
        !ju_record_still_is(code->function.internal, code->function.id))
        return JU_ERR_NO_UNWIND_INFO;
    return status;
}

static bool has_code(const ju_walk *walk, uint64_t address, const void *code, size_t size) {
    uint8_t found[sizeof walk->cpu->landmarks->code];
    return ju_walk_peek(walk, address, found, size) == JU_OK && !memcmp(found, code, size);
}

static const ju_landmark *find_landmark(const ju_walk *walk) {
    for (const ju_landmark *mark = walk->cpu->landmarks; mark->size; mark++)
        if (has_code(walk, walk->registers.pc - mark->pc, mark->code, mark->size))
            return mark;
    return NULL;
}

static void apply_landmark(ju_walk *walk, const ju_landmark *mark) {
    ju_step_rule *rule = &walk->code.rule;
    if (mark->kind == JU_AT_SIGRETURN) {
        rule->flags |= JU_STEP_SIGRETURN | JU_STEP_SIGNAL;
        rule->cfa_offset = mark->context;
    } else if (mark->kind == JU_AT_EXIT) {
        rule->flags |= JU_STEP_OUTERMOST;
    } else {
        rule->cfa_offset = walk->cpu->word_size;
        rule->return_offset = rule->fp_offset = -rule->cfa_offset;
        walk->full.lowest_save = walk->full.highest_save = rule->return_offset;
    }
}

static bool is_at_reload(const ju_walk *walk) {
    const uint32_t *instruction = &walk->cpu->reload.instruction;
    return *instruction && has_code(walk, walk->registers.pc, instruction, sizeof *instruction);
}

/* makecontext makes a fibre return to the first byte of a function, which no call comes before. */
static bool is_at_fibre_exit(const ju_walk *walk, ju_code *code) {
    return walk->pc_is_return && ju_find_code(walk, walk->registers.pc, code) == JU_OK &&
           !code->function.id;
}

static bool module_is_unchanged(ju_walk *walk, uint64_t address) {
    struct ju_checked_module *checked = &walk->module;
    if (!checked->size || address - checked->start >= checked->size) {
        ju_module module;
        if (ju_find_module((uintptr_t)address, &module))
            return false;
        *checked = (struct ju_checked_module){module.start, module.end - module.start,
                                              ju_module_identity(&module)};
    }
    return checked->identity == walk->code.stamp;
}

static JU_UNCHECKED_READS unsigned flags_of_code(const ju_code *code) {
    unsigned flags = code->flags | (code->function.id ? code->function.kind : JU_FRAME_NATIVE);
    if (code->fde.cie.personality.value && !(flags & JU_STEP_DISPATCHED))
        flags |= JU_STEP_PERSONALITY;
    return code->detail && code->detail->lists[JU_LIST_VALUES].count ? flags | JU_STEP_VALUES
                                                                     : flags;
}

/* If the function is being removed this finds nonsense, in a rule that its witness then disowns. */
static JU_UNCHECKED_READS void summarise_clauses(const ju_code *code, uint64_t address,
                                                 ju_step_rule *rule, ju_full_rule *full) {
    ju_detail head;
    const ju_detail *detail = ju_peek_detail(code->function.internal, code->function.id, &head);
    full->clause_group = 0;
    full->clause_mask = 0;
    if (!detail)
        return;
    ju_frame_clauses clauses;
    ju_open_clauses(&clauses, code->function.internal, detail, &head, address, 0);
    if (ju_may_be_in_pad(&head, clauses.search.offset))
        rule->flags |= JU_STEP_IN_PAD;
    bool one_group = true;
    for (const ju_clause *clause; (clause = ju_next_frame_clause(&clauses));) {
        rule->flags |= ju_is_cleanup(clause) ? JU_STEP_CLEANS_UP : JU_STEP_MAY_CATCH;
        one_group &= !full->clause_mask || full->clause_group == clauses.search.leaf;
        full->clause_group = clauses.search.leaf;
        full->clause_mask |= (uint64_t)1 << clause->id % JU_GROUP_SIZE;
    }
    if (!one_group)
        full->clause_mask = 0;
}

ju_status ju_locate_rule(ju_walk *walk, bool cached) {
    uint64_t address = ju_walk_instruction(walk);
    ju_step_rule *rule = &walk->code.rule;
    if (cached && (rule->flags & JU_STEP_UNLOADABLE) && module_is_unchanged(walk, address))
        return JU_OK;
    ju_rule_cache *cache = walk->space ? walk->space->cache : &ju_local_cache;
    uint32_t epoch = cache ? ju_cache_epoch(cache) : 0; /* cache.h C4 */
    ju_code code;
    ju_row row;
    ju_status status = ju_find_row(walk, &code, &row);
    bool lost = status == JU_ERR_NO_UNWIND_INFO || status == JU_ERR_UNKNOWN_MODULE;
    rule->cfa_offset = rule->return_offset = rule->fp_offset = 0;
    rule->cfa_register = walk->cpu->sp;
    rule->save_count = 0;
    rule->flags = JU_FRAME_NATIVE | JU_STEP_NEEDS_MORE | (code.flags & JU_STEP_UNLOADABLE);
    const ju_landmark *mark;
    if (!code.function.id && (lost || (!status && code.fde.cie.signal_frame)) &&
        (mark = find_landmark(walk))) {
        apply_landmark(walk, mark);
        status = JU_OK;
    } else if (status == JU_OK) {
        rule->flags = (uint16_t)(flags_of_code(&code) | (is_at_reload(walk) ? JU_STEP_RELOADS : 0));
        ju_compact_row(walk->cpu, &code.fde, &row, rule, &walk->full);
        if (!walk->space && (rule->flags & JU_STEP_DISPATCHED))
            summarise_clauses(&code, address, rule, &walk->full);
    } else if (code.has_no_rules) {
        rule->flags = (uint16_t)(code.function.kind | JU_STEP_NEEDS_MORE);
    } else if (lost && is_at_fibre_exit(walk, &code)) {
        rule->flags |= JU_STEP_OUTERMOST;
        status = JU_OK;
    }
    walk->code.witness = code.witness;
    walk->code.stamp = code.stamp;
    if (status == JU_OK && cache && code.witness)
        ju_cache_put(cache, address + 1, epoch, &walk->code, &walk->full);
    return status;
}
