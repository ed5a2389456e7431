/* Asking the kernel whether memory can be read. Signal-safe, and errno is kept. */
#ifndef JU_OS_PROBE_H
#define JU_OS_PROBE_H

#include "base/compiler.h"

#include <stdbool.h>

/* No supported system has smaller pages. */
#define JU_PROBE_PAGE ((uintptr_t)4096)

bool ju_page_readable(uintptr_t address);

/* How many of the `wanted` bytes at `address` can be read, at one system call for each page. */
size_t ju_readable_size(uintptr_t address, size_t wanted);

/* Copies memory that has been found readable. The sanitizers do not check these reads. */
void ju_copy_probed(void *buffer, uintptr_t address, size_t size);

#endif
