#include "throw/cxx.h"

#include "base/compiler.h"
#include "os/loader.h"

#pragma weak dladdr
#pragma weak dlclose

typedef struct cxx_thread_state {
    void *caught;
    unsigned uncaught;
} cxx_thread_state;

typedef struct cxx_catch_calls {
    void *(*begin)(void *exception);
    void (*end)(void);
} cxx_catch_calls;

__attribute__((weak)) void *__cxa_begin_catch(void *exception);
__attribute__((weak)) void __cxa_end_catch(void);
__attribute__((weak)) cxx_thread_state *__cxa_get_globals(void);

/* __cxa_exception, as far as libstdc++ and libc++abi agree. */
typedef struct cxx_header {
    const void *type;
    void *handlers_and_chain[4];
    int handler_count;
    int handler_switch_value;
    void *cached_search[4];
    struct _Unwind_Exception unwind;
} cxx_header;

/* An exception's class is a vendor, "C++", and 1 if it only refers to another
 * (std::rethrow_exception). */
enum { CLASS_CXX = 0x432b2b, VENDOR_GNU = 0x474e5543 };

static bool is_cxx(const struct _Unwind_Exception *native) {
    return (uint32_t)native->exception_class >> 8 == CLASS_CXX;
}

static void *const *header_words(const void *object) {
    return ju_pointer((uintptr_t)object - sizeof(cxx_header));
}

static void *thrown_object(struct _Unwind_Exception *native) {
    void *object = native + 1;
    if (!(native->exception_class & 1))
        return object;
    if (native->exception_class >> 32 == VENDOR_GNU)
        return header_words(object)[0];
    return sizeof(void *) == 8 ? header_words(object)[-1] : ((void **)native)[-1];
}

ju_exception ju_describe_native(struct _Unwind_Exception *native, const ju_runtime *runtime) {
    ju_exception exception = {.native = native};
    if (!is_cxx(native))
        return exception;
    exception.object = thrown_object(native);
    exception.cxx_type = header_words(exception.object)[0];
    void *own = runtime && runtime->unwrap ? runtime->unwrap(runtime->context, &exception) : NULL;
    if (own) {
        exception.object = own;
        exception.runtime = runtime;
    }
    return exception;
}

int *ju_handler_word(struct _Unwind_Exception *native) {
    cxx_header *header = ju_pointer((uintptr_t)native - offsetof(cxx_header, unwind));
    return is_cxx(native) ? &header->handler_switch_value : NULL;
}

/* A C++ runtime that came with a plug-in is not in our scope, but the exception points into it. */
static cxx_catch_calls catch_calls_for(const struct _Unwind_Exception *native) {
    cxx_catch_calls calls = {__cxa_begin_catch, __cxa_end_catch};
    Dl_info module;
    if ((calls.begin && calls.end) || !dladdr ||
        !dladdr((void *)native->exception_cleanup, &module))
        return calls;
    void *library = ju_open_library(module.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    if (library) {
        calls.begin = (void *(*)(void *))dlsym(library, "__cxa_begin_catch");
        calls.end = (void (*)(void))dlsym(library, "__cxa_end_catch");
        dlclose(library);
    }
    return calls;
}

void *ju_finish_native(const ju_exception *exception, const ju_runtime *runtime) {
    struct _Unwind_Exception *native = exception->native;
    cxx_catch_calls calls = is_cxx(native) ? catch_calls_for(native) : (cxx_catch_calls){0};
    bool as_cxx = calls.begin && calls.end;
    if (as_cxx)
        calls.begin(native);
    void *object = NULL;
    if (exception->runtime)
        object = exception->object;
    else if (runtime && runtime->adopt)
        object = runtime->adopt(runtime->context, exception);
    if (as_cxx)
        calls.end();
    else
        _Unwind_DeleteException(native);
    return object;
}

unsigned ju_uncaught_count(void) {
    return __cxa_get_globals ? __cxa_get_globals()->uncaught : 0;
}

void ju_set_uncaught_count(unsigned count) {
    if (__cxa_get_globals)
        __cxa_get_globals()->uncaught = count;
}
