/* Exceptions through the variants of plugin.cpp. */
#include "tests/accel/cases.h"

#include <cstdlib>
#include <dlfcn.h>
#include <pthread.h>
#include <string>

static void (*plugin_call)(body_function *);
static body_function *plugin_throw;

static void *open_plugin(const char *variant, int flags = RTLD_NOW) {
    std::string path = JU_TEST_PLUGINS "/libaccel_plugin_" + std::string(variant) + ".so";
    void *plugin = dlopen(path.c_str(), flags);
    if (!plugin) {
        puts(dlerror());
        exit(1);
    }
    plugin_call = reinterpret_cast<decltype(plugin_call)>(dlsym(plugin, "plugin_call"));
    plugin_throw = reinterpret_cast<body_function *>(dlsym(plugin, "plugin_throw"));
    return plugin;
}

static void throw_through_and_from_plugin() {
    for (int round = 0; round < 2; round++) {
        catching_int([] { plugin_call([] { with_destructor("inner", throw_int); }); });
        catching_int([] { with_destructor("outer", plugin_throw); });
    }
}

static void reload(const char *one, const char *other) {
    bool shared_an_address = false;
    for (int round = 0; round < 6; round++) {
        auto *previous = plugin_call;
        void *plugin = open_plugin(round % 2 ? other : one);
        shared_an_address |= plugin_call == previous;
        throw_through_and_from_plugin();
        dlclose(plugin);
    }
    if (!shared_an_address)
        skip_case("this system does not reuse a plug-in's address");
}

CASE(plugins_reloaded_at_one_address, ours) {
    reload("small", "large");
}

CASE(plugins_reloaded_without_build_ids, ours) {
    reload("small_without_id", "large_without_id");
}

CASE(plugin_bound_lazily, ours) {
    open_plugin("small", RTLD_LAZY);
    throw_through_and_from_plugin();
}

#ifndef JU_TEST_SANITIZED /* The sanitizers allow neither RTLD_DEEPBIND nor a second runtime. */
CASE(plugin_bound_to_libgcc_itself, either) {
    open_plugin("small", RTLD_NOW | RTLD_DEEPBIND);
    throw_through_and_from_plugin();
}

CASE(plugin_with_its_own_libgcc, either) {
    open_plugin("own_libgcc");
    throw_through_and_from_plugin();
}

CASE(plugin_with_its_own_runtime, either) {
    open_plugin("own_runtime");
    /* libgcc 12's accessors abort until it has made a walk, which the accelerator makes for it. */
    catching_int(throw_int);
    catching_int(plugin_throw);
    throw_through_and_from_plugin();
}

CASE(plugin_with_its_own_libgcc_in_an_exiting_thread, either) {
    open_plugin("own_libgcc");
    in_thread([] { with_destructor("outer", [] { plugin_call([] { pthread_exit(nullptr); }); }); });
}
#endif
