/* Reads a module's symbols from its file, because static functions are named nowhere else and
 * dladdr takes the loader's lock. */
#include "symbol/module_names.h"

#include "base/hash.h"
#include "os/file.h"
#include "os/objects.h"
#include "os/probe.h"

#include <errno.h>
#include <stdalign.h>

enum { LONGEST_COMPARED_SPAN = 256 };

/* Callers keep the paths that we give them, so each distinct one is copied here for good. */
typedef struct kept_path {
    const struct kept_path *next;
    char text[];
} kept_path;

static alignas(kept_path) char kept_path_space[1 << 20];
static atomic_size_t kept_path_bytes;
static _Atomic(const kept_path *) kept_paths;

static const char *keep_path(const char *path) {
    const kept_path *first = JU_ACQUIRE(kept_paths);
    for (const kept_path *known = first; known; known = known->next)
        if (!strcmp(known->text, path))
            return known->text;
    size_t length = strlen(path);
    size_t size = ju_align_up(sizeof(kept_path) + length + 1, alignof(kept_path));
    size_t used = JU_LOAD(kept_path_bytes);
    do {
        if (size > sizeof kept_path_space - used)
            return "??";
    } while (!atomic_compare_exchange_weak(&kept_path_bytes, &used, used + size));
    kept_path *added = (void *)(kept_path_space + used);
    memcpy(added->text, path, length + 1);
    do
        added->next = first;
    while (!atomic_compare_exchange_weak(&kept_paths, &first, added));
    return added->text;
}

/* 0 if the spans cannot be read. */
static uint64_t hash_module_spans(const ju_module_names *names) {
    char bytes[2 * LONGEST_COMPARED_SPAN];
    if (!ju_copy_two_spans(names->id, names->loaders_path, bytes))
        return 0;
    return ju_mix_bytes(0, bytes, names->id.size + names->loaders_path.size) | 1;
}

bool ju_module_names_are_current(const ju_module_names *names, const ju_module_place *place) {
    if (!ju_same_place(&names->place, place) || hash_module_spans(names) != names->spans_hash)
        return false;
    if (!names->file_version)
        return true;
    int saved_errno = errno;
    uint64_t version = ju_file_version(names->path);
    errno = saved_errno;
    return version == names->file_version;
}

static bool read_unloadable_module(void *start, uint64_t position, void *buffer, size_t size) {
    return ju_copy_own_memory((uintptr_t)start + (uintptr_t)position, buffer, size);
}

static bool read_permanent_module(void *start, uint64_t position, void *buffer, size_t size) {
    uintptr_t address = (uintptr_t)start + (uintptr_t)position;
    return ju_readable_size(address, size) == size && memcpy(buffer, ju_pointer(address), size);
}

static uint64_t hash_file_header(const ju_elf *elf) {
    return ju_mix_bytes(0, &elf->header, sizeof elf->header);
}

/* Tools that edit a library can move its program headers out of reach. Then the file header alone
 * has to tell which file it came from. */
static ju_elf_layout loaded_layout(const ju_elf *elf) {
    ju_elf_layout layout;
    if (ju_elf_read_layout(elf, &layout))
        return (ju_elf_layout){.fingerprint = hash_file_header(elf)};
    return layout;
}

static ju_memory_span end_of_span(uintptr_t address, size_t size) {
    size_t kept = size < LONGEST_COMPARED_SPAN ? size : LONGEST_COMPARED_SPAN;
    return (ju_memory_span){address + size - kept, kept};
}

/* Each read may see a different module, or freed memory in place of the path. So the spans are
 * hashed first, and all that they depend on is read again before the hash is checked. */
static bool identify_unloadable_module(ju_module_names *names, const ju_elf *elf,
                                       const ju_elf_layout *layout) {
    const ju_module_place *place = &names->place;
    uintptr_t path;
    if (!ju_copy_own_memory(place->path_pointer, &path, sizeof path) ||
        !ju_copy_own_string(path, names->path, sizeof names->path))
        return false;
    size_t path_size = strlen(names->path) + 1;
    names->loaders_path = end_of_span(path, path_size);
    names->id = layout->build_id.size
                    ? end_of_span(place->start + (uintptr_t)layout->build_id.position,
                                  (size_t)layout->build_id.size)
                    : (ju_memory_span){place->start, sizeof(ElfW(Ehdr))};
    names->file_version = layout->build_id.size ? 0 : ju_file_version(names->path);
    names->spans_hash = hash_module_spans(names);

    ju_module_place place_now;
    uintptr_t path_now;
    char text_now[LONGEST_COMPARED_SPAN];
    size_t compared = names->loaders_path.size;
    return names->spans_hash && loaded_layout(elf).fingerprint == layout->fingerprint &&
           ju_copy_own_memory(names->loaders_path.address, text_now, compared) &&
           !memcmp(text_now, names->path + path_size - compared, compared) &&
           ju_copy_own_memory(place->path_pointer, &path_now, sizeof path_now) &&
           path_now == path && ju_place_module(place->start, &place_now) &&
           ju_module_names_are_current(names, &place_now);
}

/* A file without a usable table has no symbols, which is an answer too. */
static bool index_module_file(ju_module_names *names, const ju_elf_source *source,
                              uint64_t fingerprint) {
    ju_elf elf;
    ju_elf_layout layout;
    ju_elf_symbols table;
    /* The file may have been replaced since it was loaded. */
    if (ju_elf_open(&elf, source) || ju_elf_read_layout(&elf, &layout) ||
        (layout.fingerprint != fingerprint && hash_file_header(&elf) != fingerprint))
        return false;
    names->index_size = ju_plan_symbol_index(&elf, &table);
    return !names->index_size ||
           ((names->index_pages = ju_map_pages(names->index_size)) &&
            ju_build_symbol_index(&elf, &table, names->index_pages, &names->index));
}

static void read_module_symbols(ju_module_names *names, const char *path, uint64_t fingerprint) {
    enum { LARGEST_VDSO = 64 << 10 };
    uintptr_t start = names->place.start;
    ju_file file;
    if (start == ju_vdso_address()) { /* All of its file is in memory. */
        ju_elf_source memory = {.bytes = ju_pointer(start),
                                .size = ju_readable_size(start, LARGEST_VDSO)};
        names->has_read_file = index_module_file(names, &memory, fingerprint);
    } else if (ju_open_file(*path ? path : JU_PROGRAM_FILE, &file)) {
        ju_elf_source source = {.size = file.size, .read = ju_read_file, .context = &file};
        names->has_read_file = index_module_file(names, &source, fingerprint);
        ju_close_file(&file);
    }
}

static bool fill_module_names(ju_module_names *names) {
    const ju_module *permanent = names->place.permanent;
    uintptr_t start = names->place.start;
    ju_elf_source memory = {.size = names->place.end - start,
                            .read = permanent ? read_permanent_module : read_unloadable_module,
                            .context = ju_pointer(start),
                            .is_loaded = true};
    ju_elf elf;
    bool has_header = ju_elf_open(&elf, &memory) == JU_OK;
    ju_elf_layout layout = loaded_layout(&elf);
    if (!permanent && !(has_header && identify_unloadable_module(names, &elf, &layout)))
        return false;
    const char *path = permanent ? permanent->path : names->path;
    names->bias = permanent ? permanent->bias : start - (uintptr_t)layout.base;
    names->shown_path = !*path ? ju_program_path() : permanent ? path : keep_path(path);
    if (has_header)
        read_module_symbols(names, path, layout.fingerprint);
    return true;
}

ju_module_names *ju_read_module_names(const ju_module_place *place) {
    int saved_errno = errno;
    ju_module_names *names = ju_map_pages(sizeof *names);
    if (names) {
        names->place = *place;
        if (!fill_module_names(names)) {
            ju_free_module_names(names);
            names = NULL;
        }
    }
    errno = saved_errno;
    return names;
}

void ju_free_module_names(ju_module_names *names) {
    if (names->index_pages)
        ju_unmap_pages(names->index_pages, names->index_size);
    ju_unmap_pages(names, sizeof *names);
}
