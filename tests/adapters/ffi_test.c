/* usage: ffi_test [static]    ("static" insists that this libffi has static trampolines) */
#include "jitunwind/ffi.h"

#include "base/compiler.h"
#include "tests/adapters/checks.h"
#include "tests/adapters/step.h"
#include "tests/support/gen.h"

#include <ffi.h>
#include <pthread.h>

static bool must_be_static;
static gen_arena arena;

/* Its callers pass one word. A cif that also lists a double takes another way into libffi. */
typedef struct closure {
    ffi_closure *writable;
    void *code;
    ffi_cif cif;
    callback *body;
} closure;

static ffi_type *word_and_double[] = {&ffi_type_pointer, &ffi_type_double};

static void run_body(ffi_cif *cif, void *result, void **arguments, void *data) {
    (void)cif;
    *(uintptr_t *)result = ((closure *)data)->body(*(uintptr_t *)arguments[0]);
}

static void prepare(closure *self, unsigned argument_count, callback *body) {
    self->writable = ffi_closure_alloc(sizeof(ffi_closure), &self->code);
    self->body = body;
    if (ffi_prep_cif(&self->cif, FFI_DEFAULT_ABI, argument_count, &ffi_type_pointer,
                     word_and_double) != FFI_OK ||
        ffi_prep_closure_loc(self->writable, &self->cif, run_body, self, self->code) != FFI_OK)
        abort();
}

static void create(closure *self, const char *name, callback *body) {
    prepare(self, 1, body);
    assert_int_equal(ju_ffi_register_closure(self->code, name), JU_OK);
}

static void destroy(closure *self) {
    assert_int_equal(ju_ffi_deregister_closure(self->code), JU_OK);
    ffi_closure_free(self->writable);
}

static uintptr_t add_one(uintptr_t argument) {
    return argument + 1;
}

static void closures_are_named_until_deregistered(void **state) {
    (void)state;
    closure first, second;
    create(&first, "first", add_one);
    size_t stubs = registered_count() - 1;
    assert_in_range(stubs, must_be_static, 1);
    create(&second, "second", add_one);
    assert_int_equal(registered_count(), 2 + stubs);

    ju_function function;
    assert_true(ju_lookup(ju_exact_pc(first.code), &function));
    assert_string_equal(function.name, "first");
    assert_int_equal(function.kind, JU_FUNCTION_TRAMPOLINE);
    assert_true(system_unwinder_knows(first.code));
    assert_int_equal(((callback *)first.code)(1), 2);

    destroy(&first);
    assert_string_equal(name_at(second.code), "second");
    assert_int_equal(registered_count(), 1 + stubs);
    destroy(&second);
    assert_int_equal(registered_count(), 0);
}

static void misuse_is_refused_and_changes_nothing(void **state) {
    (void)state;
    gen_function other = gen_caller(&arena, "other", 16);
    assert_int_equal(ju_ffi_register_closure(NULL, "f"), JU_ERR_UNSUPPORTED);
    assert_int_equal(ju_ffi_register_closure(other.code, "f"), JU_ERR_UNSUPPORTED);
    assert_int_equal(ju_ffi_deregister_closure(other.code), JU_ERR_STALE);
    assert_int_equal(ju_deregister(other.handle), JU_OK);

    closure twice;
    create(&twice, "once", add_one);
    assert_int_equal(ju_ffi_register_closure(twice.code, "again"), JU_ERR_OVERLAP);
    destroy(&twice);
    assert_int_equal(ju_ffi_deregister_closure(twice.code), JU_ERR_STALE);
    assert_int_equal(registered_count(), 0);
}

enum { DEPTH = 64 };

/* The instructions from a trampoline's first until its caller continues. */
static struct {
    void *trampoline;
    void *callers[DEPTH]; /* what every walk must end with */
    size_t caller_count;
    bool is_inside;
    size_t count;
    size_t named;
    size_t wrong;
} samples;

static uintptr_t note_callers(uintptr_t argument) {
    void *pcs[DEPTH];
    samples.caller_count = ju_backtrace(pcs, DEPTH) - 1;
    memcpy((void *)samples.callers, (void *)(pcs + 1), samples.caller_count * sizeof *pcs);
    return argument;
}

/* A backtrace would guess its way through frames without rules, which a cursor does not. */
static size_t walk_by_rules(void *ucontext, void *pcs[DEPTH], ju_status *reason) {
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, ucontext);
    size_t count = 0;
    do {
        ju_frame frame;
        ju_get_frame(&cursor, &frame);
        pcs[count++] = (void *)(uintptr_t)frame.pc;
        *reason = ju_step(&cursor);
    } while (*reason == JU_OK && count < DEPTH);
    return count;
}

static void take_sample(void *ucontext) {
    void *pcs[DEPTH];
    ju_status reason;
    size_t count = walk_by_rules(ucontext, pcs, &reason);
    if (pcs[0] == samples.trampoline || pcs[0] == samples.callers[0])
        samples.is_inside = pcs[0] == samples.trampoline;
    if (!samples.is_inside)
        return;
    samples.count++;
    samples.named += ju_lookup(ju_exact_pc(pcs[0]), &(ju_function){0});
    samples.wrong += reason != JU_END || count <= samples.caller_count ||
                     memcmp((void *)(pcs + count - samples.caller_count), (void *)samples.callers,
                            samples.caller_count * sizeof *pcs) != 0;
}

/* Both rounds use one call site, so that both have the same callers. */
static void sample_every_instruction(gen_function jit_caller, void *code) {
    memset(&samples, 0, sizeof samples);
    samples.trampoline = code;
    for (volatile int round = 0; round < 2; round++) {
        if (round)
            step_start(code, take_sample);
        gen_run(jit_caller, round ? (uintptr_t)code : (uintptr_t)note_callers, 1, 0);
    }
    step_stop();
}

static void every_instruction_of_a_closure_unwinds(void **state) {
    (void)state;
#ifdef JU_THREAD_SANITIZER
    print_message("ThreadSanitizer's runtime cannot be interrupted at every instruction\n");
    skip();
#endif
    gen_function jit_caller = gen_caller(&arena, "jit", 48);
    for (unsigned argument_count = 1; argument_count <= 2; argument_count++) {
        closure sampled;
        prepare(&sampled, argument_count, add_one);
        gen_run(jit_caller, (uintptr_t)sampled.code, 1, 0); /* binds libffi's lazy symbols */

        sample_every_instruction(jit_caller, sampled.code);
        size_t wrong_without_us = samples.wrong;
        assert_true(wrong_without_us >= 3);

        assert_int_equal(ju_ffi_register_closure(sampled.code, "sampled"), JU_OK);
        sample_every_instruction(jit_caller, sampled.code);
        print_message("%zu instructions, %zu of them ours\n", samples.count, samples.named);
        assert_true(samples.count > 50);
        assert_int_equal(samples.wrong, 0);
        assert_int_equal(samples.named, wrong_without_us);
        destroy(&sampled);
    }
    ju_deregister(jit_caller.handle);
}

static gen_function inner_jit;
static callback *innermost;

static uintptr_t call_jit_through_ffi_call(uintptr_t argument) {
    ffi_cif cif;
    ffi_type *types[] = {&ffi_type_pointer, &ffi_type_pointer};
    uintptr_t result;
    assert_int_equal(ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 2, &ffi_type_pointer, types), FFI_OK);
    ffi_call(&cif, FFI_FN(inner_jit.code), &result, (void *[]){(void *)&innermost, &argument});
    return result;
}

/* C++ -> JIT -> closure -> ffi_call -> JIT -> closure -> C++ */
static void exceptions_and_walks_cross_closures_calls_and_jit_frames(void **state) {
    (void)state;
    gen_function outer_jit = gen_caller(&arena, "outer", 32);
    inner_jit = gen_caller_with(&arena, "inner", (gen_frame){.size = 64, .saved = GEN_ALL});
    closure outer, inner;
    create(&outer, "outer closure", call_jit_through_ffi_call);
    create(&inner, "inner closure", walk_and_return);
    innermost = inner.code;

    assert_int_equal(call_and_catch((caller *)outer_jit.code, outer.code, 9), 9);
    assert_string_equal(walked_names, "inner outer ");
    inner.body = throw_int;
    assert_int_equal(call_and_catch((caller *)outer_jit.code, outer.code, 9), CAUGHT_IN_CXX + 9);

    destroy(&inner);
    destroy(&outer);
    gen_deregister((gen_function[]){inner_jit, outer_jit}, 2);
}

enum { THREADS = 4, ROUNDS = 200 };

static void *churn(void *right) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        closure brief;
        prepare(&brief, 1 + round % 2, add_one);
        *(int *)right += ju_ffi_register_closure(brief.code, "brief") == JU_OK &&
                         strcmp(name_at(brief.code), "brief") == 0 &&
                         ju_ffi_deregister_closure(brief.code) == JU_OK;
        ffi_closure_free(brief.writable);
    }
    return NULL;
}

static void threads_share_the_stubs(void **state) {
    (void)state;
    pthread_t threads[THREADS];
    int right[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &right[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(right[i], ROUNDS);
    assert_int_equal(registered_count(), 0);
}

int main(int argc, char **argv) {
    must_be_static = argc > 1 && strcmp(argv[1], "static") == 0;
    arena = gen_arena_new(1 << 16, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closures_are_named_until_deregistered),
        cmocka_unit_test(misuse_is_refused_and_changes_nothing),
        cmocka_unit_test(every_instruction_of_a_closure_unwinds),
        cmocka_unit_test(exceptions_and_walks_cross_closures_calls_and_jit_frames),
        cmocka_unit_test(threads_share_the_stubs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
