/* Importing hand-made tables. Their code never runs, so it is only an address. */
#include "tests/dwarf/samples.h"

#include <jitunwind/jitunwind.h>

#include <stdio.h>
#include <string.h>

enum { CODE = 0x40000000, CIE_SIZE = 22, FDE_SIZE = 25 };

/* Absolute 4-byte addresses, 8-byte LSDA pointers, and the CFA in register 7 on any CPU. */
#define CIE "{ w:0 01 'zLR' 00 01 78 10 02 04 03 0c0708 }"
#define FDE(start, size) "{ ^ w:" start " w:" size " 08 q:0 }"
#define THREE_FDES CIE FDE("40000000", "100") FDE("40000100", "100") FDE("40000200", "100")
#define MONO_LSDA " cfdebfea04 01 03 92 06 68 01 00  w:10 w:8 w:40 w:5 "

static ju_section for_host(ju_section section) {
    section.arch = JU_ARCH_HOST;
    return section;
}

static bool find(uintptr_t address, ju_function *function) {
    return ju_lookup((ju_pc){.address = address}, function);
}

static size_t count_functions(void) {
    size_t count = 0;
    ju_function function;
    for (uintptr_t at = 0; ju_lookup_next(at, &function); at = function.start + function.size)
        count++;
    return count;
}

static ju_handle handle;

static int withdraw(void **state) {
    (void)state;
    assert_int_equal(ju_deregister(handle), JU_OK);
    assert_int_equal(count_functions(), 0);
    handle = 0;
    return 0;
}

static void import(ju_section section, const ju_import_options *options) {
    withdraw(NULL);
    section = for_host(section);
    if (ju_register_eh_frame(&section, options, &handle))
        fail_msg("%s", ju_error_message());
}

static void check_refused(ju_section section, const ju_import_options *options, ju_status status,
                          const char *cause) {
    size_t before = count_functions();
    ju_handle none = 1;
    section = for_host(section);
    ju_status returned = ju_register_eh_frame(&section, options, &none);
    check_contains(ju_error_message(), cause);
    assert_int_equal(returned, status);
    assert_int_equal(none, 0);
    assert_int_equal(count_functions(), before);
}

static void a_table_may_end_at_an_unreadable_page_without_a_terminator(void **state) {
    (void)state;
    import(sample(THREE_FDES), NULL);
    assert_int_equal(count_functions(), 3);
    import(sample(THREE_FDES "w:0 ffffffff"), NULL);
    assert_int_equal(count_functions(), 3);
    import(sample(CIE), NULL);
    assert_int_equal(handle, 0);
}

static void a_table_whose_last_record_is_cut_registers_nothing(void **state) {
    (void)state;
    for (size_t cut = 1; cut < FDE_SIZE; cut++) {
        ju_section whole = sample(THREE_FDES);
        check_refused(sample_of(whole.bytes, whole.size - cut), NULL, JU_ERR_TRUNCATED,
                      "past the end at byte 72 of .eh_frame");
    }
}

static void bad_rules_or_an_overlap_register_nothing(void **state) {
    (void)state;
    check_refused(sample(THREE_FDES "{ ^ w:50000000 w:10 00 41 0b }"), NULL, JU_ERR_MALFORMED,
                  "the FDE at byte 97: a state is restored that was not remembered at byte 115");
    check_refused(sample(THREE_FDES FDE("400002ff", "10")), NULL, JU_ERR_OVERLAP, "overlap");
    check_refused(sample(THREE_FDES), &(ju_import_options){.lsda_format = (ju_lsda_format)9},
                  JU_ERR_ARGUMENT, "unknown LSDA format 9");
    ju_section foreign = sample(THREE_FDES);
    foreign.arch = ju_host_arch() == JU_ARCH_X86_64 ? JU_ARCH_AARCH64 : JU_ARCH_X86_64;
    assert_int_equal(ju_register_eh_frame(&foreign, NULL, NULL), JU_ERR_ARGUMENT);
    check_contains(ju_error_message(), "the FDE is not for");
}

static void empty_and_discarded_fdes_are_ignored(void **state) {
    (void)state;
    import(sample(CIE FDE("40000000", "0") FDE("40000000", "100") FDE("0", "100")), NULL);
    ju_section empty = for_host(sample(CIE FDE("40000000", "0")));
    ju_handle nothing = 1;
    assert_int_equal(ju_register_eh_frame(&empty, NULL, &nothing), JU_OK);
    assert_int_equal(nothing, 0);
    ju_function function;
    assert_true(find(CODE, &function));
    assert_int_equal(function.size, 0x100);
    assert_int_equal(count_functions(), 1);
}

static const char *name_by_address(void *buffer, uint64_t start, void **user_data) {
    if (start == CODE)
        return NULL;
    *user_data = (void *)(uintptr_t)(start + 1);
    sprintf(buffer, "f%x", (unsigned)start);
    return buffer;
}

static void a_callback_gives_names_and_user_data(void **state) {
    (void)state;
    char buffer[16];
    import(sample(THREE_FDES), &(ju_import_options){.name = name_by_address, .context = buffer});
    static const char *const names[] = {"", "f40000100", "f40000200"};
    for (uintptr_t i = 0; i < 3; i++) {
        ju_function function;
        assert_true(find(CODE + 0x100 * i + 0xff, &function));
        assert_string_equal(function.name, names[i]);
        assert_int_equal((uintptr_t)function.user_data, i ? function.start + 1 : 0);
    }
}

static const char *dump_at(uintptr_t address) {
    static char text[1024];
    ju_function function;
    assert_true(find(address, &function));
    assert_true(ju_dump_function(function.id, text, sizeof text) < sizeof text);
    return text;
}

static void copied_bytes_count_from_their_linked_address_and_may_be_freed(void **state) {
    (void)state;
    /* The start is at offset 34 and DW_CFA_set_loc's operand at 44; both are pc-relative. */
    import(
        sample("{ w:0 01 'zPR' 00 01 78 10 06 1b w:ee 1b 0c0708 } { ^ w:%x w:100 00 01 w:%x 0e10 }",
               CODE - SAMPLE_ADDRESS - 34, CODE + 5 - SAMPLE_ADDRESS - 44),
        NULL);
    sample("%0200d", 0);
    check_contains(dump_at(CODE), "0x40000000..0x40000100\n  personality 0x10100\n  0: cfa=");
    check_contains(dump_at(CODE), "+8\n  5: cfa=");
}

static void single_fdes_and_described_functions_share_a_batch(void **state) {
    (void)state;
    ju_section section = for_host(sample(THREE_FDES));
    ju_fde fde;
    assert_int_equal(ju_decode_fde(&section, CIE_SIZE + FDE_SIZE, &fde, NULL), JU_OK);
    ju_batch *batch = ju_batch_new(0);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_batch_add(batch, builder, "described", (void *)CODE, 0x100);
    assert_int_equal(ju_import_fde(batch, &fde, NULL), JU_OK);
    assert_int_equal(count_functions(), 0);
    assert_int_equal(ju_register_batch(batch, &handle), JU_OK);
    assert_int_equal(count_functions(), 2);

    /* The batch keeps an import's error, and an import reports the batch's. */
    section.size--;
    assert_int_equal(ju_import_eh_frame(batch, &section, NULL), JU_ERR_TRUNCATED);
    assert_int_equal(ju_import_fde(batch, &fde, NULL), JU_ERR_TRUNCATED);
    assert_int_equal(ju_register_batch(batch, NULL), JU_ERR_TRUNCATED);
    check_contains(ju_error_message(), "at byte 72");
    assert_int_equal(ju_import_fde(NULL, &fde, NULL), JU_ERR_MEMORY);
    ju_builder_free(builder);
    ju_batch_free(batch);
}

static _Alignas(8) uint8_t lsda[1 << 16];

static ju_section function_with_lsda_at(const void *address) {
    return sample(CIE "{ ^ w:40000000 w:100 08 q:%llx }", (unsigned long long)(uintptr_t)address);
}

static ju_section function_with(ju_section bytes) {
    return function_with_lsda_at(memcpy(lsda, bytes.bytes, bytes.size));
}

static const char *clauses_of_import(void) {
    const char *clauses = strstr(dump_at(CODE), "clause");
    return clauses ? clauses : "";
}

static void call_sites_become_clauses(void **state) {
    (void)state;
    static const uintptr_t type_pointer = 0x7000;
    import(function_with(
               sample("ff 84 2b 01 10  00040000 10044000 20045005 30046007  0000 017d 027d 7f00 00"
                      "q:0 q:%llx 00",
                      (unsigned long long)(uintptr_t)&type_pointer)),
           NULL);
    assert_string_equal(clauses_of_import(),
                        "clause 0: fault try=16..20 handler=64\n"
                        "clause 1: catch try=32..36 handler=80 selector=2\n"
                        "clause 2: catch try=32..36 handler=80 selector=1 type=0x7000\n"
                        "clause 3: fault try=32..36 handler=80\n"
                        "clause 4: specification try=48..52 handler=96 selector=-1\n");
    ju_function function;
    ju_clause clauses[4];
    assert_true(find(CODE + 35, &function));
    assert_int_equal(ju_find_clauses(&function, clauses, 4), 3);
    assert_ptr_equal(clauses[1].type, type_pointer);

    import(function_with_lsda_at(lsda), &(ju_import_options){.lsda_format = JU_LSDA_OPAQUE});
    assert_string_equal(clauses_of_import(), "");
}

static void an_unknown_lsda_is_opaque_unless_its_format_is_named(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        ju_status status;
        const char *cause;
    } cases[] = {
        {"ff ff 77", JU_ERR_MALFORMED, "encoding of call sites at byte 2"},
        {"ff ff 01 09 00044000 800204 4000", JU_ERR_MALFORMED,
         "call site is outside its function at byte 8"},
        {"ff ff 01 05 0004800200", JU_ERR_MALFORMED,
         "landing pad is outside its function at byte 4"},
        {"ff ff 01 04 00044001 007f", JU_ERR_MALFORMED, "loops at byte 9"},
        {"ff 83 0c 01 04 00044001 0100 w:8", JU_ERR_UNREADABLE,
         "pointer to a type cannot be read at byte 5"},
    };
    const ju_import_options strict = {.lsda_format = JU_LSDA_ITANIUM};
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        check_refused(function_with(sample("%s", cases[i].bytes)), &strict, cases[i].status,
                      cases[i].cause);
        import(function_with_lsda_at(lsda), NULL);
        assert_string_equal(clauses_of_import(), "");
        check_contains(dump_at(CODE), "  lsda 0x");
        withdraw(NULL);
    }
    check_refused(function_with_lsda_at((void *)42), &strict, JU_ERR_UNREADABLE,
                  "the FDE at byte 22: its LSDA at 0x2a: it cannot be read");
    import(function_with_lsda_at((void *)42), NULL);
    check_contains(dump_at(CODE), "  lsda 0x2a\n");
}

static void make_finally(void *context, uint64_t start, ju_clause *clause) {
    *(uint64_t *)context = start;
    clause->kind = JU_CLAUSE_FINALLY;
}

static void monos_lsda_gives_il_clauses_and_this(void **state) {
    (void)state;
    char expected[128];
    snprintf(expected, sizeof expected,
             "clause 0: catch try=16..24 handler=64 selector=5\nvalue 0: 0..4294967295 [%s-24]\n",
             ju_register_name(JU_ARCH_HOST, 6));
    import(function_with(sample(MONO_LSDA)), NULL);
    assert_string_equal(clauses_of_import(), expected);

    uint64_t start = 0;
    import(function_with(sample("ff 03 15 03 0d w:10 w:8 w:40 01 0100 w:5")),
           &(ju_import_options){.resolve_mono_clause = make_finally,
                                .context = &start,
                                .lsda_format = JU_LSDA_MONO_OLD});
    assert_string_equal(clauses_of_import(),
                        "clause 0: finally try=16..24 handler=64 selector=5\n");
    assert_int_equal(start, CODE);
}

static void an_entry_of_monos_table_is_imported_with_its_inline_lsda(void **state) {
    (void)state;
    ju_section section =
        for_host(sample("03 1b 0000 w:1  w:9 w:23 w:100 w:47  01 78 10 ff 0c0708 00 000000"
                        "01 w:1c" MONO_LSDA "44 0e20"));
    section.address = (uintptr_t)memcpy(lsda, section.bytes, section.size);
    ju_mono_eh_frame table;
    ju_fde fde;
    assert_int_equal(ju_decode_mono_eh_frame(&section, &table, NULL), JU_OK);
    assert_int_equal(ju_decode_mono_fde(&table, 0, CODE, table.last_code_size, &fde, NULL), JU_OK);
    ju_batch *batch = ju_batch_new(0);
    ju_import_fde(batch, &fde, &(ju_import_options){.lsda_format = JU_LSDA_MONO});
    assert_int_equal(ju_register_batch(batch, &handle), JU_OK);
    ju_batch_free(batch);
    check_contains(dump_at(CODE), "+32\nclause 0: catch try=16..24 handler=64 selector=5\n");
}

/* `sites` call sites that all have `action`, and a chain of 1,000 cleanups. */
static void write_repetitive_lsda(size_t sites, uint8_t pad, uint8_t action) {
    size_t size = 4 * sites;
    uint8_t *next =
        mempcpy(lsda, (uint8_t[]){0xff, 0xff, 1, size | 0x80, size >> 7 | 0x80, size >> 14}, 6);
    for (size_t i = 0; i < sites; i++)
        next = mempcpy(next, (uint8_t[]){0, 1, pad, action}, 4);
    for (int left = 1000; left--;)
        next = mempcpy(next, (uint8_t[]){0, left != 0}, 2);
}

static void input_that_multiplies_is_refused_at_a_limit(void **state) {
    (void)state;
    write_repetitive_lsda(JU_MAX_CLAUSES / 1000 + 1, 1, 1);
    check_refused(function_with_lsda_at(lsda), NULL, JU_ERR_LIMIT, "more than 262144 clauses");

    enum { SITES = 15000, FDES = JU_MAX_IMPORT_STEPS / SITES * 2 };
    static uint8_t table[CIE_SIZE + FDES * FDE_SIZE];
    write_repetitive_lsda(SITES, 0, 0);
    const uint8_t *one = function_with_lsda_at(lsda).bytes;
    uint8_t *next = mempcpy(table, one, CIE_SIZE);
    for (uint32_t i = 0; i < FDES; i++, next += FDE_SIZE) {
        memcpy(next, one + CIE_SIZE, FDE_SIZE);
        memcpy(next + 4, (uint32_t[]){(uint32_t)(next + 4 - table), CODE + 0x100 * i}, 8);
    }
    check_refused(sample_of(table, sizeof table), NULL, JU_ERR_LIMIT, "JU_MAX_IMPORT_STEPS");
    import(sample_of(table, sizeof table), &(ju_import_options){.lsda_format = JU_LSDA_OPAQUE});
    assert_int_equal(count_functions(), FDES);
}

/* Each function's line is its distance from CODE. With a context, the last one is given an error.
 */
static void add_a_line(void *context, ju_builder *builder, uint64_t start, uint64_t size) {
    ju_source_location where = {.file = "a.toy", .line = (uint32_t)(start - CODE)};
    where.site = context && start == CODE + 0x200 ? 9 : 0;
    ju_add_location(builder, (size_t)size - 1, &where);
}

static void a_callback_adds_source_locations(void **state) {
    check_refused(sample(THREE_FDES),
                  &(ju_import_options){.describe = add_a_line, .context = state}, JU_ERR_ARGUMENT,
                  "site");
    import(sample(THREE_FDES), &(ju_import_options){.describe = add_a_line});
    ju_function function;
    ju_source_frame frame;
    assert_true(find(CODE + 0x1ff, &function));
    assert_int_equal(ju_find_source_frames(&function, &frame, 1), 1);
    assert_string_equal(frame.file, "a.toy");
    assert_int_equal(frame.line, 0x100);
}

#define TEST(name) cmocka_unit_test_teardown(name, withdraw)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_table_may_end_at_an_unreadable_page_without_a_terminator),
        TEST(a_table_whose_last_record_is_cut_registers_nothing),
        TEST(bad_rules_or_an_overlap_register_nothing),
        TEST(empty_and_discarded_fdes_are_ignored),
        TEST(a_callback_gives_names_and_user_data),
        TEST(a_callback_adds_source_locations),
        TEST(copied_bytes_count_from_their_linked_address_and_may_be_freed),
        TEST(single_fdes_and_described_functions_share_a_batch),
        TEST(call_sites_become_clauses),
        TEST(an_unknown_lsda_is_opaque_unless_its_format_is_named),
        TEST(monos_lsda_gives_il_clauses_and_this),
        TEST(an_entry_of_monos_table_is_imported_with_its_inline_lsda),
        TEST(input_that_multiplies_is_refused_at_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
