/* Gives conda-forge's libgcc the search for native code that a distribution's has.
 *
 * It was built for a glibc without _dl_find_object, and so calls dl_iterate_phdr for each frame.
 * Preloaded before it, this takes its calls of _Unwind_Find_FDE. It checks less than libgcc's own
 * version does, so any error is in the peer's favour. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fde_bases {
    void *text, *data, *function;
} fde_bases;

/* .eh_frame_hdr, in the encodings that linkers use. Offsets count from its start. */
typedef struct search_table {
    uint8_t version_and_encodings[4];
    int32_t eh_frame;
    uint32_t count;
    struct {
        int32_t start, fde;
    } entries[];
} search_table;

const void *_Unwind_Find_FDE(void *pc, fde_bases *bases);

/* The early exit keeps the compiler from using conditional moves. Branches are faster on a stack
 * that repeats, and they are what libgcc has. */
static const void *search(const search_table *table, const char *pc, fde_bases *bases) {
    const char *base = (const char *)table;
    size_t low = 0, high = table->count, found = 0;
    while (low < high) {
        found = (low + high) / 2;
        if (pc < base + table->entries[found].start)
            high = found;
        else if (found + 1 < table->count && pc >= base + table->entries[found + 1].start)
            low = found + 1;
        else
            break;
    }
    enum { RANGE_WORD = 3 };
    const uint32_t *fde = (const void *)(base + table->entries[found].fde);
    uintptr_t start = (uintptr_t)(base + table->entries[found].start);
    *bases = (fde_bases){.function = (void *)start};
    return (uintptr_t)pc - start < fde[RANGE_WORD] ? fde : NULL;
}

static __typeof__(_Unwind_Find_FDE) *ask_libgcc;

__attribute__((constructor)) static void find_libgcc(void) {
    *(void **)&ask_libgcc = dlsym(RTLD_NEXT, "_Unwind_Find_FDE");
}

const void *_Unwind_Find_FDE(void *pc, fde_bases *bases) {
    /* libgcc looks among registered code first, so such code must not pay for asking the loader. */
    enum { PAGE_BITS = 12, PAGES = 256 };
    static _Thread_local uintptr_t registered[PAGES] __attribute__((tls_model("initial-exec")));
    uintptr_t page = (uintptr_t)pc >> PAGE_BITS;
    struct dl_find_object module;
    if (registered[page % PAGES] != page && _dl_find_object(pc, &module) == 0)
        return search(module.dlfo_eh_frame, pc, bases);
    registered[page % PAGES] = page;
    return ask_libgcc(pc, bases);
}
