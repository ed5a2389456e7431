/* Implements languages.h. A runtime is recognised by what its module exports. One that is linked
 * into the program exports nothing in a static link, and without PIE its functions' addresses are
 * the program's PLT entries. The weak references below cover both cases. */
#include "throw/languages.h"

#include "base/hash.h"
#include "elf/module.h"
#include "jitunwind/symbol.h"
#include "throw/unwinder.h"

#include <string.h>

#define WEAK_FUNCTION(name) extern void bound##name(void) __asm__(#name) __attribute__((weak))

WEAK_FUNCTION(__gxx_personality_v0);
WEAK_FUNCTION(__gcc_personality_v0);
WEAK_FUNCTION(__cxa_get_globals);
WEAK_FUNCTION(__cxa_begin_catch);
WEAK_FUNCTION(__cxa_end_catch);
WEAK_FUNCTION(__cxa_allocate_exception);
WEAK_FUNCTION(__cxa_throw);
WEAK_FUNCTION(__cxa_increment_exception_refcount); /* Only libc++abi has this one. */

#define JU_CLASS_TYPE_VTABLE "_ZTVN10__cxxabiv117__class_type_infoE"
extern void *const bound_class_type_vtable[] __asm__(JU_CLASS_TYPE_VTABLE) __attribute__((weak));

/* Where a runtime's symbols are looked for. */
typedef struct runtime_scope {
    ju_module module; /* zero if there is none */
    bool is_bound;    /* our own references lead to this runtime */
} runtime_scope;

static runtime_scope scope_of_function(uintptr_t function) {
    runtime_scope scope = {.is_bound = function == (uintptr_t)bound__gxx_personality_v0};
    uintptr_t defined =
        scope.is_bound && bound__cxa_get_globals ? (uintptr_t)bound__cxa_get_globals : function;
    if (ju_find_module(defined, &scope.module))
        scope.module = (ju_module){0};
    return scope;
}

static uintptr_t find_in_scope(const runtime_scope *scope, const char *name, uintptr_t bound) {
    return scope->is_bound ? bound : (uintptr_t)ju_module_symbol(&scope->module, name);
}

#define FIND_FUNCTION(scope, name) find_in_scope(scope, #name, (uintptr_t)bound##name)

ju_routine ju_identify_personality(uintptr_t personality) {
    if (personality == (uintptr_t)bound__gcc_personality_v0)
        return JU_ROUTINE_C;
    runtime_scope scope = scope_of_function(personality);
    if (personality == FIND_FUNCTION(&scope, __gxx_personality_v0)) {
        /* Both runtimes may be in the process, so this must be asked of the module itself. */
        const char *name = "__cxa_increment_exception_refcount";
        uintptr_t bound = (uintptr_t)bound__cxa_increment_exception_refcount;
        return ju_module_symbol(&scope.module, name) || ju_module_holds(&scope.module, bound)
                   ? JU_ROUTINE_LIBCXXABI
                   : JU_ROUTINE_LIBSTDCXX;
    }
    return personality == FIND_FUNCTION(&scope, __gcc_personality_v0) ? JU_ROUTINE_C
                                                                      : JU_ROUTINE_OTHER;
}

static bool module_has_text(const ju_module *module, const char *text) {
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            memmem(ju_pointer(module->bias + segment->p_vaddr), segment->p_filesz, text,
                   strlen(text)))
            return true;
    }
    return false;
}

/* Rust's personality routine is usually linked statically. If the symbols are stripped, it is
 * recognised by the message with which Rust aborts on a foreign exception. Our copy of that message
 * is built from two halves, since this library may be part of the module that is searched. */
static ju_rust_evidence look_for_rust(uintptr_t personality, const ju_module *module) {
    char name[64];
    ju_symbol symbol;
    ju_symbolize(ju_exact_pc(ju_pointer(personality)), &symbol, name, sizeof name);
    if (*name)
        return strstr(name, "rust_eh_personality") ? JU_NAMED_AS_RUST : JU_NOT_RUST;
    char message[] = "Xust cannot catch foreign exceptions";
    *(volatile char *)message = 'R';
    return module_has_text(module, message) ? JU_IN_RUST_MODULE : JU_NOT_RUST;
}

ju_rust_evidence ju_find_rust_evidence(uintptr_t personality) {
    enum { EVIDENCE_MASK = 3 };
    static _Atomic uint64_t answers[8]; /* a routine's key, with the evidence in the lowest bits */
    ju_module module;
    if (ju_find_module(personality, &module))
        return JU_NOT_RUST;
    uint64_t key = (personality + ju_module_identity(&module)) * JU_HASH_FACTOR | EVIDENCE_MASK;
    _Atomic uint64_t *slot = &answers[key >> 61];
    uint64_t answer = JU_LOAD(*slot);
    if ((answer | EVIDENCE_MASK) != key) {
        answer = key - EVIDENCE_MASK + look_for_rust(personality, &module);
        JU_STORE(*slot, answer);
    }
    return answer & EVIDENCE_MASK;
}

static bool is_shared_cxx_runtime(const ju_module *module) {
    const char *name = ju_module_soname(module);
    return name && (!strcmp(name, "libstdc++.so.6") || !strcmp(name, "libc++abi.so.1"));
}

/* The accelerator comes first in the lookup order, so it satisfies every import of a module that
 * was loaded at start-up. For a later module only the GOT can tell. */
ju_binding ju_accessor_binding(uintptr_t function) {
    static const char *const accessors[] = {"_Unwind_GetLanguageSpecificData", "_Unwind_GetCFA",
                                            "_Unwind_GetIPInfo", "_Unwind_GetIP", "_Unwind_SetIP"};
    ju_module module = scope_of_function(function).module;
    if (module.is_permanent && is_shared_cxx_runtime(&module))
        return JU_BOUND_TO_US;
    ju_binding binding = JU_BOUND_ELSEWHERE;
    for (size_t i = 0; i < JU_COUNT(accessors); i++) {
        void **slot = ju_module_import_slot(&module, accessors[i]);
        if (!slot)
            continue;
        uintptr_t target = (uintptr_t)*(void *volatile *)slot;
        if (module.is_permanent || (target >= JU_LOAD(ju_linked_accelerator.start) &&
                                    target < JU_LOAD(ju_linked_accelerator.end)))
            return JU_BOUND_TO_US;
        if (!ju_module_holds(&module, target))
            return JU_BOUND_ELSEWHERE;
        binding = JU_BINDING_UNKNOWN;
    }
    return binding;
}

ju_cxx_runtime ju_cxx_runtime_of(uintptr_t personality) {
    runtime_scope scope = scope_of_function(personality);
    return (ju_cxx_runtime){
        (ju_cxx_globals * (*)(void)) FIND_FUNCTION(&scope, __cxa_get_globals),
        (void *(*)(uintptr_t))FIND_FUNCTION(&scope, __cxa_allocate_exception),
        (void (*)(void *, void *, void (*)(void *)))FIND_FUNCTION(&scope, __cxa_throw),
        ju_pointer(
            find_in_scope(&scope, JU_CLASS_TYPE_VTABLE, (uintptr_t)bound_class_type_vtable))};
}

/* If the thrower's runtime is hidden, ours is the only one that can end the exception. */
ju_cxx_catch_calls ju_catch_calls_of(uintptr_t cleanup) {
    static atomic_uintptr_t bound_cleanup; /* that of the runtime that we are bound to */
    runtime_scope scope = {.is_bound = true};
    if (cleanup != JU_LOAD(bound_cleanup)) {
        scope = scope_of_function(cleanup);
        if (ju_module_holds(&scope.module, (uintptr_t)bound__cxa_get_globals))
            JU_STORE(bound_cleanup, cleanup);
        scope.is_bound = !FIND_FUNCTION(&scope, __cxa_begin_catch);
    }
    return (ju_cxx_catch_calls){(void *(*)(void *))FIND_FUNCTION(&scope, __cxa_begin_catch),
                                (void (*)(void))FIND_FUNCTION(&scope, __cxa_end_catch)};
}
