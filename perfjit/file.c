/* Creating and writing the jitdump file, so that a failed write leaves only whole records. */
#include "perfjit/file.h"

#include "os/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

static bool spell_perf_path(char path[PATH_MAX], const char *directory, const ju_perf_file *file) {
    return snprintf(path, PATH_MAX, "%s/%s", directory, file->name) < PATH_MAX;
}

ju_status ju_create_perf_file(ju_perf_file *file, const char *directory) {
    char path[PATH_MAX];
    (void)snprintf(file->name, sizeof file->name, "jit-%d.dump", (int)getpid());
    if (!spell_perf_path(path, directory, file))
        return ju_fail(JU_ERR_LIMIT, "the path of %s is too long", file->name);
    file->descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | O_LARGEFILE, 0600);
    if (file->descriptor < 0 && errno == EEXIST)
        return ju_fail(JU_ERR_BUSY, "%.200s exists: another JIT or an earlier process wrote it",
                       path);
    if (file->descriptor < 0)
        return ju_fail(JU_ERR_SYSTEM, "cannot create %.200s: %s", path, strerror(errno));
    file->is_open = true;
    file->size = 0;
    return JU_OK;
}

/* After a short write the rest is tried again, which either works or sets errno to the cause. */
static bool write_both_parts(const ju_perf_file *file, struct iovec parts[2]) {
    for (uint64_t at = file->size; parts[0].iov_len || parts[1].iov_len;) {
        ssize_t written = pwritev64(file->descriptor, parts, 2, (off64_t)at);
        if (written < 0 && errno != EINTR)
            return false;
        for (size_t i = 0; i < 2 && written > 0; i++) {
            size_t step = (size_t)written < parts[i].iov_len ? (size_t)written : parts[i].iov_len;
            parts[i] = (struct iovec){ju_pointer((uintptr_t)parts[i].iov_base + step),
                                      parts[i].iov_len - step};
            written -= (ssize_t)step;
            at += step;
        }
    }
    return true;
}

ju_status ju_append_to_perf_file(ju_perf_file *file, ju_writer *records, uintptr_t code,
                                 size_t code_size) {
    bool failed = records->failed;
    size_t readable = ju_readable_size(code, code_size);
    struct iovec parts[2] = {{records->bytes, records->size}, {ju_pointer(code), readable}};
    uint64_t end = file->size + records->size + code_size;
    ju_writer_clear(records);
    if (failed)
        return ju_fail_memory();
    if (write_both_parts(file, parts) &&
        (readable == code_size || ftruncate64(file->descriptor, (off64_t)end) == 0)) {
        file->size = end;
        return JU_OK;
    }
    int cause = errno;
    bool is_whole = ftruncate64(file->descriptor, (off64_t)file->size) == 0;
    return ju_fail(JU_ERR_SYSTEM, "cannot write %s: %s%s", file->name, strerror(cause),
                   is_whole ? "" : "; it may end in part of a record");
}

void ju_close_perf_file(ju_perf_file *file) {
    if (file->is_open)
        close(file->descriptor);
    file->is_open = false;
}

void ju_abandon_perf_file(ju_perf_file *file, const char *directory) {
    char path[PATH_MAX];
    if (spell_perf_path(path, directory, file))
        unlink(path);
    ju_close_perf_file(file);
}
