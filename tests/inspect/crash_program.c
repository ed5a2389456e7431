/* A program that knows nothing of the library, and crashes in the way that its argument names. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static int *volatile nowhere;

static __attribute__((noinline)) int store_nowhere(void) {
    return *nowhere = 1;
}

static __attribute__((noinline)) void *recurse(void *outer) {
    static void *(*volatile again)(void *) = recurse;
    void *volatile inner = again(outer);
    return inner;
}

static pthread_barrier_t loaded_and_unloaded;

static void *ask_plugin_for_stack(void *plugin) {
    int (*add_signal_stack)(void);
    *(void **)&add_signal_stack = dlsym(plugin, "plugin_add_signal_stack");
    add_signal_stack();
    pthread_barrier_wait(&loaded_and_unloaded);
    pthread_barrier_wait(&loaded_and_unloaded);
    return NULL;
}

/* A thread that has a stack from the plug-in exits after the plug-in has gone. */
static int outlive_plugin(const char *path) {
    pthread_t thread;
    void *plugin = dlopen(path, RTLD_NOW);
    pthread_barrier_init(&loaded_and_unloaded, NULL, 2);
    if (!plugin || pthread_create(&thread, NULL, ask_plugin_for_stack, plugin))
        return 1;
    pthread_barrier_wait(&loaded_and_unloaded);
    dlclose(plugin);
    pthread_barrier_wait(&loaded_and_unloaded);
    return pthread_join(thread, NULL) || dlopen(path, RTLD_NOW | RTLD_NOLOAD);
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc == 3)
        return outlive_plugin(argv[2]);
    if (!strcmp(argv[1], "store"))
        return store_nowhere() + argc;
    if (!strcmp(argv[1], "overflow"))
        return recurse(NULL) != argv;
    return pthread_create(&thread, NULL, recurse, NULL) || pthread_join(thread, NULL);
}
