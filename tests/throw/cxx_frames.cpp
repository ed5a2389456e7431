/* Implements cxx_frames.h. */
#include "tests/throw/cxx_frames.h"
#include "tests/throw/events.h"

#include <exception>
#include <ostream>
#include <typeinfo>

namespace {

int live_carriers;

struct Carrier {
    void *object;

    explicit Carrier(void *carried) : object(carried) {
        live_carriers++;
    }
    Carrier(const Carrier &other) : Carrier(other.object) {}
    ~Carrier() {
        live_carriers--;
    }
};

struct NeverThrown {};

struct Base {
    int member = 0;
};

struct Cleanup {
    void_function *run;

    ~Cleanup() {
        run();
    }
};

} // namespace

void cxx_throw(void *object) {
    throw Carrier(object);
}

void cxx_raise(void *, void *object) {
    throw Carrier(object);
}

void *cxx_unwrap(void *, const ju_exception *exception) {
    if (exception->cxx_type != &typeid(Carrier))
        return nullptr;
    return static_cast<Carrier *>(exception->object)->object;
}

const void *cxx_carrier_type() {
    return &typeid(Carrier);
}

void cxx_throw_int(uintptr_t value) {
    throw static_cast<int>(value);
}

void *cxx_adopt_int(void *, const ju_exception *) {
    try {
        std::rethrow_exception(std::current_exception());
    } catch (int value) {
        return reinterpret_cast<void *>(static_cast<uintptr_t>(value));
    }
}

const void *cxx_int_type() {
    return &typeid(int);
}

void cxx_throw_derived() {
    struct Derived : std::exception, Base {};
    throw Derived();
}

const void *cxx_base_type() {
    return &typeid(Base);
}

bool cxx_stream_goes_bad(void_function *body) {
    struct Buffer : std::streambuf {
        void_function *run = nullptr;

        int overflow(int character) override {
            run();
            return character;
        }
    } buffer;
    buffer.run = body;
    std::ostream stream(&buffer);
    return (stream << "text").bad();
}

bool cxx_is_idle() {
    return live_carriers == 0 && std::uncaught_exceptions() == 0 && !std::current_exception();
}

void cxx_destructor(void_function *body, void_function *cleanup) {
    Cleanup guard{cleanup};
    body();
}

void cxx_catch(void_function *body, void_function *handler) {
    try {
        body();
    } catch (const Carrier &carrier) {
        note("c++%zu", reinterpret_cast<size_t>(carrier.object));
        handler();
    }
}

void cxx_catch_all(void_function *body, void_function *handler) {
    try {
        body();
    } catch (...) {
        note("...");
        handler();
    }
}

void cxx_rethrow(void_function *body) {
    try {
        body();
    } catch (...) {
        note("...");
        throw;
    }
}

void cxx_miss(void_function *body) {
    try {
        body();
    } catch (const NeverThrown &) {
        note("WRONG-CATCH");
    }
}
