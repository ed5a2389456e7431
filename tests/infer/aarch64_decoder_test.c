/* The AArch64 decoder against objdump, on random words: which registers each instruction writes,
 * where it branches to, and where it loads and stores. */
#include "infer/instruction.h"
#include "tests/support/random.h"

#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { WORDS = 200000 };

typedef enum family { WRITES_NONE, WRITES_SECOND, WRITES_TWO, HAS_OWN_RULES, FAMILY_COUNT } family;

/* Every other instruction writes its first operand. */
static const char *const family_patterns[FAMILY_COUNT] = {
    "^(st[1-4rpnu].*|stl(l|u)?r[bh]?|sttr.?|stz?2?g[mp]?|st(add|clr|eor|set|[su]m..).*|f?c?cm[pn]e?"
    "|tst|"
    "[ct]bn?z|bc?\\..*|b|bl|bl?r.*|ret.*|prf.*|msr|sys|rmif|setf.*|cterm..|cmpp|[dit]c|at|tlbi|wf."
    "t)$",
    "^(ld(add|clr|eor|set|[su]m..).*|swp.*)$", "^(ldn?p|ldpsw|lda?xp|casp.*)$",
    "^(cpy.*|set[gpme].*|.*64b.*|pac.*|aut.*|xpac.*|svc|hint|e?ret.*|drps)$"};
static regex_t families[FAMILY_COUNT];

static bool is_in(family which, const char *mnemonic) {
    return regexec(&families[which], mnemonic, 0, NULL, 0) == 0;
}

static register_mask vector_bit(unsigned long number) {
    return number % 32 - 8 < 8 ? REGISTER_BIT(FIRST_VECTOR_REGISTER + number % 32 - 8) : 0;
}

/* The register that starts `text`, if it can matter to a frame. */
static register_mask register_named(const char *text) {
    text += strspn(text, " ,[");
    if (!strncmp(text, "sp", 2) || !strncmp(text, "wsp", 3))
        return REGISTER_BIT(JU_A64_SP);
    if (text[1] < '0' || text[1] > '9')
        return 0;
    unsigned long number = strtoul(text + 1, NULL, 10);
    return strchr("xw", *text)        ? REGISTER_BIT(number)
           : strchr("bhsdqvz", *text) ? vector_bit(number)
                                      : 0;
}

/* A list such as {v7.4s, v8.4s} or {v7.4s-v9.4s}. */
static register_mask registers_listed(const char *text) {
    register_mask mask = 0;
    unsigned long number = strtoul(text + 2, NULL, 10);
    for (; *text != '}'; text += 1 + strcspn(text + 1, ",-}")) {
        unsigned long last = strtoul(text + strcspn(text, "vz") + 1, NULL, 10);
        for (; mask |= vector_bit(number), number % 32 != last; number++)
            continue;
    }
    return mask;
}

static register_mask written_by(const char *mnemonic, const char *operands) {
    const char *comma = strchr(operands, ','), *address = strstr(operands, ", [");
    register_mask first = *operands == '{' ? registers_listed(operands) : register_named(operands);
    register_mask second = comma ? register_named(comma) : 0;
    register_mask mask = is_in(WRITES_NONE, mnemonic)     ? 0
                         : is_in(WRITES_SECOND, mnemonic) ? second
                         : is_in(WRITES_TWO, mnemonic)    ? first | second
                                                          : first;
    if (address && (strstr(address, "]!") || strstr(address, "], ")))
        mask |= register_named(address);
    return mask;
}

static bool addresses_agree(const instruction *code, size_t offset, const char *operands) {
    const char *target = strrchr(operands, 'x'), *address = strstr(operands, ", [");
    if (code->base == PC_REGISTER)
        return strtoull(target ? target + 1 : operands, NULL, 16) ==
               offset + (uint64_t)(int64_t)code->value;
    if (code->operation != OP_LOAD && code->operation != OP_STORE)
        return true;
    const char *number = address ? strchr(address, '#') : NULL;
    long distance = number ? strtol(number + 1, NULL, 0) : 0;
    return address && register_named(address) == REGISTER_BIT(code->base) &&
           code->value == (strstr(address, "], ") ? 0 : distance) &&
           (code->updated == NO_REGISTER || code->step == distance);
}

static bool agrees(uint32_t word, size_t offset, const char *mnemonic, const char *operands) {
    instruction code;
    ju_aarch64_instructions.decode((const uint8_t *)&word, sizeof word, &code);
    if (code.operation == OP_INVALID)
        return word >> 31 && !(word >> 25 & 15); /* The matrix extension is not supported. */
    register_mask ours = code.writes & ~REGISTER_BIT(NO_REGISTER),
                  theirs = written_by(mnemonic, operands);
    /* A predicate may be taken for a vector. */
    if ((word >> 25 & 15) == 2 && !theirs)
        ours &= REGISTER_BIT(FIRST_VECTOR_REGISTER) - 1;
    return ours == theirs && addresses_agree(&code, offset, operands);
}

static void random_words_agree_with_objdump(void **state) {
    (void)state;
    if (system("command -v aarch64-linux-gnu-objdump >/dev/null") != 0) {
        print_message("aarch64-linux-gnu-objdump is not installed\n");
        skip();
    }
    static uint32_t words[WORDS];
    gen_random random = {1};
    for (size_t i = 0; i < WORDS; i++) {
        /* Many classes have long runs of zeros or ones, and sp is register 31. */
        uint64_t bits = gen_random_next(&random);
        uint32_t run = ((1U << gen_random_below(&random, 12)) - 1) << gen_random_below(&random, 16);
        words[i] = i % 2 ? (uint32_t)bits | run : (uint32_t)bits & ~run;
    }
    char path[] = "/tmp/jitunwind-words-XXXXXX", line[256];
    int file = mkstemp(path);
    assert_int_equal(write(file, words, sizeof words), sizeof words);
    close(file);
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        assert_int_equal(regcomp(&families[i], family_patterns[i], REG_EXTENDED | REG_NOSUB), 0);
    snprintf(line, sizeof line,
             "aarch64-linux-gnu-objdump -Dzb binary -m aarch64 --no-show-raw-insn %s", path);
    FILE *listing = popen(line, "r");
    size_t compared = 0, wrong = 0;
    while (listing && fgets(line, sizeof line, listing)) {
        char *rest, mnemonic[32], operands[200] = "";
        size_t offset = strtoul(line, &rest, 16);
        if (sscanf(rest, ": %31s %199[^\t\n/]", mnemonic, operands) < 1 || *mnemonic == '.' ||
            is_in(HAS_OWN_RULES, mnemonic))
            continue;
        compared++;
        if (!agrees(words[offset / 4], offset, mnemonic, operands) && wrong++ < 40)
            printf("%08x %s %s\n", words[offset / 4], mnemonic, operands);
    }
    unlink(path);
    assert_int_equal(listing ? pclose(listing) : -1, 0);
    assert_int_equal(wrong, 0);
    assert_true(compared > WORDS / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_words_agree_with_objdump)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
