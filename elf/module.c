#include "elf/module.h"

#include "jitinfo/shape.h"
#include "jitunwind/walk.h"
#include "os/probe.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>

#ifdef DLFO_EH_SEGMENT_TYPE
#pragma weak _dl_find_object
#define LIBC_FINDS_MODULES (_dl_find_object != NULL)
#else
#define LIBC_FINDS_MODULES false
#endif

enum { MOST_LISTED_MODULES = 4096 };

/* The permanent modules, and all others seen if libc cannot find them. Entries are only added, so
 * one that may have been unloaded is checked by its witness before use. */
static struct listed_module {
    ju_module module;
    uint64_t witness;
} listed_modules[MOST_LISTED_MODULES];
static atomic_size_t listed_module_count;
static pthread_mutex_t listing_lock = PTHREAD_MUTEX_INITIALIZER;

static const uint8_t *find_build_id(const uint8_t *notes, size_t size, size_t alignment) {
    for (size_t at = 0; at < size && size - at >= sizeof(ElfW(Nhdr));) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t description = ju_align_up(at + sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
            note->n_descsz >= 8)
            return notes + description;
        at = ju_align_up(description + note->n_descsz, alignment);
    }
    return NULL;
}

static ju_module module_of_headers(const ElfW(Phdr) * headers, size_t count, uintptr_t bias,
                                   const char *path) {
    ju_module module = {.start = UINTPTR_MAX, .bias = bias, .path = path ? path : ""};
    for (const ElfW(Phdr) *header = headers; header < headers + count; header++) {
        uintptr_t address = bias + header->p_vaddr;
        if (header->p_type == PT_LOAD) {
            module.start = address < module.start ? address : module.start;
            module.end = address + header->p_memsz;
        } else if (header->p_type == PT_GNU_EH_FRAME) {
            module.eh_frame_hdr = ju_pointer(address);
        } else if (header->p_type == PT_DYNAMIC) {
            module.dynamic = ju_pointer(address);
        } else if (header->p_type == PT_NOTE && !module.build_id) {
            module.build_id =
                find_build_id(ju_pointer(address), header->p_memsz, header->p_align == 8 ? 8 : 4);
        }
    }
    return module;
}

static uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

uint64_t ju_module_identity(const ju_module *module) {
    return module->build_id ? word_at(module->build_id) + module->start : 0;
}

/* Without a build id, the header's fields will do: what they lead to is read afresh anyway. */
static const uint8_t *witness_of(const ju_module *module) {
    return module->build_id       ? module->build_id
           : module->eh_frame_hdr ? module->eh_frame_hdr + 4
                                  : NULL;
}

static const ju_module *find_listed_module(uintptr_t address) {
    for (size_t i = JU_ACQUIRE(listed_module_count); i--;) {
        const ju_module *module = &listed_modules[i].module;
        if (address < module->start || address >= module->end)
            continue;
        const uint8_t *witness = witness_of(module);
        if (module->is_permanent || (witness && ju_readable_size((uintptr_t)witness, 8) == 8 &&
                                     word_at(witness) == listed_modules[i].witness))
            return module;
    }
    return NULL;
}

ju_status ju_find_module(uintptr_t address, ju_module *module) {
    const ju_module *listed = find_listed_module(address);
    if (listed) {
        *module = *listed;
        return JU_OK;
    }
#ifdef DLFO_EH_SEGMENT_TYPE
    struct dl_find_object found;
    if (LIBC_FINDS_MODULES && _dl_find_object(ju_pointer(address), &found) == 0) {
        const ElfW(Ehdr) *file = found.dlfo_map_start;
        const struct link_map *map = found.dlfo_link_map;
        *module = (ju_module){.bias = map->l_addr, .path = map->l_name, .dynamic = map->l_ld};
        if (!memcmp(file->e_ident, ELFMAG, SELFMAG) &&
            file->e_phoff + file->e_phnum * sizeof(ElfW(Phdr)) <= JU_PROBE_PAGE)
            *module = module_of_headers(ju_pointer((uintptr_t)file + file->e_phoff), file->e_phnum,
                                        map->l_addr, map->l_name);
        module->start = (uintptr_t)found.dlfo_map_start;
        module->end = (uintptr_t)found.dlfo_map_end;
        module->eh_frame_hdr = found.dlfo_eh_frame;
        return JU_OK;
    }
#endif
    return LIBC_FINDS_MODULES ? JU_NOT_FOUND : JU_ERR_UNKNOWN_MODULE;
}

const void *ju_module_table(const ju_module *module, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place, except in the vDSO and on some CPUs; musl never does. */
        if (entry->d_tag == tag)
            return ju_pointer(entry->d_un.d_ptr < module->start ? entry->d_un.d_ptr + module->bias
                                                                : entry->d_un.d_ptr);
    }
    return NULL;
}

/* A loaded module's tables are trusted to be as long as they say. */
static ju_section section_without_end(uintptr_t address) {
    size_t room = UINTPTR_MAX - address;
    return (ju_section){.bytes = ju_pointer(address),
                        .size = room < PTRDIFF_MAX ? room : PTRDIFF_MAX,
                        .address = address};
}

ju_status ju_find_module_fde(const ju_module *module, uintptr_t address, ju_fde *fde) {
    if (!module->eh_frame_hdr)
        return JU_ERR_NO_UNWIND_INFO;
    ju_section section = section_without_end((uintptr_t)module->eh_frame_hdr);
    ju_eh_frame_hdr hdr;
    ju_status status = ju_decode_eh_frame_hdr(&section, &hdr, NULL);
    if (status)
        return status;
    section = section_without_end((uintptr_t)hdr.eh_frame_address);
    if (hdr.count) {
        uint64_t found;
        status = ju_search_eh_frame_hdr(&hdr, address, &found);
        if (status == JU_OK)
            status = ju_decode_fde(&section, (size_t)(found - section.address), fde, NULL);
    } else {
        for (size_t offset = 0; !(status = ju_next_fde(&section, &offset, fde, NULL)) &&
                                address - fde->start >= fde->size;)
            continue;
    }
    bool missing = status == JU_NOT_FOUND || status == JU_END ||
                   (!status && address - fde->start >= fde->size);
    return missing ? JU_ERR_NO_UNWIND_INFO : status;
}

bool ju_has_native_rules(uintptr_t address) {
    ju_module module;
    ju_fde fde;
    return !ju_find_module(address, &module) && !ju_find_module_fde(&module, address, &fde);
}

/* Entries past listed_module_count are not visible yet. */
static int list_module(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    size_t *count = context;
    ju_module module =
        module_of_headers(info->dlpi_phdr, info->dlpi_phnum, info->dlpi_addr, info->dlpi_name);
    const ju_module *known = find_listed_module(module.start);
    /* A module that came back has a new path string, at least. */
    bool is_new =
        !known || known->path != module.path || known->eh_frame_hdr != module.eh_frame_hdr;
    if (is_new && *count < MOST_LISTED_MODULES)
        listed_modules[(*count)++] =
            (struct listed_module){module, witness_of(&module) ? word_at(witness_of(&module)) : 0};
    return 0;
}

void ju_refresh_modules(void) {
    if (LIBC_FINDS_MODULES)
        return;
    pthread_mutex_lock(&listing_lock);
    size_t count = JU_LOAD(listed_module_count);
    dl_iterate_phdr(list_module, &count);
    JU_RELEASE(listed_module_count, count);
    pthread_mutex_unlock(&listing_lock);
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The first module from `from` on with the file name that `name` asks for, or 0. */
static size_t module_named(const char *name, size_t from, size_t count) {
    for (size_t i = from; i < count; i++)
        if (!strcmp(last_component(listed_modules[i].module.path), last_component(name)))
            return i;
    return 0;
}

/* The loader lists what it loaded at start-up first: the program, preloads, and all that those
 * need. We may have come later, with dlopen, so the end of that part has to be worked out. */
static size_t count_startup_modules(size_t count) {
    uintptr_t program = getauxval(AT_PHDR);
    if (!count || program < listed_modules[0].module.start ||
        program >= listed_modules[0].module.end)
        return 0;
    size_t known = 1;
    for (size_t i = 0; i < known && known < count; i++) {
        const ju_module *module = &listed_modules[i].module;
        const char *strings = ju_module_table(module, DT_STRTAB);
        for (const ElfW(Dyn) *entry = module->dynamic; strings && entry->d_tag != DT_NULL;
             entry++) {
            const char *name = strings + entry->d_un.d_val;
            size_t needed = entry->d_tag == DT_NEEDED ? module_named(name, known, count) : 0;
            if (needed && module_named(name, 1, count) == needed)
                known = needed + 1;
        }
    }
    return known;
}

static bool module_holds(const ju_module *module, uintptr_t address) {
    return module->start <= address && address < module->end;
}

__attribute__((constructor(101))) static void list_startup_modules(void) {
    size_t count = JU_LOAD(listed_module_count); /* an earlier constructor may have refreshed */
    dl_iterate_phdr(list_module, &count);
    size_t startup = count_startup_modules(count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        ju_module *module = &listed_modules[i].module;
        module->is_permanent = i < startup || module_holds(module, (uintptr_t)listed_modules) ||
                               module_holds(module, getauxval(AT_SYSINFO_EHDR));
        if (module->is_permanent || !LIBC_FINDS_MODULES)
            listed_modules[kept++] = listed_modules[i];
    }
    JU_RELEASE(listed_module_count, kept);
}
