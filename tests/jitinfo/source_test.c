/* Source frames, looked up in this process and as another process would, against a plain model. */
#include "jitunwind/jitunwind.h"
#include "tests/jitinfo/ranges.h"
#include "tests/remote/own_memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { CODE = 0x100000, MOST_FRAMES = 64 };

static ju_remote *open_own_remote(void) {
    ju_remote *remote;
    assert_ok(
        ju_remote_new(JU_ARCH_HOST, &(ju_accessors){.read_memory = read_own_memory}, &remote));
    assert_ok(add_own_modules(remote));
    return remote;
}

/* Looks an address up both ways, and checks that the answers agree. */
static size_t find_frames(ju_remote *remote, uintptr_t address, ju_source_frame *frames) {
    ju_function function;
    assert_true(ju_lookup(ju_exact_pc(ju_pointer(address)), &function));
    size_t count = ju_find_source_frames(&function, frames, MOST_FRAMES);
    assert_in_range(count, 1, MOST_FRAMES);

    ju_remote_function theirs;
    ju_remote_source_frame copies[MOST_FRAMES];
    size_t copy_count;
    assert_ok(ju_remote_lookup(remote, address, &theirs));
    assert_ok(ju_remote_find_source_frames(remote, &theirs, copies, MOST_FRAMES, &copy_count));
    assert_int_equal(copy_count, count);
    for (size_t i = 0; i < count; i++) {
        assert_string_equal(copies[i].name, frames[i].name);
        assert_string_equal(copies[i].file, frames[i].file);
        assert_int_equal(copies[i].user_data, (uintptr_t)frames[i].user_data);
        assert_int_equal(copies[i].line, frames[i].line);
        assert_int_equal(copies[i].column, frames[i].column);
        assert_int_equal(copies[i].is_inlined, i + 1 < count);
        assert_int_equal(frames[i].is_inlined, i + 1 < count);
    }
    return count;
}

/* The frames at an address as "name file:line:column", joined by " < ". */
static const char *frames_at(uintptr_t address) {
    static char text[512];
    ju_source_frame frames[MOST_FRAMES];
    ju_remote *remote = open_own_remote();
    size_t count = find_frames(remote, address, frames);
    ju_remote_free(remote);
    for (size_t i = 0, used = 0; i < count; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%s %s:%u:%u", i ? " < " : "",
                                 frames[i].name, frames[i].file, frames[i].line, frames[i].column);
    return text;
}

TEST(a_line_is_in_the_file_in_force_or_else_in_the_first) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_add_line(builder, 4, 1);
    ju_add_location(builder, 20, &(ju_source_location){.file = "", .line = 5});
    ju_set_source_file(builder, NULL);
    ju_set_source_file(builder, "a");
    ju_add_line(builder, 8, 2);
    ju_set_source_file(builder, "b");
    ju_add_location(builder, 24, &(ju_source_location){.file = "c", .line = 6});
    ju_add_line(builder, 12, 3);
    ju_set_source_file(builder, NULL);
    ju_add_line(builder, 16, 4);
    ju_handle handle = index_function(builder, "f", CODE, 32);
    assert_string_equal(frames_at(CODE + 3), "f :0:0");
    assert_string_equal(frames_at(CODE + 4), "f a:1:0");
    assert_string_equal(frames_at(CODE + 8), "f a:2:0");
    assert_string_equal(frames_at(CODE + 12), "f b:3:0");
    assert_string_equal(frames_at(CODE + 16), "f :4:0");
    assert_string_equal(frames_at(CODE + 20), "f :5:0");
    assert_string_equal(frames_at(CODE + 31), "f c:6:0");
    assert_ok(ju_deregister(handle));
}

static ju_builder *describe_two_inlined_calls(void) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_inline_site outer =
        ju_add_inlined_call(builder, "g", NULL, &(ju_source_location){"f.toy", 2, 3, 0, {0}});
    ju_inline_site inner =
        ju_add_inlined_call(builder, "h", NULL, &(ju_source_location){"g.toy", 4, 5, outer, {0}});
    ju_add_location(builder, 0, &(ju_source_location){"f.toy", 1, 1, 0, {0}});
    ju_add_location(builder, 8, &(ju_source_location){"h.toy", 6, 7, inner, {0}});
    ju_add_location(builder, 24, &(ju_source_location){"g.toy", 8, 9, outer, {0}});
    return builder;
}

TEST(locations_follow_a_function_into_its_fragments_and_when_it_moves) {
    ju_builder *builder = describe_two_inlined_calls();
    ju_place_fragment(builder, ju_begin_fragment(builder, 16, 0), ju_pointer(CODE + 0x1000), 16);
    ju_handle handle = index_function(builder, "f", CODE, 16);
    for (uintptr_t code = CODE; code <= CODE + 8; code += 8) {
        assert_ok(ju_move(handle, ju_pointer(code)));
        assert_string_equal(frames_at(code), "f f.toy:1:1");
        assert_string_equal(frames_at(code + 8), "h h.toy:6:7 < g g.toy:4:5 < f f.toy:2:3");
        assert_string_equal(frames_at(code + 0x1000), "h h.toy:6:7 < g g.toy:4:5 < f f.toy:2:3");
        assert_string_equal(frames_at(code + 0x1008), "g g.toy:8:9 < f f.toy:2:3");
    }
    assert_ok(ju_deregister(handle));
}

TEST(texts_are_shared_and_outlive_all_but_their_last_function) {
    ju_handle first = index_function(describe_two_inlined_calls(), "f", CODE, 32);
    ju_handle second = index_function(describe_two_inlined_calls(), "f", CODE + 32, 32);
    ju_function functions[2];
    ju_source_frame frames[2];
    for (size_t i = 0; i < 2; i++) {
        assert_true(ju_lookup(ju_exact_pc(ju_pointer(CODE + 32 * i + 8)), &functions[i]));
        assert_int_equal(ju_find_source_frames(&functions[i], &frames[i], 1), 3);
    }
    assert_ptr_equal(frames[0].name, frames[1].name);
    assert_ptr_equal(frames[0].file, frames[1].file);
    assert_ok(ju_deregister(first));

    char text[4];
    assert_int_equal(ju_find_source_frames(&functions[0], NULL, 0), 0);
    assert_int_equal(ju_copy_source_text(&functions[0], frames[0].file, text, 4), JU_ERR_STALE);
    assert_ok(ju_copy_source_text(&functions[1], frames[1].file, text, sizeof text));
    assert_string_equal(text, "h.t");
    assert_ok(ju_deregister(second));
    assert_nothing_is_held();
}

static size_t bytes_to_register(ju_builder *builder, size_t size) {
    ju_handle handle = index_function(builder, "f", CODE, size);
    size_t with = ju_get_memory_usage().in_use;
    assert_ok(ju_deregister(handle));
    return with - ju_get_memory_usage().in_use;
}

TEST(files_and_inlined_calls_cost_nothing_without_a_location) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_source_file(builder, "f.toy");
    ju_add_inlined_call(builder, "g", NULL, &(ju_source_location){.line = 1});
    assert_int_equal(bytes_to_register(builder, 32),
                     bytes_to_register(ju_builder_new(JU_ARCH_HOST), 32));
}

/* ---- As text ---- */

static const char *printed_by(const ju_trace *trace, void *const *pcs, size_t count) {
    static char text[1024];
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_ok(trace ? ju_print_trace(ends[1], trace)
                    : ju_print_backtrace(ends[1], pcs, count, true));
    ssize_t size = read(ends[0], text, sizeof text - 1);
    assert_true(size > 0);
    text[size] = '\0';
    close(ends[0]);
    close(ends[1]);
    return text;
}

TEST(backtraces_and_traces_have_a_row_for_each_inlined_call) {
    static const char expected[] = "#0 0x100008 h (inlined) at h.toy:6:7\n"
                                   "#0 0x100008 g (inlined) at g.toy:4:5\n"
                                   "#0 0x100008 f+0x8 (JIT) at f.toy:2:3\n"
                                   "#1 0x100008 f+0x8 (JIT) at f.toy:1:1\n"
                                   "#2 0x10001d ?? (inlined) at two\\x0alines:12\n"
                                   "#2 0x10001d f+0x1d (JIT)\n";
    ju_builder *builder = describe_two_inlined_calls();
    ju_inline_site unknown = ju_add_inlined_call(builder, NULL, NULL, &(ju_source_location){0});
    ju_add_location(builder, 28, &(ju_source_location){"two\nlines", 12, 0, unknown, {0}});
    ju_handle handle = index_function(builder, "f", CODE, 32);
    void *pcs[] = {ju_pointer(CODE + 8), ju_pointer(CODE + 8), ju_pointer(CODE + 29)};
    assert_string_equal(printed_by(NULL, pcs, 3), expected);

    ju_trace_frame frames[3];
    for (size_t i = 0; i < 3; i++)
        frames[i] = (ju_trace_frame){.pc = {.address = (uintptr_t)pcs[i], .is_return = i > 0},
                                     .function = handle};
    ju_trace trace = {.frames = frames, .count = 3};
    assert_string_equal(printed_by(&trace, NULL, 0), expected);
    assert_ok(ju_deregister(handle));
    handle = index_function(describe_two_inlined_calls(), "successor", CODE, 32);
    trace.count = 1;
    assert_string_equal(printed_by(&trace, NULL, 0), "#0 0x100008 <unloaded>\n");
    assert_ok(ju_deregister(handle));
}

TEST(a_dump_lists_inlined_calls_and_locations) {
    char text[1024];
    ju_handle handle = index_function(describe_two_inlined_calls(), "f", CODE, 32);
    assert_true(ju_dump_function(handle, text, sizeof text) < sizeof text);
    assert_non_null(strstr(text, "inlined @"));
    assert_string_equal(strstr(text, "inlined @"),
                        "inlined @1: \"g\" called at \"f.toy\":2:3\n"
                        "inlined @5: \"h\" called at \"g.toy\":4:5 in @1\n"
                        "location 0: \"f.toy\":1:1\n"
                        "location 8: \"h.toy\":6:7 in @5\n"
                        "location 24: \"g.toy\":8:9 in @1\n");
    assert_ok(ju_deregister(handle));
}

/* ---- Random tables ---- */

enum { MOST_CALLS = 40, MOST_LOCATIONS = 200 };

typedef struct model {
    struct {
        const char *name;
        void *user_data;
        ju_source_location place;
    } calls[MOST_CALLS + 1];
    uint32_t call_count;
    struct {
        uint32_t offset;
        ju_source_location place;
    } locations[MOST_LOCATIONS];
    size_t location_count;
    uint32_t size;
} model;

static const char *random_text(gen_random *random) {
    static const char *const texts[] = {"", "a", "b.toy", "a long name with\na second line", "c"};
    return texts[gen_random_below(random, JU_COUNT(texts))];
}

/* Small and extreme numbers are both likely. */
static uint32_t random_number(gen_random *random) {
    return (uint32_t)gen_random_next(random) >> gen_random_below(random, 32);
}

static ju_source_location random_place(gen_random *random, uint32_t call_count) {
    ju_source_location place = {.file = random_text(random)};
    place.line = random_number(random);
    place.column = gen_random_one_in(random, 2) ? 0 : random_number(random);
    place.site = gen_random_below(random, call_count + 1);
    return place;
}

static ju_builder *describe_random_table(gen_random *random, model *table) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    table->size = 1 + gen_random_below(random, gen_random_one_in(random, 2) ? 100 : 100000);
    table->call_count = gen_random_below(random, gen_random_one_in(random, 2) ? 3 : MOST_CALLS);
    for (uint32_t site = 1; site <= table->call_count; site++) {
        table->calls[site].name = random_text(random);
        table->calls[site].user_data = ju_pointer(site % 3 ? gen_random_next(random) : 0);
        table->calls[site].place = random_place(random, site - 1);
        assert_int_equal(ju_add_inlined_call(builder, table->calls[site].name,
                                             table->calls[site].user_data,
                                             &table->calls[site].place),
                         site);
    }
    table->location_count = gen_random_below(random, MOST_LOCATIONS);
    for (size_t i = 0; i < table->location_count; i++) {
        table->locations[i].offset = gen_random_below(random, table->size + 1);
        table->locations[i].place = random_place(random, table->call_count);
        ju_add_location(builder, table->locations[i].offset, &table->locations[i].place);
    }
    ju_set_user_data(builder, table);
    return builder;
}

static void check_against_model(ju_remote *remote, const model *table, uint32_t offset) {
    ju_source_location place = {.file = ""};
    for (uint32_t i = 0, latest = 0; i < table->location_count; i++) {
        if (table->locations[i].offset >= latest && table->locations[i].offset <= offset) {
            latest = table->locations[i].offset;
            place = table->locations[i].place;
        }
    }
    ju_source_frame frames[MOST_FRAMES];
    size_t count = find_frames(remote, CODE + offset, frames);
    for (size_t i = 0; i < count; place = table->calls[place.site].place, i++) {
        assert_int_equal(frames[i].is_inlined, place.site != 0);
        assert_string_equal(frames[i].name, place.site ? table->calls[place.site].name : "f");
        assert_ptr_equal(frames[i].user_data,
                         place.site ? table->calls[place.site].user_data : table);
        assert_string_equal(frames[i].file, place.file);
        assert_int_equal(frames[i].line, place.line);
        assert_int_equal(frames[i].column, place.column);
    }
}

TEST(random_tables_give_what_a_linear_search_gives) {
    static model table;
    gen_random random = {17};
    ju_remote *remote = open_own_remote();
    for (int round = 0; round < 60; round++) {
        ju_builder *builder = describe_random_table(&random, &table);
        ju_handle handle = index_function(builder, "f", CODE, table.size);
        for (size_t i = 0; i < table.location_count; i++) {
            uint32_t offset = table.locations[i].offset;
            check_against_model(remote, &table, offset % table.size);
            check_against_model(remote, &table, (offset - 1) % table.size);
        }
        assert_ok(ju_deregister(handle));
    }
    ju_remote_free(remote);
}

/* ---- Lookups while functions are removed ---- */

static atomic_bool churn_is_over;

/* Each function's line is spelled in its file's name and its inlined call's, whose lengths vary. */
static void *replace_functions(void *unused) {
    for (uint32_t line = 1; !churn_is_over; line++) {
        char text[48];
        (void)snprintf(text, sizeof text, "%0*u", (int)(line % 40), line);
        ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
        ju_source_location place = {.file = text, .line = line};
        for (uint32_t i = 0; i <= line % 5; i++)
            place.site = ju_add_inlined_call(builder, text, NULL, &place);
        for (uint32_t i = 0; i <= line % 50; i++)
            ju_add_location(builder, i, &place);
        ju_deregister(index_function(builder, text, CODE, 64));
    }
    return unused;
}

TEST(a_lookup_during_removal_gives_one_functions_frames_or_none) {
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, replace_functions, NULL), 0);
    for (int answers = 0; answers < 100000;) {
        ju_function function;
        ju_source_frame frames[8];
        char text[48];
        if (!ju_lookup(ju_exact_pc(ju_pointer(CODE + 40)), &function))
            continue;
        size_t count = ju_find_source_frames(&function, frames, JU_COUNT(frames));
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(count, frames[i].line % 5 + 2);
            if (!ju_copy_source_text(&function, i % 2 ? frames[i].name : frames[i].file, text, 48))
                assert_int_equal(strtoul(text, NULL, 10), frames[i].line);
        }
        answers += count != 0;
    }
    churn_is_over = true;
    assert_int_equal(pthread_join(writer, NULL), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_in_the_file_in_force_or_else_in_the_first),
        cmocka_unit_test(locations_follow_a_function_into_its_fragments_and_when_it_moves),
        cmocka_unit_test(texts_are_shared_and_outlive_all_but_their_last_function),
        cmocka_unit_test(files_and_inlined_calls_cost_nothing_without_a_location),
        cmocka_unit_test(backtraces_and_traces_have_a_row_for_each_inlined_call),
        cmocka_unit_test(a_dump_lists_inlined_calls_and_locations),
        cmocka_unit_test(random_tables_give_what_a_linear_search_gives),
        cmocka_unit_test(a_lookup_during_removal_gives_one_functions_frames_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
