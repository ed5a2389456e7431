/* Files and anonymous memory, for signal handlers. These are bare system calls: none is a
 * cancellation point, which would leak what its caller holds. They may change errno. */
#ifndef JU_OS_FILE_H
#define JU_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ju_file {
    int descriptor;
    uint64_t size;
} ju_file;

/* Opens a regular file for reading. It leaves anything else alone, since opening a device can
 * have effects. */
bool ju_open_file(const char *path, ju_file *file);
void ju_close_file(const ju_file *file);

/* Returns false unless it read all `size` bytes. `file` is a ju_file. Unlike reading a mapping,
 * this does not fault if the file has been truncated. */
bool ju_read_file(void *file, uint64_t position, void *buffer, size_t size);

/* A number that changes when the file at `path` is written or replaced. 0 if there is none. */
uint64_t ju_file_version(const char *path);

/* Returns false unless it wrote all `size` bytes. */
bool ju_write_all(int descriptor, const void *bytes, size_t size);

/* Zeroed memory straight from the kernel, or NULL. */
void *ju_map_pages(size_t size);
void ju_unmap_pages(void *pages, size_t size);

#endif
