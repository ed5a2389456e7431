/* What ju_check_rules costs a JIT that compiles lazily. A generated stub calls the compiler, which
 * works for `size` rounds, writes a function into a page that it makes writable and then
 * executable, registers it and calls it. */
#include "bench/harness/worker.h"
#include "tests/support/gen.h"

#include <jitunwind/check.h>
#include <sys/mman.h>

static gen *assembler;
static gen_arena lazy_page;
static gen_function stub;
static size_t compiler_rounds;

static uintptr_t add_one(uintptr_t value) {
    return value + 1;
}

static uintptr_t compile_and_call(uintptr_t argument) {
    for (volatile size_t round = 0; round < compiler_rounds; round++)
        continue;
    gen_write_caller(assembler, (gen_frame){.size = 32, .saved = GEN_ALL});
    BENCH_CHECK(!mprotect(lazy_page.start, lazy_page.size, PROT_READ | PROT_WRITE));
    lazy_page.used = 0;
    gen_function function = gen_register(assembler, &lazy_page, "lazy");
    BENCH_CHECK(!mprotect(lazy_page.start, lazy_page.size, PROT_READ | PROT_EXEC));
    uintptr_t result = gen_run(function, (uintptr_t)add_one, argument, 0);
    gen_deregister(&function, 1);
    return result;
}

static void run_unchecked(size_t functions) {
    while (functions--)
        BENCH_CHECK(gen_run(stub, (uintptr_t)compile_and_call, 1, 0) == 2);
}

static void run_functions(void *functions) {
    run_unchecked(*(size_t *)functions);
}

static void run_checked(size_t functions) {
    ju_check_report report;
    BENCH_CHECK(ju_check_rules(run_functions, &functions, &report) == JU_OK);
    BENCH_CHECK(report.instructions > 30 * functions);
}

static double time_checked(void) {
    return bench_time(run_checked);
}

static double time_unchecked(void) {
    return bench_time(run_unchecked);
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    compiler_rounds = bench_number("size", 100000);
    gen_arena arena = gen_arena_new(4096, 0);
    stub = gen_caller(&arena, "stub", 16);
    lazy_page = gen_arena_new(4096, 0);
    assembler = gen_new(JU_ARCH_HOST);
    return bench_serve(
        (const bench_measure[]){{"checked", time_checked}, {"unchecked", time_unchecked}, {0}});
}
