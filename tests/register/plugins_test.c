/* A host in C, which links neither us nor an unwinder, and loads plug-ins that do.
 * usage: register_plugins FOLDER */
#define JU_NO_HANDOVER
#include "tests/jitinfo/ranges.h"
#include "tests/register/plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct loaded {
    char path[4096];
    void *handle;
    const plugin_calls *calls;
    void *code;
} loaded;

static const char *folder;

static void load(loaded *plugin, const char *name) {
    snprintf(plugin->path, sizeof plugin->path, "%s/libregister_plugin_%s.so", folder, name);
    plugin->handle = dlopen(plugin->path, RTLD_NOW);
    if (!plugin->handle)
        fail_msg("%s", dlerror());
    plugin->calls = dlsym(plugin->handle, "plugin");
    plugin->code = plugin->calls->start();
}

static void unload(const loaded *plugin) {
    assert_int_equal(dlclose(plugin->handle), 0);
    assert_null(dlopen(plugin->path, RTLD_NOW | RTLD_NOLOAD));
}

static unsigned routes_of(const loaded *plugin) {
    return plugin->calls->routes() & ~(unsigned)JU_ROUTE_REUSE_REPAIR;
}

static unsigned shared_route(void) {
    return getenv("JU_TEST_ACCEL") ? JU_ROUTE_ACCELERATOR : JU_ROUTE_LIBGCC;
}

static void assert_both_cross_both(const loaded *a, const loaded *b) {
    assert_true(a->calls->throw_crosses(a->code) && a->calls->throw_crosses(b->code));
    assert_true(b->calls->throw_crosses(a->code) && b->calls->throw_crosses(b->code));
}

TEST(a_plugin_on_the_shared_core_comes_and_goes) {
    for (int round = 0; round < 3; round++) {
        loaded plugin;
        load(&plugin, "shared");
        assert_true(plugin.calls->throw_crosses(plugin.code));
        assert_int_equal(routes_of(&plugin), shared_route());
        unload(&plugin);
    }
}

TEST(two_plugins_each_have_a_copy_of_the_core) {
    loaded plugins[2];
    load(&plugins[0], "own_core_a");
    load(&plugins[1], "own_core_b");
    assert_ptr_not_equal(plugins[0].calls->routes, plugins[1].calls->routes);
    for (int round = 0; round < 4; round++) {
        loaded *going = &plugins[round % 2];
        const loaded *staying = &plugins[!(round % 2)];
        assert_both_cross_both(going, staying);
        assert_int_equal(routes_of(going), JU_ROUTE_LIBGCC);
        unload(going);
        assert_true(staying->calls->throw_crosses(staying->code));
        load(going, round % 2 ? "own_core_b" : "own_core_a");
    }
    unload(&plugins[0]);
    unload(&plugins[1]);

    /* Their fork handlers must have gone with them. */
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_plugins_private_unwinder_is_given_tables_only_while_it_is_loaded) {
    loaded plain;
    load(&plain, "shared");
    for (int round = 0; round < 3; round++) {
        loaded private;
        load(&private, "own_libgcc");
        assert_int_equal(routes_of(&plain), shared_route() | JU_ROUTE_PRIVATE_COPY);
        assert_both_cross_both(&plain, &private);
        unload(&private);
        assert_int_equal(routes_of(&plain), shared_route());
        plain.calls->stop();
        plain.code = plain.calls->start();
        assert_true(plain.calls->throw_crosses(plain.code));
    }
    unload(&plain);
}

int main(int argc, char **argv) {
    folder = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plugin_on_the_shared_core_comes_and_goes),
        cmocka_unit_test(two_plugins_each_have_a_copy_of_the_core),
        cmocka_unit_test(a_plugins_private_unwinder_is_given_tables_only_while_it_is_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
