/* Today's reader on the memory of a process, or core file, of release 0.1.0. */
#include "jitunwind/source.h"
#include "tests/jitinfo/ranges.h"
#include "tests/remote/released_memory.h"

static bool read_released(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    memset(buffer, 0, size);
    for (size_t i = 0; i < JU_COUNT(released_words); i++) {
        for (unsigned byte = 0; byte < sizeof(uint64_t); byte++) {
            uint64_t offset = released_words[i].address + byte - address;
            if (offset < size)
                ((uint8_t *)buffer)[offset] = (uint8_t)(released_words[i].value >> 8 * byte);
        }
    }
    return true;
}

static ju_remote *open_released(void) {
    ju_remote *remote;
    assert_ok(
        ju_remote_new(JU_ARCH_X86_64, &(ju_accessors){.read_memory = read_released}, &remote));
    assert_ok(ju_remote_add_root(remote, released_root));
    return remote;
}

TEST(names_files_and_lines_are_intact) {
    static const struct {
        uint64_t address;
        const char *name;
        const char *file;
        uint32_t line;
    } cases[] = {
        {0x100003, "lines", "", 0},
        {0x100004, "lines", "script.toy", 10},
        {0x10000b, "lines", "script.toy", 10},
        {0x10000c, "lines", "script.toy", 20},
        {0x100103, "lines", "script.toy", 20},
        {0x100104, "lines", "script.toy", 30},
        {0x10001f, "no file", "", 7},
        {0x100020, "bare", "", 0},
    };
    ju_remote *remote = open_released();
    for (size_t i = 0; i < JU_COUNT(cases); i++) {
        ju_remote_function function;
        ju_remote_source_frame frame;
        size_t count;
        assert_ok(ju_remote_lookup(remote, cases[i].address, &function));
        assert_ok(ju_remote_find_source_frames(remote, &function, &frame, 1, &count));
        assert_int_equal(count, 1);
        assert_string_equal(frame.name, cases[i].name);
        assert_string_equal(frame.file, cases[i].file);
        assert_int_equal(frame.line, cases[i].line);
    }
    ju_remote_free(remote);
}

TEST(clauses_and_user_data_are_intact) {
    ju_remote *remote = open_released();
    ju_remote_function function;
    ju_clause clause;
    size_t count;
    assert_ok(ju_remote_lookup(remote, 0x100008, &function));
    assert_int_equal(function.user_data, 0x55);
    assert_ok(ju_remote_find_clauses(remote, &function, &clause, 1, &count));
    assert_int_equal(count, 1);
    assert_int_equal(clause.type_bits, 0x77);
    ju_remote_free(remote);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_files_and_lines_are_intact),
        cmocka_unit_test(clauses_and_user_data_are_intact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
