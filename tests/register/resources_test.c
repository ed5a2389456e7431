/* What registration costs libgcc: when memory runs out, when a module with its own copy is
 * reloaded, and at the first throw. usage: register_resources PLUGIN */
#include "tests/register/child.h"
#include "tests/register/system_fde.h"
#include "tests/register/thrower.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>

static const char *plugin_path;
static gen_arena arena;

static size_t heap_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static uintptr_t address_of(size_t number) {
    return UNUSED_ADDRESS + 64 * number;
}

/* Returns how many it could register. */
static size_t register_ascending(ju_handle *handles, size_t count, ju_status *status) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    size_t done = 0;
    while (done < count &&
           !(*status = ju_register(builder, "f", ju_pointer(address_of(done)), 32, handles + done)))
        done++;
    ju_builder_free(builder);
    return done;
}

static size_t spare_bytes;

static void register_until_memory_is_exhausted(void) {
    static ju_handle handles[1 << 16];
    gen_function lasting = gen_caller(&arena, "lasting", 64);
    size_t pages = 0;
    char line[128];
    FILE *usage = fopen("/proc/self/statm", "r");
    CHILD_ASSERT(usage && fgets(line, sizeof line, usage) && (pages = strtoul(line, NULL, 10)));
    fclose(usage);
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    rlim_t limit = pages * (size_t)sysconf(_SC_PAGESIZE) + spare_bytes;
    CHILD_ASSERT(!setrlimit(RLIMIT_AS, &(struct rlimit){limit, usual.rlim_max}));

    ju_status status;
    size_t count = register_ascending(handles, JU_COUNT(handles), &status);
    CHILD_ASSERT(status == JU_ERR_MEMORY && count > 0);
    CHILD_ASSERT(!owner_of(address_of(count)) && !system_fde_at(address_of(count)));
    CHILD_ASSERT(system_fde_at(address_of(count - 1)) && throw_crosses(lasting, 0));
    while (count)
        CHILD_ASSERT(!ju_deregister(handles[--count]));
    CHILD_ASSERT(!setrlimit(RLIMIT_AS, &usual));
    CHILD_ASSERT(register_ascending(handles, 1, &status) == 1);
}

/* The limit decides whose allocation is the one to fail. */
TEST(exhausted_memory_is_an_error_and_not_a_crash_in_libgcc) {
    for (spare_bytes = 256 << 10; spare_bytes < 2 << 20; spare_bytes += 52 << 10)
        assert_int_equal(wait_for_child(start_child(register_until_memory_is_exhausted)), 0);
}

CHILD_TEST(reloading_a_module_with_its_own_libgcc_leaks_nothing) {
    enum { COUNT = 3000, RELOADS = 20 };
    static ju_handle handles[COUNT];
    ju_status status;
    CHILD_ASSERT(register_ascending(handles, COUNT, &status) == COUNT);
    size_t level = 0;
    for (int i = -2; i < RELOADS; i++) {
        void *plugin = dlopen(plugin_path, RTLD_NOW);
        CHILD_ASSERT(plugin && (ju_routes() & JU_ROUTE_PRIVATE_COPY));
        ju_fde_finder *const *find = dlsym(plugin, "private_finder");
        for (size_t number = COUNT; number-- > COUNT - 300;) /* It allocates as it looks. */
            CHILD_ASSERT(start_found_by(*find, address_of(number)) == address_of(number));
        CHILD_ASSERT(!dlclose(plugin) && !(ju_routes() & JU_ROUTE_PRIVATE_COPY));
        level = i < 0 ? heap_in_use() : level;
    }
    CHILD_ASSERT(heap_in_use() < level + RELOADS * 1024);
    for (size_t i = COUNT; i-- > 0;)
        CHILD_ASSERT(!ju_deregister(handles[i]));
    CHILD_ASSERT(!ju_release_memory() && !ju_get_memory_usage().held);
}

/* libgcc up to 12 allocates an array for each table as it sorts it into its list, which takes
 * quadratic time if they ascend. So the heap's growth counts the tables left to the throw. */
static size_t heap_growth_in_a_throw(gen_function function) {
    size_t before = heap_in_use();
    CHILD_ASSERT(throw_crosses(function, 0));
    return heap_in_use() > before ? heap_in_use() - before : 0;
}

CHILD_TEST(the_first_throw_has_no_ascending_tables_to_sort) {
    enum { COUNT = 2000 };
    static ju_handle handles[COUNT];
    static plain_table tables[COUNT];
    gen_function above_all = gen_caller(&arena, "above all", 64);
    ju_status status;
    CHILD_ASSERT((uintptr_t)above_all.code > address_of(2 * COUNT));
    CHILD_ASSERT(register_ascending(handles, COUNT, &status) == COUNT);
    CHILD_ASSERT(heap_growth_in_a_throw(above_all) < COUNT);

    /* The control: the same tables, given straight to such a libgcc. */
    for (size_t i = 0; i < COUNT; i++) {
        tables[i] = make_plain_table(address_of(COUNT + i), 32);
        __register_frame(&tables[i]);
    }
    CHILD_ASSERT((heap_growth_in_a_throw(above_all) > COUNT) == libgcc_keeps_a_list());
}

int main(int argc, char **argv) {
    plugin_path = argv[argc - 1];
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exhausted_memory_is_an_error_and_not_a_crash_in_libgcc),
        cmocka_unit_test(reloading_a_module_with_its_own_libgcc_leaks_nothing),
        cmocka_unit_test(the_first_throw_has_no_ascending_tables_to_sort),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
