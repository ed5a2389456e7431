/* Allocates the memory that memory.h describes. Address space is reserved in regions. Each region
 * has one zone for code and one for variables, and a zone is handed out in blocks by next fit. */
#include "adapters/orc/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ZONE_SIZE = 32 << 20,
    HEADROOM = 1 << 20, /* for stubs, and for objects that are being linked at the same time */
    RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
};
#define LARGEST_REQUEST (SIZE_MAX / 8) /* With this, no sum below overflows. */

typedef struct ju_orc_block {
    uintptr_t start;
    uintptr_t end;
    struct ju_orc_block *lower; /* the neighbours in its zone */
    struct ju_orc_block *higher;
    struct ju_orc_block *next; /* of the same object */
    struct zone *zone;
} block;

/* The blocks in use form a ring in address order, and what lies between them is free. The ring is
 * closed by a sentinel, which ends where the zone starts and starts where the zone ends. */
typedef struct zone {
    block sentinel;
    block *latest; /* The next search starts here. */
    size_t free;
    bool is_code;
} zone;

typedef struct ju_orc_region {
    struct ju_orc_region *next;
    zone code;
    zone variables;
} region;

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static uintptr_t round_down(uintptr_t value, size_t alignment) {
    return value & -(uintptr_t)alignment;
}

static uintptr_t round_up(uintptr_t value, size_t alignment) {
    return round_down(value + alignment - 1, alignment);
}

static void start_zone(zone *area, uintptr_t start, size_t size, bool is_code) {
    block *sentinel = &area->sentinel;
    *sentinel = (block){.start = start + size, .end = start, .lower = sentinel, .higher = sentinel};
    area->latest = sentinel;
    area->free = size;
    area->is_code = is_code;
}

static region *add_region(ju_orc_pool *pool, size_t room) {
    size_t size = room > ZONE_SIZE ? round_up(room, page_size()) : ZONE_SIZE;
    region *added = malloc(sizeof *added);
    char *start = added ? mmap(NULL, 2 * size, PROT_NONE, RESERVED, -1, 0) : MAP_FAILED;
    if (start == MAP_FAILED || mprotect(start + size, size, PROT_READ | PROT_WRITE) != 0) {
        if (start != MAP_FAILED)
            munmap(start, 2 * size);
        free(added);
        return NULL;
    }
    madvise(start, 2 * size, MADV_NOHUGEPAGE); /* Otherwise one variable would take 2 MiB. */
    start_zone(&added->code, (uintptr_t)start, size, true);
    start_zone(&added->variables, (uintptr_t)start + size, size, false);
    added->next = pool->regions;
    pool->regions = added;
    return added;
}

bool ju_orc_choose_region(ju_orc_memory *memory, size_t size) {
    if (size > LARGEST_REQUEST)
        return false;
    size_t room = 2 * size + HEADROOM;
    pthread_mutex_lock(&memory->pool->lock);
    region *chosen = memory->pool->regions;
    while (chosen && (chosen->code.free < room || chosen->variables.free < room))
        chosen = chosen->next;
    memory->region = chosen ? chosen : add_region(memory->pool, room);
    pthread_mutex_unlock(&memory->pool->lock);
    return memory->region;
}

/* Searches towards lower addresses, as mmap does. libgcc 12 sorts new tables into a list at the
 * next throw, which takes quadratic time if they came in ascending order. */
static bool fit_block(zone *area, block *wanted, size_t size, size_t alignment) {
    block *higher = area->latest;
    do {
        uintptr_t start = round_down(higher->start - size, alignment);
        if (size <= higher->start && start >= higher->lower->end) {
            *wanted = (block){start, start + size, higher->lower, higher, NULL, area};
            wanted->lower->higher = higher->lower = area->latest = wanted;
            area->free -= size;
            return true;
        }
        higher = higher->lower;
    } while (higher != area->latest);
    return false;
}

static block *take_block(ju_orc_memory *memory, size_t size, size_t alignment, bool is_code) {
    block *taken =
        memory->region || ju_orc_choose_region(memory, size) ? malloc(sizeof *taken) : NULL;
    if (!taken)
        return NULL;
    pthread_mutex_lock(&memory->pool->lock);
    region *chosen = memory->region;
    while (chosen &&
           !fit_block(is_code ? &chosen->code : &chosen->variables, taken, size, alignment))
        chosen = add_region(memory->pool, size + alignment + HEADROOM);
    pthread_mutex_unlock(&memory->pool->lock);
    if (!chosen) {
        free(taken);
        return NULL;
    }
    memory->region = chosen;
    taken->next = memory->blocks;
    memory->blocks = taken;
    return taken;
}

static void *allocate_code(ju_orc_memory *memory, size_t size, size_t alignment) {
    uintptr_t start = round_up(memory->spare, alignment);
    if (start <= memory->spare_end && size <= memory->spare_end - start) {
        memory->spare = start + size;
        return (void *)start;
    }
    size_t page = page_size();
    size_t length = round_up(size, page);
    const block *pages = take_block(memory, length, alignment > page ? alignment : page, true);
    if (!pages || mprotect((void *)pages->start, length, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    if (length - size > memory->spare_end - memory->spare) {
        memory->spare = pages->start + size;
        memory->spare_end = pages->end;
    }
    return (void *)pages->start;
}

void *ju_orc_allocate(ju_orc_memory *memory, size_t size, size_t alignment, bool is_variable) {
    if (size > LARGEST_REQUEST || alignment > LARGEST_REQUEST)
        return NULL;
    size = size ? size : 1;
    alignment = alignment ? alignment : 1;
    if (!is_variable)
        return allocate_code(memory, size, alignment);
    const block *taken = take_block(memory, size, alignment, false);
    return taken ? (void *)taken->start : NULL;
}

bool ju_orc_make_executable(const ju_orc_memory *memory) {
    for (const block *pages = memory->blocks; pages; pages = pages->next) {
        if (!pages->zone->is_code)
            continue;
        __builtin___clear_cache((char *)pages->start, (char *)pages->end);
        if (mprotect((void *)pages->start, pages->end - pages->start, PROT_READ | PROT_EXEC) != 0)
            return false;
    }
    return true;
}

/* Gives back the pages that the block shares with no other. */
static void discard_pages(const block *freed) {
    size_t page = page_size();
    uintptr_t start = round_down(freed->start, page);
    uintptr_t end = round_up(freed->end, page);
    start += start < freed->lower->end ? page : 0;
    end -= end > freed->higher->start ? page : 0;
    if (start >= end)
        return;
    madvise((void *)start, end - start, MADV_DONTNEED);
    if (freed->zone->is_code)
        mprotect((void *)start, end - start, PROT_NONE);
}

void ju_orc_free_memory(ju_orc_memory *memory) {
    pthread_mutex_lock(&memory->pool->lock);
    for (block *freed; (freed = memory->blocks);) {
        discard_pages(freed);
        freed->lower->higher = freed->higher;
        freed->higher->lower = freed->lower;
        freed->zone->free += freed->end - freed->start;
        if (freed->zone->latest == freed)
            freed->zone->latest = freed->higher;
        memory->blocks = freed->next;
        free(freed);
    }
    pthread_mutex_unlock(&memory->pool->lock);
}

void ju_orc_free_pool(ju_orc_pool *pool) {
    for (region *freed; (freed = pool->regions);) {
        munmap((void *)freed->code.sentinel.end,
               freed->variables.sentinel.start - freed->code.sentinel.end);
        pool->regions = freed->next;
        free(freed);
    }
    pthread_mutex_destroy(&pool->lock);
}
