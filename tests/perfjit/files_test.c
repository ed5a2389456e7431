/* The files for perf. A process has only one of each, so every test runs in a child. */
#include "jitunwind/import.h"
#include "jitunwind/source.h"
#include "jitunwind/tools.h"
#include "tests/perfjit/dump_reader.h"
#include "tests/support/gen.h"

#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { BOTH = JU_TOOL_PERF_MAP | JU_TOOL_JITDUMP };

static char folder[] = "/tmp/jitunwind-XXXXXX";
static char dump_path[64];
static char map_path[64];
static gen_arena arena;

static void name_files_of(pid_t pid) {
    snprintf(dump_path, sizeof dump_path, "%s/jit-%d.dump", folder, (int)pid);
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", (int)pid);
}

static void in_child(void (*test)(void)) {
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        name_files_of(getpid());
        unlink(map_path); /* of a dead process that had this pid */
        test();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    name_files_of(child);
    unlink(dump_path);
    unlink(map_path);
    name_files_of(getpid());
    assert_int_equal(status, 0);
}

static const char *text_of(const char *path) {
    size_t size;
    return read_whole_file(path, &size);
}

static void assert_map_is(gen_function function, const char *name) {
    char line[128];
    snprintf(line, sizeof line, "%" PRIxPTR " %zx %s\n", (uintptr_t)function.code, function.size,
             name);
    assert_string_equal(text_of(map_path), line);
}

static void switching_on_writes_what_is_live(void) {
    gen_function gone = gen_caller(&arena, "gone", 0);
    gen_function live = gen_caller(&arena, "a\nb \"\xc3\xa9\"", 0);
    gen_deregister(&gone, 1);
    assert_int_equal(access(map_path, F_OK), -1);
    for (int twice = 0; twice < 2; twice++)
        assert_int_equal(ju_enable_tools(BOTH), JU_OK);

    assert_map_is(live, "a\\x0ab \"\xc3\xa9\"");
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, 1);
    assert_string_equal(written->loads[0].name, "a\\x0ab \"\xc3\xa9\"");
    assert_int_equal(written->loads[0].size, live.size);
    assert_memory_equal(written->loads[0].code, live.code, live.size);
}

static void switching_off_keeps_the_file_for_later(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    ju_disable_tools(JU_TOOL_JITDUMP);
    gen_caller(&arena, "meanwhile", 0);
    assert_int_equal(read_dump(dump_path)->count, 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    assert_int_equal(read_dump(dump_path)->count, 1);
}

static void a_bracketed_write_is_dumped_when_it_ends(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    gen_caller(&arena, "neighbour", 0);
    uint8_t *code = gen_arena_take(&arena, 64);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    assert_int_equal(ju_begin_write(code, 64), JU_OK);
    assert_int_equal(ju_register(builder, "late", code, 64, NULL), JU_OK);
    ju_builder_free(builder);
    memset(code, 1, 64);
    assert_int_equal(read_dump(dump_path)->count, 1);
    assert_int_equal(ju_end_write(code, 64), JU_OK);
    assert_memory_equal(read_dump(dump_path)->loads[1].code, code, 64);

    assert_int_equal(ju_begin_write(code + 8, 4), JU_OK);
    memset(code + 8, 2, 4);
    assert_int_equal(ju_end_write(code + 8, 4), JU_OK);
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, 3);
    assert_string_equal(written->loads[2].name, "late");
    assert_memory_equal(written->loads[2].code, code, 64);
    assert_int_equal(ju_end_write(code + 8, 4), JU_ERR_ARGUMENT);
}

static void files_are_private(void) {
    umask(0);
    assert_int_equal(ju_enable_tools(BOTH), JU_OK);
    struct stat dump_file, map_file;
    assert_int_equal(stat(dump_path, &dump_file), 0);
    assert_int_equal(stat(map_path, &map_file), 0);
    assert_int_equal(dump_file.st_mode & 0777, 0600);
    assert_int_equal(map_file.st_mode & 0777, 0600);
}

static void padding_is_enough_for_any_frame(void) {
    enum { COUNT = 60 };
    gen *g = gen_new(JU_ARCH_HOST);
    assert_int_equal(ju_perf_padding(g->builder), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    gen_random random = {3};
    size_t paddings[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        ju_add_line(g->builder, 0, 1);
        gen_write_caller(g, gen_random_frame(&random, 0));
        for (size_t funclets = i % 3; funclets; funclets--) {
            gen_frame frame = gen_random_frame(&random, 0);
            frame.signing = g->frame.signing; /* a function has one key */
            gen_funclet(g, frame);
            gen_return(g, gen_const(0));
        }
        paddings[i] = ju_perf_padding(g->builder);
        gen_register(g, &arena, "padded");
    }
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        assert_in_range(written->loads[i].claimed, paddings[i] / 2, paddings[i]);
        assert_int_equal(written->loads[i].line_count, i % 3 + 2);
    }
}

enum { PACKED_SIZE = 20 };

/* Imports functions that touch, as a compiler's do, in a mixed order. Returns the padding that they
 * need. */
static size_t import_packed_section(char *code, size_t count) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_encoder *encoder = ju_encoder_new();
    for (size_t i = 0; i < count; i++)
        ju_encode(encoder, builder, (uintptr_t)code + i * 7 % count * PACKED_SIZE, PACKED_SIZE);
    ju_section eh_frame = ju_encoder_section(encoder);
    ju_batch *batch = ju_batch_new(JU_BATCH_PERF_PADDED);
    ju_import_eh_frame(batch, &eh_frame, NULL);
    assert_int_equal(ju_register_batch(batch, NULL), JU_OK);
    ju_batch_free(batch);
    ju_encoder_free(encoder);
    ju_builder_free(builder);
    return ju_import_perf_padding(eh_frame.size);
}

static void a_padded_sections_rules_follow_it_in_reverse_order(void) {
    enum { COUNT = 30 };
    static _Alignas(16) char code[1 << 14];
    assert_int_equal(ju_import_perf_padding(1000), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    size_t padding = import_packed_section(code, COUNT);
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, COUNT);
    uint64_t section_end = (uintptr_t)code + COUNT * PACKED_SIZE;
    uint64_t taken = section_end;
    for (size_t i = COUNT; i-- > 0;) {
        const dump_load *load = &written->loads[i];
        assert_true(load->claimed && load->start + load->size + load->filler_end >= taken);
        taken = load->start + load->size + load->claimed;
    }
    assert_in_range(taken - section_end, padding / 4, padding);
}

static void a_huge_section_does_not_make_a_huge_dump(void) {
    enum { COUNT = 10000 };
    static _Alignas(16) char code[COUNT * 400];
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    assert_true(COUNT * PACKED_SIZE + import_packed_section(code, COUNT) < sizeof code);
    struct stat file;
    assert_int_equal(stat(dump_path, &file), 0);
    assert_in_range(file.st_size, 30 << 20, 34 << 20);
}

static void each_line_has_its_own_file(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_source_file(builder, "a.toy");
    ju_add_line(builder, 0, 1);
    ju_inline_site site = ju_add_inlined_call(builder, "g", NULL, &(ju_source_location){.line = 2});
    ju_add_location(builder, 4, &(ju_source_location){.file = "b.toy", .line = 3, .site = site});
    ju_begin_fragment(builder, 8, 0);
    ju_set_source_file(builder, "c.toy");
    ju_add_line(builder, 12, 4);
    assert_int_equal(ju_register(builder, "f", gen_arena_take(&arena, 16), 16, NULL), JU_OK);
    assert_string_equal(read_dump(dump_path)->loads[0].lines,
                        "+0 a.toy:1 +4 b.toy:3 +8 b.toy:3 +12 c.toy:4 +16 c.toy:4 ");
}

static void rules_never_claim_a_neighbour(void) {
    gen_function functions[3];
    gen_chain(&arena, "packed", functions, 3);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(written->loads[i].claimed > 0,
                         written->loads[i].start == (uintptr_t)functions[0].code);
}

static void unreadable_code_becomes_zeros(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    memset(arena.start + page - 16, 0x55, 16);
    assert_int_equal(mprotect(arena.start + page, page, PROT_NONE), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    assert_int_equal(ju_register(builder, NULL, arena.start + page - 16, 32, NULL), JU_OK);
    assert_int_equal(ju_tools_status(), JU_OK);

    uint8_t expected[32] = {0};
    memset(expected, 0x55, 16);
    assert_memory_equal(read_dump(dump_path)->loads[0].code, expected, sizeof expected);
}

static void another_writers_file_is_left_alone(void) {
    FILE *other = fopen(dump_path, "w");
    assert_true(other && fputs("theirs", other) >= 0 && fclose(other) == 0);
    assert_int_equal(ju_enable_tools(BOTH), JU_ERR_BUSY);
    assert_non_null(strstr(ju_error_message(), dump_path));
    assert_int_equal(ju_enabled_tools(), JU_TOOL_PERF_MAP);
    assert_map_is(gen_caller(&arena, "ours", 0), "ours");
    assert_string_equal(text_of(dump_path), "theirs");
    assert_int_equal(ju_tools_status(), JU_ERR_BUSY);
}

static void symbolic_link_is_not_followed(void) {
    assert_int_equal(symlink(dump_path, map_path), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_ERR_BUSY);
    assert_int_equal(access(dump_path, F_OK), -1);
}

/* Opens the map as CPython does, and writes `line`. */
static int open_as_another_jit(const char *line) {
    int file = open(map_path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    assert_int_equal(write(file, line, strlen(line)), strlen(line));
    return file;
}

static void assert_map_has_lines(const char *const *endings, size_t count) {
    const char *text = text_of(map_path);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        int length = 0;
        assert_int_equal(sscanf(text, "%*x %*x %31[^\n]%n", name, &length), 1);
        assert_string_equal(name, endings[i]);
        assert_int_equal(text[length], '\n');
        text += length + 1;
    }
    assert_string_equal(text, "");
}

static void map_is_shared_with_an_earlier_writer(void) {
    close(open_as_another_jit("1000 10 early\n"));
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_OK);
    gen_caller(&arena, "ours", 0);
    assert_map_has_lines((const char *[]){"early", "ours"}, 2);
}

static void map_is_shared_with_a_later_writer(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_OK);
    gen_caller(&arena, "first", 0);
    close(open_as_another_jit("1000 10 theirs\n"));
    gen_caller(&arena, "second", 0);
    assert_map_has_lines((const char *[]){"first", "theirs", "second"}, 3);
}

static void hard_link_and_fifo_are_refused(void) {
    close(open_as_another_jit("kept"));
    assert_int_equal(link(map_path, dump_path), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_ERR_BUSY);
    assert_int_equal(unlink(map_path), 0);
    assert_int_equal(mkfifo(map_path, 0600), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_ERR_BUSY);
    assert_non_null(strstr(ju_error_message(), map_path));
}

static void give_map_to_another_user(void) {
    enum { NOBODY = 65534 };
    close(open_as_another_jit("kept"));
    assert_int_equal(chown(map_path, NOBODY, NOBODY), 0);
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_ERR_BUSY);
    gen_caller(&arena, "ours", 0);
    assert_string_equal(text_of(map_path), "kept");
}

static void another_users_map_is_refused(void **state) {
    (void)state;
    if (geteuid() != 0) {
        print_message("only root can give a file to another user\n");
        skip();
    }
    in_child(give_map_to_another_user);
}

static void missing_folder_is_named(void) {
    setenv("JITDUMPDIR", dump_path, 1);
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_ERR_SYSTEM);
    assert_non_null(strstr(ju_error_message(), dump_path));
    assert_int_equal(ju_enable_tools(1 << 10), JU_ERR_ARGUMENT);
    assert_int_equal(ju_enabled_tools(), 0);
}

static void limit_files_to(rlim_t size) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void short_write_leaves_whole_records(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    gen_caller(&arena, "fits", 0);
    size_t size = read_dump(dump_path)->file_size;
    for (size_t room = 0; room < size - 60; room += 23) {
        limit_files_to(size + room);
        gen_function function = gen_caller(&arena, "does not", 0);
        limit_files_to(RLIM_INFINITY);
        assert_int_equal(read_dump(dump_path)->file_size, size);
        assert_int_equal(ju_tools_status(), JU_ERR_SYSTEM);
        assert_non_null(strstr(ju_error_message(), "File too large"));
        assert_int_equal(ju_tools_status(), JU_OK);
        if (room)
            gen_deregister(&function, 1);
    }
    assert_int_equal(ju_enable_tools(JU_TOOL_JITDUMP), JU_OK);
    const dump *written = read_dump(dump_path);
    assert_string_equal(written->loads[written->count - 1].name, "does not");
}

static void short_write_leaves_whole_lines(void) {
    assert_int_equal(ju_enable_tools(JU_TOOL_PERF_MAP), JU_OK);
    gen_caller(&arena, "fits", 0);
    close(open_as_another_jit("1000 10 theirs\n"));
    limit_files_to(strlen(text_of(map_path)) + 5);
    gen_caller(&arena, "does not", 0);
    limit_files_to(RLIM_INFINITY);
    assert_int_equal(ju_tools_status(), JU_ERR_SYSTEM);
    gen_caller(&arena, "later", 0);
    assert_map_has_lines((const char *[]){"fits", "theirs", "later"}, 3);
}

static void be_forked_child(void) {
    assert_int_equal(access(dump_path, F_OK), -1);
    gen_caller(&arena, "child's", 0);
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, 2);
    assert_int_equal(written->loads[0].pid, getpid());
    assert_non_null(strstr(text_of(map_path), " parent's\n"));
    assert_non_null(strstr(text_of(map_path), " child's\n"));
}

static void forked_child_gets_its_own_files(void) {
    assert_int_equal(ju_enable_tools(BOTH), JU_OK);
    gen_function function = gen_caller(&arena, "parent's", 0);
    in_child(be_forked_child);
    assert_map_is(function, "parent's");
    gen_caller(&arena, "later", 0);
    const dump *written = read_dump(dump_path);
    assert_int_equal(written->count, 2);
    assert_string_equal(written->loads[1].name, "later");
}

static void run_in_child(void **state) {
    in_child((void (*)(void))(uintptr_t)*state);
}

#define TEST(function) {#function, run_in_child, NULL, NULL, (void *)(uintptr_t)(function)}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(switching_on_writes_what_is_live),
        TEST(switching_off_keeps_the_file_for_later),
        TEST(a_bracketed_write_is_dumped_when_it_ends),
        TEST(files_are_private),
        TEST(padding_is_enough_for_any_frame),
        TEST(a_padded_sections_rules_follow_it_in_reverse_order),
        TEST(a_huge_section_does_not_make_a_huge_dump),
        TEST(each_line_has_its_own_file),
        TEST(rules_never_claim_a_neighbour),
        TEST(unreadable_code_becomes_zeros),
        TEST(another_writers_file_is_left_alone),
        TEST(symbolic_link_is_not_followed),
        TEST(map_is_shared_with_an_earlier_writer),
        TEST(map_is_shared_with_a_later_writer),
        TEST(hard_link_and_fifo_are_refused),
        cmocka_unit_test(another_users_map_is_refused),
        TEST(missing_folder_is_named),
        TEST(short_write_leaves_whole_lines),
        TEST(short_write_leaves_whole_records),
        TEST(forked_child_gets_its_own_files),
    };
    if (!mkdtemp(folder))
        return 1;
    setenv("JITDUMPDIR", folder, 1);
    arena = gen_arena_new(1 << 20, 0);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return rmdir(folder) || failures;
}
