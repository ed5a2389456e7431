/* Refusals past each limit, and costs below them, under a cap on memory and processor time.
 * usage: register_limits [FUNCTIONS] */
#include "tests/jitinfo/ranges.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SIZE = 48, LARGE_CODE = 1 << 20, MEMORY_CAP = 96 << 20, BYTES_PER_FUNCTION = 320 };

static size_t function_count = 200000;
static uint8_t *code;
static ju_builder *builder;

/* Memory comes from one mapping, which is the cap, and is not reused within a test. */
static struct {
    uint8_t *start;
    size_t size;
    size_t used;
} heap;

static void *allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    size_t at = ju_align_up((uintptr_t)heap.start + heap.used, alignment) - (uintptr_t)heap.start;
    if (at > heap.size || size > heap.size - at)
        return NULL;
    heap.used = at + size;
    return heap.start + at;
}

static void release(void *context, void *memory, size_t size) {
    (void)context, (void)memory, (void)size;
}

static void *reserve(size_t size, int protection) {
    void *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    return start;
}

static int cap_memory(void **state) {
    heap.size = MEMORY_CAP + (uintptr_t)*state * BYTES_PER_FUNCTION;
    heap.start = reserve(heap.size, PROT_READ | PROT_WRITE);
    heap.used = 0;
    builder = ju_builder_new(JU_ARCH_HOST);
    return 0;
}

static int free_memory(void **state) {
    (void)state;
    ju_builder_free(builder);
    assert_nothing_is_held();
    return munmap(heap.start, heap.size);
}

static void assert_refused(const char *name, const char *cause) {
    assert_status(ju_register(builder, name, code, LARGE_CODE, NULL), JU_ERR_LIMIT);
    assert_message_has(cause);
    assert_int_equal(owner_of((uintptr_t)code), 0);
}

static void assert_accepted(const char *name) {
    ju_handle handle;
    assert_ok(ju_register(builder, name, code, LARGE_CODE, &handle));
    assert_int_equal(owner_of((uintptr_t)code + LARGE_CODE - 1), handle);
    assert_string_equal(function_at((uintptr_t)code).name, name);
    assert_ok(ju_deregister(handle));
}

/* The text has no end before an unreadable page, so a refusal cannot have measured all of it. */
TEST(names_have_a_limit) {
    size_t size = 2 * JU_MAX_NAME_LENGTH;
    char *text = reserve(2 * size, PROT_NONE);
    assert_int_equal(mprotect(text, size, PROT_READ | PROT_WRITE), 0);
    memset(text, 'n', size);
    assert_refused(text, "JU_MAX_NAME_LENGTH");
    ju_set_source_file(builder, text);
    assert_refused("", "JU_MAX_NAME_LENGTH");
    text[JU_MAX_NAME_LENGTH] = '\0';
    assert_accepted(text);
    munmap(text, 2 * size);
}

/* A refused builder keeps nothing more, or these would pass the cap. */
TEST(clauses_and_holes_have_limits) {
    for (size_t i = 0; i < 10 * JU_MAX_CLAUSES; i++)
        ju_add_catch(builder, 0, 4, 4, NULL);
    assert_refused("", "clauses");
    ju_clause_id clause = ju_add_catch(builder, 0, 4, 4, NULL);
    for (size_t i = 0; i < 8 * JU_MAX_HOLES; i++)
        ju_add_hole(builder, clause, 0, 4);
    assert_refused("", "holes");
    assert_accepted("the builder works again");
}

TEST(fragments_have_a_limit) {
    for (size_t extra = 0; extra < 2; extra++) {
        for (size_t i = 1; i < JU_MAX_FRAGMENTS + extra; i++)
            ju_begin_fragment(builder, 8 * i, 8 * i - 4);
        extra ? assert_refused("", "JU_MAX_FRAGMENTS") : assert_accepted("");
    }
}

TEST(remembered_states_have_a_limit) {
    for (size_t extra = 0; extra < 2; extra++) {
        for (size_t i = 0; i < JU_MAX_REMEMBERED_STATES + extra; i++)
            ju_emit_remember_state(builder, 4);
        extra ? assert_refused("", "remembered") : assert_accepted("");
    }
}

TEST(rules_offsets_and_code_have_limits) {
    ju_cfi_def_cfa_expression(builder, 4, code, (size_t)JU_MAX_PROGRAM_SIZE + 1); /* unreadable */
    assert_refused("", "JU_MAX_PROGRAM_SIZE");
    if (SIZE_MAX > JU_MAX_OFFSET) {
        ju_emit_adjust_stack(builder, (size_t)JU_MAX_OFFSET + 4, -16);
        assert_refused("", "JU_MAX_OFFSET");
    }
    assert_status(ju_register(builder, NULL, code, SIZE_MAX, NULL), JU_ERR_ARGUMENT);
    assert_message_has("past the end of memory");

    ju_handle everything = index_range(1, SIZE_MAX - 1);
    assert_int_equal(owner_of(UINTPTR_MAX - 1), everything);
    assert_in_range(ju_get_memory_usage().held, 1, 1 << 20);
    assert_ok(ju_deregister(everything));
}

static ju_handle add_batch(size_t first, size_t count) {
    ju_batch *batch = ju_batch_new(0);
    for (size_t i = first; i < first + count; i++)
        ju_batch_add(batch, builder, NULL, code + i * SIZE, SIZE);
    ju_handle handle;
    assert_ok(ju_register_batch(batch, &handle));
    ju_batch_free(batch);
    return handle;
}

static volatile sig_atomic_t pages_touched;
static size_t page_size;

static void open_page(int signal, siginfo_t *fault, void *context) {
    (void)signal, (void)context;
    size_t at = (size_t)((uint8_t *)fault->si_addr - heap.start);
    if (at >= heap.size)
        abort();
    mprotect(heap.start + at / page_size * page_size, page_size, PROT_READ | PROT_WRITE);
    pages_touched++;
}

static int count_pages_that_removal_touches(ju_handle handle) {
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    pages_touched = 0;
    struct sigaction action = {.sa_sigaction = open_page, .sa_flags = SA_SIGINFO};
    struct sigaction before;
    sigaction(SIGSEGV, &action, &before);
    mprotect(heap.start, heap.size, PROT_NONE);
    ju_status status = ju_deregister(handle);
    mprotect(heap.start, heap.size, PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &before, NULL);
    assert_ok(status);
    return pages_touched;
}

enum { DROPPED = 2000, RESIDENT = 400000 };

TEST(dropping_a_batch_touches_no_more_memory_among_400000_functions) {
    int alone = count_pages_that_removal_touches(add_batch(RESIDENT / 2, DROPPED));
    ju_handle below = add_batch(0, RESIDENT / 2);
    ju_handle dropped = add_batch(RESIDENT / 2, DROPPED);
    ju_handle above = add_batch(RESIDENT / 2 + DROPPED, RESIDENT / 2);
    assert_in_range(count_pages_that_removal_touches(dropped), 1, 2 * alone);
    assert_ok(ju_deregister(above));
    assert_ok(ju_deregister(below));
}

TEST(memory_is_linear_in_the_number_of_functions) {
    size_t at_a_tenth = 0;
    for (size_t i = 0; i < function_count; i++) {
        ju_emit_adjust_stack(builder, 4, -16 * (int64_t)(1 + i % 32));
        ju_set_user_data(builder, ju_pointer(i));
        assert_ok(ju_register(builder, NULL, code + i * SIZE, SIZE, NULL));
        if (i == function_count / 10)
            at_a_tenth = ju_get_memory_usage().in_use;
    }
    ju_memory_usage usage = ju_get_memory_usage();
    print_message("%zu functions hold %zu bytes each\n", function_count,
                  usage.held / function_count);
    assert_in_range(usage.in_use, 9 * at_a_tenth, 11 * at_a_tenth);
    for (size_t i = function_count; i-- > 0;) {
        ju_function function = function_at((uintptr_t)code + i * SIZE + i % SIZE);
        assert_ptr_equal(function.user_data, ju_pointer(i));
        assert_ok(ju_deregister(function.id));
    }
    assert_in_range(ju_get_memory_usage().in_use, 0, 64 << 10);
}

#define CAPPED(name, functions)                                                                    \
    cmocka_unit_test_prestate_setup_teardown(name, cap_memory, free_memory, ju_pointer(functions))

int main(int argc, char **argv) {
    if (argc > 1)
        function_count = strtoul(argv[1], NULL, 10);
    code = reserve((function_count + RESIDENT + DROPPED) * SIZE, PROT_NONE);
    if (setrlimit(RLIMIT_CPU, &(struct rlimit){120, 120}) ||
        ju_set_allocator(&(ju_allocator){.allocate = allocate, .release = release}))
        return 1;
    const struct CMUnitTest tests[] = {
        CAPPED(names_have_a_limit, 0),
        CAPPED(clauses_and_holes_have_limits, 0),
        CAPPED(fragments_have_a_limit, 0),
        CAPPED(remembered_states_have_a_limit, 0),
        CAPPED(rules_offsets_and_code_have_limits, 0),
        CAPPED(dropping_a_batch_touches_no_more_memory_among_400000_functions, RESIDENT),
        CAPPED(memory_is_linear_in_the_number_of_functions, function_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
