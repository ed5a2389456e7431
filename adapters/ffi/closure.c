/* Registers the trampoline of a libffi closure, and the stub inside libffi that it may jump to.
 * Neither has an FDE, so without this a walk from a signal handler ends in them. */
#include "jitunwind/ffi.h"

#include "adapters/ffi/trampolines.h"
#include "jitunwind/register.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A stub stays registered while any registered closure jumps to it. A libffi has two or three. */
typedef struct stub {
    struct stub *next;
    const void *code;
    ju_handle handle;
    size_t users;
} stub;

static pthread_mutex_t stubs_lock = PTHREAD_MUTEX_INITIALIZER;
static stub *stubs;

static ju_status register_code(const ju_ffi_code *known, const void *code, const char *name,
                               ju_handle *handle) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_kind(builder, JU_FUNCTION_TRAMPOLINE, 0);
    if (known->pushed_until)
        ju_emit_adjust_stack(builder, known->pushed_from, -JU_FFI_PUSHED_BYTES);
    if (known->pushed_until && known->pushed_until < known->size)
        ju_emit_adjust_stack(builder, known->pushed_until, JU_FFI_PUSHED_BYTES);
    ju_status status = ju_register(builder, name, code, known->size, handle);
    ju_builder_free(builder);
    return status;
}

static const void *stub_of(const ju_ffi_code *trampoline, const void *code) {
    const void *target;
    memcpy((void *)&target, (const char *)code + trampoline->stub_pointer, sizeof target);
    return target;
}

/* Returns the link to the stub, or the NULL link at the end of the list. */
static stub **find_stub(const void *code) {
    stub **link = &stubs;
    while (*link && (*link)->code != code)
        link = &(*link)->next;
    return link;
}

static ju_status retain_stub(const void *code) {
    stub **link = find_stub(code);
    if (!*link) {
        const ju_ffi_code *known = ju_ffi_match_stub(code);
        if (!known)
            return JU_ERR_UNSUPPORTED;
        stub *added = calloc(1, sizeof *added);
        ju_status status =
            added ? register_code(known, code, "ffi_closure_stub", &added->handle) : JU_ERR_MEMORY;
        if (status) {
            free(added);
            return status;
        }
        added->code = code;
        *link = added;
    }
    (*link)->users++;
    return JU_OK;
}

static void release_stub(const void *code) {
    stub **link = find_stub(code);
    stub *released = *link;
    if (!released || --released->users)
        return;
    ju_deregister(released->handle);
    *link = released->next;
    free(released);
}

ju_status ju_ffi_register_closure(const void *code, const char *name) {
    const ju_ffi_code *known = ju_ffi_match_trampoline(code);
    if (!known)
        return JU_ERR_UNSUPPORTED;
    if (!known->stub_pointer)
        return register_code(known, code, name, NULL);

    pthread_mutex_lock(&stubs_lock);
    ju_status status = retain_stub(stub_of(known, code));
    if (status == JU_OK) {
        status = register_code(known, code, name, NULL);
        if (status)
            release_stub(stub_of(known, code));
    }
    pthread_mutex_unlock(&stubs_lock);
    return status;
}

ju_status ju_ffi_deregister_closure(const void *code) {
    ju_function function;
    if (!ju_lookup(ju_exact_pc(code), &function) || function.start != (uintptr_t)code)
        return JU_ERR_STALE;
    const ju_ffi_code *known = ju_ffi_match_trampoline(code);
    ju_status status = known ? ju_deregister(function.id) : JU_ERR_STALE;
    if (status == JU_OK && known->stub_pointer) {
        pthread_mutex_lock(&stubs_lock);
        release_stub(stub_of(known, code));
        pthread_mutex_unlock(&stubs_lock);
    }
    return status;
}
