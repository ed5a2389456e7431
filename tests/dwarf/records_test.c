/* CIEs, FDEs, pointer encodings and .eh_frame_hdr. */
#include "tests/dwarf/samples.h"

#include <string.h>

#define RANGE " q:1000 q:20 "

static ju_fde first_fde(ju_section section) {
    ju_fde fde;
    ju_decode_error error;
    if (ju_next_fde(&section, &(size_t){0}, &fde, &error))
        fail_msg("no FDE in the sample");
    return fde;
}

static void reads_each_cie_version(void **state) {
    (void)state;
    ju_fde fde = first_fde(sample(X64_CIE "{ ^" RANGE "41 0e10 }"));
    assert_int_equal(fde.cie.version, 1);
    assert_int_equal(fde.cie.record.size, 18);
    assert_int_equal(fde.record.offset, 18);
    assert_int_equal(fde.record.size, 27);
    assert_int_equal(fde.start, 0x1000);
    assert_int_equal(fde.size, 0x20);
    assert_string_equal(rules_of(&fde), "0: cfa=rsp+8 rip=[cfa-8]; 1: cfa=rsp+16 rip=[cfa-8]");

    /* From version 3 on the return column is a LEB128 number. */
    fde = first_fde(sample("{ w:0 03 00 04 7c 9e00 0c0700 } { ^" RANGE "}"));
    assert_int_equal(fde.cie.return_column, 30);
    assert_int_equal(fde.cie.code_align, 4);
    assert_int_equal(fde.cie.data_align, -4);
    assert_string_equal(rules_of(&fde), "0: cfa=rsp+0");

    fde = first_fde(sample("{ w:0 04 00 04 00 01 78 10 } { ^ w:1000 w:20 }"));
    assert_int_equal(fde.cie.address_size, 4);
    assert_int_equal(fde.size, 0x20);
}

static void reads_64_bit_lengths(void **state) {
    (void)state;
    ju_fde fde = first_fde(
        sample("w:ffffffff q:c w:0 01 00 01 78 10 0c0708  w:ffffffff q:16 ^" RANGE "0e10"));
    assert_int_equal(fde.record.offset, 24);
    assert_int_equal(fde.record.size, 34);
    assert_string_equal(rules_of(&fde), "0: cfa=rsp+16");
}

static void reads_every_augmentation(void **state) {
    (void)state;
    ju_fde fde = first_fde(sample("{ w:0 01 'zPLRSBG' 00 01 78 10 07 83 w:7000 03 02 0c0708 }"
                                  "{ ^ 0010 2000 04 w:8000 }"));
    assert_string_equal(rules_of(&fde), "personality [0x7000]; lsda 0x8000; signal frame; key B; "
                                        "tagged stack; 0: cfa=rsp+8");
    assert_int_equal(fde.start, 0x1000);

    fde = first_fde(sample("{ w:0 01 'S' 00 01 78 10 0c0708 } { ^" RANGE "}"));
    assert_string_equal(rules_of(&fde), "signal frame; 0: cfa=rsp+8");
}

static void skips_unknown_augmentations_by_their_length(void **state) {
    (void)state;
    ju_fde fde = first_fde(
        sample("{ w:0 01 'zRX' 00 01 78 10 03 03 aabb 0c0708 } { ^ w:1000 w:20 02 ccdd 0e10 }"));
    assert_string_equal(rules_of(&fde), "0: cfa=rsp+16");
}

static void reads_every_pointer_encoding(void **state) {
    (void)state;
    static const struct {
        unsigned format;
        const char *bytes;
        int64_t value;
    } formats[] = {
        {0x0, "q:123456789a", 0x123456789a},
        {0x1, "e58e26", 624485},
        {0x2, "feff", 0xfffe},
        {0x3, "w:fffffffe", 0xfffffffe},
        {0x4, "q:123456789a", 0x123456789a},
        {0x8, "q:fffffffffffffffe", -2},
        {0x9, "c0bb78", -123456},
        {0xa, "feff", -2},
        {0xb, "w:fffffffe", -2},
        {0xc, "q:fffffffffffffffe", -2},
        {0xb, "w:0", 0}, /* null, whatever the base */
    };
    enum { LSDA_FIELD = 42 };
    static const uint64_t bases[] = {0, SAMPLE_ADDRESS + LSDA_FIELD, 0x200000, 0x300000, 0x1000};
    for (size_t i = 0; i < SAMPLE_COUNT(formats); i++) {
        for (unsigned base = 0; base < SAMPLE_COUNT(bases); base++) {
            for (unsigned indirect = 0; indirect <= 0x80; indirect += 0x80) {
                ju_section section =
                    sample("{ w:0 01 'zL' 00 01 78 10 01 %02x } { ^" RANGE "08 %s q:0 }",
                           indirect | base << 4 | formats[i].format, formats[i].bytes);
                section.text_base = bases[2];
                section.data_base = bases[3];
                ju_encoded_pointer lsda = first_fde(section).lsda;
                uint64_t value = (uint64_t)formats[i].value;
                assert_int_equal(lsda.value, value ? bases[base] + value : 0);
                assert_int_equal(lsda.indirect, value && indirect);
            }
        }
    }
    ju_fde aligned =
        first_fde(sample("{ w:0 01 'zL' 00 01 78 10 01 50 } { ^" RANGE "0e eeeeeeeeeeee q:8000 }"));
    assert_int_equal(aligned.lsda.value, 0x8000);
}

static void iteration_passes_cies_and_stops_at_a_terminator_or_the_end(void **state) {
    (void)state;
    static const char *const endings[] = {"", "00", "w:0", "w:0 ffff"};
    for (size_t i = 0; i < SAMPLE_COUNT(endings); i++) {
        ju_section section =
            sample(X64_CIE "{ ^ q:1000 q:8 }" X64_CIE "{ ^ q:2000 q:8 } %s", endings[i]);
        size_t offset = 0;
        ju_fde fde;
        for (uint64_t start = 0x1000; start <= 0x2000; start += 0x1000) {
            assert_int_equal(ju_next_fde(&section, &offset, &fde, NULL), JU_OK);
            assert_int_equal(fde.start, start);
            assert_int_equal(ju_decode_fde(&section, fde.record.offset, &fde, NULL), JU_OK);
            assert_int_equal(fde.start, start);
        }
        assert_int_equal(ju_next_fde(&section, &offset, &fde, NULL), JU_END);
    }
}

static void malformed_records_give_their_offset(void **state) {
    (void)state;
    static const bad_sample cases[] = {
        {X64_CIE "w:40 ^", JU_ERR_TRUNCATED, 18, "record runs past"},
        {X64_CIE "w:ffffffff q:ffffffffffffffff", JU_ERR_TRUNCATED, 18, "record runs past"},
        {X64_CIE "{ ^ q:1000 }", JU_ERR_TRUNCATED, 34, "field runs past"},
        {X64_CIE "{ w:17" RANGE "}", JU_ERR_MALFORMED, 22, "out of the section"},
        {X64_CIE "{ w:4" RANGE "}", JU_ERR_MALFORMED, 18, "no CIE"},
        {X64_CIE "{ ^ q:ffffffffffffff00 q:101 }", JU_ERR_MALFORMED, 26, "wraps"},
        {"{ w:0 02 00 01 78 10 } { ^" RANGE "}", JU_ERR_UNSUPPORTED, 8, "version"},
        {"{ w:0 01 'eh' 00 01 78 10 } { ^" RANGE "}", JU_ERR_UNSUPPORTED, 9, "augmentation"},
        {"{ w:0 01 'zR' } { ^" RANGE "}", JU_ERR_TRUNCATED, 11, "field runs past"},
        {"{ w:0 04 00 02 00 01 78 10 } { ^" RANGE "}", JU_ERR_UNSUPPORTED, 10, "size"},
        {"{ w:0 04 00 08 01 01 78 10 } { ^" RANGE "}", JU_ERR_UNSUPPORTED, 10, "size"},
        {"{ w:0 01 00 01 78 80 } { ^" RANGE "}", JU_ERR_LIMIT, 12, "return column"},
        {"{ w:0 01 00 ffffffffffffffffff02 78 10 } { ^" RANGE "}", JU_ERR_MALFORMED, 10, "LEB128"},
        {"{ w:0 01 'zR' 00 01 78 10 09 1b } { ^" RANGE "}", JU_ERR_TRUNCATED, 16, "runs past"},
        {"{ w:0 01 'zR' 00 01 78 10 01 05 } { ^" RANGE "}", JU_ERR_MALFORMED, 25, "format"},
        {"{ w:0 01 'zR' 00 01 78 10 01 63 } { ^" RANGE "}", JU_ERR_MALFORMED, 25, "base"},
        {"{ w:0 01 'zR' 00 01 78 10 01 9b } { ^" RANGE "}", JU_ERR_UNSUPPORTED, 25, "indirect"},
    };
    ju_fde fde;
    ju_decode_error error;
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_section section = sample("%s", cases[i].bytes);
        check_error(ju_next_fde(&section, &(size_t){0}, &fde, &error), &error, cases[i].status,
                    cases[i].offset, cases[i].reason);
    }
    ju_section section = sample(X64_CIE "{ ^" RANGE "}");
    check_error(ju_decode_fde(&section, 0, &fde, &error), &error, JU_ERR_MALFORMED, 4,
                "not an FDE");
    assert_int_equal(ju_decode_fde(&section, 1000, &fde, NULL), JU_ERR_TRUNCATED);
    section.arch = (ju_arch)99;
    check_error(ju_decode_fde(&section, 18, &fde, &error), &error, JU_ERR_ARGUMENT, 0, "CPU");
}

static void a_cie_has_a_size_limit(void **state) {
    (void)state;
    static const char format[] = "{ w:0 01 00 01 78 10 %0*d } { ^" RANGE "}";
    ju_section section = sample(format, 2 * (JU_MAX_CIE_SIZE - 13), 0);
    assert_int_equal(first_fde(section).cie.record.size, JU_MAX_CIE_SIZE);
    section = sample(format, 2 * (JU_MAX_CIE_SIZE - 12), 0);
    ju_fde fde;
    ju_decode_error error;
    check_error(ju_next_fde(&section, &(size_t){0}, &fde, &error), &error, JU_ERR_LIMIT, 0,
                "too long");
}

static void the_header_finds_the_last_fde_at_or_before_a_pc(void **state) {
    (void)state;
    static const char *const headers[] = {
        "01 1b 03 3b w:fc w:3  w:ffff1000 w:110 w:ffff2000 w:120 w:ffff3000 w:130",
        "01 00 01 04 q:10100 03  q:1000 q:10110 q:2000 q:10120 q:3000 q:10130",
    };
    for (size_t i = 0; i < SAMPLE_COUNT(headers); i++) {
        ju_section section = sample("%s", headers[i]);
        ju_eh_frame_hdr hdr;
        assert_int_equal(ju_decode_eh_frame_hdr(&section, &hdr, NULL), JU_OK);
        assert_int_equal(hdr.eh_frame_address, 0x10100);
        uint64_t address = 0;
        assert_int_equal(ju_search_eh_frame_hdr(&hdr, 0xfff, &address), JU_NOT_FOUND);
        for (uint64_t pc = 0x1000; pc < 0x4000; pc += pc % 2 ? 1 : 0xfff) {
            assert_int_equal(ju_search_eh_frame_hdr(&hdr, pc, &address), JU_OK);
            assert_int_equal(address, 0x10100 + pc / 0x1000 * 0x10);
        }
    }
}

static void a_header_may_lack_its_table_but_not_part_of_it(void **state) {
    (void)state;
    ju_eh_frame_hdr hdr;
    ju_decode_error error;
    ju_section section = sample("01 1b ff ff w:fc");
    assert_int_equal(ju_decode_eh_frame_hdr(&section, &hdr, NULL), JU_OK);
    assert_int_equal(ju_search_eh_frame_hdr(&hdr, 0x1000, &(uint64_t){0}), JU_NOT_FOUND);
    section = sample("01 1b 03 3b w:fc w:2 w:0 w:0 w:0");
    check_error(ju_decode_eh_frame_hdr(&section, &hdr, &error), &error, JU_ERR_TRUNCATED, 12,
                "table");
    section = sample("01 1b 03 01 w:fc w:1 00 00");
    check_error(ju_decode_eh_frame_hdr(&section, &hdr, &error), &error, JU_ERR_UNSUPPORTED, 3,
                "vary");
    section = sample("02 1b ff ff w:fc");
    check_error(ju_decode_eh_frame_hdr(&section, &hdr, &error), &error, JU_ERR_UNSUPPORTED, 0,
                "version");
}

static void a_dump_is_cut_to_its_buffer(void **state) {
    (void)state;
    static const char whole[] = "fde 0x1000..0x1020\n  0: cfa=rsp+8 rip=[cfa-8]\n";
    ju_fde fde = first_fde(sample(X64_CIE "{ ^" RANGE "}"));
    assert_int_equal(ju_dump_fde(&fde, NULL, 0), strlen(whole));
    for (size_t size = 1; size <= sizeof whole; size++) {
        char text[sizeof whole + 1];
        memset(text, '#', sizeof text);
        assert_int_equal(ju_dump_fde(&fde, text, size), strlen(whole));
        assert_memory_equal(text, whole, size - 1);
        assert_memory_equal(text + size - 1, "\0#", 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_cie_version),
        cmocka_unit_test(reads_64_bit_lengths),
        cmocka_unit_test(reads_every_augmentation),
        cmocka_unit_test(skips_unknown_augmentations_by_their_length),
        cmocka_unit_test(reads_every_pointer_encoding),
        cmocka_unit_test(iteration_passes_cies_and_stops_at_a_terminator_or_the_end),
        cmocka_unit_test(malformed_records_give_their_offset),
        cmocka_unit_test(a_cie_has_a_size_limit),
        cmocka_unit_test(the_header_finds_the_last_fde_at_or_before_a_pc),
        cmocka_unit_test(a_header_may_lack_its_table_but_not_part_of_it),
        cmocka_unit_test(a_dump_is_cut_to_its_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
