/* Switches jemalloc's sampling off and on through its control function. */
#include "base/heap_profiler.h"

#include <stddef.h>

__attribute__((weak)) int ju_jemalloc_control(const char *name, void *old_value, size_t *old_size,
                                              void *new_value, size_t new_size) __asm__("mallctl");

static struct {
    bool is_known;
    bool is_on;
    bool is_paused;
} heap_profiler;

/* Returns the old value, or false if there is no such switch. `value` may be NULL. */
static bool exchange_jemalloc_switch(const char *name, bool *value) {
    bool old = false;
    size_t size = sizeof old;
    return !ju_jemalloc_control(name, &old, &size, value, value ? sizeof *value : 0) && old;
}

void ju_pause_heap_profiler(void) {
    if (!heap_profiler.is_known) {
        heap_profiler.is_on = ju_jemalloc_control && exchange_jemalloc_switch("opt.prof", NULL);
        heap_profiler.is_known = true;
    }
    heap_profiler.is_paused =
        heap_profiler.is_on && exchange_jemalloc_switch("thread.prof.active", &(bool){false});
}

void ju_resume_heap_profiler(void) {
    if (heap_profiler.is_paused)
        exchange_jemalloc_switch("thread.prof.active", &(bool){true});
    heap_profiler.is_paused = false;
}

bool ju_heap_profiler_is_on(void) {
    return heap_profiler.is_on;
}
