/* Real throws through code that is laid out, replaced and moved in ways that have lost them. */
#include "tests/register/cases.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const gen_frame plain_frame = {.size = 64, .saved = GEN_ALL};

/* The control for all the rest. */
TEST(a_throw_does_not_cross_code_that_was_removed) {
    gen_function function = gen_caller_with(&arena, "removed", plain_frame);
    assert_true(throw_crosses(function, 0));
    assert_ok(ju_deregister(function.handle));
    pid_t child = fork();
    if (!child) {
        close(STDERR_FILENO);
        signal(SIGABRT, _exit);
        signal(SIGSEGV, _exit);
        throw_crosses(function, 0);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_not_equal(status, 0);
}

/* LLVM's libunwind complains when it is given a CIE. */
TEST(three_functions_in_one_table_are_crossed_in_silence) {
    int errors = memfd_create("stderr", 0);
    int real_errors = dup(STDERR_FILENO);
    if (real_errors < 0)
        abort();
    dup2(errors, STDERR_FILENO);
    arena.alignment = 1;
    ju_batch *batch = ju_batch_new(0);
    gen_write_caller(g, plain_frame);
    gen_function function = gen_place(g, &arena);
    ju_batch_add(batch, g->builder, NULL, function.code, function.size);
    for (size_t i = 1; i < 3; i++) {
        gen_prologue(g, (gen_frame){.size = 128 * i});
        gen_call2(g, gen_pointer(function.code), gen_argument(0), gen_argument(1));
        gen_return(g, gen_result());
        function = gen_place(g, &arena);
        ju_batch_add(batch, g->builder, NULL, function.code, function.size);
    }
    ju_status status = ju_register_batch(batch, &function.handle);
    bool crossed = !status && throw_crosses(function, 0);
    ju_deregister(function.handle);
    dup2(real_errors, STDERR_FILENO);
    assert_true(crossed);
    assert_int_equal(lseek(errors, 0, SEEK_END), 0);
    close(errors);
    close(real_errors);
    ju_batch_free(batch);
}

TEST(padding_joins_a_batch_into_one_table_only_if_it_is_declared) {
    for (unsigned flags = 0; flags <= JU_BATCH_PADDED; flags += JU_BATCH_PADDED) {
        static const size_t gaps[] = {16, 128, 0};
        gen_function functions[JU_COUNT(gaps)];
        ju_handle handle;
        ju_batch *batch = ju_batch_new(flags);
        for (size_t i = 0; i < JU_COUNT(gaps); i++) {
            gen_write_caller(g, plain_frame);
            functions[i] = gen_place(g, &arena);
            ju_batch_add(batch, g->builder, NULL, functions[i].code, functions[i].size);
            arena.used += gaps[i];
        }
        assert_ok(ju_register_batch(batch, &handle));
        bool has_tables =
            !(ju_routes() & JU_ROUTE_ACCELERATOR) || (ju_routes() & JU_ROUTE_PRIVATE_COPY);
        assert_int_equal(system_start_of((uintptr_t)functions[1].code - 1) != 0,
                         flags && has_tables);
        assert_int_equal(system_start_of((uintptr_t)functions[2].code - 1), 0);
        assert_int_equal(owner_of((uintptr_t)functions[1].code - 1), 0);
        for (size_t i = 0; i < JU_COUNT(gaps); i++)
            assert_unwinders_cross(functions[i]);
        assert_ok(ju_deregister(handle));
        ju_batch_free(batch);
    }
}

enum { COLD_AT = 1024 };

/* It makes its call from the cold part if its third argument is set. */
static gen_function add_split_function(uint8_t *code, size_t frame_size) {
    gen_label cold = gen_new_label(g);
    gen_prologue(g, (gen_frame){.size = frame_size, .saved = GEN_ALL});
    size_t body = g->size;
    gen_jump_unless_zero(g, gen_argument(2), cold);
    gen_call1(g, gen_argument(0), gen_argument(1));
    gen_return_early(g, gen_result());
    gen_function hot = {code, g->size, 0};
    while (g->size < COLD_AT)
        gen_nop(g);
    unsigned fragment = ju_begin_fragment(g->builder, gen_bind(g, cold), body);
    gen_call1(g, gen_argument(0), gen_argument(1));
    gen_return(g, gen_result());
    gen_link(g);
    gen_write_code(code, g->code, hot.size);
    gen_write_code(code + COLD_AT, g->code + COLD_AT, g->size - COLD_AT);
    ju_place_fragment(g->builder, fragment, code + COLD_AT, g->size - COLD_AT);
    assert_ok(ju_register(g->builder, NULL, code, hot.size, &hot.handle));
    gen_reset(g);
    return hot;
}

TEST(hot_and_cold_parts_of_two_functions_interleave) {
    uint8_t *code = gen_arena_take(&arena, 2 * COLD_AT);
    gen_function functions[] = {add_split_function(code, 32),
                                add_split_function(code + COLD_AT / 2, 160)};
    for (uintptr_t part = 0; part < 4; part++) {
        gen_function function = functions[part % 2];
        assert_int_equal(owner_of((uintptr_t)function.code + part / 2 * COLD_AT), function.handle);
        assert_true(throw_crosses(function, part / 2));
    }
    gen_deregister(functions, 2);
}

static void *bump_allocate(void *context, size_t size, size_t alignment) {
    uintptr_t *next = context;
    *next = ju_align_up(*next, alignment) + size;
    return ju_pointer(*next - size);
}

static void bump_release(void *context, void *memory, size_t size) {
    (void)context, (void)memory, (void)size;
}

/* Returns the landing register from its handler, and 1 if nothing is thrown. */
static ju_clause write_catcher(gen *writer, gen_operand caught) {
    gen_prologue(writer, plain_frame);
    ju_clause clause = {.try_start = (uint32_t)writer->size, .type = type_of_int()};
    gen_call1(writer, gen_argument(0), gen_argument(1));
    clause.try_end = (uint32_t)writer->size;
    gen_return_early(writer, gen_const(1));
    clause.handler = (uint32_t)gen_handler_entry(writer);
    gen_return(writer, caught);
    return clause;
}

/* One call site, with one action and one absolute type. */
static void write_lsda(uint8_t *lsda, const ju_clause *clause) {
    enum { SITE = 13, ACTION = 2, TYPES_END = 2 + SITE + ACTION + sizeof(void *) };
    const uint8_t head[] = {0xff, 0x00, TYPES_END, 0x03, SITE};
    const uint32_t site[] = {clause->try_start, clause->try_end - clause->try_start,
                             clause->handler};
    lsda = mempcpy(mempcpy(lsda, head, sizeof head), site, sizeof site);
    memcpy(mempcpy(lsda, (const uint8_t[]){1, 1, 0}, 3), (const void *)&clause->type,
           sizeof(void *));
}

/* The tables get the middle of a reservation, so all else in the process is far from them. */
TEST(code_personality_and_types_lie_8_gib_from_the_tables) {
    if (sizeof(uintptr_t) < 8) {
        print_message("addresses have 32 bits here\n");
        skip();
    }
    size_t half = (size_t)(UINT64_C(9) << 30);
    uint8_t *space = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(space + half, 16 << 20, PROT_READ | PROT_WRITE), 0);
    uintptr_t next = (uintptr_t)space + half;
    gen_free(g);
    assert_ok(ju_set_allocator(&(ju_allocator){bump_allocate, bump_release, &next, {0}}));
    g = gen_new(JU_ARCH_HOST);

    ju_clause clause = write_catcher(g, gen_const(2));
    ju_add_clause(g->builder, &clause);
    gen_function ours = gen_register(g, &arena, "our personality");
    assert_int_equal(gen_run(ours, (uintptr_t)throw_int, 0, 0), 2);

    uint8_t lsda[32];
    clause = write_catcher(g, gen_caught());
    write_lsda(lsda, &clause);
    ju_set_personality(g->builder, cxx_personality(), (uintptr_t)lsda);
    gen_function theirs = gen_register(g, &arena, "C++'s personality");
    uintptr_t native = gen_run(theirs, (uintptr_t)throw_int, 0, 0);
    assert_int_not_equal(native, 1);
    end_caught_exception(ju_pointer(native));

    gen_deregister((gen_function[]){ours, theirs}, 2);
    gen_free(g);
    assert_nothing_is_held();
    assert_ok(ju_set_allocator(NULL));
    g = gen_new(JU_ARCH_HOST);
    munmap(space, 2 * half);
}

/* The two sizes take instructions of one length, so even the return address is the same. */
TEST(inputs_are_copied_and_a_reused_address_gets_the_new_rules) {
    size_t empty = arena.used;
    size_t last_return = 0;
    for (size_t round = 0; round < 4; round++) {
        arena.used = empty;
        char *name = strdup("scribbled over");
        gen *writer = gen_new(JU_ARCH_HOST);
        size_t after_call = gen_write_caller(writer, (gen_frame){.size = round % 2 ? 1024 : 640});
        assert_true(!round || after_call == last_return);
        last_return = after_call;
        gen_function function = gen_register(writer, &arena, name);
        explicit_bzero(name, strlen(name));
        free(name);
        gen_write_caller(writer, plain_frame); /* over the builder's buffers */
        gen_free(writer);

        assert_unwinders_cross(function);
        assert_string_equal(function_at((uintptr_t)function.code).name, "scribbled over");
        assert_ok(ju_deregister(function.handle));
    }
}

TEST(code_is_written_at_one_address_and_runs_at_another) {
    int file = memfd_create("code", 0);
    assert_int_equal(ftruncate(file, 4096), 0);
    uint8_t *writable = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0);
    uint8_t *runnable = mmap(NULL, 4096, PROT_NONE, MAP_SHARED, file, 0);
    gen_write_caller(g, plain_frame);
    gen_link(g);
    gen_function function = {runnable + 16, g->size, 0};
    assert_ok(ju_register(g->builder, "aliased", function.code, function.size, &function.handle));
    memcpy(writable + 16, g->code, g->size);
    assert_int_equal(mprotect(runnable, 4096, PROT_READ | PROT_EXEC), 0);
    __builtin___clear_cache((char *)runnable, (char *)runnable + 4096);

    assert_unwinders_cross(function);
    assert_int_equal(owner_of((uintptr_t)writable + 16), 0);
    assert_ok(ju_deregister(function.handle));
    munmap(writable, 4096);
    munmap(runnable, 4096);
    close(file);
}

static void move_by(gen_function *function, ptrdiff_t distance) {
    gen_write_code(function->code + distance, function->code, function->size);
    function->code += distance;
    assert_ok(ju_move(function->handle, function->code));
}

TEST(moved_code_keeps_its_rules_and_its_old_place_gets_new_ones) {
    size_t empty = arena.used;
    gen_function moved = gen_caller(&arena, "moved", 640);
    assert_unwinders_cross(moved);
    move_by(&moved, 4096);
    arena.used = empty;
    gen_function newcomer = gen_caller(&arena, "newcomer", 1024);
    assert_unwinders_cross(newcomer);
    assert_unwinders_cross(moved);
    move_by(&moved, -16);
    assert_status(ju_move(moved.handle, newcomer.code + 4), JU_ERR_OVERLAP);
    assert_message_has("\"newcomer\"");
    assert_unwinders_cross(moved);
    assert_int_equal(owner_of((uintptr_t)moved.code), moved.handle);
    assert_int_equal(owner_of((uintptr_t)newcomer.code), newcomer.handle);
    gen_deregister((gen_function[]){moved, newcomer}, 2);
}

int run_throw_cases(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_throw_does_not_cross_code_that_was_removed),
        CASE(three_functions_in_one_table_are_crossed_in_silence),
        CASE(padding_joins_a_batch_into_one_table_only_if_it_is_declared),
        CASE(hot_and_cold_parts_of_two_functions_interleave),
        CASE(code_personality_and_types_lie_8_gib_from_the_tables),
        CASE(inputs_are_copied_and_a_reused_address_gets_the_new_rules),
        CASE(code_is_written_at_one_address_and_runs_at_another),
        CASE(moved_code_keeps_its_rules_and_its_old_place_gets_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
