/* ju_backtrace; with how=step, a cursor; and with=bare, libgcc's steps. */
#include "bench/walk/walker.h"

#include <jitunwind/walk.h>
#include <unwind.h>

static void add_others(void) {
    bench_population others = bench_populate();
    bench_add_all(&others);
}

static void add(ju_builder *builder, gen_function function) {
    bench_add_code(builder, function.code, function.size);
}

static void backtrace_ours(void **pcs, size_t count) {
    BENCH_CHECK(ju_backtrace(pcs, count) == count);
}

static void step_ours(void **pcs, size_t count) {
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    for (size_t i = 1; i < count; i++)
        BENCH_CHECK(ju_step(&cursor) == JU_OK);
    ju_get_frame(&cursor, &frame);
    pcs[count - 1] = (void *)(uintptr_t)frame.pc;
}

typedef struct countdown {
    size_t left;
    void *pc;
} countdown;

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *argument) {
    countdown *frames = argument;
    if (--frames->left)
        return _URC_NO_REASON;
    frames->pc = (void *)_Unwind_GetIP(context);
    return _URC_END_OF_STACK;
}

static void step_libgcc(void **pcs, size_t count) {
    countdown frames = {count, NULL};
    _Unwind_Backtrace(count_frame, &frames);
    pcs[count - 1] = frames.pc;
}

const bench_walker *bench_chosen_walker(void) {
    static const bench_walker backtracing = {add, add_others, backtrace_ours, false};
    static const bench_walker stepping = {add, add_others, step_ours, true};
    static const bench_walker libgcc = {add, add_others, step_libgcc, true};
    if (!bench_option_is("with", "bare"))
        return bench_option_is("how", "step") ? &stepping : &backtracing;
    bench_index_libgcc();
    return &libgcc;
}
