/* Replaces each function that hands out memory with one that counts the call and passes it on. */
#include "tests/unwind/allocations.h"

#include <errno.h>
#include <jitunwind/emit.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <cmocka.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static _Thread_local volatile size_t allocations;

static void *counted(void *memory) {
    allocations = allocations + 1;
    return memory;
}

void *malloc(size_t size) {
    return counted(__libc_malloc(size));
}

void *calloc(size_t nmemb, size_t size) {
    return counted(__libc_calloc(nmemb, size));
}

void *realloc(void *ptr, size_t size) {
    return counted(__libc_realloc(ptr, size));
}

void *memalign(size_t alignment, size_t size) {
    return counted(__libc_memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    return counted(mmap64(addr, len, prot, flags, fd, offset));
}

size_t allocation_count(void) {
    return allocations;
}

/* The lines take more memory than the library could have in reserve. */
void the_librarys_own_allocations_are_counted(void **state) {
    (void)state;
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    size_t before = allocation_count();
    for (uint32_t line = 1; line < 500000; line++)
        ju_add_line(builder, line, line);
    assert_true(allocation_count() > before);
    ju_builder_free(builder);
}
