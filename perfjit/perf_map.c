/* Writes /tmp/perf-<pid>.map, which has a line with the address, size and name of each fragment.
 *
 * Every JIT in the process shares this file. So it is opened for appending, and each write holds
 * whole lines. */
#include "base/error.h"
#include "perfjit/perf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PERF_MAP_SHORTEST_NAME = 3, /* perf skips a line with a shorter one. */
    PERF_MAP_WRITE_SIZE = 1 << 16
};

static int perf_map_file = -1;
static char perf_map_path[32];

/* Anyone can create a name in /tmp, and a link could lead to a file that must not be written. */
static bool is_users_own_file(const struct stat64 *file) {
    return S_ISREG(file->st_mode) && file->st_uid == geteuid() && file->st_nlink == 1;
}

static ju_status refuse_perf_map(void) {
    return ju_fail(JU_ERR_BUSY, "%s is a link, a special file or another user's file",
                   perf_map_path);
}

ju_status ju_open_perf_map(void) {
    if (perf_map_file >= 0)
        return JU_OK;
    (void)snprintf(perf_map_path, sizeof perf_map_path, "/tmp/perf-%d.map", (int)getpid());
    /* Without O_NONBLOCK, opening a FIFO of that name would wait for a reader. */
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_LARGEFILE;
    int file = open(perf_map_path, flags, 0600);
    struct stat64 found;
    if (file < 0) {
        int cause = errno;
        if (lstat64(perf_map_path, &found) == 0 && !is_users_own_file(&found))
            return refuse_perf_map();
        return ju_fail(JU_ERR_SYSTEM, "cannot open %s: %s", perf_map_path, strerror(cause));
    }
    if (fstat64(file, &found) != 0 || !is_users_own_file(&found)) {
        close(file);
        return refuse_perf_map();
    }
    perf_map_file = file;
    return JU_OK;
}

/* After only `written` bytes of `lines` went out, removes the unfinished last line, which would
 * spoil the next one. It cannot if another writer has appended since. */
static bool drop_unfinished_line(const ju_writer *lines, size_t written) {
    const uint8_t *newline = memrchr(lines->bytes, '\n', written);
    size_t unfinished = written - (newline ? (size_t)(newline + 1 - lines->bytes) : 0);
    off64_t end = lseek64(perf_map_file, 0, SEEK_CUR);
    return !unfinished || (end == lseek64(perf_map_file, 0, SEEK_END) &&
                           ftruncate64(perf_map_file, end - (off64_t)unfinished) == 0);
}

/* After a short write the rest is tried again, which either works or sets errno to the cause. */
static ju_status append_to_perf_map(const ju_writer *lines) {
    if (lines->failed)
        return ju_fail_memory();
    for (size_t written = 0; written < lines->size;) {
        ssize_t step = write(perf_map_file, lines->bytes + written, lines->size - written);
        if (step < 0 && errno != EINTR) {
            int cause = errno;
            bool is_whole = drop_unfinished_line(lines, written);
            return ju_fail(JU_ERR_SYSTEM, "cannot write %s: %s%s", perf_map_path, strerror(cause),
                           is_whole ? "" : "; it may hold part of a line");
        }
        written += step > 0 ? (size_t)step : 0;
    }
    return JU_OK;
}

static void put_perf_map_line(ju_writer *out, const ju_record *record) {
    char range[40];
    ju_put_bytes(out, range,
                 (size_t)snprintf(range, sizeof range, "%" PRIxPTR " %" PRIxPTR " ",
                                  JU_LOAD(record->start), JU_LOAD(record->size)));
    size_t name = out->size;
    ju_put_label(out, record);
    for (size_t length = out->size - name; length < PERF_MAP_SHORTEST_NAME; length++)
        ju_put_u8(out, ' ');
    ju_put_u8(out, '\n');
}

ju_status ju_write_perf_map(uint32_t first) {
    ju_writer lines = {0};
    ju_status status = JU_OK;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        if (!(JU_LOAD(record->flags) & JU_RECORD_DISPLACED))
            put_perf_map_line(&lines, record);
        if (record->next && lines.size < PERF_MAP_WRITE_SIZE)
            continue;
        if ((status = append_to_perf_map(&lines)))
            break;
        ju_writer_clear(&lines);
    }
    ju_writer_free(&lines);
    return status;
}

void ju_close_perf_map(void) {
    if (perf_map_file >= 0)
        close(perf_map_file);
    perf_map_file = -1;
}
