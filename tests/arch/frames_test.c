/* Frames that compilers lay out differently on each CPU, between a throw and its catch. */
#include "tests/throw/harness.h"

#include <alloca.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { SEED = 1000 };

static int thrown;
static void (*volatile thrower)(void *object);
static void *volatile escaped;

static void throw_ours(void *object) {
    ju_throw(NULL, object, NULL);
    fail();
}

/* Vectors and doubles that are live across a call sit in callee-saved registers, if there are any.
 * Returns whether they came back. */
typedef uint64_t pair __attribute__((vector_size(16)));
#define TWELVE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)

static __attribute__((noinline)) bool hold_registers(uintptr_t (*call)(void), uint64_t seed) {
    volatile pair pairs[12];
    volatile double doubles[12];
#define HOLD(i)                                                                                    \
    pairs[i] = (pair){seed + (i), ~seed - (i)};                                                    \
    doubles[i] = (double)(seed + (i));                                                             \
    pair pair##i = pairs[i];                                                                       \
    double double##i = doubles[i];
    TWELVE(HOLD)
    bool kept = call();
#define CHECK(i)                                                                                   \
    pairs[i] ^= pair##i;                                                                           \
    kept &= !(pairs[i][0] | pairs[i][1]) & (doubles[i] == double##i);
    TWELVE(CHECK)
    return kept;
}

static uintptr_t throw_now(void) {
    thrower(&thrown);
    return 0;
}

static uintptr_t overwrite_registers(void) {
    return hold_registers(throw_now, 0);
}

/* gcc on x86 finds the arguments of such a frame through a pointer, and its CFA by an expression.
 */
static __attribute__((noinline)) uintptr_t realign(int a, int b, int c, int d, int e, int f, int g,
                                                   int h, size_t size) {
    alignas(256) char aligned[256];
    escaped = aligned;
    escaped = alloca(size);
    return overwrite_registers() + (uintptr_t)(a + b + c + d + e + f + g + h);
}

static uintptr_t pass_arguments_to_realigned_frame(void) {
    static __typeof__(realign) *volatile unknown = realign;
    return unknown(1, 2, 3, 4, 5, 6, 7, 8, 100) + 1;
}

static void overwrite_registers_for_nothing(void) {
    assert_true(overwrite_registers());
}

static void note_cleanup(void) {
    note("cleanup");
}

static uintptr_t pass_a_destructor(void) {
    cxx_destructor(overwrite_registers_for_nothing, note_cleanup);
    return 0;
}

static uintptr_t (*between)(void);

static uintptr_t catch_it(void) {
    static const ju_runtime runtime = {.unwrap = cxx_unwrap};
    return gen_run(write_catcher(&runtime, NULL), (uintptr_t)between, 0, 0) == (uintptr_t)&thrown;
}

static void check_both_throws(uintptr_t (*frames)(void)) {
    between = frames;
    thrower = throw_ours;
    assert_true(hold_registers(catch_it, SEED));
    thrower = cxx_throw;
    assert_true(hold_registers(catch_it, SEED));
}

TEST(whole_vectors_and_doubles_survive_a_catch) {
    check_both_throws(overwrite_registers);
}

TEST(they_survive_a_realigned_frame_with_stack_arguments) {
    check_both_throws(pass_arguments_to_realigned_frame);
}

TEST(they_survive_a_frame_that_the_system_unwinds) {
    check_both_throws(pass_a_destructor);
    assert_string_equal(take_events(), "cleanup cleanup");
}

static void catch_on_fibre(void) {
    check_both_throws(overwrite_registers);
}

/* Where a 32-bit program's first stack sometimes is, and arithmetic on addresses wraps. */
TEST(a_stack_at_the_end_of_the_address_space_works) {
    enum { RESERVED = 8 << 10, SIZE = 128 << 10 };
    void *stack = mmap((void *)(uintptr_t)-(SIZE + RESERVED), SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (stack == MAP_FAILED) {
        print_message("the end of the address space is the kernel's, or in use\n");
        skip();
    }
    ucontext_t back;
    ucontext_t fibre;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    fibre.uc_link = &back;
    makecontext(&fibre, catch_on_fibre, 0);
    swapcontext(&back, &fibre);
    munmap(stack, SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_vectors_and_doubles_survive_a_catch),
        cmocka_unit_test(they_survive_a_realigned_frame_with_stack_arguments),
        cmocka_unit_test(they_survive_a_frame_that_the_system_unwinds),
        cmocka_unit_test(a_stack_at_the_end_of_the_address_space_works),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
