/* The walks that need no library but ours and the system's.
 *
 *     how=  ju_backtrace; step: a cursor; libgcc-step: _Unwind_Backtrace, asking nothing of a
 * frame; backtrace, _Unwind_Backtrace or unw_backtrace: whichever library supplies it */
#include "bench/walk/walker.h"

#include <execinfo.h>
#include <jitunwind/walk.h>
#include <string.h>
#include <unwind.h>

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

typedef struct pc_array {
    void **next, **end;
} pc_array;

static _Unwind_Reason_Code store_pc(struct _Unwind_Context *context, void *argument) {
    pc_array *array = argument;
    *array->next++ = (void *)_Unwind_GetIP(context);
    return array->next < array->end ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void backtrace_itanium(void **pcs, size_t count) {
    pc_array array = {pcs, pcs + count};
    _Unwind_Backtrace(store_pc, &array);
    BENCH_CHECK(array.next == array.end);
}

static void backtrace_libc(void **pcs, size_t count) {
    BENCH_CHECK(backtrace(pcs, (int)count) == (int)count);
}

/* Only the accelerator defines this here. */
__attribute__((weak)) int unw_backtrace(void **pcs, int max);

static void backtrace_nongnu(void **pcs, size_t count) {
    BENCH_CHECK(unw_backtrace && unw_backtrace(pcs, (int)count) == (int)count);
}

const bench_walker *bench_chosen_walker(void) {
    static const struct {
        const char *name;
        bench_walker walker;
    } choices[] = {
        {"ju_backtrace", {add, NULL, backtrace_ours, false}},
        {"step", {add, NULL, step_ours, true}},
        {"libgcc-step", {add, NULL, step_libgcc, true}},
        {"backtrace", {add, NULL, backtrace_libc, false}},
        {"_Unwind_Backtrace", {add, NULL, backtrace_itanium, false}},
        {"unw_backtrace", {add, NULL, backtrace_nongnu, false}},
    };
    const char *how = bench_option("how", choices[0].name);
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (strcmp(how, choices[i].name) == 0)
            return &choices[i].walker;
    bench_fail("no walk is called %s", how);
}
