/* Copying this process's memory through the kernel, which fails where a load would fault. Unlike a
 * probe followed by a load, it is safe while another thread unmaps that memory. It is signal-safe,
 * is no cancellation point, and keeps errno. */
#ifndef JU_OS_COPY_H
#define JU_OS_COPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ju_memory_span {
    uintptr_t address;
    size_t size;
} ju_memory_span;

/* Copies two spans, one after the other, in one system call. Returns false unless it copied both
 * whole. */
bool ju_copy_two_spans(ju_memory_span first, ju_memory_span second, void *buffer);

static inline bool ju_copy_own_memory(uintptr_t address, void *buffer, size_t size) {
    return ju_copy_two_spans((ju_memory_span){address, size}, (ju_memory_span){address, 0}, buffer);
}

/* False unless the string and its terminator can be read and fit in `size` bytes. */
bool ju_copy_own_string(uintptr_t address, char *buffer, size_t size);

#endif
