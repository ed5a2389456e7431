/* A C program under the preload opens a libgcc_s of its own choice, as Julia does.
 * usage: register_own_libgcc FOLDER_OF_LIBGCC PLUGIN */
#define JU_NO_HANDOVER
#include "tests/register/child.h"
#include "tests/register/plugin.h"
#include "tests/register/system_fde.h"

#include <dlfcn.h>
#include <execinfo.h>

static const char *folder;
static const char *plugin_path;

static bool has_libgcc(void) {
    return dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static ju_frame_registrar *registrar(const char *name) {
    ju_frame_registrar *function = (ju_frame_registrar *)dlsym(RTLD_DEFAULT, name);
    CHILD_ASSERT(function);
    return function;
}

static uintptr_t start_at(uintptr_t address) {
    return start_found_by((ju_fde_finder *)dlsym(RTLD_DEFAULT, "_Unwind_Find_FDE"), address);
}

CHILD_TEST(the_program_gets_the_libgcc_that_it_opens_and_throws_with_it) {
    void *pcs[8];
    plain_table table = make_plain_table(UNUSED_ADDRESS, 64);
    registrar("__register_frame")(&table);
    CHILD_ASSERT(start_at(UNUSED_ADDRESS) && !start_at(UNUSED_ADDRESS + 64));
    CHILD_ASSERT(backtrace(pcs, 8) > 2 && !has_libgcc());

    char path[4096];
    snprintf(path, sizeof path, "%s/libgcc_s.so.1", folder);
    void *own = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    CHILD_ASSERT(own && own == dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD));
    snprintf(path, sizeof path, "%s/libstdc++.so.6", folder);
    CHILD_ASSERT(dlopen(path, RTLD_NOW)); /* It needs symbol versions that libgcc 12 lacks. */

    const plugin_calls *plugin = dlsym(dlopen(plugin_path, RTLD_NOW), "plugin");
    CHILD_ASSERT(plugin && plugin->throw_crosses(plugin->start()));
    CHILD_ASSERT(plugin->routes() == JU_ROUTE_ACCELERATOR);
}

/* Some JITs reuse addresses and never deregister. Only then does this program need libgcc. */
CHILD_TEST(a_table_is_not_hidden_by_an_older_one_before_libgcc_is_loaded) {
    plain_table older = make_plain_table(UNUSED_ADDRESS, 64);
    plain_table newer = make_plain_table(UNUSED_ADDRESS + 32, 64);
    registrar("__register_frame")(&older);
    CHILD_ASSERT(!has_libgcc());
    registrar("__register_frame")(&newer);
    CHILD_ASSERT(start_at(UNUSED_ADDRESS + 48) == newer.start);
    registrar("__deregister_frame")(&newer);
    CHILD_ASSERT(start_at(UNUSED_ADDRESS + 48) == older.start);
}

int main(int argc, char **argv) {
    folder = argv[1];
    plugin_path = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_gets_the_libgcc_that_it_opens_and_throws_with_it),
        cmocka_unit_test(a_table_is_not_hidden_by_an_older_one_before_libgcc_is_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
