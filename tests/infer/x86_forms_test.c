/* The trie of x86-64 forms gives what Zydis would, while threads fill it and after it is full. */
#include "infer/x86_form.h"
#include "tests/support/random.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static bool agrees_with_zydis(const uint8_t *bytes, size_t size) {
    instruction got;
    unsigned length = ju_x86_64_instructions.decode(bytes, size, &got);
    x86_form form;
    if (!ju_decode_x86_form(bytes, size, &form))
        return got.operation == OP_INVALID;
    const instruction *fresh = &form.code;
    int64_t number = 0;
    unsigned number_size = form.number_factor ? 4U - form.number_shift / 8U : 0;
    for (unsigned i = number_size; i--;)
        number = i + 1 == number_size ? (int8_t)bytes[form.number_at + i]
                                      : number * 256 + bytes[form.number_at + i];
    return length == fresh->length && got.operation == fresh->operation &&
           got.writes == fresh->writes && got.first == fresh->first &&
           got.second == fresh->second && got.base == fresh->base && got.width == fresh->width &&
           got.step == fresh->step &&
           got.value == (int32_t)(fresh->value + number * form.number_factor);
}

/* Every thread has the same first bytes, and so the same forms, but numbers of its own. */
static void *count_disagreements(void *seed) {
    static const uint8_t prefixes[] = {0x48, 0x49, 0x4c, 0x0f, 0x66, 0xf3, 0xc5, 0x62};
    gen_random shared = {1}, own = {(uintptr_t)seed};
    uintptr_t count = 0;
    for (size_t round = 0; round < 100000; round++) {
        uint8_t bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)gen_random_next(i < 3 ? &shared : &own);
        if (round % 2)
            bytes[0] = prefixes[bytes[0] % sizeof prefixes];
        count +=
            !agrees_with_zydis(bytes, round % 8 ? sizeof bytes : 1 + gen_random_below(&own, 16));
    }
    return (void *)count;
}

static void threads_get_what_zydis_gives(void **state) {
    (void)state;
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_disagreements, (void *)(i + 2)),
                         0);
    for (size_t i = 0; i < 3; i++) {
        void *count = NULL;
        pthread_join(threads[i], &count);
        assert_int_equal((uintptr_t)count, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_get_what_zydis_gives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
