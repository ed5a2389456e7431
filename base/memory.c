#include "base/memory.h"

#include "base/error.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static void *libc_allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    void *memory;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void libc_release(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

#define LIBC_ALLOCATOR {.allocate = libc_allocate, .release = libc_release}

static ju_allocator current_allocator = LIBC_ALLOCATOR;
static atomic_size_t allocated_bytes;

ju_status ju_set_allocator(const ju_allocator *allocator) {
    if (allocator && (!allocator->allocate || !allocator->release))
        return ju_fail(JU_ERR_ARGUMENT, "an allocator needs both callbacks");
    if (ju_allocated_bytes())
        return ju_fail(JU_ERR_BUSY, "%zu bytes from the current allocator are still held",
                       ju_allocated_bytes());
    current_allocator = allocator ? *allocator : (ju_allocator)LIBC_ALLOCATOR;
    return JU_OK;
}

void *ju_allocate_aligned(size_t size, size_t alignment) {
    void *memory = current_allocator.allocate(current_allocator.context, size, alignment);
    if (memory)
        atomic_fetch_add_explicit(&allocated_bytes, size, memory_order_relaxed);
    return memory;
}

void *ju_allocate(size_t size) {
    return ju_allocate_aligned(size, alignof(max_align_t));
}

void *ju_allocate_zeroed(size_t size) {
    void *memory = ju_allocate(size);
    return memory ? memset(memory, 0, size) : NULL;
}

void ju_free(void *memory, size_t size) {
    if (!memory)
        return;
    atomic_fetch_sub_explicit(&allocated_bytes, size, memory_order_relaxed);
    current_allocator.release(current_allocator.context, memory, size);
}

size_t ju_allocated_bytes(void) {
    return JU_LOAD(allocated_bytes);
}
