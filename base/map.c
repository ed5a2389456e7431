/* A hash table with open addressing and linear probing. */
#include "base/map.h"

#include "base/hash.h"
#include "base/memory.h"

static size_t map_position(const ju_map *map, uintptr_t key, size_t probes) {
    return ((size_t)ju_mix(0, key) + probes) & (map->capacity - 1);
}

uintptr_t ju_map_next(const ju_map *map, uintptr_t key, size_t *probes) {
    while (map->count) {
        const ju_map_entry *entry = &map->entries[map_position(map, key, (*probes)++)];
        if (!entry->value || entry->key == key)
            return entry->value;
    }
    return 0;
}

static void place_map_entry(ju_map *map, ju_map_entry entry) {
    size_t probes = 0;
    while (map->entries[map_position(map, entry.key, probes)].value)
        probes++;
    map->entries[map_position(map, entry.key, probes)] = entry;
    map->count++;
}

bool ju_map_add(ju_map *map, uintptr_t key, uintptr_t value) {
    if (map->count >= map->capacity / 4 * 3) {
        ju_map grown = {.capacity = map->capacity ? 2 * map->capacity : 16};
        grown.entries = ju_allocate_zeroed(grown.capacity * sizeof *grown.entries);
        if (!grown.entries)
            return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].value)
                place_map_entry(&grown, map->entries[i]);
        ju_map_free(map);
        *map = grown;
    }
    place_map_entry(map, (ju_map_entry){key, value});
    return true;
}

void ju_map_remove(ju_map *map, uintptr_t key, uintptr_t value) {
    size_t mask = map->capacity - 1;
    size_t gap = map_position(map, key, 0);
    while (map->entries[gap].key != key || map->entries[gap].value != value)
        gap = (gap + 1) & mask;
    /* Close the gap with each later entry whose search would otherwise stop at it. */
    for (size_t at = (gap + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - map_position(map, map->entries[at].key, 0)) & mask) >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap].value = 0;
    map->count--;
}

void ju_map_free(ju_map *map) {
    ju_free(map->entries, map->capacity * sizeof *map->entries);
    *map = (ju_map){0};
}
