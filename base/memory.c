/* Blocks from the replaceable allocator, counted. */
#include "base/memory.h"

#include "base/error.h"
#include "base/lock.h"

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

/* What a freed block holds until the lock is released. No block is smaller. */
typedef struct postponed_block {
    ju_after_unlock node;
    size_t size;
} postponed_block;

static size_t real_block_size(size_t size) {
    return size < sizeof(postponed_block) ? sizeof(postponed_block) : size;
}

void *ju_allocate_aligned(size_t size, size_t alignment) {
    size = real_block_size(size);
    bool is_locked = ju_holds_lock();
    if (is_locked)
        ju_begin_outside_call(JU_CALLING_ALLOCATOR);
    void *memory = current_allocator.allocate(current_allocator.context, size, alignment);
    if (is_locked)
        ju_end_outside_call();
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

static void release_block(void *memory, size_t size) {
    atomic_fetch_sub_explicit(&allocated_bytes, size, memory_order_relaxed);
    current_allocator.release(current_allocator.context, memory, size);
}

static void release_postponed_block(ju_after_unlock *node) {
    release_block(node, ((postponed_block *)node)->size);
}

/* Under the lock the release waits. A fork could otherwise catch shared state that still points to
 * the block (see base/lock.h). */
void ju_free(void *memory, size_t size) {
    if (!memory)
        return;
    if (!ju_holds_lock()) {
        release_block(memory, real_block_size(size));
        return;
    }
    postponed_block *block = memory;
    *block =
        (postponed_block){.node.action = release_postponed_block, .size = real_block_size(size)};
    ju_run_after_unlock(&block->node);
}

void ju_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count < 2)
        return;
    bool is_locked = ju_holds_lock();
    if (is_locked)
        ju_begin_outside_call(JU_CALLING_ALLOCATOR);
    qsort(items, count, size, compare);
    if (is_locked)
        ju_end_outside_call();
}

size_t ju_allocated_bytes(void) {
    return JU_LOAD(allocated_bytes);
}
