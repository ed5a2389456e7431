/* What the programs of write_random_cases.py call. */
#include "tests/accel/random_cases.h"

#include "tests/support/random.h"

#include <csetjmp>
#include <exception>

static gen_random choices;
static frame_function *running_program;
static jmp_buf after_terminate;

Diamond &diamond = *new Diamond(1); // NOLINT: its destructor would print.

unsigned next_random() noexcept {
    return static_cast<unsigned>(gen_random_next(&choices));
}

bool one_in(unsigned chances) noexcept {
    return gen_random_one_in(&choices, chances);
}

void note(int event, unsigned value) noexcept {
    printf("%d:%u:%d ", event, value, std::uncaught_exceptions());
}

void keep(void *) noexcept {}

/* libstdc++'s std::exception_ptr does not work on libc++abi, which has these for the purpose. */
extern "C" [[gnu::weak]] void *__cxa_current_primary_exception();
extern "C" [[gnu::weak]] void __cxa_rethrow_primary_exception(void *object);

void rethrow_by_pointer() {
    if (__cxa_current_primary_exception)
        __cxa_rethrow_primary_exception(__cxa_current_primary_exception());
    std::rethrow_exception(std::current_exception());
}

unsigned maybe_throw(unsigned value) {
    if (one_in(6))
        throw Diamond(value);
    if (one_in(6))
        throw static_cast<int>(value);
    return value;
}

unsigned with_stack_arguments(unsigned a, unsigned b, int, int, int, int, int, int, int,
                              frame_function *callee) {
    return callee(a) + b;
}

Base::~Base() {
    note(-1, value);
}

Cleanup::~Cleanup() {
    note(event, 0);
}

CatchingCleanup::~CatchingCleanup() {
    try {
        callee(0);
    } catch (...) {
        note(-2, 0);
    }
}

static void run_once() {
    if (setjmp(after_terminate)) { // NOLINT
        puts("terminate");
        return;
    }
    try {
        printf("returned %u\n", running_program(1));
    } catch (...) {
        puts("escaped");
    }
}

/* Each run has a thread, because std::terminate leaves the thread's exceptions in disorder. */
void run_often(frame_function *program) {
    enum { RUNS = 50 };
    std::set_terminate([] { longjmp(after_terminate, 1); }); // NOLINT
    running_program = program;
    for (uint64_t seed = 0; seed < RUNS; seed++) {
        choices = gen_random{seed};
        in_thread(run_once);
    }
}
