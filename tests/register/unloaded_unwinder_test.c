/* An unwinder library that the program has loaded for a while, and unloads.
 * usage: register_unloaded_unwinder LIBRARY */
#include "tests/register/child.h"
#include "tests/register/system_fde.h"
#include "tests/register/thrower.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdlib.h>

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

/* The loader's record of a library comes from calloc. This one gives each such record the same
 * address, as libc's may, so the library comes back looking as if it had never gone. */
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *memory);

static alignas(max_align_t) char loader_record[4096];
static bool wants_loader_record;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void *calloc(size_t count, size_t size) {
    if (!wants_loader_record || count * size < 1024 || count * size > sizeof loader_record)
        return __libc_calloc(count, size);
    wants_loader_record = false;
    return memset(loader_record, 0, sizeof loader_record);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void free(void *memory) {
    if (memory != loader_record)
        __libc_free(memory);
}

CHILD_TEST(ju_routes_gives_it_everything_when_it_comes_back_and_keeps_it_loaded) {
    index_range(UNUSED_ADDRESS, 32); /* This makes our first mappings, which could move it. */
    wants_loader_record = true;
    gen_function before = register_and_unload();
    wants_loader_record = true;
    void *library = dlopen(path, RTLD_LAZY);
    CHILD_ASSERT(library == loader_record);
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
