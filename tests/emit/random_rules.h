/* Random raw rules, with a plain record of what they say. */
#ifndef TESTS_EMIT_RANDOM_RULES_H
#define TESTS_EMIT_RANDOM_RULES_H

#include "arch/cpu.h"
#include "tests/support/random.h"

#include <jitunwind/emit.h>

enum { RULE_STEPS = 40 };

/* Each row lasts until the next, and its `start` is an offset. An expression is `operand` nops. */
typedef struct described_rules {
    ju_row rows[RULE_STEPS + 1];
    size_t count;
    uint64_t size;
} described_rules;

/* Describes one function, with fragments, using only those of `registers` that have names. */
void describe_random_rules(ju_builder *builder, const ju_cpu *cpu, const ju_register_set *registers,
                           gen_random *random, described_rules *rules);

#endif
