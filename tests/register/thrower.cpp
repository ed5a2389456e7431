/* Implements thrower.h. */
#include "tests/register/thrower.h"

#include <typeinfo>

extern "C" {
void __gxx_personality_v0();
void *__cxa_begin_catch(void *native) noexcept;
void __cxa_end_catch();
}

namespace {

constexpr int thrown = 42;
thread_local int destructors_run;

struct counted_on_exit {
    ~counted_on_exit() {
        destructors_run++;
    }
};

[[gnu::noinline]] void throw_it() {
    throw int{thrown};
}

} // namespace

uintptr_t throw_int(uintptr_t unused) {
    counted_on_exit between;
    throw_it();
    return unused;
}

bool throw_crosses(gen_function function, uintptr_t third) {
    destructors_run = 0;
    try {
        gen_run(function, reinterpret_cast<uintptr_t>(throw_int), 0, third);
    } catch (int caught) {
        return caught == thrown && destructors_run == 1;
    }
    return false;
}

const void *type_of_int() {
    return &typeid(int);
}

uintptr_t cxx_personality() {
    return reinterpret_cast<uintptr_t>(__gxx_personality_v0);
}

void end_caught_exception(void *native) {
    __cxa_begin_catch(native);
    __cxa_end_catch();
}
