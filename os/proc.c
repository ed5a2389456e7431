/* Reads the files under /proc/<id>: the program, the status and the memory map. */
#include "os/proc.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

ju_status ju_process_failure(const char *action, int32_t id) {
    int error = errno;
    return ju_fail(error == ENOENT || error == ESRCH ? JU_ERR_GONE : JU_ERR_SYSTEM,
                   "cannot %s %d: %s", action, (int)id, strerror(error == ENOENT ? ESRCH : error));
}

/* Replaces `out` with up to about `most` bytes of /proc/<id>/<name>, and a terminator. */
static ju_status read_proc_file(int32_t id, const char *name, size_t most, ju_writer *out) {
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

ju_status ju_read_process_program(int32_t id, size_t size, ju_writer *out) {
    return read_proc_file(id, "exe", size, out);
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
                           .process = status_number(text, "\nTgid:"),
                           .parent = status_number(text, "\nPPid:"),
                           .tracer = status_number(text, "\nTracerPid:")};
}

/* A line of /proc/<id>/maps: "start-end rwxp offset device inode   path". */
typedef struct process_mapping {
    uint64_t start;
    uint64_t offset;
    bool is_executable;
    const char *path;
} process_mapping;

static char *next_maps_field(char *field) {
    field += strcspn(field, " ");
    return field + strspn(field, " ");
}

static process_mapping parse_mapping(char *line) {
    char *rights = next_maps_field(line);
    char *offset = next_maps_field(rights);
    return (process_mapping){.start = strtoull(line, NULL, 16),
                             .offset = strtoull(offset, NULL, 16),
                             .is_executable = memchr(rights, 'x', (size_t)(offset - rights)),
                             .path = next_maps_field(next_maps_field(next_maps_field(offset)))};
}

/* Linkers that pack segments map the start of the file again for each, so a mapping counts only if
 * it is not part of the module before it. Other files can lie in that module's gaps. */
ju_status ju_each_mapped_file(int32_t id, ju_writer *text, ju_mapped_file_visitor *visit,
                              void *context) {
    ju_status status = read_proc_file(id, "maps", SIZE_MAX, text);
    if (status)
        return status;
    process_mapping first = {.path = ""};
    const char *module_path = "";
    uint64_t module_end = 0;
    char *rest = NULL;
    for (char *line = strtok_r(JU_ITEMS(*text, char), "\n", &rest); line && !status;
         line = strtok_r(NULL, "\n", &rest)) {
        process_mapping mapping = parse_mapping(line);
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
            /* The process may have another root folder than we do. */
            char path[PATH_MAX + 32];
            snprintf(path, sizeof path, "/proc/%d/root%s", (int)id, first.path);
            module_path = first.path;
            module_end = 0;
            status = visit(context, first.start, path, &module_end);
            first.path = "";
        }
    }
    return status;
}
