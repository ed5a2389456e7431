/* The text of a registered function. */
#include "tests/dwarf/samples.h"

#include <jitunwind/register.h>

#include <stdio.h>
#include <string.h>

static char text[2048];

static void dump_and_deregister(ju_builder *builder, const char *name) {
    ju_handle handle = 0;
    assert_int_equal(ju_register(builder, name, (void *)0x40000000, 96, &handle), JU_OK);
    size_t length = ju_dump_function(handle, text, sizeof text);
    assert_int_equal(length, strlen(text));
    assert_int_equal(ju_deregister(handle), JU_OK);
    char gone[64];
    ju_dump_function(handle, gone, sizeof gone);
    check_contains(gone, "no function has the id");
    ju_builder_free(builder);
}

static void shows_fragments_clauses_holes_and_values(void **state) {
    (void)state;
    static const ju_reg stack_pointers[] = {[JU_ARCH_X86_64] = JU_X64_RSP,
                                            [JU_ARCH_AARCH64] = JU_A64_SP,
                                            [JU_ARCH_I386] = JU_X86_ESP,
                                            [JU_ARCH_PPC64LE] = JU_PPC_SP,
                                            [JU_ARCH_RISCV64] = JU_RV_SP};
    ju_reg sp = stack_pointers[ju_host_arch()];
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_cfi_def_cfa(builder, 4, sp, 48);
    ju_begin_funclet(builder, 64);
    ju_cfi_def_cfa(builder, 68, sp, 32);
    ju_clause_id inner = ju_add_catch(builder, 8, 40, 44, (void *)0x7000);
    ju_add_filter(builder, 8, 40, 48, 64);
    ju_add_clause(builder, &(ju_clause){.kind = JU_CLAUSE_FINALLY,
                                        .flags = JU_CLAUSE_PAD | JU_CLAUSE_GUARDABLE,
                                        .slot_register = (uint16_t)sp,
                                        .slot_offset = 16,
                                        .try_end = 52,
                                        .handler = 52,
                                        .handler_end = 60});
    ju_add_hole(builder, inner, 32, 36);
    ju_add_hole(builder, inner, 12, 16);
    ju_add_value_location(builder,
                          &(ju_value_location){.key = 16, .start = 4, .end = 60, .reg = sp});
    dump_and_deregister(builder, "fib");

    static const char *const parts[][2] = {
        {"method \"fib\" 0x40000000..0x40000040\n", NULL},
        {"  4: cfa=", "+48"},
        {"\nfunclet \"fib\" 0x40000040..0x40000060\n", NULL},
        {"  68: cfa=", "+32"},
        {"\nclause 0: catch try=8..40 handler=44 type=0x7000 hole=12..16 hole=32..36\n"
         "clause 1: filter try=8..40 handler=48 filter=64\n"
         "clause 2: finally try=0..52 handler=52..60 pad guardable slot=[",
         "+16]\n"},
        {"value 16: 4..60 ", "\n"},
    };
    const char *rest = text;
    for (size_t i = 0; i < SAMPLE_COUNT(parts); i++) {
        char part[512];
        snprintf(part, sizeof part, "%s%s%s", parts[i][0],
                 parts[i][1] ? ju_register_name(JU_ARCH_HOST, sp) : "",
                 parts[i][1] ? parts[i][1] : "");
        check_contains(rest, part);
        rest = strstr(rest, part);
    }
}

static void a_name_cannot_forge_a_line(void **state) {
    (void)state;
    dump_and_deregister(ju_builder_new(JU_ARCH_HOST), "%s\xc3\xa9\"\\\nclause 0:\x1b");
    check_contains(text, "method \"%s\xc3\xa9\\x22\\x5c\\x0aclause 0:\\x1b\" 0x40000000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_fragments_clauses_holes_and_values),
        cmocka_unit_test(a_name_cannot_forge_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
