/* The DWARF that debuggers get for random tables of inlined calls, as libdw reads it. At every
 * address it must give the frames that our own lookup gives. */
#include "jitunwind/jitunwind.h"
#include "tests/gdbjit/shown.h"
#include "tests/jitinfo/ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { CODE = 0x100000, SIZE = 120, FUNCTIONS = 4, MOST_CALLS = 24 };

static ju_source_location random_place(gen_random *random, uint32_t call_count) {
    static const char *const files[] = {"/a.toy", "/a.toy", "/a.toy", "/b.toy", "/c.toy"};
    ju_source_location place = {.file = files[gen_random_below(random, JU_COUNT(files))]};
    place.line = 1 + gen_random_below(random, 1000);
    place.column = gen_random_below(random, 4);
    place.site = gen_random_below(random, call_count + 1);
    return place;
}

static void add_random_function(gen_random *random, ju_batch *batch, uintptr_t code) {
    static const char *const names[] = {"g", "h", "i"};
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    uint32_t call_count = gen_random_below(random, MOST_CALLS);
    for (uint32_t i = 0; i < call_count; i++) {
        ju_source_location call = random_place(random, i);
        ju_add_inlined_call(builder, names[gen_random_below(random, JU_COUNT(names))], NULL, &call);
    }
    for (size_t offset = 0; offset <= SIZE; offset += gen_random_below(random, 5)) {
        ju_source_location place = random_place(random, call_count);
        ju_add_location(builder, offset, &place);
    }
    ju_begin_fragment(builder, 4 + 4 * gen_random_below(random, SIZE / 4 - 1), 0);
    ju_batch_add(batch, builder, "f", ju_pointer(code), SIZE);
    ju_builder_free(builder);
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    assert_int_equal(dwarf_formudata(dwarf_attr(entry, name, &attribute), &value), 0);
    return value;
}

/* Moves to the child of `entry` that holds the address, if there is one. There are never two. */
static bool descend(Dwarf_Die *entry, uintptr_t address) {
    size_t found = 0;
    Dwarf_Die child;
    for (int is_done = dwarf_child(entry, &child); !is_done;
         is_done = dwarf_siblingof(&child, &child)) {
        if (dwarf_haspc(&child, address) == 1) {
            *entry = child;
            found++;
        }
    }
    assert_true(found <= 1);
    return found;
}

static void check_address(Dwarf *dwarf, uintptr_t address) {
    ju_function function = function_at(address);
    ju_source_frame frames[MOST_CALLS + 1];
    size_t count = ju_find_source_frames(&function, frames, JU_COUNT(frames));
    Dwarf_Die unit;
    Dwarf_CU *next = NULL;
    do
        assert_int_equal(dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL), 0);
    while (dwarf_haspc(&unit, address) != 1);

    Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
    int line;
    int column;
    assert_int_equal(dwarf_lineno(row, &line) | dwarf_linecol(row, &column), 0);
    assert_string_equal(dwarf_linesrc(row, NULL, NULL), frames[0].file);
    assert_int_equal(line, frames[0].line);
    assert_int_equal(column, frames[0].column);

    Dwarf_Files *files;
    assert_int_equal(dwarf_getsrcfiles(&unit, &files, NULL), 0);
    Dwarf_Die entry = unit;
    assert_true(descend(&entry, address));
    for (const ju_source_frame *caller = frames + count - 1; caller > frames; caller--) {
        assert_true(descend(&entry, address));
        assert_string_equal(dwarf_diename(&entry), caller[-1].name);
        assert_string_equal(dwarf_filesrc(files, number_of(&entry, DW_AT_call_file), NULL, NULL),
                            caller->file);
        assert_int_equal(number_of(&entry, DW_AT_call_line), caller->line);
        assert_int_equal(number_of(&entry, DW_AT_call_column), caller->column);
    }
    assert_false(descend(&entry, address));
}

TEST(libdw_finds_the_frames_that_a_lookup_finds) {
    gen_random random = {5};
    assert_ok(ju_enable_tools(JU_TOOL_DEBUGGER));
    ju_batch *batch = ju_batch_new(0);
    for (int round = 0; round < 50; round++) {
        for (uintptr_t i = 0; i < FUNCTIONS; i++)
            add_random_function(&random, batch, CODE + i * SIZE);
        ju_handle handle;
        assert_ok(ju_register_batch(batch, &handle));
        const shown *all = read_shown();
        assert_int_equal(all->images, 1);
        char *copy = memcpy(test_malloc(all->newest_size), all->newest_image, all->newest_size);
        Elf *elf = elf_memory(copy, all->newest_size);
        Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
        assert_non_null(dwarf);
        for (uintptr_t address = CODE; address < CODE + FUNCTIONS * SIZE; address++)
            check_address(dwarf, address);
        dwarf_end(dwarf);
        elf_end(elf);
        test_free(copy);
        assert_ok(ju_deregister(handle));
    }
    ju_batch_free(batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libdw_finds_the_frames_that_a_lookup_finds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
