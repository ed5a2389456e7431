/* Reads the files under /proc/<id>: the threads, the status and the memory map. */
#include "os/proc.h"

#include "base/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ju_status ju_process_failure(const char *action, int32_t id) {
    int error = errno;
    return ju_fail(error == ENOENT || error == ESRCH ? JU_ERR_GONE : JU_ERR_SYSTEM,
                   "cannot %s %d: %s", action, (int)id, strerror(error == ENOENT ? ESRCH : error));
}

ju_status ju_read_process_file(int32_t id, const char *name, size_t most, ju_writer *out) {
    enum { PIECE = 4096 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)id, name);
    int file = open64(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return ju_process_failure("inspect process", id);
    ju_writer_clear(out);
    ssize_t size = 1;
    for (uint8_t *space; size > 0 && out->size < most && (space = ju_begin_put(out, PIECE));)
        if ((size = read(file, space, PIECE)) > 0)
            ju_end_put(out, space + size);
    ju_status status = size < 0 ? ju_process_failure("inspect process", id) : JU_OK;
    close(file);
    ju_put_u8(out, 0);
    return out->failed ? ju_fail_memory() : status;
}

ju_status ju_each_task(int32_t pid, ju_status (*visit)(void *context, int32_t id), void *context) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return ju_process_failure("attach to process", pid);
    ju_status status = JU_OK;
    _Alignas(struct dirent64) char entries[4096]; /* opendir would call malloc */
    for (long size;
         !status && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size && !status;) {
            const char *entry = entries + at;
            int32_t id = (int32_t)strtol(entry + offsetof(struct dirent64, d_name), NULL, 10);
            if (id)
                status = visit(context, id);
            at += ((const struct dirent64 *)(const void *)entry)->d_reclen;
        }
    }
    close(folder);
    return status;
}

static long status_number(const char *text, const char *label) {
    const char *line = strstr(text, label);
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

ju_task_facts ju_facts_of_task(int32_t id) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/status", (int)id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, sizeof text - 1);
    bool is_missing = size < 0 && (errno == ENOENT || errno == ESRCH);
    if (file >= 0)
        close(file);
    text[size < 0 ? 0 : size] = '\0';
    return (ju_task_facts){.has_ended = is_missing || strstr(text, "\nState:\tZ") ||
                                        strstr(text, "\nState:\tX"),
                           .is_running = strstr(text, "\nState:\tR"),
                           .process = status_number(text, "\nTgid:"),
                           .parent = status_number(text, "\nPPid:"),
                           .tracer = status_number(text, "\nTracerPid:")};
}

static char *next_maps_field(char *field) {
    field += strcspn(field, " ");
    return field + strspn(field, " ");
}

/* A line is "start-end rwxp offset device inode   path". */
static ju_mapping parse_mapping(char *line) {
    char *rights = next_maps_field(line);
    char *offset = next_maps_field(rights);
    char *inode = next_maps_field(next_maps_field(offset));
    char *dash;
    uint64_t start = strtoull(line, &dash, 16);
    return (ju_mapping){.start = start,
                        .end = strtoull(dash + (*dash == '-'), NULL, 16),
                        .offset = strtoull(offset, NULL, 16),
                        .is_readable = *rights == 'r',
                        .is_executable = memchr(rights, 'x', (size_t)(offset - rights)),
                        .inode = strtoull(inode, NULL, 10),
                        .path = next_maps_field(inode)};
}

ju_status ju_read_memory_map(int32_t id, ju_memory_map *map) {
    ju_writer_clear(&map->mappings);
    ju_status status = ju_read_process_file(id, "maps", SIZE_MAX, &map->text);
    if (status)
        return status;
    char *rest = NULL;
    for (char *line = strtok_r(JU_ITEMS(map->text, char), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        ju_mapping mapping = parse_mapping(line);
        ju_put_bytes(&map->mappings, &mapping, sizeof mapping);
    }
    return map->mappings.failed ? ju_fail_memory() : JU_OK;
}

void ju_free_memory_map(ju_memory_map *map) {
    ju_writer_free(&map->text);
    ju_writer_free(&map->mappings);
}

static int compare_with_mapping(const void *key, const void *item) {
    uint64_t address = *(const uint64_t *)key;
    const ju_mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const ju_mapping *ju_find_mapping(const ju_memory_map *map, uint64_t address) {
    size_t count = JU_ITEM_COUNT(map->mappings, ju_mapping);
    return count ? bsearch(&address, map->mappings.bytes, count, sizeof(ju_mapping),
                           compare_with_mapping)
                 : NULL;
}

/* The map of a process that has only called chroot shows paths from our root, not from its own. */
const char *ju_path_from_here(const char *root, const char *path, char buffer[PATH_MAX]) {
    return snprintf(buffer, PATH_MAX, "%s%s", root, path) < PATH_MAX && !access(buffer, F_OK)
               ? buffer
               : path;
}

/* Linkers that pack segments map the start of the file again for each, so a mapping counts only if
 * it is not part of the module before it. Other files can lie in that module's gaps. */
ju_status ju_each_mapped_file(const char *root, const ju_memory_map *map,
                              ju_mapped_file_visitor *visit, void *context) {
    ju_status status = JU_OK;
    ju_mapping first = {.path = ""};
    const char *module_path = "";
    uint64_t module_end = 0;
    for (size_t i = 0; i < JU_ITEM_COUNT(map->mappings, ju_mapping) && !status; i++) {
        ju_mapping mapping = JU_ITEMS(map->mappings, ju_mapping)[i];
        if (!strcmp(mapping.path, "[vdso]"))
            status = visit(context, mapping.start, NULL, &(uint64_t){0});
        if (*mapping.path != '/' ||
            (mapping.start < module_end && !strcmp(mapping.path, module_path)))
            continue;
        bool is_same_file = !strcmp(mapping.path, first.path);
        if (!mapping.offset && !(is_same_file && mapping.is_executable))
            first = mapping;
        else if (!is_same_file)
            continue;
        if (mapping.is_executable) {
            module_path = first.path;
            module_end = 0;
            char path[PATH_MAX];
            status =
                visit(context, first.start, ju_path_from_here(root, first.path, path), &module_end);
            first.path = "";
        }
    }
    return status;
}
