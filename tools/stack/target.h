/* A process or a core file, as the rest of ju-stack sees it. */
#ifndef JU_TOOLS_STACK_TARGET_H
#define JU_TOOLS_STACK_TARGET_H

#include "os/file.h"
#include "os/proc.h"
#include "remote/remote.h"
#include "tools/stack/options.h"
#include "tools/stack/pool.h"

typedef struct stack_target {
    const command_options *options;
    ju_remote *remote;
    const ju_memory_map *map;
    int32_t pid;
    int32_t own_pid; /* as the target knows itself, in its pid namespace */
    uint32_t user;
    /* Seconds since 1970 between which it wrote its files. 0 where that is not known. */
    int64_t start_time;
    int64_t end_time;
    char root[PATH_MAX]; /* where its root folder is from here; "" for ours */
    int signal;          /* that made the core file, or 0 */
    byte_pool strings;
    ju_writer warnings; /* Nothing is written while the target is stopped, since that can block. */
} stack_target;

/* Adds a line to the warnings unless it is there. `path` may be NULL. */
void target_warn(stack_target *target, const char *path, const char *message);

/* Opens a regular file by the path that the target would use. */
bool target_open_file(const stack_target *target, const char *path, ju_file *file);

/* The reverse of ju_path_from_here. */
const char *target_own_path(const stack_target *target, const char *path);

#endif
