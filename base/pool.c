/* The pool takes arenas from the allocator and cuts blocks from them.
 *
 * A freed block goes on the list of its size class, without a header and without a look at its
 * neighbours, which makes the usual allocation a few instructions. If sizes drift, those lists fill
 * with blocks that nobody asks for any more. So before the pool grows, it merges adjacent free
 * blocks into runs, and cuts new blocks of any size from those. */
#include "base/pool.h"

#include "base/memory.h"

#include <string.h>
#include <sys/mman.h>

enum {
    ARENA_HEADER = 64,
    SMALLEST_ARENA = 64 << 10,
    HUGE_PAGE = 2 << 20,
    LARGEST_ARENA = 8 * HUGE_PAGE,
    SMALLEST_BLOCK = 16,
    /* Sizes go in steps of 8 up to here, and then in four steps to each doubling. */
    FINE_CLASS_LIMIT = 128,
    CLASS_COUNT = FINE_CLASS_LIMIT / 8 + 4 * (8 * sizeof(size_t) - 7),
    /* Merging sorts every free block, so it waits until this share of the pool has been freed. */
    MERGE_AFTER_SHARE = 16
};

typedef struct pool_arena {
    struct pool_arena *next;
    size_t size;
} pool_arena;

/* Only a run has its size set. */
typedef struct free_block {
    struct free_block *next;
    size_t size;
} free_block;

static struct {
    pool_arena *arenas;
    uint8_t *next; /* the unused end of the latest arena */
    size_t left;
    atomic_size_t held;
    atomic_size_t in_use;
    size_t listed_bytes; /* in `blocks` */
    free_block *blocks[CLASS_COUNT];
    free_block *runs[CLASS_COUNT]; /* by the largest class that fits in them */
    size_t run_count;
} pool;

static size_t size_class_holding(size_t size) {
    size_t last = (size < SMALLEST_BLOCK ? SMALLEST_BLOCK : size) - 1;
    if (last < FINE_CLASS_LIMIT)
        return last / 8;
    unsigned step_bits = 61 - (unsigned)__builtin_clzll(last);
    return FINE_CLASS_LIMIT / 8 + 4 * (step_bits - 5) + (last >> step_bits) % 4;
}

static size_t size_of_class(size_t size_class) {
    if (size_class < FINE_CLASS_LIMIT / 8)
        return 8 * (size_class + 1);
    size_class -= FINE_CLASS_LIMIT / 8;
    return (5 + size_class % 4) << (5 + size_class / 4);
}

static void add_run(void *start, size_t size) {
    free_block *run = start;
    free_block **list = &pool.runs[size_class_holding(size + 1) - 1];
    *run = (free_block){*list, size};
    *list = run;
    pool.run_count++;
}

/* From the smallest run that will do. What is left of it must be able to hold a free_block. */
static void *cut_from_a_run(size_t size_class, size_t size) {
    for (; pool.run_count && size_class < CLASS_COUNT; size_class++) {
        free_block *run = pool.runs[size_class];
        if (!run || (run->size != size && run->size - size < SMALLEST_BLOCK))
            continue;
        pool.runs[size_class] = run->next;
        pool.run_count--;
        if (run->size != size)
            add_run((uint8_t *)run + size, run->size - size);
        return run;
    }
    return NULL;
}

static free_block *merge_sorted_blocks(free_block *a, free_block *b) {
    free_block *first = NULL;
    free_block **end = &first;
    while (a && b) {
        free_block **lower = (uintptr_t)a < (uintptr_t)b ? &a : &b;
        *end = *lower;
        end = &(*lower)->next;
        *lower = *end;
    }
    *end = a ? a : b;
    return first;
}

/* One step of a merge sort that needs no memory: sorted[i] is empty or has 2^i blocks. */
static void add_to_sort(free_block **sorted, free_block *block) {
    block->next = NULL;
    for (; *sorted; *sorted++ = NULL)
        block = merge_sorted_blocks(*sorted, block);
    *sorted = block;
}

static void merge_free_blocks(void) {
    free_block *sorted[8 * sizeof(size_t)] = {0};
    for (size_t size_class = 0; size_class < CLASS_COUNT; size_class++) {
        for (free_block *block; (block = pool.blocks[size_class]); add_to_sort(sorted, block)) {
            pool.blocks[size_class] = block->next;
            block->size = size_of_class(size_class);
        }
        for (free_block *run; (run = pool.runs[size_class]); add_to_sort(sorted, run))
            pool.runs[size_class] = run->next;
    }
    pool.listed_bytes = pool.run_count = 0;
    free_block *block = NULL;
    for (size_t i = 0; i < JU_COUNT(sorted); i++)
        block = merge_sorted_blocks(block, sorted[i]);
    while (block) {
        free_block *first = block;
        size_t size = 0;
        for (; (uintptr_t)block == (uintptr_t)first + size; block = block->next)
            size += block->size;
        add_run(first, size);
    }
}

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
    while (size < LARGEST_ARENA && size * 8 <= JU_LOAD(pool.held))
        size *= 2;
    return size;
}

void *ju_pool_carve(size_t size, size_t alignment) {
    size = ju_align_up(size, 8);
    size_t padding = -(uintptr_t)pool.next & (alignment - 1);
    if (size + padding > pool.left) {
        size_t arena_size = next_arena_size();
        if (size > arena_size / 2)
            return add_arena(ARENA_HEADER + size);
        uint8_t *space = add_arena(arena_size);
        if (!space)
            return NULL;
        if (pool.left >= SMALLEST_BLOCK)
            add_run(pool.next, pool.left);
        pool.next = space;
        pool.left = arena_size - ARENA_HEADER;
        padding = 0;
    }
    uint8_t *block = pool.next + padding;
    pool.next = block + size;
    pool.left -= size + padding;
    return block;
}

static JU_NOINLINE void *make_block(size_t size_class, size_t size) {
    void *block = cut_from_a_run(size_class, size);
    if (!block && size > pool.left && pool.listed_bytes > JU_LOAD(pool.held) / MERGE_AFTER_SHARE) {
        merge_free_blocks();
        block = cut_from_a_run(size_class, size);
    }
    return block ? block : ju_pool_carve(size, 8);
}

void *ju_pool_allocate(size_t size) {
    size_t size_class = size_class_holding(size);
    size = size_of_class(size_class);
    free_block *block = pool.blocks[size_class];
    if (block) {
        pool.blocks[size_class] = block->next;
        pool.listed_bytes -= size;
        /* A free list soon has no order that the hardware could guess. */
        __builtin_prefetch(block->next, 1);
    } else if (!(block = make_block(size_class, size))) {
        return NULL;
    }
    ju_pool_account((ptrdiff_t)size);
    return block;
}

void ju_pool_free(void *memory, size_t size) {
    size_t size_class = size_class_holding(size);
    free_block *block = memory;
    block->next = pool.blocks[size_class];
    pool.blocks[size_class] = block;
    pool.listed_bytes += size_of_class(size_class);
    ju_pool_account(-(ptrdiff_t)size_of_class(size_class));
}

void ju_pool_account(ptrdiff_t bytes) {
    JU_STORE(pool.in_use, JU_LOAD(pool.in_use) + (size_t)bytes);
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
    size_t idle = JU_LOAD(pool.held) - JU_LOAD(pool.in_use);
    size_t held = ju_allocated_bytes();
    return (ju_memory_usage){.held = held, .in_use = held > idle ? held - idle : 0};
}
