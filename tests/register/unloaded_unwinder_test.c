/* An unwinder library that the program has loaded for a while, and unloads.
 * usage: register_unloaded_unwinder LIBRARY */
#include "tests/register/child.h"
#include "tests/register/system_fde.h"
#include "tests/register/thrower.h"

#include <dlfcn.h>

static const char *path;
static gen_arena arena;

static bool library_knows(void *library, gen_function function) {
    void *(*enclosing)(void *) = (void *(*)(void *))dlsym(library, "_Unwind_FindEnclosingFunction");
    return enclosing(function.code + 1) == function.code;
}

static bool is_loaded(void) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    return library && !dlclose(library);
}

static gen_function register_and_unload(void) {
    void *library = dlopen(path, RTLD_LAZY);
    gen_function function = gen_caller(&arena, "before", 64);
    CHILD_ASSERT(library && library_knows(library, function));
    CHILD_ASSERT(!dlclose(library));
    return function;
}

CHILD_TEST(it_is_not_called_once_it_has_gone) {
    gen_function before = register_and_unload();
    CHILD_ASSERT(!is_loaded());
    gen_function after = gen_caller(&arena, "after", 128);
    CHILD_ASSERT(throw_crosses(before, 0) && throw_crosses(after, 0));
    CHILD_ASSERT(!ju_deregister(before.handle) && !ju_deregister(after.handle));
    CHILD_ASSERT(!(ju_routes() & JU_ROUTE_NONGNU));
    CHILD_ASSERT(!ju_release_memory() && !ju_get_memory_usage().held);
}

CHILD_TEST(a_removal_may_be_the_first_to_notice) {
    CHILD_ASSERT(!ju_deregister(register_and_unload().handle));
}

/* Once the heap and the address space have settled, the loader puts it back at the same address,
 * where it looks as if it had never gone. */
CHILD_TEST(ju_routes_gives_it_everything_when_it_comes_back_and_keeps_it_loaded) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    index_function(builder, "makes the first mappings", UNUSED_ADDRESS, 32);
    for (int i = 0; i < 8; i++)
        CHILD_ASSERT(!dlclose(dlopen(path, RTLD_LAZY)));
    gen_function before = register_and_unload();
    void *library = dlopen(path, RTLD_LAZY);
    CHILD_ASSERT(ju_routes() & JU_ROUTE_NONGNU);
    CHILD_ASSERT(library_knows(library, before));
    CHILD_ASSERT(library_knows(library, gen_caller(&arena, "after", 128)));
    CHILD_ASSERT(!dlclose(library) && is_loaded() && !ju_deregister(before.handle));
    CHILD_ASSERT(!library_knows(library, before));
}

int main(int argc, char **argv) {
    path = argv[argc - 1];
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_not_called_once_it_has_gone),
        cmocka_unit_test(a_removal_may_be_the_first_to_notice),
        cmocka_unit_test(ju_routes_gives_it_everything_when_it_comes_back_and_keeps_it_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
