/* Implements cxx.h. */
#include "tests/adapters/cxx.h"

#include <typeinfo>

uintptr_t throw_int(uintptr_t argument) {
    throw static_cast<int>(argument);
}

uintptr_t throw_long(uintptr_t argument) {
    throw static_cast<long>(argument);
}

uintptr_t call_and_catch(caller *function, callback *next, uintptr_t argument) {
    try {
        return function(next, argument);
    } catch (int thrown) {
        return CAUGHT_IN_CXX + thrown;
    } catch (long thrown) {
        return CAUGHT_IN_CXX + thrown;
    }
}

const void *type_of_int() {
    return &typeid(int);
}
