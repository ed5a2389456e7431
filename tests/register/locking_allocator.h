/* An allocator with one lock. With lock_heap and unlock_heap as fork handlers, it survives a fork.
 */
#ifndef TESTS_REGISTER_LOCKING_ALLOCATOR_H
#define TESTS_REGISTER_LOCKING_ALLOCATOR_H

#include "tests/register/child.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t heap_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local void (*before_allocation)(void);

static inline void lock_heap(void) {
    pthread_mutex_lock(&heap_mutex);
}

static inline void unlock_heap(void) {
    pthread_mutex_unlock(&heap_mutex);
}

static inline void *allocate_under_lock(void *context, size_t size, size_t alignment) {
    (void)context;
    if (before_allocation)
        before_allocation();
    void *memory;
    lock_heap();
    int error = posix_memalign(&memory, alignment, size);
    unlock_heap();
    return error ? NULL : memory;
}

static inline void release_under_lock(void *context, void *memory, size_t size) {
    (void)context, (void)size;
    lock_heap();
    free(memory);
    unlock_heap();
}

static inline void use_locking_allocator(void) {
    CHILD_ASSERT(!ju_set_allocator(
        &(ju_allocator){.allocate = allocate_under_lock, .release = release_under_lock}));
}

#endif
