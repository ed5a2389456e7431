/* Implements plugin.h. */
#include "tests/register/plugin.h"

#include "jitunwind/memory.h"
#include "tests/register/thrower.h"

static gen_arena code_arena;
static gen_function function;

static void *start(void) {
    code_arena = gen_arena_new(4096, 0);
    function = gen_caller(&code_arena, "in a plug-in", 128);
    return function.code;
}

static bool crosses(void *code) {
    return throw_crosses((gen_function){.code = code}, 0);
}

__attribute__((destructor)) static void stop(void) {
    if (!function.code)
        return;
    gen_deregister(&function, 1);
    gen_arena_free(&code_arena);
    function.code = NULL;
    ju_release_memory(); /* refused while another plug-in uses the same core */
}

__attribute__((visibility("default")))
const plugin_calls plugin = {start, crosses, ju_routes, stop, ju_accelerate, ju_error_message};
