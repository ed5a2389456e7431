/* The target's files, and warnings about them. */
#include "tools/stack/target.h"

#include "jitinfo/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

void target_warn(stack_target *target, const char *path, const char *message) {
    ju_writer line = {0};
    put_format(&line, "ju-stack: ");
    if (path) {
        ju_put_one_line(&line, path);
        put_format(&line, ": ");
    }
    put_format(&line, "%s\n", message);
    size_t known = target->strings.copies.count;
    pool_keep(&target->strings, line.bytes, line.size);
    if (target->strings.copies.count != known)
        ju_put_bytes(&target->warnings, line.bytes, line.size);
    ju_writer_free(&line);
}

/* A symbolic link in a container must be followed within the container, which takes openat2. Before
 * Linux 5.6 we can only refuse one. The result is a handle, which opens no device or pipe. */
static int find_under_root(int root, const char *path) {
    enum { OPENAT2 = 437, NO_MAGIC_LINKS = 0x02, IN_ROOT = 0x10 };
    struct {
        uint64_t flags, mode, resolve;
    } how = {O_PATH | O_CLOEXEC, 0, NO_MAGIC_LINKS | IN_ROOT};
    int handle = (int)syscall(OPENAT2, root, path, &how, sizeof how);
    if (handle < 0 && (errno == ENOSYS || errno == EPERM))
        handle = openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC | O_NOFOLLOW);
    return handle;
}

bool target_open_file(const stack_target *target, const char *path, ju_file *file) {
    int root = open(*target->root ? target->root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return false;
    int handle = find_under_root(root, path);
    close(root);
    if (handle < 0)
        return false;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    bool is_open = ju_open_file(link, file);
    close(handle);
    return is_open;
}

const char *target_own_path(const stack_target *target, const char *path) {
    size_t length = strlen(target->root);
    return !strncmp(path, target->root, length) && path[length] == '/' ? path + length : path;
}
