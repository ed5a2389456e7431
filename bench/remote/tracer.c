/* Implements tracer.h. */
#include "bench/remote/tracer.h"

#include <jitunwind/remote.h>

static int32_t thread;
static ju_process *process;

void bench_attach(int32_t child) {
    thread = child;
    BENCH_OK(ju_process_attach(child, &process));
}

void bench_detach(void) {
    ju_process_detach(process);
}

size_t bench_walk_child(uint64_t *pcs, size_t max) {
    ju_cursor cursor;
    size_t count = 0;
    BENCH_OK(ju_remote_cursor_init(ju_process_remote(process), &cursor, thread));
    do {
        ju_frame frame;
        ju_get_frame(&cursor, &frame);
        pcs[count++] = frame.pc;
    } while (count < max && ju_step(&cursor) == JU_OK);
    return count;
}
