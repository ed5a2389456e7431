/* Reads a perf map, whose lines are "START SIZE name" with the numbers in hexadecimal. */
#ifndef JU_TOOLS_STACK_PERF_MAP_H
#define JU_TOOLS_STACK_PERF_MAP_H

#include "elf/reader.h"
#include "tools/stack/place.h"
#include "tools/stack/ranges.h"

#define LARGEST_PERF_MAP ((uint64_t)1 << 31)
enum { MOST_PERF_MAP_LINES = 1 << 24 };

/* Zero is a valid empty one. Names stay in the file until they are asked for. */
typedef struct perf_map {
    ranges functions;  /* each value is the position of its line */
    uint64_t position; /* of the first line that has not been read to its end */
    uint64_t size;     /* of the file when it was last read */
} perf_map;

/* Whether the file is still empty, or has a perf map's line near its start. */
bool is_perf_map(const ju_elf_source *file);

/* Reads what has been appended since the last call. False if the file is past a limit, and has
 * been read only that far. */
bool perf_map_update(perf_map *map, const ju_elf_source *file);

/* Sets the name and start of `result`, if a line covers the address. */
bool perf_map_describe(perf_map *map, const ju_elf_source *file, uint64_t address,
                       byte_pool *strings, code_place *result);

void perf_map_free(perf_map *map);

#endif
