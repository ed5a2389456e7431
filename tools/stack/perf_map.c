/* Parses the lines of a perf map. One that makes no sense is passed over. */
#include "tools/stack/perf_map.h"

#include <ctype.h>
#include <stdlib.h>

enum { LONGEST_LINE = LONGEST_NAME + 64 };

typedef struct map_line {
    uint64_t start;
    uint64_t size;
    const char *name;
} map_line;

/* strtoull takes the "0x" that some runtimes write. */
static bool take_number(char **text, uint64_t *number) {
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, text, 16);
    return isblank((unsigned char)**text);
}

/* Puts a terminator at `end`. */
static bool parse_line(char *text, char *end, map_line *line) {
    end -= end > text && end[-1] == '\r';
    *end = '\0';
    if (!take_number(&text, &line->start) || !take_number(&text, &line->size))
        return false;
    line->name = text + strspn(text, " \t");
    return *line->name;
}

/* Returns how many bytes it read. */
static size_t read_piece(const ju_elf_source *file, uint64_t position, char *buffer, size_t most) {
    if (position >= file->size)
        return 0;
    size_t size = file->size - position < most ? (size_t)(file->size - position) : most;
    return ju_elf_read(file, position, buffer, size) ? size : 0;
}

bool is_perf_map(const ju_elf_source *file) {
    char buffer[LONGEST_LINE + 1];
    char *last = buffer + read_piece(file, 0, buffer, LONGEST_LINE);
    *last = '\n';
    for (char *text = buffer, *end; text < last; text = end + 1) {
        end = memchr(text, '\n', (size_t)(last + 1 - text));
        if (parse_line(text, end, &(map_line){0}))
            return true;
    }
    return !file->size;
}

static void add_line(perf_map *map, char *text, char *end, uint64_t position) {
    map_line line;
    if (parse_line(text, end, &line) && !is_stand_in_name(line.name, line.start))
        ranges_add(&map->functions, line.start, line.size, position);
}

static bool is_within_limits(const perf_map *map, uint64_t position) {
    return position < LARGEST_PERF_MAP && ranges_count(&map->functions) < MOST_PERF_MAP_LINES;
}

bool perf_map_update(perf_map *map, const ju_elf_source *file) {
    if (file->size < map->size)
        perf_map_free(map);
    if (file->size == map->size)
        return true;
    map->size = file->size;
    char buffer[LONGEST_LINE + 1];
    uint64_t position = map->position;
    for (size_t size; is_within_limits(map, position) &&
                      (size = read_piece(file, position, buffer, LONGEST_LINE));) {
        char *text = buffer;
        for (char *end; (end = memchr(text, '\n', (size_t)(buffer + size - text)));
             text = end + 1) {
            uint64_t start = position + (uint64_t)(text - buffer);
            if (start == map->position) /* Otherwise this is the rest of a long line. */
                add_line(map, text, end, start);
            map->position = position + (uint64_t)(end + 1 - buffer);
        }
        /* A line that is too long, or is still being written, counts as far as it goes. */
        if (text == buffer && position == map->position)
            add_line(map, buffer, buffer + size, position);
        position += text == buffer ? size : (size_t)(text - buffer);
    }
    return is_within_limits(map, position);
}

/* JU_ERR_STALE if the line is no longer where it was. */
static ju_status describe_by_line(const perf_map *map, const ju_elf_source *file, uint64_t address,
                                  byte_pool *strings, code_place *result) {
    enum { USUAL_LINE = 512 };
    const address_range *found = ranges_find(&map->functions, address);
    if (!found)
        return JU_NOT_FOUND;
    char text[LONGEST_LINE + 1];
    size_t size = read_piece(file, found->value, text, USUAL_LINE);
    if (!memchr(text, '\n', size))
        size = read_piece(file, found->value, text, LONGEST_LINE);
    char *end = memchr(text, '\n', size);
    map_line line;
    if (!parse_line(text, end ? end : text + size, &line) || line.start != found->start ||
        line.size != found->size)
        return JU_ERR_STALE;
    result->start = line.start;
    result->size = line.size;
    result->function.name = pool_keep(strings, line.name, strnlen(line.name, LONGEST_NAME));
    return JU_OK;
}

bool perf_map_describe(perf_map *map, const ju_elf_source *file, uint64_t address,
                       byte_pool *strings, code_place *result) {
    ju_status status = describe_by_line(map, file, address, strings, result);
    if (status == JU_ERR_STALE) { /* OpenJDK writes the whole file anew on request. */
        perf_map_free(map);
        perf_map_update(map, file);
        status = describe_by_line(map, file, address, strings, result);
    }
    return status == JU_OK;
}

void perf_map_free(perf_map *map) {
    ranges_free(&map->functions);
    *map = (perf_map){0};
}
