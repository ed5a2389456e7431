/* This process's modules, checked against the dynamic loader. */
#include "elf/module.h"
#include "os/objects.h"
#include "tests/elf/plugins.h"
#include "tests/unwind/walks.h"

#include <string.h>
#include <unistd.h>

static ju_module module_at(const void *address) {
    ju_module module;
    assert_int_equal(ju_find_module((uintptr_t)address, &module), JU_OK);
    return module;
}

TEST(the_gaps_between_the_programs_segments_are_not_the_programs) {
    ju_module program = module_at((void *)module_at);
    assert_true(program.is_permanent);
    size_t gaps = 0;
    uintptr_t previous_end = program.start;
    for (size_t i = 0; i < program.segment_count; i++) {
        uintptr_t start = program.bias + program.segments[i].p_vaddr;
        if (program.segments[i].p_type != PT_LOAD)
            continue;
        assert_int_equal(module_at((void *)start).start, program.start);
        if (start - previous_end > 0x20000) {
            ju_module found;
            uintptr_t gap = start - 0x10000;
            assert_true(ju_find_module(gap, &found) || found.start != program.start);
            uintptr_t low;
            uintptr_t high;
            ju_identity_of_module_at(start, &low, &high);
            assert_true(low > gap && low <= start && high > start);
            gaps++;
        }
        previous_end = start + program.segments[i].p_memsz;
    }
    assert_true(gaps > 0);
    if (ju_vdso_address())
        assert_int_equal(module_at((void *)ju_vdso_address()).start, ju_vdso_address());
}

TEST(modules_loaded_in_turn_have_different_identities) {
    for (size_t kind = 0; kind < JU_COUNT(plugin_kinds); kind++) {
        uint64_t at_one_address[2];
        for (int i = 0; i < 2; i++) {
            plugin loaded = load_plugin(plugin_kinds[kind], "ab"[i]);
            ju_module module = module_at(loaded.function);
            assert_false(module.is_permanent);
            for (int use = 0; use < 2; use++) { /* The second finds the note by its hint. */
                uintptr_t start;
                uintptr_t end;
                assert_int_equal(ju_identity_of_module_at((uintptr_t)loaded.function, &start, &end),
                                 ju_module_identity(&module));
                assert_in_range((uintptr_t)loaded.function, start, end - 1);
            }
            module.start = 0x10000;
            at_one_address[i] = ju_module_identity(&module);
            dlclose(loaded.handle);
        }
        if (strcmp(plugin_kinds[kind], "none") != 0)
            assert_int_not_equal(at_one_address[0], at_one_address[1]);
        else
            assert_int_equal(at_one_address[0] | at_one_address[1], 0);
    }
}

TEST(exports_are_found_through_either_hash_table) {
    for (size_t kind = 0; kind < JU_COUNT(plugin_kinds); kind++) {
        plugin loaded = load_plugin(plugin_kinds[kind], 'a');
        ju_module module = module_at(loaded.function);
        assert_string_equal(ju_module_soname(&module), strrchr(module.path, '/') + 1);
        static const char *const exports[] = {"named_a", "plugin_variable", "plugin_getenv",
                                              "outer"};
        for (size_t i = 0; i < JU_COUNT(exports); i++)
            assert_ptr_equal(ju_module_symbol(&module, exports[i]),
                             dlsym(loaded.handle, exports[i]));
        static const char *const others[] = {"named_b", "getenv", "inner",
                                             "plugin_thread_variable"};
        for (size_t i = 0; i < JU_COUNT(others); i++)
            assert_null(ju_module_symbol(&module, others[i]));
        dlclose(loaded.handle);
    }
}

TEST(an_export_with_several_versions_gives_its_default) {
    void *libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    ju_module module = module_at(dlsym(libc, "getenv"));
    static const char *const names[] = {"glob", "realpath", "posix_spawn", "pthread_cond_wait"};
    for (size_t i = 0; i < JU_COUNT(names); i++)
        assert_ptr_equal(ju_module_symbol(&module, names[i]), dlsym(libc, names[i]));
    dlclose(libc);
}

TEST(import_slots_hold_what_the_loader_bound) {
    plugin loaded = load_plugin("none", 'a');
    ju_module module = module_at(loaded.function);
    void **call = ju_module_import_slot(&module, "getenv");
    void **address = ju_module_import_slot(&module, "named_a");
    assert_true(call && address);
    assert_ptr_equal(*call, dlsym(RTLD_DEFAULT, "getenv"));
    assert_ptr_equal(*address, loaded.function);
    assert_null(ju_module_import_slot(&module, "setenv"));
    assert_false(ju_module_is_relro(&module, dlsym(loaded.handle, "plugin_variable")));

    /* The kernel refuses to write where the loader has protected the page. */
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], call, sizeof *call), sizeof *call);
    assert_int_equal(ju_module_is_relro(&module, call), read(ends[0], call, sizeof *call) < 0);
    close(ends[0]);
    close(ends[1]);
    dlclose(loaded.handle);
}

static bool follow_link_map(void *context, const ju_module *module) {
    const struct link_map **next = context;
    assert_int_equal(module->bias, (*next)->l_addr);
    *next = (*next)->l_next;
    return true;
}

TEST(modules_are_visited_in_load_order) {
    const struct link_map *next;
    assert_int_equal(dlinfo(dlopen(NULL, RTLD_NOW), RTLD_DI_LINKMAP, (void *)&next), 0);
    ju_each_module(follow_link_map, (void *)&next);
    assert_null(next);
}

int main(void) {
    ju_list_startup_modules();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gaps_between_the_programs_segments_are_not_the_programs),
        cmocka_unit_test(modules_loaded_in_turn_have_different_identities),
        cmocka_unit_test(exports_are_found_through_either_hash_table),
        cmocka_unit_test(an_export_with_several_versions_gives_its_default),
        cmocka_unit_test(import_slots_hold_what_the_loader_bound),
        cmocka_unit_test(modules_are_visited_in_load_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
