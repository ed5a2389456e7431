/* Executable memory for the code that tests generate. */
#include "tests/support/gen_cpu.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* AArch64's values, which other hosts' headers lack. */
enum { ARM_PROT_BTI = 0x10, ARM_HWCAP2_BTI = 1 << 17 };

/* clang's -fsanitize=function reads the bytes before a function that is called. */
enum { LEAD_IN = 16 };

bool gen_host_has_bti(void) {
    return ju_host_arch() == JU_ARCH_AARCH64 && (getauxval(AT_HWCAP2) & ARM_HWCAP2_BTI);
}

gen_arena gen_arena_new(size_t size, unsigned flags) {
    int protection = PROT_READ | PROT_WRITE | PROT_EXEC;
    if ((flags & GEN_ARENA_BTI) && gen_host_has_bti())
        protection |= ARM_PROT_BTI;
    void *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    gen_require(start != MAP_FAILED, "cannot map executable memory");
    return (gen_arena){.start = start, .size = size, .used = LEAD_IN, .alignment = 16};
}

void gen_arena_free(gen_arena *arena) {
    munmap(arena->start, arena->size);
    *arena = (gen_arena){0};
}

void *gen_arena_take(gen_arena *arena, size_t size) {
    size_t at = (arena->used + arena->alignment - 1) / arena->alignment * arena->alignment;
    gen_require(at <= arena->size && size <= arena->size - at, "the arena is full");
    arena->used = at + size;
    return arena->start + at;
}

void gen_write_code(void *to, const void *from, size_t size) {
    memmove(to, from, size);
    __builtin___clear_cache((char *)to, (char *)to + size);
}
