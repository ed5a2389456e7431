/* Giving tables to nongnu libunwind, without its headers. docs/unwinders.md lists the quirks that
 * make each step here needed. */
#include "register/system/nongnu.h"

#include "arch/host.h"
#include "base/dwarf_constants.h"
#include "base/pool.h"
#include "jitinfo/shape.h"

#include <stdalign.h>
#include <stdio.h>

/* An entry on libunwind's list of dynamic code. Its first fields are those of unw_dyn_info_t. */
struct ju_nongnu_entry {
    void *links[2];
    atomic_uintptr_t start;
    atomic_uintptr_t end;
    uintptr_t global_pointer;
    int32_t format;
    int32_t padding;
    uintptr_t words[6]; /* a union, which version 1.6 moved up by a word under the same soname */

    ju_nongnu_entry *next_retired;
    void *block;
    size_t block_size;
};

enum { NONGNU_FORMAT_PROCEDURE = 0, NONGNU_FORMAT_OFFSET_TABLE = 4 };

/* Positions of words: in the union as a procedure and as a table, and in an unw_proc_info_t. */
enum { NONGNU_HANDLER = 1 };
enum { NONGNU_FRAMES = 1, NONGNU_INDEX_WORDS, NONGNU_INDEX };
enum { NONGNU_FOUND_HANDLER = 3, NONGNU_FOUND_WORDS = 32 };

typedef struct nongnu_index_row {
    int32_t start; /* relative to the entry's start address */
    int32_t fde;   /* relative to the start of the .eh_frame bytes */
} nongnu_index_row;

/* libunwind walks its list without a lock, and _U_dyn_cancel cuts off the rest of the list for a
 * reader that is at the removed entry. So we leave a removed entry on the list, with an empty
 * range. It is reused only after this many more removals, so that no reader pairs its old start
 * with its new end. */
enum { NONGNU_QUARANTINE = 64 };

static struct {
    ju_nongnu_library library;
    size_t union_at;
    ju_nongnu_entry *oldest_retired;
    ju_nongnu_entry *newest_retired;
    size_t retired_count;
    ju_writer index;
    ju_writer frames;
} nongnu;

static void *nongnu_symbol(const ju_module *module, const char *prefix, const char *cpu,
                           const char *name) {
    char symbol[64];
    (void)snprintf(symbol, sizeof symbol, "%s%s_%s", prefix, cpu, name);
    return ju_module_symbol(module, symbol);
}

static ju_nongnu_cache nongnu_cache(const ju_module *module, const char *prefix, const char *cpu) {
    return (ju_nongnu_cache){
        (void (*)(void *, uintptr_t, uintptr_t))nongnu_symbol(module, "_U", cpu, "flush_cache"),
        (void *const *)nongnu_symbol(module, prefix, cpu, "local_addr_space")};
}

bool ju_read_nongnu_module(const ju_module *module, ju_nongnu_library *library) {
    static const char *const cpus[] = {"x86_64", "aarch64", "x86", "ppc64", "riscv"};
    const char *soname = ju_module_soname(module);
    if (!soname || strncmp(soname, "libunwind", strlen("libunwind")) != 0)
        return false;
    for (size_t i = 0; i < JU_COUNT(cpus); i++) {
        char generic[32];
        (void)snprintf(generic, sizeof generic, "libunwind-%s.so.8", cpus[i]);
        if (!strcmp(soname, generic)) {
            library->caches[1] = nongnu_cache(module, "_U", cpus[i]);
            if (!module->is_permanent)
                ju_place_module(module->start, &library->generic_place);
        }
        void *describe = nongnu_symbol(module, "_UL", cpus[i], "get_proc_info_by_ip");
        if (describe && !library->describe && !strcmp(soname, JU_NONGNU_SONAME)) {
            library->add = (void (*)(ju_nongnu_entry *))ju_module_symbol(module, "_U_dyn_register");
            library->cancel =
                (void (*)(ju_nongnu_entry *))ju_module_symbol(module, "_U_dyn_cancel");
            library->list =
                (const uint32_t *(*)(void))ju_module_symbol(module, "_U_dyn_info_list_addr");
            library->describe = (int (*)(void *, uintptr_t, uintptr_t *, void *))describe;
            library->caches[0] = nongnu_cache(module, "_UL", cpus[i]);
            return true;
        }
    }
    return false;
}

/* Finds where this version of libunwind keeps the union. Each word of a trial entry holds its own
 * position, so the handler that libunwind reports for it gives the answer. */
static uintptr_t find_nongnu_union(const ju_nongnu_library *library) {
    static ju_nongnu_entry trial = {.format = NONGNU_FORMAT_PROCEDURE, .words = {0, 1, 2}};
    uintptr_t found[NONGNU_FOUND_WORDS] = {0};
    JU_STORE(trial.start, (uintptr_t)&trial);
    JU_STORE(trial.end, (uintptr_t)&trial + 1);
    library->add(&trial);
    library->describe(*library->caches[0].space, (uintptr_t)&trial, found, NULL);
    library->cancel(&trial);
    return found[NONGNU_FOUND_HANDLER] - NONGNU_HANDLER;
}

bool ju_start_nongnu(const ju_nongnu_library *library) {
    if (!library->add || !library->cancel || !library->caches[0].flush || !library->caches[0].space)
        return false;
    if (!nongnu.library.add)
        nongnu.union_at = find_nongnu_union(library);
    nongnu.library = *library;
    return nongnu.union_at <= 1;
}

/* unw_backtrace keeps simple frames in a cache that nothing flushes, and would apply them to later
 * code at the same address. It does not cache a frame whose sp has an expression, so this copy of
 * the CIE adds one that just yields the CFA. */
static void put_uncacheable_cie(ju_writer *out, const uint8_t *cie) {
    static const uint8_t rule[8] = {DW_CFA_val_expression, JU_HOST_SP, 1, DW_OP_nop};
    size_t size = ju_frame_record_size(cie);
    ju_put_uint(out, size - sizeof(uint32_t) + sizeof rule, sizeof(uint32_t));
    ju_put_bytes(out, cie + sizeof(uint32_t), size - sizeof(uint32_t));
    ju_put_bytes(out, rule, sizeof rule);
}

static bool put_nongnu_table(const uint8_t *table, uintptr_t start) {
    ju_writer *frames = &nongnu.frames;
    ju_writer_clear(frames);
    ju_writer_clear(&nongnu.index);
    size_t cie_at = 0;
    for (size_t size; (size = ju_frame_record_size(table)) > sizeof(uint32_t); table += size) {
        size_t at = frames->size;
        if (ju_is_cie(table)) {
            cie_at = at;
            put_uncacheable_cie(frames, table);
            continue;
        }
        ju_put_bytes(frames, table, size);
        ju_patch_uint(frames, at + JU_FDE_CIE_POINTER, at + JU_FDE_CIE_POINTER - cie_at, 4);
        uintptr_t code;
        memcpy(&code, table + JU_FDE_START, sizeof code);
        /* Offsets wrap in a function above 2 GiB, which is alone in its table. */
        nongnu_index_row row = {code == start ? INT32_MIN : (int32_t)(code - start), (int32_t)at};
        ju_put_bytes(&nongnu.index, &row, sizeof row);
    }
    return !frames->failed && !nongnu.index.failed;
}

static ju_nongnu_entry *take_retired_entry(void) {
    ju_nongnu_entry *entry = nongnu.oldest_retired;
    if (entry) {
        nongnu.oldest_retired = entry->next_retired;
        nongnu.retired_count--;
    }
    return entry;
}

/* Returns an empty entry that is already on libunwind's list. */
static ju_nongnu_entry *take_nongnu_entry(void) {
    ju_nongnu_entry *entry = nongnu.retired_count > NONGNU_QUARANTINE
                                 ? NULL
                                 : ju_pool_carve(sizeof *entry, alignof(ju_nongnu_entry));
    if (!entry)
        return take_retired_entry();
    *entry = (ju_nongnu_entry){.start = UINTPTR_MAX, .format = NONGNU_FORMAT_OFFSET_TABLE};
    nongnu.library.add(entry);
    return entry;
}

ju_nongnu_entry *ju_nongnu_add(const uint8_t *table, uintptr_t start, uintptr_t end) {
    if (!put_nongnu_table(table, start))
        return NULL;
    size_t size = nongnu.index.size + nongnu.frames.size;
    uint8_t *block = ju_pool_allocate(size);
    ju_nongnu_entry *entry = block ? take_nongnu_entry() : NULL;
    if (!entry) {
        if (block)
            ju_pool_free(block, size);
        return NULL;
    }
    ju_pool_account(sizeof *entry);
    entry->block = block;
    entry->block_size = size;
    uintptr_t *words = entry->words + nongnu.union_at;
    words[NONGNU_INDEX] = (uintptr_t)memcpy(block, nongnu.index.bytes, nongnu.index.size);
    words[NONGNU_INDEX_WORDS] = nongnu.index.size / sizeof(uintptr_t);
    words[NONGNU_FRAMES] =
        (uintptr_t)memcpy(block + nongnu.index.size, nongnu.frames.bytes, nongnu.frames.size);
    JU_RELEASE(entry->end, end);
    JU_RELEASE(entry->start, start);
    return entry;
}

void ju_nongnu_remove(ju_nongnu_entry *entry) {
    uintptr_t start = JU_LOAD(entry->start);
    uintptr_t end = JU_LOAD(entry->end);
    JU_STORE(entry->start, UINTPTR_MAX);
    JU_STORE(entry->end, 0);
    const ju_module_place *generic = &nongnu.library.generic_place;
    if (generic->start && !ju_is_still_there(generic))
        nongnu.library.caches[1] = (ju_nongnu_cache){0};
    for (size_t i = 0; i < JU_COUNT(nongnu.library.caches); i++) {
        const ju_nongnu_cache *cache = &nongnu.library.caches[i];
        if (cache->flush && cache->space)
            cache->flush(*cache->space, start, end);
    }
    ju_pool_free(entry->block, entry->block_size);
    ju_pool_account(-(ptrdiff_t)sizeof *entry);
    entry->next_retired = NULL;
    *(nongnu.retired_count++ ? &nongnu.newest_retired->next_retired : &nongnu.oldest_retired) =
        entry;
    nongnu.newest_retired = entry;
}

/* The trial in ju_start_nongnu changes libunwind's list, so an unchanged list means a fresh
 * copy. */
bool ju_nongnu_was_reloaded(void) {
    return nongnu.library.list && !nongnu.library.list()[1];
}

void ju_lose_nongnu(void) {
    nongnu.library = (ju_nongnu_library){0};
    nongnu.oldest_retired = NULL;
    nongnu.retired_count = 0;
}

void ju_forget_nongnu(void) {
    for (ju_nongnu_entry *entry; (entry = take_retired_entry());)
        nongnu.library.cancel(entry);
    ju_writer_free(&nongnu.index);
    ju_writer_free(&nongnu.frames);
}
