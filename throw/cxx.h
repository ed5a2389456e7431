/* Native exceptions, above all those of the Itanium C++ ABI, without linking a C++ runtime. */
#ifndef JU_THROW_CXX_H
#define JU_THROW_CXX_H

#include "base/compiler.h"
#include "jitunwind/runtime.h"
#include "throw/languages.h"

#include <unwind.h>

/* __cxa_exception, as far as libstdc++ and libc++abi agree. The thrown object follows it. */
typedef struct ju_cxx_header {
    const void *type;
    void *handlers_and_chain[4];
    int handler_count;
    /* The personality routine of the frame that catches keeps these from phase one to phase two. */
    int selector;
    const void *action_record;
    const void *lsda;
    uintptr_t landing_pad;
    void *adjusted_object;
    struct _Unwind_Exception unwind;
} ju_cxx_header;

/* The class of a C++ exception is a vendor, "C++", and 1 if it only refers to another exception, as
 * after std::rethrow_exception. */
enum { JU_CLASS_CXX = 0x432b2b, JU_VENDOR_GNU = 0x474e5543, JU_VENDOR_LLVM = 0x434c4e47 };

static inline bool ju_is_cxx(const struct _Unwind_Exception *native) {
    return (uint32_t)native->exception_class >> 8 == JU_CLASS_CXX;
}

/* Whether the exception is one of that routine's own runtime. */
static inline bool ju_is_thrown_by(const struct _Unwind_Exception *native, ju_routine routine) {
    uint64_t vendor = routine == JU_ROUTINE_LIBSTDCXX ? JU_VENDOR_GNU : JU_VENDOR_LLVM;
    return (routine == JU_ROUTINE_LIBSTDCXX || routine == JU_ROUTINE_LIBCXXABI) &&
           native->exception_class >> 1 == (vendor << 24 | JU_CLASS_CXX) << 7;
}

/* Only Rust can end a panic: it aborts if anyone else does. */
bool ju_is_rust_panic(const struct _Unwind_Exception *native);

/* The next three functions need a C++ exception. */
static inline ju_cxx_header *ju_cxx_header_of(struct _Unwind_Exception *native) {
    return ju_pointer((uintptr_t)native - offsetof(ju_cxx_header, unwind));
}

void *ju_thrown_object(struct _Unwind_Exception *native);

/* Whether a catch of this std::type_info takes it by C++'s rules. If so, `*adjusted` is what
 * __cxa_begin_catch must return. */
bool ju_cxx_catches(const void *type, struct _Unwind_Exception *native, void **adjusted);

/* Describes a native exception as `runtime`, which may be NULL, sees it. */
ju_exception ju_describe_native(struct _Unwind_Exception *native, const ju_runtime *runtime);

/* Catches and destroys a native exception. Returns what a catch of `runtime`, which may be NULL,
 * receives. */
void *ju_finish_native(const ju_exception *exception, const ju_runtime *runtime);

/* Throws a ju_throw's exception as a C++ one of a private type. ju_describe_native and
 * ju_finish_native unwrap it. */
void ju_throw_wrapped(const ju_cxx_runtime *cxx, const ju_exception *exception);

#endif
