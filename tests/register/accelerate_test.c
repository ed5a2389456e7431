/* ju_accelerate from plug-ins, in a C host that links neither us nor an unwinder.
 * usage: register_accelerate FOLDER. JU_TEST_RELRO says that libgcc's slots are read-only. */
#define JU_NO_HANDOVER
#include "tests/register/child.h"
#include "tests/register/plugin.h"
#include "tests/register/system_fde.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdlib.h>

static const char *folder;

static void *open_plugin(const char *name, int mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libregister_plugin_%s.so", folder, name);
    return dlopen(path, RTLD_LAZY | mode);
}

static const plugin_calls *load(const char *name) {
    void *handle = open_plugin(name, 0);
    CHILD_ASSERT(handle);
    return dlsym(handle, "plugin");
}

static void *libgcc(void) {
    return dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);
}

static bool libgcc_lists(void *code) {
    return start_found_by((ju_fde_finder *)dlsym(libgcc(), "_Unwind_Find_FDE"), (uintptr_t)code);
}

static bool libgcc_binds_at_once(void) {
    struct link_map *map;
    CHILD_ASSERT(!dlinfo(libgcc(), RTLD_DI_LINKMAP, &map));
    const ElfW(Dyn) *entry = map->l_ld;
    while (entry->d_tag && entry->d_tag != DT_FLAGS)
        entry++;
    return entry->d_tag && (entry->d_un.d_val & DF_BIND_NOW);
}

/* The ranges and permissions of its pages. */
static void describe_libgcc_pages(char *text) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHILD_ASSERT(maps);
    *text = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        if (strstr(line, "libgcc_s.so"))
            text = stpcpy(text, line);
    fclose(maps);
}

static void accelerate(const char *name) {
    static char pages[2][1 << 15];
    void *handle = open_plugin(name, 0);
    const plugin_calls *plugin = dlsym(handle, "plugin");
    CHILD_ASSERT(!getenv("JU_TEST_RELRO") || libgcc_binds_at_once());
    void *code = plugin->start();
    CHILD_ASSERT(libgcc_lists(code));

    /* Nothing has thrown yet, so a lazy slot is still unbound. */
    describe_libgcc_pages(pages[0]);
    CHILD_ASSERT(plugin->accelerate() == JU_OK && plugin->accelerate() == JU_OK);
    describe_libgcc_pages(pages[1]);
    CHILD_ASSERT(*pages[0] && !strcmp(pages[0], pages[1]));
    CHILD_ASSERT(plugin->routes() == JU_ROUTE_ACCELERATOR && plugin->throw_crosses(code));
    plugin->stop();
    CHILD_ASSERT(!libgcc_lists(code));

    code = plugin->start();
    CHILD_ASSERT(!libgcc_lists(code) && plugin->throw_crosses(code));

    /* libgcc still finds what others give it. */
    const plugin_calls *other = load("own_core_b");
    void *listed = other->start();
    CHILD_ASSERT(libgcc_lists(listed) && other->throw_crosses(listed));
    CHILD_ASSERT(other->throw_crosses(code)); /* Lazy binding has not undone the change. */
    CHILD_ASSERT(!dlclose(handle) && other->throw_crosses(listed));
}

CHILD_TEST(a_plugin_on_the_shared_core_stops_filling_libgccs_list) {
    accelerate("shared");
}

CHILD_TEST(a_plugin_with_its_own_core_does_too_and_stays_loaded) {
    accelerate("own_core_a");
    CHILD_ASSERT(open_plugin("own_core_a", RTLD_NOLOAD));
}

CHILD_TEST(two_copies_of_the_core_both_accelerate) {
    const plugin_calls *plugins[] = {load("own_core_a"), load("own_core_b")};
    CHILD_ASSERT(plugins[0]->accelerate() == JU_OK && plugins[1]->accelerate() == JU_OK);
    for (size_t i = 0; i < JU_COUNT(plugins); i++) {
        void *code = plugins[i]->start();
        CHILD_ASSERT(!libgcc_lists(code));
        CHILD_ASSERT(plugins[0]->throw_crosses(code) && plugins[1]->throw_crosses(code));
    }
}

CHILD_TEST(under_the_preload_the_shared_core_has_nothing_to_do) {
    const plugin_calls *plugin = load("shared");
    CHILD_ASSERT(plugin->accelerate() == JU_OK && plugin->routes() == JU_ROUTE_ACCELERATOR);
    CHILD_ASSERT(plugin->throw_crosses(plugin->start()));
}

static uintptr_t count_frames(uintptr_t unused) {
    void *pcs[64];
    return (uintptr_t)backtrace(pcs, JU_COUNT(pcs)) + unused;
}

/* The preload's backtraces would not find the functions of that core. */
CHILD_TEST(under_the_preload_another_core_is_refused) {
    const plugin_calls *plugin = load("own_core_a");
    CHILD_ASSERT(plugin->accelerate() == JU_ERR_UNSUPPORTED);
    CHILD_ASSERT(strstr(plugin->error_message(), "another copy"));
    void *code = plugin->start();
    uintptr_t (*volatile count)(uintptr_t) = count_frames;
    CHILD_ASSERT(((uintptr_t (*)(uintptr_t (*)(uintptr_t), uintptr_t))code)(count, 0) > count(0));
    CHILD_ASSERT(plugin->throw_crosses(code) && !(plugin->routes() & JU_ROUTE_ACCELERATOR));
}

int main(int argc, char **argv) {
    folder = argv[argc - 1];
    const struct CMUnitTest alone[] = {
        cmocka_unit_test(a_plugin_on_the_shared_core_stops_filling_libgccs_list),
        cmocka_unit_test(a_plugin_with_its_own_core_does_too_and_stays_loaded),
        cmocka_unit_test(two_copies_of_the_core_both_accelerate),
    };
    const struct CMUnitTest preloaded[] = {
        cmocka_unit_test(under_the_preload_the_shared_core_has_nothing_to_do),
        cmocka_unit_test(under_the_preload_another_core_is_refused),
    };
    return getenv("JU_TEST_ACCEL") ? cmocka_run_group_tests(preloaded, NULL, NULL)
                                   : cmocka_run_group_tests(alone, NULL, NULL);
}
