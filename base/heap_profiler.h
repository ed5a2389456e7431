/* jemalloc's heap profiler calls libgcc's _Unwind_Backtrace from inside malloc, and libgcc calls
 * malloc while it holds the lock that the backtrace needs. So the thread must take no sample while
 * libgcc indexes one of our tables. Callers hold the library's lock. */
#ifndef JU_BASE_HEAP_PROFILER_H
#define JU_BASE_HEAP_PROFILER_H

#include <stdbool.h>

/* These stop and restart sampling in the calling thread, if that profiler is on. */
void ju_pause_heap_profiler(void);
void ju_resume_heap_profiler(void);

/* jemalloc is asked at the first pause, so this returns false until then. */
bool ju_heap_profiler_is_on(void);

#endif
