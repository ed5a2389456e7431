/* Two sets of rules can differ and both be right: a CFA can be given by sp or by the frame pointer,
 * and a register that has been saved is in two places until it is overwritten. So a difference is
 * settled from the instructions nearby, by the few plain arguments below. */
#include "tests/infer/oracle.h"

#include "infer/instruction.h"
#include "tests/dwarf/elf_file.h"

#include <jitunwind/lsda.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct rows {
    ju_row *items;
    size_t count, capacity;
} rows;

typedef struct library {
    const instruction_set *cpu;
    ju_section text, lsdas;
    ju_builder *builder;
    comparison how;
    tally *tally;
    rows ours, theirs;
} library;

static bool keep_row(void *context, const ju_row *row) {
    rows *all = context;
    if (all->count == all->capacity) {
        all->capacity = 2 * all->capacity + 16;
        ju_row *grown = realloc(all->items, all->capacity * sizeof *row);
        if (!grown)
            abort();
        all->items = grown;
    }
    all->items[all->count++] = *row;
    return true;
}

static void read_rows(const ju_fde *fde, rows *all) {
    all->count = 0;
    if (ju_each_row(fde, keep_row, all, NULL) || !all->count)
        abort();
}

static const ju_row *row_at(const rows *all, uint64_t pc) {
    size_t low = 0;
    for (size_t high = all->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(all->items[middle].start <= pc ? &low : &high) = middle;
    }
    return &all->items[low];
}

static const uint8_t *bytes_at(const library *in, uint64_t pc) {
    return (const uint8_t *)in->text.bytes + (pc - in->text.address);
}

static instruction instruction_at(const library *in, uint64_t pc) {
    instruction result;
    in->cpu->decode(bytes_at(in, pc), in->text.address + in->text.size - pc, &result);
    return result;
}

static bool is_in_place(const ju_row *row, ju_reg reg) {
    return row->kind[reg] == JU_RULE_UNSPECIFIED || row->kind[reg] == JU_RULE_SAME_VALUE;
}

static bool starts_as_an_entry(const library *in, const ju_fde *fde) {
    const instruction_set *cpu = in->cpu;
    if (fde->start - in->text.address >= in->text.size)
        return false;
    /* gcc starts the cold part of a function with a nop that has an entry's rules. */
    instruction first = instruction_at(in, fde->start);
    ju_row row;
    if (ju_row_at(fde, fde->start + (first.operation == OP_NOP ? first.length : 0), &row, NULL) ||
        row.cfa_kind != JU_RULE_REGISTER || row.cfa_register != cpu->sp ||
        row.cfa_offset != cpu->return_address_size)
        return false;
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        if (reg == cpu->return_column && cpu->return_address_size ? row.kind[reg] != JU_RULE_OFFSET
                                                                  : !is_in_place(&row, reg))
            return false;
    return true;
}

/* What one function's own instructions and the compiler's rules have shown so far, in the order of
 * addresses. */
typedef struct history {
    int64_t frame_pointer; /* the CFA minus the frame pointer where that was set, or 0 */
    bool has_branched;
    /* The compiler's CFA is known to be wrong: its register was written, and the rule has stayed.
     * LLVM does this in prologues and epilogues. */
    bool is_stale;
} history;

static void note_instruction(const library *in, history *seen, const instruction *code,
                             const ju_row *theirs, const ju_row *next) {
    bool ends_run = code->operation == OP_RETURN || code->operation == OP_JUMP ||
                    code->operation == OP_INDIRECT_JUMP;
    seen->is_stale = !ends_run && theirs->cfa_kind == JU_RULE_REGISTER &&
                     next->cfa_register == theirs->cfa_register &&
                     next->cfa_offset == theirs->cfa_offset &&
                     (seen->is_stale || code->writes >> theirs->cfa_register & 1);
    seen->has_branched |= ends_run || code->operation == OP_BRANCH;
    if (code->operation == OP_ADD && code->first == in->cpu->fp && code->base == in->cpu->sp &&
        theirs->cfa_kind == JU_RULE_REGISTER && theirs->cfa_register == in->cpu->sp)
        seen->frame_pointer = theirs->cfa_offset - code->value;
}

/* Where a register is by one row, if that is not in place, against all of the other's rows. */
static bool is_slot_in(const rows *all, const ju_row *row, ju_reg reg) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].kind[reg] == row->kind[reg] &&
            all->items[i].operand[reg] == row->operand[reg])
            return true;
    return false;
}

/* NULL if the rules agree, or else what differs. */
static const char *difference(const library *in, const history *seen, const ju_row *ours,
                              const ju_row *theirs, bool is_call) {
    const instruction_set *cpu = in->cpu;
    if (ours->cfa_kind == JU_RULE_REGISTER && theirs->cfa_kind == JU_RULE_REGISTER) {
        bool same =
            ours->cfa_register == theirs->cfa_register && ours->cfa_offset == theirs->cfa_offset;
        bool by_frame_pointer = ours->cfa_register == cpu->fp && theirs->cfa_register == cpu->sp &&
                                ours->cfa_offset == seen->frame_pointer;
        if (!same && !by_frame_pointer)
            return ours->cfa_register == theirs->cfa_register ? "cfa-offset" : "cfa-register";
    } else if (ours->cfa_kind != theirs->cfa_kind) {
        return "cfa-kind";
    }
    if (ours->return_address_signed != theirs->return_address_signed)
        return "signing";
    for (register_mask rest = cpu->preserved; rest;) {
        ju_reg reg = dwarf_number(take_register(&rest));
        bool ours_in_place = is_in_place(ours, reg), theirs_in_place = is_in_place(theirs, reg);
        if (ours_in_place && theirs_in_place)
            continue;
        if (ours->kind[reg] == theirs->kind[reg] &&
            (ours->kind[reg] >= JU_RULE_EXPRESSION || ours->operand[reg] == theirs->operand[reg]))
            continue;
        /* Compilers note a save some instructions late, and a restore late or never. */
        if ((!is_call || !seen->has_branched) && theirs_in_place &&
            is_slot_in(&in->theirs, ours, reg))
            continue;
        if (!is_call && ours_in_place && is_slot_in(&in->ours, theirs, reg))
            continue;
        return ju_register_name(cpu->arch, reg);
    }
    return NULL;
}

static void compare_function(library *in, const ju_fde *fde) {
    tally *count = in->tally;
    read_rows(fde, &in->theirs);
    history seen = {0};
    const char *found[3] = {0}; /* at another instruction, at a call, and for want of rules */
    uint64_t found_at[3] = {0};
    instruction code;
    for (uint64_t pc = fde->start; pc < fde->start + fde->size; pc += code.length) {
        code = instruction_at(in, pc);
        if (code.operation == OP_NOP || code.operation == OP_TRAP)
            continue; /* It is padding, or may be. */
        const ju_row *ours = row_at(&in->ours, pc), *theirs = row_at(&in->theirs, pc);
        bool is_call = code.operation == OP_CALL || code.operation == OP_INDIRECT_CALL;
        bool has_rules = ours->kind[in->cpu->return_column] != JU_RULE_UNDEFINED;
        const char *differs = has_rules ? difference(in, &seen, ours, theirs, is_call) : "no-rules";
        bool has_no_oracle = seen.is_stale && !is_call;
        note_instruction(in, &seen, &code, theirs, row_at(&in->theirs, pc + code.length));
        count->without_oracle += has_no_oracle;
        if (has_no_oracle)
            continue;
        count->instructions++;
        count->calls += is_call;
        count->without_rules += !has_rules;
        count->wrong_instructions += has_rules && differs;
        size_t kind = is_call ? 1 : has_rules ? 0 : 2;
        if (differs && !found[kind]) {
            found[kind] = differs;
            found_at[kind] = pc;
        }
    }
    count->wrong_at_a_call += found[1] != NULL;
    count->wrong_elsewhere += found[0] && !found[1];
    size_t worst = found[1] ? 1 : found[0] ? 0 : 2;
    if (in->how.lists && found[worst])
        printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " %s %s\n", fde->start, fde->start + fde->size,
               found_at[worst], worst == 1 ? "call" : "other", found[worst]);
}

/* The function's landing pads, each like the first call that leads to it. */
static size_t list_handlers(const library *in, const ju_fde *fde, ju_code_entry *entries,
                            size_t room) {
    uint64_t at = fde->lsda.value - in->lsdas.address;
    if (!fde->lsda.value || at >= in->lsdas.size)
        return 0;
    ju_section section = {.bytes = (const uint8_t *)in->lsdas.bytes + at,
                          .size = in->lsdas.size - at,
                          .address = fde->lsda.value,
                          .arch = in->lsdas.arch};
    ju_lsda lsda;
    ju_call_site site;
    size_t count = 0;
    if (ju_decode_lsda(&section, fde->start, JU_LSDA_ITANIUM, &lsda, NULL))
        return 0;
    for (size_t cursor = 0; count < room && !ju_next_call_site(&lsda, &cursor, &site, NULL);) {
        if (site.pad - fde->start >= fde->size)
            continue;
        instruction code;
        for (uint64_t offset = site.start; offset < site.end; offset += code.length) {
            code = instruction_at(in, fde->start + offset);
            if (code.operation == OP_CALL || code.operation == OP_INDIRECT_CALL) {
                entries[count++] = (ju_code_entry){
                    .offset = site.pad - fde->start, .kind = JU_ENTRY_LIKE, .like = offset};
                break;
            }
        }
    }
    return count;
}

static void compare_functions(library *in, const ju_fde *fdes, size_t count) {
    uint64_t start = fdes->start, size = fdes[count - 1].start + fdes[count - 1].size - start;
    size_t refused_at = 0;
    enum { MOST_HANDLERS = 4096 };
    static ju_code_entry handlers[MOST_HANDLERS];
    size_t handler_count =
        in->how.gives_handlers && count == 1 ? list_handlers(in, fdes, handlers, MOST_HANDLERS) : 0;
    ju_encoder *encoder = ju_encoder_new();
    ju_describe_code_with(in->builder, bytes_at(in, start), size,
                          &(ju_code_options){.address = start,
                                             .entries = handlers,
                                             .entry_count = handler_count,
                                             .refused_at = &refused_at});
    in->tally->functions += count;
    if (ju_encode(encoder, in->builder, start, size)) {
        in->tally->refused += count;
        const char *reason = strchr(ju_error_message(), ':');
        if (in->how.lists)
            printf("%" PRIx64 " %" PRIx64 " %" PRIx64 " refused%s\n", start, start + size,
                   start + refused_at, reason ? reason : ju_error_message());
    } else {
        ju_section section = ju_encoder_section(encoder);
        ju_fde inferred;
        if (ju_next_fde(&section, &(size_t){0}, &inferred, NULL))
            abort();
        read_rows(&inferred, &in->ours);
        for (size_t i = 0; i < count; i++)
            compare_function(in, &fdes[i]);
    }
    ju_encoder_free(encoder);
}

bool compare_with_compiler(const char *path, comparison how, tally *result) {
    enum { MOST_TOGETHER = 64, MOST_PADDING = 15 };
    Elf *elf = open_elf(path);
    if (!elf || how.together > MOST_TOGETHER)
        return false;
    ju_section eh_frame = section_of_elf(elf, ".eh_frame");
    library in = {.cpu = eh_frame.arch == JU_ARCH_X86_64 ? &ju_x86_64_instructions
                                                         : &ju_aarch64_instructions,
                  .text = section_of_elf(elf, ".text"),
                  .lsdas = section_of_elf(elf, ".gcc_except_table"),
                  .builder = ju_builder_new(eh_frame.arch),
                  .how = how,
                  .tally = result};
    *result = (tally){0};
    ju_fde group[MOST_TOGETHER], fde;
    size_t count = 0, groups = 0;
    for (size_t offset = 0; ju_next_fde(&eh_frame, &offset, &fde, NULL) == JU_OK;) {
        if (!starts_as_an_entry(&in, &fde))
            continue;
        if (count &&
            (count == how.together ||
             fde.start - (group[count - 1].start + group[count - 1].size) > MOST_PADDING)) {
            if (groups++ % how.stride == 0)
                compare_functions(&in, group, count);
            count = 0;
        }
        group[count++] = fde;
    }
    if (count)
        compare_functions(&in, group, count);
    free(in.ours.items);
    free(in.theirs.items);
    ju_builder_free(in.builder);
    elf_end(elf);
    return true;
}
