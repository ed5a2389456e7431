/* What /proc says about another process. Failures set the error message. */
#ifndef JU_OS_PROC_H
#define JU_OS_PROC_H

#include "base/writer.h"
#include "jitunwind/status.h"

#include <limits.h>

/* Turns errno into a status, with the message "cannot <action> <id>: <cause>". */
ju_status ju_process_failure(const char *action, int32_t id);

/* Replaces `out` with /proc/<id>/<name>, or its first `most` bytes or more, and a terminator. */
ju_status ju_read_process_file(int32_t id, const char *name, size_t most, ju_writer *out);

/* Visits the id of each thread, until a visit fails. */
ju_status ju_each_task(int32_t pid, ju_status (*visit)(void *context, int32_t id), void *context);

typedef struct ju_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    bool is_readable;
    bool is_executable;
    const char *path; /* empty for anonymous memory, or a name in brackets such as "[stack]" */
} ju_mapping;

/* A process's mappings. A zeroed struct is a valid, empty map. */
typedef struct ju_memory_map {
    ju_writer mappings; /* ju_mapping, by address */
    ju_writer text;     /* holds their paths */
} ju_memory_map;

ju_status ju_read_memory_map(int32_t id, ju_memory_map *map);
void ju_free_memory_map(ju_memory_map *map);
const ju_mapping *ju_find_mapping(const ju_memory_map *map, uint64_t address);

/* The path by which we can open a file of a process whose root folder is at `root`. */
const char *ju_path_from_here(const char *root, const char *path, char buffer[PATH_MAX]);

/* Visits each file that is mapped from its start and has code, and the vDSO, until a visit fails.
 * `path` opens the file from here, and is NULL for the vDSO. `visit` sets `*end` to the end of the
 * module if it finds one at `start`. */
typedef ju_status ju_mapped_file_visitor(void *context, uint64_t start, const char *path,
                                         uint64_t *end);
ju_status ju_each_mapped_file(const char *root, const ju_memory_map *map,
                              ju_mapped_file_visitor *visit, void *context);

typedef struct ju_task_facts {
    bool has_ended;
    bool is_running; /* or ready to run */
    long process;
    long parent;
    long tracer;
} ju_task_facts;

/* A field that cannot be read is 0. This allocates nothing, so that a traced process can be
 * released even when memory has run out. */
ju_task_facts ju_facts_of_task(int32_t id);

#endif
