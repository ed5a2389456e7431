/* Reading, matching and ending native exceptions. */
#include "throw/cxx.h"

#include "throw/carrier.h"

/* Rust has stored its class in both byte orders. */
bool ju_is_rust_panic(const struct _Unwind_Exception *native) {
    const uint64_t moz_rust = UINT64_C(0x4d4f5a0052555354);
    return native->exception_class == moz_rust ||
           native->exception_class == __builtin_bswap64(moz_rust);
}

static void *const *header_words(const void *object) {
    return ju_pointer((uintptr_t)object - sizeof(ju_cxx_header));
}

static bool is_from_libstdcxx(const struct _Unwind_Exception *native) {
    return native->exception_class >> 32 == JU_VENDOR_GNU;
}

void *ju_thrown_object(struct _Unwind_Exception *native) {
    void *object = native + 1;
    if (!(native->exception_class & 1))
        return object;
    if (is_from_libstdcxx(native))
        return header_words(object)[0];
    return sizeof(void *) == 8 ? header_words(object)[-1] : ((void **)native)[-1];
}

/* The start of a std::type_info. libc++abi keeps its virtual functions where libstdc++ has them,
 * but its last one ignores `outer` and looks through a thrown pointer by itself. */
typedef struct cxx_type_info {
    const struct cxx_type_functions {
        void (*destructors[2])(void);
        bool (*is_pointer)(const void *type);
        bool (*is_function)(const void *type);
        bool (*catches)(const void *type, const void *thrown, void **object, unsigned outer);
    } *functions;
    const char *name;
} cxx_type_info;

__attribute__((no_sanitize("undefined"))) bool
ju_cxx_catches(const void *type, struct _Unwind_Exception *native, void **adjusted) {
    *adjusted = ju_thrown_object(native);
    const cxx_type_info *thrown = header_words(*adjusted)[0];
    if (is_from_libstdcxx(native) && thrown->functions->is_pointer(thrown))
        *adjusted = *(void **)*adjusted;
    return ((const cxx_type_info *)type)->functions->catches(type, thrown, adjusted, 1);
}

/* The object that ju_throw_wrapped throws. It contains its own std::type_info, which cannot be a
 * constant because it needs the C++ runtime's vtable. */
typedef struct wrapped_exception {
    cxx_type_info type;
    ju_exception exception;
} wrapped_exception;

static const char wrapped_type_name[] = "N9jitunwind9exceptionE";

void ju_throw_wrapped(const ju_cxx_runtime *cxx, const ju_exception *exception) {
    enum { WORDS_BEFORE_FUNCTIONS = 2 };
    wrapped_exception *wrapped = cxx->allocate_exception(sizeof *wrapped);
    *wrapped = (wrapped_exception){
        {(const void *)(cxx->class_type_vtable + WORDS_BEFORE_FUNCTIONS), wrapped_type_name},
        *exception};
    cxx->throw_exception(wrapped, &wrapped->type, NULL);
}

/* The exception of a ju_throw that a native exception stands for, or NULL. */
static const ju_exception *exception_behind(struct _Unwind_Exception *native) {
    if (!ju_is_cxx(native))
        return ju_carrier_of(native) ? &ju_carrier_of(native)->dispatch.exception : NULL;
    const wrapped_exception *object = ju_thrown_object(native);
    bool is_wrapped = header_words(object)[0] == object && object->type.name == wrapped_type_name;
    return is_wrapped ? &object->exception : NULL;
}

ju_exception ju_describe_native(struct _Unwind_Exception *native, const ju_runtime *runtime) {
    const ju_exception *thrown = exception_behind(native);
    if (thrown)
        return (ju_exception){
            .object = thrown->object, .runtime = thrown->runtime, .native = native};
    ju_exception exception = {.native = native};
    if (!ju_is_cxx(native))
        return exception;
    exception.object = ju_thrown_object(native);
    exception.cxx_type = header_words(exception.object)[0];
    void *own = runtime && runtime->unwrap ? runtime->unwrap(runtime->context, &exception) : NULL;
    if (own) {
        exception.object = own;
        exception.runtime = runtime;
    }
    return exception;
}

void *ju_finish_native(const ju_exception *exception, const ju_runtime *runtime) {
    struct _Unwind_Exception *native = exception->native;
    ju_cxx_catch_calls calls = ju_is_cxx(native)
                                   ? ju_catch_calls_of((uintptr_t)native->exception_cleanup)
                                   : (ju_cxx_catch_calls){0};
    bool as_cxx = calls.begin && calls.end;
    if (as_cxx)
        calls.begin(native);
    void *object = NULL;
    if (exception->runtime || exception_behind(native))
        object = exception->object;
    else if (runtime && runtime->adopt)
        object = runtime->adopt(runtime->context, exception);
    if (as_cxx)
        calls.end();
    else if (native->exception_cleanup)
        native->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, native);
    return object;
}
