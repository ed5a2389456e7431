/* A hash table from word keys to non-zero words. A key may have several values, so it can be a hash
 * of something longer. Zero is a valid empty map. Removal needs no memory. */
#ifndef JU_BASE_MAP_H
#define JU_BASE_MAP_H

#include "base/compiler.h"

#include <stdbool.h>

typedef struct ju_map_entry {
    uintptr_t key;
    uintptr_t value;
} ju_map_entry;

typedef struct ju_map {
    ju_map_entry *entries;
    size_t capacity;
    size_t count;
} ju_map;

/* Returns the next value of `key`, or 0 after the last. Set `*probes` to 0 before the first call.
 */
uintptr_t ju_map_next(const ju_map *map, uintptr_t key, size_t *probes);

/* Returns false if there is no memory. */
bool ju_map_add(ju_map *map, uintptr_t key, uintptr_t value);

/* Removes a pair, which must be in the map. */
void ju_map_remove(ju_map *map, uintptr_t key, uintptr_t value);

void ju_map_free(ju_map *map);

#endif
