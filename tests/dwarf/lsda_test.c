/* LSDAs in the three layouts, and Mono's table. */
#include "dwarf/borrowed.h"
#include "tests/dwarf/samples.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { FUNCTION = 0x1000 };

#define MAGIC " cfdebfea04 01 "

static ju_status print_action(FILE *out, const ju_lsda *lsda, ju_action *action,
                              ju_decode_error *error) {
    static const char *const kinds[] = {"cleanup", "catch", "spec", "clause"};
    fprintf(out, " %s%d", kinds[action->kind], (int)action->selector);
    if (action->kind == JU_ACTION_CATCH)
        fprintf(out, "=%s%" PRIx64, action->type.indirect ? "*" : "", action->type.value);
    ju_encoded_pointer type;
    ju_status status;
    while ((status = ju_next_listed_type(lsda, action, &type, error)) == JU_OK)
        fprintf(out, ",%" PRIx64, type.value);
    return status;
}

static char description[1024];

/* Everything in an LSDA, with numbers in hex. JU_END if all went well. */
static ju_status describe(ju_section section, ju_lsda_format format, ju_decode_error *error) {
    memset(description, 0, sizeof description);
    FILE *out = fmemopen(description, sizeof description, "w");
    ju_lsda lsda;
    ju_status status = ju_decode_lsda(&section, FUNCTION, format, &lsda, error);
    if (lsda.has_this)
        fprintf(out, "this=%u%+d ", lsda.this_register, (int)lsda.this_offset);
    ju_call_site site;
    for (size_t cursor = 0;
         !status && !(status = ju_next_call_site(&lsda, &cursor, &site, error));) {
        fprintf(out, "(%" PRIx64 "-%" PRIx64 ">%" PRIx64, site.start, site.end, site.pad);
        ju_action action;
        while (!(status = ju_next_action(&lsda, &site, &action, error)) &&
               (status = print_action(out, &lsda, &action, error)) == JU_END)
            continue;
        status = status == JU_END ? JU_OK : status;
        fputc(')', out);
    }
    fclose(out);
    return status;
}

static void check_lsda(ju_section section, ju_lsda_format format, const char *expected) {
    ju_decode_error error;
    if (describe(section, format, &error) != JU_END)
        fail_msg("%s at %zu, where %s was expected", error.reason, error.offset, expected);
    assert_string_equal(description, expected);
}

/* Four sites; actions: cleanup, catch 1 -> cleanup, catch 2 -> catch 1, and two specifications. */
#define FULL_LSDA                                                                                  \
    "ff 03 24 01 10  00040000 10044000 20045005 30046009  0000 017d 027d 7f00 7c7d "               \
    "w:0 w:7000  0102 00 00"

static void reads_chains_cleanups_and_specifications(void **state) {
    (void)state;
    check_lsda(sample(FULL_LSDA), JU_LSDA_DETECT,
               "(0-4>0)(10-14>1040 cleanup0)(20-24>1050 catch2=0 catch1=7000 cleanup0)"
               "(30-34>1060 spec-4 spec-1,7000,0)");
    check_lsda(sample("ff ff 01 00"), JU_LSDA_ITANIUM, "");
}

static void reads_every_call_site_encoding(void **state) {
    (void)state;
    static const char *const tables[] = {
        "00 19 q:100 q:8 q:200", "01 06 8002 08 8004",    "02 07 0001 0800 0002",
        "03 0d w:100 w:8 w:200", "04 19 q:100 q:8 q:200", "08 19 q:100 q:8 q:200",
        "09 06 8002 08 8004",    "0a 07 0001 0800 0002",  "0b 0d w:100 w:8 w:200",
        "0c 19 q:100 q:8 q:200",
    };
    for (size_t i = 0; i < SAMPLE_COUNT(tables); i++)
        check_lsda(sample("ff ff %s 00", tables[i]), JU_LSDA_DETECT, "(100-108>1200 cleanup0)");
}

static void reads_every_type_encoding(void **state) {
    (void)state;
    /* The entry is at offset 11. */
    static const char *const cases[][3] = {
        {"00 10", "q:123456789a", "123456789a"},
        {"02 0a", "feff", "fffe"},
        {"03 0c", "w:7000", "7000"},
        {"04 10", "q:123456789a", "123456789a"},
        {"1a 0a", "f5ff", "10000"},
        {"1b 0c", "w:fffffff5", "10000"},
        {"9b 0c", "w:5", "*10010"},
        {"9b 0c", "w:0", "0"},
        {"9c 10", "q:100000005", "*100010010"},
        {"94 10", "q:5", "*10010"},
        {"23 0c", "w:5", "200005"},
        {"b3 0c", "w:5", "*300005"},
        {"43 0c", "w:5", "1005"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_section section = sample("ff %s 01 04 00040801 0100 %s", cases[i][0], cases[i][1]);
        section.text_base = 0x200000;
        section.data_base = 0x300000;
        char expected[64];
        snprintf(expected, sizeof expected, "(0-4>1008 catch1=%s)", cases[i][2]);
        check_lsda(section, JU_LSDA_DETECT, expected);
    }
}

static void landing_pads_may_have_a_base_of_their_own(void **state) {
    (void)state;
    check_lsda(sample("00 q:9000 ff 01 04 00040800"), JU_LSDA_DETECT, "(0-4>9008 cleanup0)");
    check_lsda(sample("1b w:ff ff 01 04 00040800"), JU_LSDA_DETECT, "(0-4>10108 cleanup0)");
    check_lsda(sample("03 w:9000 ff 01 04 00040800"), JU_LSDA_DETECT, "(0-4>9008 cleanup0)");
}

static void a_part_of_a_split_function_ends_where_the_next_part_begins(void **state) {
    (void)state;
    check_lsda(sample("03 w:9000 ff 01 14 0004800101 000000  03 w:9000 ff 01 04 00020800  0000"),
               JU_LSDA_DETECT, "(0-4>9080 cleanup0)");
}

static void finds_the_call_site_of_each_offset(void **state) {
    (void)state;
    ju_section section = sample(FULL_LSDA);
    ju_lsda lsda;
    assert_int_equal(ju_decode_lsda(&section, FUNCTION, JU_LSDA_DETECT, &lsda, NULL), JU_OK);
    for (uint64_t offset = 0; offset < 0x50; offset++) {
        ju_call_site site;
        bool covered = offset < 0x40 && offset % 16 < 4;
        assert_int_equal(ju_find_call_site(&lsda, offset, &site, NULL),
                         covered ? JU_OK : JU_NOT_FOUND);
        if (covered)
            assert_int_equal(site.start, offset / 16 * 16);
    }
}

static void reads_monos_current_layout(void **state) {
    (void)state;
    check_lsda(sample(MAGIC "ff 01 w:10 w:5 w:40 w:0"), JU_LSDA_DETECT, "(10-15>1040 clause0)");
    ju_section section = sample(MAGIC "03 92 06 68 02 00  w:20 w:5 w:40 w:7  w:10 w:5 w:50 w:1");
    check_lsda(section, JU_LSDA_DETECT, "this=6-24 (20-25>1040 clause7)(10-15>1050 clause1)");

    ju_lsda lsda;
    ju_call_site site;
    assert_int_equal(ju_decode_lsda(&section, FUNCTION, JU_LSDA_MONO, &lsda, NULL), JU_OK);
    assert_int_equal(ju_find_call_site(&lsda, 0x12, &site, NULL), JU_OK);
    assert_int_equal(site.pad, FUNCTION + 0x50);

    /* The padding goes by the address, not by the offset. */
    section = sample(MAGIC "ff 01 000000 w:10 w:5 w:40 w:2");
    section.address++;
    check_lsda(section, JU_LSDA_MONO, "(10-15>1040 clause2)");
}

#define OLD_BODY "03 33 03 27 w:0 w:4 w:0 00 w:8 w:4 w:40 00 w:10 w:4 w:50 01  027f w:3 w:0"

static void reads_monos_older_layout(void **state) {
    (void)state;
    check_lsda(sample("03" MAGIC "92 07 10" OLD_BODY), JU_LSDA_DETECT,
               "this=7+16 (0-4>0)(8-c>1040 cleanup0)(10-14>1050 clause3)");
    check_lsda(sample("ff" OLD_BODY), JU_LSDA_MONO_OLD,
               "(0-4>0)(8-c>1040 cleanup0)(10-14>1050 clause3)");
    check_lsda(sample("ff 00 19 03 0d w:0 w:4 w:8 01 0100 q:7000"), JU_LSDA_MONO_OLD,
               "(0-4>1008 catch1=7000)");
}

static void malformed_lsdas_give_their_offset(void **state) {
    (void)state;
    static const bad_sample cases[] = {
        {"9b w:8 ff 01 00", JU_ERR_UNSUPPORTED, 0, "indirect"},
        {"ff 01 02 01 00", JU_ERR_MALFORMED, 1, "encoding of types"},
        {"ff 63 02 01 00", JU_ERR_MALFORMED, 1, "encoding of types"},
        {"ff 03 ffffffff0f 01 00", JU_ERR_MALFORMED, 2, "too far"},
        {"ff ff 1b 00", JU_ERR_MALFORMED, 2, "encoding of call sites"},
        {"ff ff 05 00", JU_ERR_MALFORMED, 2, "encoding of call sites"},
        {"ff ff 01 05 00040800", JU_ERR_TRUNCATED, 4, "table runs past the end"},
        {"ff 03 05 01 04 00040800", JU_ERR_MALFORMED, 4, "past the type table"},
        {"ff ff 01 03 000408 00", JU_ERR_MALFORMED, 4, "end of its table"},
        {"ff ff 09 04 7f020000", JU_ERR_MALFORMED, 4, "wraps"},
        {"ff 03 0c 01 04 00040807 0100 w:1", JU_ERR_MALFORMED, 8, "outside the action table"},
        {"ff 03 0c 01 04 00040801 017e w:1", JU_ERR_MALFORMED, 10, "outside the action table"},
        {"ff 03 0c 01 04 00040801 0105 w:1", JU_ERR_MALFORMED, 10, "outside the action table"},
        {"ff 03 0c 01 04 00040801 0200 w:1", JU_ERR_MALFORMED, 9, "outside the type table"},
        {"ff 03 0c 01 04 00040801 7f00 w:1 0200", JU_ERR_MALFORMED, 15, "outside the type table"},
        {"ff ff 01 04 00040801 0100", JU_ERR_MALFORMED, 8, "outside the type table"},
        {"ff ff 01 04 00040801 7f00", JU_ERR_MALFORMED, 8, "outside the type table"},
        {"ff ff 01 04 00040801 007f", JU_ERR_MALFORMED, 9, "loops"},
        {"ff ff 01 04 00040801 0001 0001 0001 007b", JU_ERR_MALFORMED, 15, "loops"},
        {"cfdebfea04 02 ff 00", JU_ERR_VERSION, 5, "version"},
        {MAGIC "07 00", JU_ERR_MALFORMED, 6, "encoding of `this`"},
        {MAGIC "03 76 00 00", JU_ERR_MALFORMED, 7, "register plus"},
        {MAGIC "03 92 8001 00 00", JU_ERR_MALFORMED, 7, "out of range"},
        {MAGIC "ff 01 w:10 w:5 w:0 w:0", JU_ERR_MALFORMED, 16, "no landing pad"},
        {MAGIC "ff 808080808080808010", JU_ERR_TRUNCATED, 16, "table runs past the end"},
    };
    ju_decode_error error;
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++)
        check_error(describe(sample("%s", cases[i].bytes), JU_LSDA_DETECT, &error), &error,
                    cases[i].status, cases[i].offset, cases[i].reason);
    check_error(describe(sample(FULL_LSDA), JU_LSDA_MONO, &error), &error, JU_ERR_MALFORMED, 0,
                "magic");
    check_error(describe(sample(FULL_LSDA), JU_LSDA_OPAQUE, &error), &error, JU_ERR_ARGUMENT, 0,
                "format");
}

/* A borrowed LSDA grows on this status alone. */
static void every_cut_is_reported_as_truncation(void **state) {
    (void)state;
    static const char *const samples[] = {FULL_LSDA, "03" MAGIC "92 07 10" OLD_BODY,
                                          MAGIC "03 92 06 68 01 00 w:20 w:5 w:40 w:7"};
    for (size_t i = 0; i < SAMPLE_COUNT(samples); i++) {
        for (ju_section section = sample("%s", samples[i]); section.size;) {
            section = sample_of(section.bytes, section.size - 1);
            assert_int_equal(describe(section, JU_LSDA_DETECT, NULL), JU_ERR_TRUNCATED);
        }
    }
}

static ju_status first_borrowed_type(const uint8_t *address, uint64_t *type, size_t *extent) {
    ju_lsda lsda;
    ju_call_site site;
    ju_action action = {0};
    ju_status status = ju_decode_borrowed_lsda(ju_borrow((uintptr_t)address), FUNCTION,
                                               JU_LSDA_DETECT, &lsda, NULL);
    if (!status)
        status = ju_find_call_site(&lsda, 0, &site, NULL);
    if (!status)
        status = ju_next_borrowed_action(&lsda, &site, &action, NULL);
    *type = action.type.value;
    *extent = lsda.section.size;
    return status;
}

static void a_borrowed_lsda_grows_over_pages_and_stops_at_an_unreadable_one(void **state) {
    (void)state;
    enum { SIZE = 15, PAGE = 4096 };
    uint64_t type = 0;
    size_t extent = 0;
    for (int in_first_page = 1; in_first_page <= SIZE; in_first_page++) {
        ju_section section = sample("ff 03 0c 01 04 00040801 0100 w:7000 %0*d",
                                    2 * (PAGE + in_first_page - SIZE), 0);
        assert_int_equal(first_borrowed_type(section.bytes, &type, &extent), JU_OK);
        assert_int_equal(type, 0x7000);
        assert_int_equal(extent, in_first_page == SIZE ? SIZE : PAGE + in_first_page);

        section = sample_of(section.bytes, (size_t)in_first_page);
        assert_int_equal(first_borrowed_type(section.bytes, &type, &extent),
                         in_first_page == SIZE ? JU_OK : JU_ERR_TRUNCATED);
    }
}

/* Methods 7 and 2. The CIE, at 32, has an operand of 0 before its closing nop. */
#define MONO_TABLE(second, end)                                                                    \
    "03 1b 0000 w:2  w:7 w:2d w:2 w:" second " w:30 w:" end "  01 78 10 ff 0c0700 0e08 9001 00 00" \
    "00 41 0e10 0000  01 w:18" MAGIC "ff 01 w:10 w:5 w:20 w:3  44 0e20"

static void a_mono_table_gives_fdes(void **state) {
    (void)state;
    ju_section section = sample(MONO_TABLE("33", "53"));
    ju_mono_eh_frame table;
    ju_fde fde;
    assert_int_equal(ju_decode_mono_eh_frame(&section, &table, NULL), JU_OK);
    assert_int_equal(table.count, 2);
    assert_int_equal(table.last_code_size, 0x30);
    assert_int_equal(ju_mono_method_index(&table, 0), 7);
    assert_int_equal(ju_mono_method_index(&table, 1), 2);
    assert_int_equal(ju_mono_method_index(&table, 2), -1);

    assert_int_equal(ju_decode_mono_fde(&table, 0, FUNCTION, 8, &fde, NULL), JU_OK);
    assert_string_equal(rules_of(&fde), "0: cfa=rsp+8 rip=[cfa-8]; 1: cfa=rsp+16 rip=[cfa-8]");
    assert_int_equal(check_row_at(&fde), 2);

    assert_int_equal(ju_decode_mono_fde(&table, 1, FUNCTION, 0x30, &fde, NULL), JU_OK);
    assert_string_equal(rules_of(&fde),
                        "lsda 0x10038; 0: cfa=rsp+8 rip=[cfa-8]; 4: cfa=rsp+32 rip=[cfa-8]");
    check_lsda(sample_of((const char *)section.bytes + 0x38, 0x18), JU_LSDA_DETECT,
               "(10-15>1020 clause3)");

    section = sample("03 1b 0000 w:0 w:ffffffff w:0  01 78 10 0c q:7000 00");
    assert_int_equal(ju_decode_mono_eh_frame(&section, &table, NULL), JU_OK);
    assert_int_equal(table.count, 0);
    assert_int_equal(table.cie.personality.value, 0x7000);
}

static void a_malformed_mono_table_gives_its_offset(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t entry;
        ju_status status;
        size_t offset;
        const char *reason;
    } cases[] = {
        {"02 1b 0000 w:0", 0, JU_ERR_VERSION, 0, "version"},
        {"03 1b 0000 w:ffffffff w:0", 0, JU_ERR_TRUNCATED, 8, "past the end"},
        {"03 1b 0000 w:0 q:0 01 78 10 ff 0c0700", 0, JU_ERR_TRUNCATED, 23, "past the end"},
        {"03 1b 0000 w:0 q:0 01 78 10 ff 1c 00", 0, JU_ERR_MALFORMED, 20, "opcode"},
        {MONO_TABLE("33", "53"), 2, JU_ERR_ARGUMENT, 0, "no such entry"},
        {MONO_TABLE("20", "53"), 0, JU_ERR_MALFORMED, 12, "out of order"},
        {MONO_TABLE("20", "53"), 1, JU_ERR_MALFORMED, 20, "out of order"},
        {MONO_TABLE("33", "54"), 1, JU_ERR_TRUNCATED, 28, "record runs past"},
        {MONO_TABLE("33", "40"), 1, JU_ERR_TRUNCATED, 0x38, "field runs past"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_section section = sample("%s", cases[i].bytes);
        ju_mono_eh_frame table;
        ju_fde fde;
        ju_decode_error error;
        ju_status status = ju_decode_mono_eh_frame(&section, &table, &error);
        if (!status)
            status = ju_decode_mono_fde(&table, cases[i].entry, FUNCTION, 8, &fde, &error);
        check_error(status, &error, cases[i].status, cases[i].offset, cases[i].reason);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_chains_cleanups_and_specifications),
        cmocka_unit_test(reads_every_call_site_encoding),
        cmocka_unit_test(reads_every_type_encoding),
        cmocka_unit_test(landing_pads_may_have_a_base_of_their_own),
        cmocka_unit_test(a_part_of_a_split_function_ends_where_the_next_part_begins),
        cmocka_unit_test(finds_the_call_site_of_each_offset),
        cmocka_unit_test(reads_monos_current_layout),
        cmocka_unit_test(reads_monos_older_layout),
        cmocka_unit_test(malformed_lsdas_give_their_offset),
        cmocka_unit_test(every_cut_is_reported_as_truncation),
        cmocka_unit_test(a_borrowed_lsda_grows_over_pages_and_stops_at_an_unreadable_one),
        cmocka_unit_test(a_mono_table_gives_fdes),
        cmocka_unit_test(a_malformed_mono_table_gives_its_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
