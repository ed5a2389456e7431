/* Walks where cmocka cannot be linked: in a static program, and on musl. There compiled_frames.c is
 * a library that the program needs, and the argument is a plug-in of it. */
#include "jitunwind/walk.h"
#include "tests/support/gen.h"
#include "tests/unwind/compiled_frames.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_PCS = 64 };

static bool failed;
static ju_status reason;

static void check(bool passed, const char *what) {
    printf("%s: %s\n", passed ? "ok" : "FAILED", what);
    fflush(stdout);
    failed |= !passed;
}

/* How many of a backtrace and a cursor get to the return address. */
static uintptr_t look_for(uintptr_t wanted) {
    void *pcs[MOST_PCS];
    uintptr_t found = 0;
    for (size_t i = ju_backtrace(pcs, MOST_PCS); i-- > 0;)
        found += (uintptr_t)pcs[i] == wanted;
    ju_cursor cursor;
    ju_frame frame;
    for (ju_cursor_init(&cursor); (reason = ju_step(&cursor)) == JU_OK;) {
        ju_get_frame(&cursor, &frame);
        found += frame.pc == wanted;
    }
    return found;
}

/* Twice, since the second time the rules are cached. */
__attribute__((noinline)) static bool crosses(hop_function *const *hops, size_t count) {
    bool crossed = true;
    for (size_t i = 0; i < 2 * count; i++)
        crossed &= hops[i / 2](look_for, (uintptr_t)__builtin_return_address(0)) == 2;
#ifdef __GLIBC__ /* musl's own frames have no rules */
    crossed &= reason == JU_END;
#endif
    return crossed;
}

static void *check_compiled_frames(void *when) {
    check(crosses(compiled_frames, COMPILED_FRAME_COUNT), when);
    return NULL;
}

/* The library's own have the same priority, and are linked after these. */
__attribute__((constructor(101))) static void walk_first(void) {
    pthread_key_t key;
    for (int i = 0; getenv("JU_TEST_TAKE_KEYS") && i < 40; i++)
        pthread_key_create(&key, NULL);
    ju_refresh_modules();
    check_compiled_frames("before the library's constructors");
}

__attribute__((destructor(101))) static void walk_last(void) {
    check_compiled_frames("after its destructors");
    _exit(failed);
}

#ifndef __GLIBC__
static void check_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    hop_function *const *hops = plugin ? dlsym(plugin, "compiled_frames") : NULL;
    check(hops && !crosses(hops, 1) && reason == JU_ERR_UNKNOWN_MODULE,
          "a walk stops at a module loaded since the last refresh");
    ju_refresh_modules();
    check(hops && crosses(hops, COMPILED_FRAME_COUNT), "and crosses it after the next");
}
#endif

int main(__attribute__((unused)) int argc, __attribute__((unused)) char **argv) {
    check_compiled_frames("on the first thread");
    pthread_t thread;
    check(!pthread_create(&thread, NULL, check_compiled_frames, "on another") &&
              !pthread_join(thread, NULL),
          "which ran");
    gen_arena arena = gen_arena_new(1 << 12, 0);
    hop_function *generated = (hop_function *)(uintptr_t)gen_caller(&arena, "hop", 64).code;
    check(crosses(&generated, 1), "through generated code");
#ifndef __GLIBC__
    check_plugin(argv[argc - 1]);
#endif
    return failed;
}
