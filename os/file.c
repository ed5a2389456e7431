/* Linux's system calls for files and anonymous memory. */
#include "os/file.h"

#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool ju_open_file(const char *path, ju_file *file) {
    struct stat64 facts;
    if (stat64(path, &facts) || !S_ISREG(facts.st_mode))
        return false;
    *file = (ju_file){.descriptor =
                          (int)syscall(SYS_openat, AT_FDCWD, path,
                                       O_RDONLY | O_LARGEFILE | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    /* The path may lead to another file by now. Under qemu, /proc/self/exe always does. */
    if (file->descriptor >= 0 && !fstat64(file->descriptor, &facts))
        file->size = (uint64_t)facts.st_size;
    return file->descriptor >= 0;
}

void ju_close_file(const ju_file *file) {
    syscall(SYS_close, file->descriptor);
}

/* A 32-bit kernel takes the position in two words, and a 64-bit one ignores the second. */
bool ju_read_file(void *file, uint64_t position, void *buffer, size_t size) {
    return syscall(SYS_pread64, ((const ju_file *)file)->descriptor, buffer, size,
                   (uintptr_t)position, (uintptr_t)(position >> 32)) == (long)size;
}

uint64_t ju_file_version(const char *path) {
    struct stat64 facts;
    if (stat64(path, &facts))
        return 0;
    uint64_t changed =
        (uint64_t)facts.st_ctim.tv_sec * 1000000000 + (uint64_t)facts.st_ctim.tv_nsec;
    return changed ^ (uint64_t)facts.st_ino * JU_HASH_FACTOR ^ (uint64_t)facts.st_size << 32;
}

bool ju_write_all(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long written = syscall(SYS_write, descriptor, (const char *)bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            return false;
    }
    return true;
}

void *ju_map_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void ju_unmap_pages(void *pages, size_t size) {
    munmap(pages, size);
}
