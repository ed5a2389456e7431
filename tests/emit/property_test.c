/* What is described at random, on every CPU, is what the bytes decode to. */
#include "tests/emit/encoded.h"
#include "tests/emit/random_rules.h"

enum { FUNCTIONS = 300 };

static ju_row row_of_offset(uint64_t offset, ju_fde *fde) {
    ju_section section = ju_encoder_section(encoder);
    ju_row row;
    for (size_t cursor = 0;;) {
        assert_int_equal(ju_next_fde(&section, &cursor, fde, NULL), JU_OK);
        if (ju_row_at(fde, CODE + offset, &row, NULL) == JU_OK)
            return row;
    }
}

static void check_described_row(const ju_row *described, uint64_t offset) {
    ju_fde fde;
    ju_row row = row_of_offset(offset, &fde);
    assert_int_equal(row.cfa_kind, described->cfa_kind);
    if (row.cfa_kind == JU_RULE_REGISTER) {
        assert_int_equal(row.cfa_register, described->cfa_register);
        assert_int_equal(row.cfa_offset, described->cfa_offset);
    } else {
        assert_int_equal(ju_row_expression(&fde, row.cfa_operand).size, described->cfa_operand);
    }
    assert_int_equal(row.args_size, described->args_size);
    assert_int_equal(row.return_address_signed, described->return_address_signed);
    assert_memory_equal(row.kind, described->kind, sizeof row.kind);
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++) {
        if (row.kind[reg] >= JU_RULE_EXPRESSION) {
            ju_section expression = ju_row_expression(&fde, row.operand[reg]);
            assert_int_equal(expression.size, described->operand[reg]);
            assert_int_equal(((const uint8_t *)expression.bytes)[expression.size - 1], 0x96);
        } else if (row.kind[reg] >= JU_RULE_OFFSET) {
            assert_int_equal(row.operand[reg], described->operand[reg]);
        }
    }
}

static void raw_rules_decode_to_what_was_described(void **state) {
    (void)state;
    gen_random random = {1};
    for (ju_arch arch = JU_ARCH_X86_64; arch <= JU_ARCH_RISCV64; arch++) {
        const ju_register_set registers = {{UINT64_MAX, UINT64_MAX}};
        begin_section(arch);
        for (int function = 0; function < FUNCTIONS; function++) {
            static described_rules rules;
            ju_encoder_free(encoder);
            encoder = ju_encoder_new();
            describe_random_rules(builder, ju_cpu_of(arch), &registers, &random, &rules);
            encode_at(CODE, rules.size);
            for (size_t i = 0; i < rules.count; i++) {
                check_described_row(&rules.rows[i], rules.rows[i].start);
                check_described_row(&rules.rows[i],
                                    (i + 1 < rules.count ? rules.rows[i + 1].start : rules.size) -
                                        1);
            }
            ju_fde first = encoded_fde(0);
            check_row_at(&first);
        }
    }
}

/* A CPU that runs the instructions being described. Addresses count from the CFA. */
typedef struct machine {
    int64_t sp;
    int64_t fp;
    bool has_fp;
    int64_t slot[JU_MAX_REGISTERS]; /* where the caller's value is; 0 while in the register */
} machine;

typedef struct simulation {
    const ju_cpu *cpu;
    gen_random *random;
    machine after[RULE_STEPS * 8]; /* each instruction */
    size_t count;
} simulation;

/* Runs one more instruction, whose effect the caller fills in, and gives the offset after it. */
static machine *execute(simulation *s, size_t *at) {
    assert_true(s->count < SAMPLE_COUNT(s->after));
    s->after[s->count] = s->after[s->count - 1];
    *at = s->count * s->cpu->code_align;
    return &s->after[s->count++];
}

static ju_reg unsaved_register(simulation *s) {
    ju_reg reg;
    do
        reg = gen_random_below(s->random, JU_MAX_REGISTERS);
    while (!ju_set_has(&s->cpu->callee_saved, reg) || !s->cpu->register_names[reg]);
    return s->after[s->count - 1].slot[reg] ? s->cpu->landing[0] : reg;
}

/* One level of a frame, made in one of three ways, and how it is taken down. */
typedef struct level {
    enum { PUSH, STORE, FRAME_POINTER } kind;
    ju_reg reg;
    int64_t size;
} level;

static level build_level(simulation *s) {
    int64_t word = s->cpu->word_size;
    level made = {gen_random_below(s->random, 3), unsaved_register(s),
                  word * (1 + gen_random_below(s->random, 100))};
    bool preserved = made.reg != s->cpu->landing[0];
    size_t at = 0;
    machine *m = execute(s, &at);
    if (made.kind == FRAME_POINTER && (m->has_fp || !preserved))
        made.kind = PUSH;
    if (made.kind == STORE && preserved) {
        m->sp -= made.size;
        m->slot[made.reg] = m->sp + made.size - word;
        ju_emit_adjust_stack(builder, at, -made.size);
        ju_emit_save(builder, at, made.reg, made.size - word);
        return made;
    }
    made.kind = made.kind == STORE ? PUSH : made.kind;
    m->sp -= word;
    m->slot[made.reg] = preserved ? m->sp : 0;
    ju_emit_push(builder, at, made.reg);
    if (made.kind == FRAME_POINTER) {
        m = execute(s, &at);
        m->fp = m->sp + made.size;
        m->has_fp = true;
        ju_emit_set_frame_pointer(builder, at, made.reg, made.size);
    }
    return made;
}

static void take_down_level(simulation *s, level made) {
    size_t at = 0;
    machine *m = execute(s, &at);
    if (made.kind == STORE) {
        m->sp += made.size;
        ju_emit_restore(builder, at, made.reg);
        ju_emit_adjust_stack(builder, at, made.size);
    } else {
        if (made.kind == FRAME_POINTER && gen_random_one_in(s->random, 2))
            ju_emit_leave_frame_pointer(builder, at, -made.size);
        m->has_fp &= made.kind != FRAME_POINTER;
        m->sp += s->cpu->word_size;
        ju_emit_pop(builder, at, made.reg);
    }
    m->slot[made.reg] = 0;
}

/* A prologue and three epilogues: an early one, the last one, and one in a cold fragment. */
static void simulate_function(simulation *s) {
    level levels[RULE_STEPS];
    size_t count = gen_random_below(s->random, RULE_STEPS);
    for (size_t i = 0; i < count; i++)
        levels[i] = build_level(s);
    size_t body = 0;
    const machine *built = execute(s, &body);
    ju_emit_remember_state(builder, body);
    for (int epilogue = 0; epilogue < 3; epilogue++) {
        size_t at = 0;
        *execute(s, &at) = *built;
        if (epilogue == 1)
            ju_emit_restore_state(builder, at);
        if (epilogue == 2)
            ju_begin_fragment(builder, at, body);
        for (size_t i = count; i--;)
            take_down_level(s, levels[i]);
    }
}

static void prologues_and_epilogues_find_the_cfa_and_each_saved_register(void **state) {
    (void)state;
    gen_random random = {2};
    for (ju_arch arch = JU_ARCH_X86_64; arch <= JU_ARCH_RISCV64; arch++) {
        for (int function = 0; function < FUNCTIONS / 3; function++) {
            static simulation s;
            const ju_cpu *cpu = s.cpu = ju_cpu_of(arch);
            s.random = &random;
            s.count = 1;
            s.after[0] = (machine){.sp = cpu->call_pushes_return_address ? -cpu->word_size : 0};
            s.after[0].slot[cpu->return_column] = s.after[0].sp;
            begin_section(arch);
            simulate_function(&s);
            encode_at(CODE, s.count * cpu->code_align);
            for (size_t i = 0; i < s.count; i++) {
                const machine *m = &s.after[i];
                ju_fde fde;
                ju_row row = row_of_offset(i * cpu->code_align, &fde);
                assert_int_equal(row.cfa_register != cpu->sp, m->has_fp);
                assert_int_equal((m->has_fp ? m->fp : m->sp) + row.cfa_offset, 0);
                for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
                    assert_true(m->slot[reg] ? row.kind[reg] == JU_RULE_OFFSET &&
                                                   row.operand[reg] == m->slot[reg]
                                             : row.kind[reg] == JU_RULE_UNSPECIFIED);
            }
        }
    }
}

/* At this size, running the hot part's rules again for each cold part would take minutes. */
static void the_most_cold_parts_take_their_rules_in_any_order(void **state) {
    (void)state;
    enum { HOT_SIZE = 1 << 19, PARTS = JU_MAX_FRAGMENTS - 1, STRIDE = 40503 };
    begin_section(JU_ARCH_X86_64);
    for (size_t at = 1; at < HOT_SIZE; at++)
        ju_emit_adjust_stack(builder, at, -8);
    for (uint64_t i = 0; i < PARTS; i++)
        ju_begin_fragment(builder, (size_t)(HOT_SIZE + i), (size_t)(i * STRIDE % HOT_SIZE));
    encode_at(CODE, HOT_SIZE + PARTS);
    ju_section section = ju_encoder_section(encoder);
    size_t cursor = 0;
    ju_fde fde;
    assert_int_equal(ju_next_fde(&section, &cursor, &fde, NULL), JU_OK);
    for (uint64_t i = 0; i < PARTS; i++) {
        ju_row row;
        assert_int_equal(ju_next_fde(&section, &cursor, &fde, NULL), JU_OK);
        assert_int_equal(ju_row_at(&fde, fde.start, &row, NULL), JU_OK);
        assert_int_equal(row.cfa_offset, 8 + 8 * (i * STRIDE % HOT_SIZE));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_rules_decode_to_what_was_described),
        cmocka_unit_test(the_most_cold_parts_take_their_rules_in_any_order),
        cmocka_unit_test(prologues_and_epilogues_find_the_cfa_and_each_saved_register),
    };
    return cmocka_run_group_tests(tests, NULL, end_section);
}
