#include "base/pool.h"

#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>

enum {
    ARENA_HEADER = 64,
    SMALLEST_ARENA = 64 << 10,
    HUGE_PAGE = 2 << 20,
    LARGEST_ARENA = 8 * HUGE_PAGE,
    /* Sizes go in steps of 8 up to here, and then in four steps to each doubling. */
    FINE_CLASS_LIMIT = 128,
    CLASS_COUNT = FINE_CLASS_LIMIT / 8 + 4 * 64
};

typedef struct pool_arena {
    struct pool_arena *next;
    size_t size;
} pool_arena;

static struct {
    pool_arena *arenas;
    uint8_t *next;
    size_t left;
    atomic_size_t held;
    atomic_size_t in_use;
    void *free_blocks[CLASS_COUNT];
} pool;

static uint8_t *add_arena(size_t size) {
    /* Huge pages spare a large table its TLB misses; a small one should not pay their size. */
    bool huge = size >= HUGE_PAGE;
    pool_arena *arena = ju_allocate_aligned(size, huge ? HUGE_PAGE : ARENA_HEADER);
    if (!arena)
        return NULL;
    if (huge)
        (void)madvise(arena, size & ~(size_t)(HUGE_PAGE - 1), MADV_HUGEPAGE);
    *arena = (pool_arena){pool.arenas, size};
    pool.arenas = arena;
    JU_STORE(pool.held, JU_LOAD(pool.held) + size);
    return (uint8_t *)arena + ARENA_HEADER;
}

static size_t next_arena_size(void) {
    size_t size = SMALLEST_ARENA;
    while (size < LARGEST_ARENA && size * 4 <= JU_LOAD(pool.held))
        size *= 2;
    return size;
}

void *ju_pool_carve(size_t size, size_t alignment) {
    size_t padding = -(uintptr_t)pool.next & (alignment - 1);
    if (size + padding > pool.left) {
        size_t arena_size = next_arena_size();
        if (size > arena_size / 4)
            return add_arena(ARENA_HEADER + size);
        uint8_t *space = add_arena(arena_size);
        if (!space)
            return NULL;
        pool.next = space;
        pool.left = arena_size - ARENA_HEADER;
        padding = 0;
    }
    uint8_t *block = pool.next + padding;
    pool.next = block + size;
    pool.left -= size + padding;
    return block;
}

/* Rounds `*size`, which is not 0, up to its class. */
static void **free_list_for(size_t *size) {
    size_t last = *size - 1;
    if (last < FINE_CLASS_LIMIT) {
        *size = (last | 7) + 1;
        return &pool.free_blocks[last / 8];
    }
    unsigned step_bits = 61 - (unsigned)__builtin_clzll(last);
    *size = ((last >> step_bits) + 1) << step_bits;
    return &pool.free_blocks[FINE_CLASS_LIMIT / 8 + 4 * step_bits + (last >> step_bits) % 4];
}

void *ju_pool_allocate(size_t size) {
    void **list = free_list_for(&size);
    void *block = *list;
    if (block) {
        memcpy((void *)list, block, sizeof *list);
        __builtin_prefetch(*list,
                           1); /* a free list soon has no order that the hardware could guess */
    } else {
        block = ju_pool_carve(size, 8);
    }
    if (block)
        ju_pool_account((ptrdiff_t)size);
    return block;
}

void ju_pool_free(void *block, size_t size) {
    void **list = free_list_for(&size);
    memcpy(block, (void *)list, sizeof *list);
    *list = block;
    ju_pool_account(-(ptrdiff_t)size);
}

void ju_pool_account(ptrdiff_t bytes) {
    JU_STORE(pool.in_use, JU_LOAD(pool.in_use) + (size_t)bytes);
}

size_t ju_pool_idle_bytes(void) {
    return JU_LOAD(pool.held) - JU_LOAD(pool.in_use);
}

void ju_pool_release(void) {
    while (pool.arenas) {
        pool_arena *arena = pool.arenas;
        pool.arenas = arena->next;
        ju_free(arena, arena->size);
    }
    memset(&pool, 0, sizeof pool);
}

ju_memory_usage ju_get_memory_usage(void) {
    size_t idle = ju_pool_idle_bytes();
    size_t held = ju_allocated_bytes();
    return (ju_memory_usage){.held = held, .in_use = held > idle ? held - idle : 0};
}
