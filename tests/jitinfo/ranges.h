/* Functions that never run, at any address. */
#ifndef TESTS_JITINFO_RANGES_H
#define TESTS_JITINFO_RANGES_H

#include "base/compiler.h"
#include "jitunwind/memory.h"
#include "jitunwind/register.h"
#include "tests/support/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_status(call, expected)                                                              \
    do {                                                                                           \
        ju_status status_ = (call);                                                                \
        if (status_ != (expected))                                                                 \
            fail_msg("%s gave \"%s\": %s", #call, ju_status_text(status_), ju_error_message());    \
    } while (0)
#define assert_ok(call) assert_status(call, JU_OK)

#define assert_message_has(text)                                                                   \
    do {                                                                                           \
        if (!strstr(ju_error_message(), text))                                                     \
            fail_msg("\"%s\" lacks \"%s\"", ju_error_message(), text);                             \
    } while (0)

/* Frees the builder. No system unwinder is told, so the address may be real code's. */
static inline ju_handle index_function(ju_builder *builder, const char *name, uintptr_t start,
                                       size_t size) {
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_handle handle;
    ju_batch_add(batch, builder, name, ju_pointer(start), size);
    assert_ok(ju_register_batch(batch, &handle));
    ju_batch_free(batch);
    ju_builder_free(builder);
    return handle;
}

static inline ju_handle index_range(uintptr_t start, size_t size) {
    return index_function(ju_builder_new(JU_ARCH_HOST), NULL, start, size);
}

static inline ju_function_id owner_of(uintptr_t address) {
    ju_function function;
    return ju_lookup(ju_exact_pc(ju_pointer(address)), &function) ? function.id : 0;
}

static inline ju_function function_at(uintptr_t address) {
    ju_function function;
    assert_true(ju_lookup(ju_exact_pc(ju_pointer(address)), &function));
    return function;
}

static inline void assert_nothing_is_held(void) {
    assert_ok(ju_release_memory());
    assert_int_equal(ju_get_memory_usage().held, 0);
}

#endif
