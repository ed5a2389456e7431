/* What is refused and why, what a caller can supply, and the limits. The code here is only read, so
 * every host tests both CPUs. */
#include <jitunwind/infer.h>

#include "tests/support/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ADDRESS = 0x400000 };

typedef struct sample {
    ju_arch arch;
    const void *bytes;
    size_t size;
} sample;

#define X86(...)                                                                                   \
    (sample) {                                                                                     \
        JU_ARCH_X86_64, (const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})           \
    }
#define A64(...)                                                                                   \
    (sample) {                                                                                     \
        JU_ARCH_AARCH64, (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})        \
    }

/* Gives the rules at `offset`. A failure has to last until the builder is used. */
static ju_status infer(sample code, ju_code_options options, size_t offset, ju_row *row) {
    ju_builder *builder = ju_builder_new(code.arch);
    ju_encoder *encoder = ju_encoder_new();
    ju_status status = ju_describe_code_with(builder, code.bytes, code.size, &options);
    assert_int_equal(ju_encode(encoder, builder, ADDRESS, code.size), status);
    ju_section section = ju_encoder_section(encoder);
    ju_fde fde;
    if (status == JU_OK) {
        assert_int_equal(ju_next_fde(&section, &(size_t){0}, &fde, NULL), JU_OK);
        assert_int_equal(ju_row_at(&fde, ADDRESS + offset, row, NULL), JU_OK);
    }
    ju_encoder_free(encoder);
    ju_builder_free(builder);
    return status;
}

static ju_row rules_at(sample code, ju_code_options options, size_t offset) {
    ju_row row = {0};
    if (infer(code, options, offset, &row))
        fail_msg("%s", ju_error_message());
    return row;
}

static void check_refused_with(sample code, ju_code_options options, ju_status status,
                               size_t offset, const char *reason) {
    size_t refused_at = SIZE_MAX;
    options.refused_at = &refused_at;
    ju_status returned = infer(code, options, 0, &(ju_row){0});
    if (returned != status || refused_at != offset || !strstr(ju_error_message(), reason))
        fail_msg("expected \"%s\" at %zu, got %s: %s", reason, offset, ju_status_text(returned),
                 ju_error_message());
}

static void check_refused(sample code, size_t offset, const char *reason) {
    check_refused_with(code, (ju_code_options){0}, JU_ERR_UNSUPPORTED, offset, reason);
}

static void x86_64_code_that_cannot_be_followed_is_refused(void **state) {
    (void)state;
    /* jz 3; push rax; 3: ret */
    check_refused(X86(0x74, 0x01, 0x50, 0xc3), 3,
                  "at offset 3: rsp differs between paths that join");
    /* 0: push rax; jnz 0; ud2 */
    check_refused(X86(0x50, 0x75, 0xfd, 0x0f, 0x0b), 0, "rsp differs between paths");
    /* jz 5; push rbx; jmp 6; 5: push rax; 6: ud2, with rbx overwritten on the first path */
    check_refused(X86(0x74, 0x05, 0x53, 0x31, 0xdb, 0xeb, 0x01, 0x50, 0x0f, 0x0b), 8,
                  "rbx is saved differently");
    /* mov rsp, rdi; ret */
    check_refused(X86(0x48, 0x89, 0xfc, 0xc3), 0, "rsp changes by an unknown amount");
    /* push rbx; ret */
    check_refused(X86(0x53, 0xc3), 1, "a return does not use the caller's return address");
    /* xor ebx, ebx; ret */
    check_refused(X86(0x31, 0xdb, 0xc3), 2, "rbx does not have the caller's value");
    /* mov [rsp], rdi; ret */
    check_refused(X86(0x48, 0x89, 0x3c, 0x24, 0xc3), 0, "the return address is lost");
    /* ret; and a second function: push rbx; mov rsp, rdi; ret */
    check_refused(X86(0xc3, 0x53, 0x48, 0x89, 0xfc, 0xc3), 2, "rsp changes by an unknown amount");
    /* jz 3; 2: mov eax, imm32, whose second byte is a return; ret */
    check_refused(X86(0x74, 0x01, 0xb8, 0xc3, 0, 0, 0, 0xc3), 3, "the middle of an instruction");
    ju_code_options none = {0};
    check_refused_with(X86(0x90, 0x06), none, JU_ERR_MALFORMED, 1, "no instruction");
    check_refused_with(X86(0x53, 0x90), none, JU_ERR_TRUNCATED, 1, "past the end");
}

static void code_that_is_unwritten_or_cut_short_is_refused(void **state) {
    (void)state;
    ju_code_options none = {0};
    check_refused_with(X86(0, 0, 0, 0, 0, 0, 0, 0), none, JU_ERR_MALFORMED, 0, "byte is zero");
    check_refused_with(A64(0, 0), none, JU_ERR_MALFORMED, 0, "byte is zero");
    check_refused_with(X86(0x90, 0x90), none, JU_ERR_TRUNCATED, 1, "past the end");
    /* jz 4; and zeros */
    check_refused_with(X86(0x74, 0x02, 0, 0, 0, 0), none, JU_ERR_TRUNCATED, 4, "past the end");
    check_refused_with(A64(0xaa0103e0 /* mov x0, x1 */), none, JU_ERR_TRUNCATED, 0, "past the end");
    /* cmp rcx, rdx; jb elsewhere, which is how __memcpy_chk leads into memcpy */
    assert_int_equal(rules_at(X86(0x48, 0x39, 0xd1, 0x72, 0x40), none, 3).cfa_offset, 8);
    /* mov rdx, [rax]; nop, which is how strcasecmp leads into strcasecmp_l */
    assert_int_equal(rules_at(X86(0x48, 0x8b, 0x10, 0x90), none, 3).cfa_offset, 8);
}

static void code_that_starts_in_another_frame_is_refused(void **state) {
    (void)state;
    const sample fragments[] = {
        X86(0xff, 0xd7, 0x5d, 0xc3),                   /* call rdi; pop rbp; ret */
        X86(0xff, 0xd7, 0x90, 0x5d, 0xc3),             /* call rdi; nop; pop rbp; ret */
        X86(0xff, 0xd7, 0x5b, 0x41, 0x5c, 0x5d, 0xc3), /* call rdi; three pops; ret */
        X86(0xff, 0xd7, 0x31, 0xc0, 0x5d, 0xc3),       /* call rdi; xor eax, eax; pop rbp; ret */
        X86(0xff, 0xd7, 0xc9, 0xc3),                   /* call rdi; leave; ret */
        X86(0xff, 0xd7, 0x48, 0x83, 0xc4, 0x08, 0xc3), /* call rdi; add rsp, 8; ret */
        X86(0xff, 0xd7, 0xff, 0xd6, 0x5d, 0xc3),       /* call rdi; call rsi; pop rbp; ret */
    };
    for (size_t i = 0; i < sizeof fragments / sizeof *fragments; i++)
        if (infer(fragments[i], (ju_code_options){0}, 0, &(ju_row){0}) != JU_ERR_UNSUPPORTED)
            fail_msg("fragment %zu is not refused", i);
}

static void aarch64_code_that_cannot_be_followed_is_refused(void **state) {
    (void)state;
    const uint32_t ret = 0xd65f03c0, blr = 0xd63f0000, paciasp = 0xd503233f, skip = 0xb4000040;
    check_refused(A64(blr, ret), 0, "the return address is lost");
    check_refused(A64(paciasp, ret), 4, "signing and authentication do not match");
    check_refused(A64(paciasp, 0xd65f0bff /* retaa */, 0xd503237f /* pacibsp */, 0xd65f0fff), 12,
                  "signed with both keys");
    check_refused(A64(skip, paciasp, ret), 8, "disagree about the return address");
    check_refused(A64(0xd10043ff /* sub sp, sp, 16 */, ret), 4, "sp is not the caller's");
    check_refused(A64(0x9e670008 /* fmov d8, x0 */, ret), 4, "v8 does not have the caller's value");
}

/* The handler at the end may be for a call that has x19 saved, or for one that has not. gcc
 * would save it in the second case, so without an entry the first is assumed. */
static void an_entry_chooses_between_two_frames_for_a_handler(void **state) {
    (void)state;
    const uint32_t blr = 0xd63f0020;
    sample code = A64(0xf81e0ffe /* str x30, [sp, -32]! */, blr, 0xb40000a0 /* cbz x0, 28 */,
                      0xf9000bf3 /* str x19, [sp, 16] */, 0xaa0003f3 /* mov x19, x0 */, blr,
                      0xf9400bf3 /* ldr x19, [sp, 16] */, 0xf84207fe /* ldr x30, [sp], 32 */,
                      0xd65f03c0 /* ret */, blr);
    assert_int_equal(rules_at(code, (ju_code_options){0}, 36).kind[19], JU_RULE_OFFSET);
    for (size_t like = 4; like <= 20; like += 16) {
        ju_code_entry handler = {.offset = 36, .kind = JU_ENTRY_LIKE, .like = like};
        ju_row row = rules_at(code, (ju_code_options){.entries = &handler, .entry_count = 1}, 36);
        assert_int_equal(row.kind[19], like == 20 ? JU_RULE_OFFSET : JU_RULE_UNSPECIFIED);
    }
    /* With a save after its call, the handler may as well be two. */
    uint32_t longer[12] = {[10] = 0xf9000bf3, blr};
    memcpy(longer, code.bytes, code.size);
    check_refused((sample){code.arch, longer, sizeof longer}, 36, "give it an entry");
}

static void a_fragment_is_entered_with_given_rules(void **state) {
    (void)state;
    /* call rax; add rsp, 16; pop rbx; pop rbp; ret */
    sample code = X86(0xff, 0xd0, 0x48, 0x83, 0xc4, 0x10, 0x5b, 0x5d, 0xc3);
    ju_row given = {.cfa_kind = JU_RULE_REGISTER,
                    .cfa_register = JU_X64_RBP,
                    .cfa_offset = 16,
                    .kind = {[JU_X64_RBP] = JU_RULE_OFFSET, [JU_X64_RBX] = JU_RULE_OFFSET},
                    .operand = {[JU_X64_RBP] = -16, [JU_X64_RBX] = -24}};
    ju_code_entry entry = {.kind = JU_ENTRY_RULES, .rules = &given, .depth = 40};
    ju_code_options options = {.entries = &entry, .entry_count = 1};
    ju_row row = rules_at(code, options, 0);
    assert_int_equal(row.cfa_register, JU_X64_RBP);
    assert_int_equal(row.operand[JU_X64_RBX], -24);
    row = rules_at(code, options, 8);
    assert_int_equal(row.cfa_register, JU_X64_RSP);
    assert_int_equal(row.cfa_offset, 8);
    assert_int_equal(row.kind[JU_X64_RBX], JU_RULE_UNSPECIFIED);
    given.kind[JU_X64_R12] = JU_RULE_EXPRESSION;
    check_refused_with(code, options, JU_ERR_ARGUMENT, 0, "r12 has a kind of rule");
}

/* No call has the frame of this handler, but the code that it jumps to does. */
static void a_handler_of_faults_gets_the_frame_that_it_joins(void **state) {
    (void)state;
    /* push rbx; mov ebx, [rdi]; 3: pop rbx; ret; xor eax, eax; jmp 3 */
    ju_row row = rules_at(X86(0x53, 0x8b, 0x1f, 0x5b, 0xc3, 0x31, 0xc0, 0xeb, 0xfa),
                          (ju_code_options){0}, 5);
    assert_int_equal(row.cfa_offset, 16);
    assert_int_equal(row.operand[JU_X64_RBX], -16);
}

static void declared_data_gets_no_rules(void **state) {
    (void)state;
    /* What would be push rbx; ret, and then a function. */
    sample code = X86(0x53, 0xc3, 0x55, 0x5d, 0xc3);
    ju_code_options options = {.data = &(ju_extent){0, 2}, .data_count = 1};
    assert_int_equal(rules_at(code, options, 1).kind[JU_X64_RIP], JU_RULE_UNDEFINED);
    assert_int_equal(rules_at(code, options, 3).operand[JU_X64_RBP], -16);
    options.data = &(ju_extent){1, 1};
    check_refused_with(code, options, JU_ERR_MALFORMED, 1, "a path leads into data");
}

/* A table of addresses is known for one only at the address where the code will run. */
static void a_copy_is_read_as_at_its_address(void **state) {
    (void)state;
    /* push rbx; jmp rax; a table with one entry; call rax; ud2 */
    sample code = X86(0x53, 0xff, 0xe0, 11, 0, 0x40, 0, 0, 0, 0, 0, 0xff, 0xd0, 0x0f, 0x0b);
    ju_row row = rules_at(code, (ju_code_options){.address = ADDRESS}, 11);
    assert_int_equal(row.kind[JU_X64_RIP], JU_RULE_OFFSET);
    assert_int_equal(row.cfa_offset, 16);
    assert_int_equal(rules_at(code, (ju_code_options){0}, 11).kind[JU_X64_RIP], JU_RULE_UNDEFINED);
}

static void code_can_have_a_convention_of_its_own(void **state) {
    (void)state;
    ju_code_options options = {.changes_preserved_registers = true};
    assert_int_equal(rules_at(X86(0x31, 0xdb, 0xc3), options, 2).kind[JU_X64_RBX],
                     JU_RULE_UNDEFINED);
}

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    sample code = X86(0x50, 0x58, 0xc3);
    ju_code_options options = {.data = &(ju_extent){2, 2}, .data_count = 1};
    check_refused_with(code, options, JU_ERR_ARGUMENT, 2, "data is outside the code");
    options = (ju_code_options){.entries = &(ju_code_entry){.offset = 3}, .entry_count = 1};
    check_refused_with(code, options, JU_ERR_ARGUMENT, 3, "outside the code");
    options.entries = &(ju_code_entry){.offset = 2, .kind = JU_ENTRY_RULES};
    check_refused_with(code, options, JU_ERR_ARGUMENT, 2, "no rules");
    options.entries = &(ju_code_entry){.offset = 2, .kind = JU_ENTRY_LIKE, .like = 9};
    check_refused_with(code, options, JU_ERR_ARGUMENT, 2, "no path has an instruction");
    options.entries = &(ju_code_entry){.offset = 1};
    check_refused_with(code, options, JU_ERR_UNSUPPORTED, 1, "paths that join");

    assert_int_equal(ju_describe_code(NULL, code.bytes, code.size), JU_ERR_MEMORY);
    code.arch = JU_ARCH_RISCV64;
    assert_int_equal(infer(code, (ju_code_options){0}, 0, NULL), JU_ERR_UNSUPPORTED);
    assert_int_equal(infer((sample){JU_ARCH_X86_64, NULL, 1}, (ju_code_options){0}, 0, NULL),
                     JU_ERR_ARGUMENT);
    code = (sample){JU_ARCH_X86_64, code.bytes, JU_MAX_INFERRED_SIZE + 1};
    assert_int_equal(infer(code, (ju_code_options){0}, 0, NULL), JU_ERR_LIMIT);
}

/* The work is limited in proportion to the size, so code is accepted only if it took linear time.
 */
static void check_many(sample start, sample repeated, sample end, size_t offset, int64_t depth) {
    size_t count = (1 << 18) / repeated.size, size = start.size + count * repeated.size + end.size;
    uint8_t *bytes = malloc(size), *at = mempcpy(bytes, start.bytes, start.size);
    for (size_t i = 0; i < count; i++)
        at = mempcpy(at, repeated.bytes, repeated.size);
    memcpy(at, end.bytes, end.size);
    ju_row row = rules_at((sample){start.arch, bytes, size}, (ju_code_options){0},
                          (size_t)(at - bytes) - repeated.size + offset);
    assert_int_equal(row.cfa_offset, depth);
    assert_int_not_equal(row.kind[JU_X64_RIP], JU_RULE_UNDEFINED);
    free(bytes);
}

static void large_code_takes_linear_work(void **state) {
    (void)state;
    sample push = X86(0x53), pop = X86(0x5b, 0xc3), ret = X86(0xc3);
    /* Pushes and pops; functions; functions that end in a call; and loops. */
    check_many(push, X86(0x50, 0x58), pop, 1, 24);
    check_many(ret, X86(0x53, 0xff, 0xd0, 0x5b, 0xc3), ret, 1, 16);
    check_many(ret, X86(0x48, 0x83, 0xec, 0x18, 0xff, 0xd0), ret, 4, 32);
    check_many(push, X86(0xff, 0xd0, 0x75, 0xfc), pop, 0, 16);
    /* Calls with a nop after each; aligned and misaligned calls in turn; and cases of a switch. */
    check_many(push, X86(0xff, 0xd0, 0x90), pop, 0, 16);
    check_many(push, X86(0xff, 0xd0, 0x50, 0xff, 0xd0, 0x58), pop, 3, 24);
    check_many(X86(0x53, 0xff, 0xe0), X86(0xff, 0xd0, 0x5b, 0xc3), ret, 0, 16);
}

static void any_bytes_get_an_answer(void **state) {
    (void)state;
    gen_random random = {1};
    static uint8_t bytes[1 << 16];
    size_t accepted = 0;
    for (size_t round = 0; round < 2000; round++) {
        size_t size = round < 4 ? sizeof bytes : 4 + 4 * gen_random_below(&random, 64);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)gen_random_next(&random);
        sample code = round % 2 ? X86(0xc3) : A64(0xd65f03c0);
        memcpy(bytes, code.bytes, code.size);
        ju_status status =
            infer((sample){code.arch, bytes, size}, (ju_code_options){0}, 0, &(ju_row){0});
        accepted += status == JU_OK;
        assert_true(status == JU_OK || strstr(ju_error_message(), "at offset"));
    }
    assert_in_range(accepted, 100, 1999);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_64_code_that_cannot_be_followed_is_refused),
        cmocka_unit_test(code_that_is_unwritten_or_cut_short_is_refused),
        cmocka_unit_test(code_that_starts_in_another_frame_is_refused),
        cmocka_unit_test(aarch64_code_that_cannot_be_followed_is_refused),
        cmocka_unit_test(an_entry_chooses_between_two_frames_for_a_handler),
        cmocka_unit_test(a_fragment_is_entered_with_given_rules),
        cmocka_unit_test(a_handler_of_faults_gets_the_frame_that_it_joins),
        cmocka_unit_test(declared_data_gets_no_rules),
        cmocka_unit_test(a_copy_is_read_as_at_its_address),
        cmocka_unit_test(code_can_have_a_convention_of_its_own),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(large_code_takes_linear_work),
        cmocka_unit_test(any_bytes_get_an_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
