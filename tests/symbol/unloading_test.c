/* Naming the pcs of libraries that are unloaded, replaced and loaded again. */
#include "jitunwind/memory.h"
#include "jitunwind/symbol.h"
#include "tests/elf/plugins.h"
#include "tests/unwind/walks.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

static ju_symbol symbol;

static const char *name_of(const void *pc) {
    static char name[64];
    ju_symbolize(ju_exact_pc(pc), &symbol, name, sizeof name);
    return name;
}

TEST(the_innermost_symbol_is_shown_and_its_encloser_after_it) {
    plugin loaded = load_plugin("long", 'a');
    const char *outer = dlsym(loaded.handle, "outer");
    assert_string_equal(name_of(outer + 15), "outer");
    assert_string_equal(name_of(outer + 16), "inner");
    assert_string_equal(name_of(outer + 32), "outer");
    assert_int_equal(symbol.offset, 32);
    assert_string_equal(name_of(outer + 48), "");
    dlclose(loaded.handle);
    assert_non_null(strstr(symbol.module, "/libelf_long_a.so"));
}

TEST(many_pcs_get_the_names_that_each_would_alone) {
    plugin a = load_plugin("long", 'a');
    plugin b = load_plugin("none", 'b');
    const void *kinds[] = {a.function, b.function + 1, (void *)name_of, NULL};
    static const char *const expected[] = {"named_a", "named_b", "name_of", ""};
    enum { COUNT = 16 };
    ju_pc pcs[COUNT];
    ju_symbol symbols[COUNT];
    char names[COUNT][8];
    for (size_t i = 0; i < COUNT; i++)
        pcs[i] = ju_exact_pc(kinds[i % 4]);
    assert_int_equal(ju_symbolize_many(pcs, COUNT, symbols, names[0], 0), JU_ERR_ARGUMENT);
    assert_int_equal(ju_symbolize_many(pcs, COUNT, symbols, names[0], sizeof *names), JU_OK);
    for (size_t i = 0; i < COUNT; i++) {
        assert_string_equal(names[i], expected[i % 4]);
        name_of(kinds[i % 4]);
        assert_memory_equal(&symbols[i], &symbol, sizeof symbol);
    }
    dlclose(a.handle);
    dlclose(b.handle);
}

static void copy_plugin(const char *kind, char letter, const char *path) {
    char source[sizeof PLUGIN_FOLDER + 32];
    snprintf(source, sizeof source, PLUGIN_FOLDER "/libelf_%s_%c.so", kind, letter);
    unlink(path);
    int from = open(source, O_RDONLY);
    int to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
    assert_true(sendfile(to, from, NULL, 1 << 24) > 0);
    close(from);
    close(to);
}

TEST(a_library_that_is_rebuilt_and_reloaded_has_its_new_names) {
    const char *path = PLUGIN_FOLDER "/rebuilt.so";
    for (size_t i = 0; i < 6; i++) {
        const char *expected = i % 2 ? "named_b" : "named_a";
        copy_plugin(plugin_kinds[i / 2], "ab"[i % 2], path);
        void *handle = dlopen(path, RTLD_NOW);
        ju_refresh_modules();
        assert_string_equal(name_of(dlsym(handle, expected)), expected);
        dlclose(handle);
    }

    /* A file that has replaced the loaded one names nothing. */
    copy_plugin("long", 'a', path);
    void *handle = dlopen(path, RTLD_NOW);
    ju_refresh_modules();
    copy_plugin("long", 'b', path);
    assert_string_equal(name_of(dlsym(handle, "named_a")), "");
    assert_string_equal(symbol.module, path);
    dlclose(handle);
    unlink(path);
}

/* Tools that edit a library can leave its program headers outside every segment. */
TEST(a_library_whose_program_headers_are_not_loaded_has_names) {
    const char *path = PLUGIN_FOLDER "/edited.so";
    copy_plugin("long", 'a', path);
    int file = open(path, O_RDWR);
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[32];
    assert_int_equal(read(file, &header, sizeof header), sizeof header);
    assert_int_equal(pread(file, segments, sizeof segments, (off_t)header.e_phoff),
                     sizeof segments);
    header.e_phoff = 1 << 20;
    assert_int_equal(pwrite(file, segments, sizeof segments, 1 << 20), sizeof segments);
    assert_int_equal(pwrite(file, &header, sizeof header, 0), sizeof header);
    close(file);
    void *handle = dlopen(path, RTLD_NOW);
    ju_refresh_modules();
    assert_string_equal(name_of(dlsym(handle, "named_a")), "named_a");
    dlclose(handle);
    unlink(path);
}

static _Atomic(char *) stored_pc;
static atomic_size_t times_named;
static atomic_size_t wrong_names;
static atomic_bool is_done;

static void *name_stored_pc(void *unused) {
    int sink = open("/dev/null", O_WRONLY);
    while (!is_done) {
        void *pc = stored_pc;
        char name[64];
        ju_symbol found;
        ju_print_backtrace(sink, &pc, 1, true);
        if (ju_symbolize(ju_exact_pc(pc), &found, name, sizeof name) != JU_OK)
            continue;
        const char *file = strstr(found.module, "/libelf_");
        bool is_named = !strncmp(name, "named_", 6);
        wrong_names += !file || (is_named && name[6] != file[strlen(file) - sizeof ".so"]);
        times_named += is_named;
    }
    close(sink);
    return unused;
}

TEST(pcs_are_named_while_their_libraries_come_and_go) {
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, name_stored_pc, NULL);
    for (size_t i = 0; i < 1500 || !times_named; i++) {
        plugin loaded = load_plugin(plugin_kinds[i / 2 % 3], "ab"[i % 2]);
        stored_pc = loaded.function;
        if (i % 5 == 0)
            usleep(50);
        dlclose(loaded.handle);
    }
    is_done = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(wrong_names, 0);
}

static size_t mapped_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        abort();
    size_t total = 0;
    for (char line[4400]; fgets(line, sizeof line, maps);) {
        char *dash;
        size_t start = strtoul(line, &dash, 16);
        total += strtoul(dash + 1, NULL, 16) - start;
    }
    fclose(maps);
    return total;
}

static void name_in_turn(size_t loads) {
    for (size_t i = 0; i < loads; i++) {
        plugin loaded = load_plugin(plugin_kinds[i / 2 % 3], "ab"[i % 2]);
        assert_string_equal(name_of(loaded.function), i % 2 ? "named_b" : "named_a");
        dlclose(loaded.handle);
    }
}

/* Allocators and sanitizers map memory too, so only what a release unmaps is measured, and the
 * calls around it have all been made before. */
TEST(reloads_leave_one_index_and_releasing_memory_leaves_none) {
    assert_true(mapped_bytes() && ju_release_memory() == JU_OK && mapped_bytes());
    name_in_turn(6);
    size_t with_one = mapped_bytes();
    assert_int_equal(ju_release_memory(), JU_OK);
    size_t one_index = with_one - mapped_bytes();
    assert_in_range(one_index, 1, 1 << 20);
    name_in_turn(120);
    size_t with_all = mapped_bytes();
    assert_int_equal(ju_release_memory(), JU_OK);
    assert_int_equal(with_all - mapped_bytes(), one_index);
}

static void *print_while_cancelled(void *descriptor) {
    void *pc = (void *)print_while_cancelled;
    pthread_cancel(pthread_self());
    return ju_print_backtrace(*(int *)descriptor, &pc, 1, true) ? NULL : descriptor;
}

TEST(printing_is_no_cancellation_point) {
    int sink = open("/dev/null", O_WRONLY);
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, print_while_cancelled, &sink);
    pthread_join(thread, &result);
    assert_ptr_equal(result, &sink);
    close(sink);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reloads_leave_one_index_and_releasing_memory_leaves_none),
        cmocka_unit_test(the_innermost_symbol_is_shown_and_its_encloser_after_it),
        cmocka_unit_test(many_pcs_get_the_names_that_each_would_alone),
        cmocka_unit_test(a_library_that_is_rebuilt_and_reloaded_has_its_new_names),
        cmocka_unit_test(a_library_whose_program_headers_are_not_loaded_has_names),
        cmocka_unit_test(pcs_are_named_while_their_libraries_come_and_go),
        cmocka_unit_test(printing_is_no_cancellation_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
