/* The C++ side of the tests, for callers in C. */
#ifndef JU_TESTS_THROW_CXX_FRAMES_H
#define JU_TESTS_THROW_CXX_FRAMES_H

#include "jitunwind/runtime.h"

JU_BEGIN_DECLS

typedef void void_function(void);

/* Throws a C++ exception that carries `object`, and the two ju_runtime callbacks for such. */
void cxx_throw(void *object);
void cxx_raise(void *context, void *object);
void *cxx_unwrap(void *context, const ju_exception *exception);
const void *cxx_carrier_type(void);

/* Throws an int; and, as ju_runtime.adopt, gives the current int exception as a pointer. */
void cxx_throw_int(uintptr_t value);
void *cxx_adopt_int(void *context, const ju_exception *exception);
const void *cxx_int_type(void);

/* Throws a class derived from that type, which is not its first base. */
void cxx_throw_derived(void);
const void *cxx_base_type(void);

/* Whether a std::ostream whose buffer calls `body` is bad afterwards. */
bool cxx_stream_goes_bad(void_function *body);

/* Whether every exception has been destroyed, and none is in flight or being handled. */
bool cxx_is_idle(void);

/* Frames that call `body`. */
void cxx_destructor(void_function *body, void_function *cleanup);
void cxx_catch(void_function *body,
               void_function *handler); /* of the carrier; notes "c++<object>" */
void cxx_catch_all(void_function *body, void_function *handler); /* notes "..." */
void cxx_rethrow(void_function *body); /* catches all, notes "..." and rethrows */
void cxx_miss(void_function *body);    /* catches a type that is never thrown */

JU_END_DECLS
#endif
