/* What the programs of write_random_cases.py call. */
#ifndef JU_TESTS_ACCEL_RANDOM_CASES_H
#define JU_TESTS_ACCEL_RANDOM_CASES_H

#include "tests/accel/cases.h"

using frame_function = unsigned(unsigned);

/* Runs a program with many seeds, each to its end or to std::terminate. */
void run_often(frame_function *program);

unsigned next_random() noexcept;
bool one_in(unsigned chances) noexcept;
void note(int event, unsigned value) noexcept;
void keep(void *memory) noexcept;
void rethrow_by_pointer();
unsigned maybe_throw(unsigned value);
unsigned with_stack_arguments(unsigned a, unsigned b, int, int, int, int, int, int, int,
                              frame_function *callee);

struct Base {
    unsigned value;
    explicit Base(unsigned given) : value(given) {}
    Base(const Base &) = default;
    virtual ~Base();
};

struct Other {
    unsigned value = 99;
};

struct Derived : virtual Base {
    explicit Derived(unsigned given) : Base(given) {}
};

struct Diamond : Derived, Other {
    explicit Diamond(unsigned given) : Base(given), Derived(given) {}
};

extern Diamond &diamond;

inline unsigned value_of(long number) {
    return static_cast<unsigned>(number);
}

inline unsigned value_of(const Base &base) {
    return base.value;
}

inline unsigned value_of(const Other &other) {
    return other.value;
}

inline unsigned value_of(const Other *other) {
    return other->value;
}

struct Cleanup {
    int event;
    ~Cleanup();
};

/* Its destructor calls `callee`, and catches whatever that throws. */
struct CatchingCleanup {
    frame_function *callee;
    ~CatchingCleanup();
};

#endif
