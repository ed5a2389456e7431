/* Finds the module at an address without the loader's lock.
 *
 * Modules that can never be unloaded are listed once. Any other is found by _dl_find_object, or,
 * where libc lacks that, in a second list that ju_refresh_modules adds to. An entry of either list
 * is complete before a release store publishes it, and never changes afterwards. */
#include "elf/module.h"

#include "base/hash.h"
#include "base/start_up.h"
#include "elf/fde_search.h"
#include "elf/reader.h"
#include "jitunwind/walk.h"
#include "os/copy.h"
#include "os/objects.h"
#include "os/probe.h"

enum { MOST_LISTED_MODULES = 4096 };

/* One object, so that a small program's start-up touches one or two pages of it. */
static struct {
    atomic_int is_claimed; /* by the thread that fills it */
    atomic_size_t count;
    struct permanent_module {
        ju_module module;
        const char *file_name;
        uintptr_t code_start; /* of its last executable segment, which most lookups are for */
        uintptr_t code_size;
    } entries[MOST_LISTED_MODULES];
} permanent_modules;

/* These may have been unloaded since, which their fingerprints show. */
static struct refreshed_module {
    ju_module module;
    uint64_t fingerprint;
    atomic_bool is_published;
} refreshed_modules[MOST_LISTED_MODULES];
static atomic_size_t refreshed_module_count; /* of entries claimed, which may pass the limit */

/* Returns whether one of the segments holds `wanted`. */
static bool describe_module(const ju_loaded_object *object, uintptr_t wanted, ju_module *module) {
    bool holds = false;
    *module = (ju_module){.start = UINTPTR_MAX,
                          .bias = object->bias,
                          .path = object->path,
                          .segments = object->segments,
                          .segment_count = (uint16_t)object->segment_count};
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        uintptr_t address = object->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            module->start = address < module->start ? address : module->start;
            module->end = address + segment->p_memsz;
            holds |= wanted - address < segment->p_memsz;
        } else if (segment->p_type == PT_GNU_EH_FRAME) {
            module->eh_frame_hdr = ju_pointer(address);
        } else if (segment->p_type == PT_DYNAMIC) {
            module->dynamic = ju_pointer(address);
        } else if (segment->p_type == PT_NOTE && !module->build_id) {
            ju_elf_source source = {.bytes = ju_pointer(address), .size = segment->p_filesz};
            ju_elf_range notes = {0, source.size};
            ju_elf_range id;
            if (ju_elf_next_note(&source, &notes, segment->p_align, "GNU", NT_GNU_BUILD_ID, &id)) {
                module->build_id = source.bytes + id.position;
                module->build_id_size = (uint32_t)id.size;
            }
        }
    }
    return holds;
}

static const ElfW(Phdr) * segment_holding(const ju_module *module, uintptr_t address) {
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD &&
            address - module->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static bool module_spans(const ju_module *module, uintptr_t address) {
    return address >= module->start && address < module->end;
}

bool ju_module_holds(const ju_module *module, uintptr_t address) {
    return module_spans(module, address) && (!module->segments || segment_holding(module, address));
}

bool ju_module_executes(const ju_module *module, uintptr_t address) {
    const ElfW(Phdr) *segment = segment_holding(module, address);
    return segment && (segment->p_flags & PF_X);
}

/* ---- Identity ---- */

/* Never 0. */
static inline uint64_t hash_build_id(const uint8_t *id, size_t size, uintptr_t start) {
    uint64_t hash = ju_mix_bytes(start, id, size);
    return hash ? hash : 1;
}

uint64_t ju_module_identity(const ju_module *module) {
    return module->build_id_size
               ? hash_build_id(module->build_id, module->build_id_size, module->start)
               : 0;
}

/* Where build ids were last seen, each in the first page of its module. An entry is only a hint,
 * since another module may be there now: the note's header is checked at each use. */
static atomic_uintptr_t build_id_hints[64];

static atomic_uintptr_t *build_id_hint_for(uintptr_t start) {
    return &build_id_hints[(uint32_t)(start / JU_PROBE_PAGE) * 0x9e3779b9U >> 26];
}

static JU_NOINLINE uint64_t identity_from_headers(uintptr_t address, uintptr_t *start,
                                                  uintptr_t *end) {
    ju_module module;
    *start = *end = 0;
    if (ju_find_module(address, &module))
        return 0;
    /* The loader reserves the gaps in what it maps. The kernel, which maps these two, does not. */
    if (module.segments && (!*module.path || module.start == ju_loader_address())) {
        const ElfW(Phdr) *segment = segment_holding(&module, address);
        *start = module.bias + segment->p_vaddr;
        *end = *start + segment->p_memsz;
    } else {
        *start = module.start;
        *end = module.end;
        if ((uintptr_t)module.build_id - module.start < JU_PROBE_PAGE)
            JU_STORE(*build_id_hint_for(module.start), (uintptr_t)module.build_id);
    }
    return ju_module_identity(&module);
}

uint64_t ju_identity_of_module_at(uintptr_t address, uintptr_t *start, uintptr_t *end) {
    ju_object_mapping mapping;
    if (ju_find_object_mapping(address, &mapping)) {
        uintptr_t id = JU_LOAD(*build_id_hint_for(mapping.start));
        uintptr_t offset = id - mapping.start;
        struct {
            Elf32_Nhdr head;
            char owner[sizeof "GNU"];
        } note;
        if (offset >= sizeof note && offset < JU_PROBE_PAGE) {
            memcpy(&note, ju_pointer(id - sizeof note), sizeof note);
            if (note.head.n_type == NT_GNU_BUILD_ID && note.head.n_namesz == sizeof note.owner &&
                !memcmp(note.owner, "GNU", sizeof note.owner) &&
                note.head.n_descsz - 1 < JU_PROBE_PAGE - offset) {
                *start = mapping.start;
                *end = mapping.end;
                return hash_build_id(ju_pointer(id), note.head.n_descsz, mapping.start);
            }
        }
    }
    return identity_from_headers(address, start, end);
}

/* ---- Finding ---- */

/* Changes if the module is unloaded or replaced, and is 0 if there is nothing to tell by. Without
 * a build id, the fields of .eh_frame_hdr will do, since what they lead to is read afresh. */
static uint64_t module_fingerprint(const ju_module *module, bool may_be_unloading) {
    uint8_t copy[64];
    const uint8_t *bytes = module->build_id_size ? module->build_id : module->eh_frame_hdr;
    size_t size = module->build_id_size ? module->build_id_size : 3 * sizeof(uint32_t);
    size = size < sizeof copy ? size : sizeof copy;
    bool is_readable =
        bytes && (may_be_unloading ? ju_copy_own_memory((uintptr_t)bytes, copy, size)
                                   : ju_readable_size((uintptr_t)bytes, size) == size);
    return is_readable ? hash_build_id(may_be_unloading ? copy : bytes, size, module->start) : 0;
}

JU_INLINE const ju_module *find_permanent_module(uintptr_t address) {
    size_t count = JU_ACQUIRE(permanent_modules.count);
    for (size_t i = 0; i < count; i++) {
        const struct permanent_module *entry = &permanent_modules.entries[i];
        if (module_spans(&entry->module, address) &&
            (address - entry->code_start < entry->code_size ||
             ju_module_holds(&entry->module, address)))
            return &entry->module;
    }
    return NULL;
}

static const ju_module *find_refreshed_module(uintptr_t address, bool may_be_unloading) {
    size_t count = ju_loader_finds_objects() ? 0 : JU_LOAD(refreshed_module_count);
    for (size_t i = count < MOST_LISTED_MODULES ? count : MOST_LISTED_MODULES; i--;) {
        struct refreshed_module *entry = &refreshed_modules[i];
        if (JU_ACQUIRE(entry->is_published) && module_spans(&entry->module, address) &&
            module_fingerprint(&entry->module, may_be_unloading) == entry->fingerprint)
            return &entry->module;
    }
    return NULL;
}

static const ju_module *find_listed_module(uintptr_t address) {
    const ju_module *module = find_permanent_module(address);
    return module ? module : find_refreshed_module(address, false);
}

bool ju_place_module(uintptr_t address, ju_module_place *place) {
    const ju_module *module = find_permanent_module(address);
    ju_object_mapping mapping;
    if (module) {
        *place = (ju_module_place){module->start, module->end, module, 0};
    } else if ((module = find_refreshed_module(address, true))) {
        *place = (ju_module_place){module->start, module->end, NULL, (uintptr_t)&module->path};
    } else if (ju_find_object_mapping(address, &mapping) && !find_permanent_module(mapping.start)) {
        *place = (ju_module_place){mapping.start, mapping.end, NULL,
                                   (uintptr_t)&mapping.link_map->l_name};
    } else {
        return false;
    }
    return true;
}

/* Finds the program headers behind the ELF header at `start`, if they are in the same page. */
static bool find_loaded_segments(uintptr_t start, ju_loaded_object *object) {
    const ElfW(Ehdr) *header = ju_pointer(start);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > JU_PROBE_PAGE)
        return false;
    object->segments = ju_pointer(start + header->e_phoff);
    object->segment_count = header->e_phnum;
    return true;
}

static bool describe_mapping(const ju_object_mapping *mapping, uintptr_t wanted,
                             ju_module *module) {
    const struct link_map *map = mapping->link_map;
    ju_loaded_object object = {.bias = map->l_addr, .path = map->l_name};
    if (!*object.path)
        object.segments = ju_program_segments(&object.segment_count);
    if (object.segments || find_loaded_segments(mapping->start, &object))
        return describe_module(&object, wanted, module);
    *module = (ju_module){.start = mapping->start,
                          .end = mapping->end,
                          .bias = map->l_addr,
                          .path = map->l_name,
                          .dynamic = map->l_ld,
                          .eh_frame_hdr = mapping->eh_frame_hdr};
    return true;
}

/* The loader can mistake the vDSO for itself, and ju_list_startup_modules may not have run yet. */
static JU_COLD bool find_vdso_module(uintptr_t address, ju_module *module) {
    ju_loaded_object object = {.path = "linux-vdso.so.1"};
    if (!find_loaded_segments(ju_vdso_address(), &object))
        return false;
    object.bias = ju_vdso_address() - object.segments->p_vaddr;
    return describe_module(&object, address, module);
}

ju_status ju_find_module(uintptr_t address, ju_module *module) {
    const ju_module *listed = find_listed_module(address);
    if (listed) {
        *module = *listed;
        return JU_OK;
    }
    ju_object_mapping mapping;
    if (!ju_find_object_mapping(address, &mapping))
        return ju_loader_finds_objects() ? JU_NOT_FOUND : JU_ERR_UNKNOWN_MODULE;
    bool is_found =
        describe_mapping(&mapping, address, module) || find_vdso_module(address, module);
    return is_found ? JU_OK : JU_NOT_FOUND;
}

/* A loaded module's tables are trusted to be as long as they say. */
static ju_section section_without_end(uintptr_t address) {
    size_t room = UINTPTR_MAX - address;
    return (ju_section){.bytes = ju_pointer(address),
                        .size = room < PTRDIFF_MAX ? room : PTRDIFF_MAX,
                        .address = address};
}

static inline ju_status read_own_fde(void *context, uint64_t eh_frame, uint64_t *position,
                                     bool is_scanning, ju_fde *fde) {
    (void)context;
    ju_section section = section_without_end((uintptr_t)eh_frame);
    size_t offset = (size_t)(*position - eh_frame);
    if (!is_scanning)
        return ju_decode_fde(&section, offset, fde, NULL);
    ju_status status = ju_next_fde(&section, &offset, fde, NULL);
    *position = eh_frame + offset;
    return status;
}

ju_status ju_find_module_fde(const ju_module *module, uintptr_t address, ju_fde *fde) {
    if (!module->eh_frame_hdr)
        return JU_ERR_NO_UNWIND_INFO;
    ju_section section = section_without_end((uintptr_t)module->eh_frame_hdr);
    ju_eh_frame_hdr hdr;
    ju_status status = ju_decode_eh_frame_hdr(&section, &hdr, NULL);
    if (!status)
        status = ju_search_for_fde(&hdr, address, read_own_fde, NULL, fde);
    return status == JU_NOT_FOUND ? JU_ERR_NO_UNWIND_INFO : status;
}

bool ju_has_native_rules(uintptr_t address) {
    ju_module module;
    ju_fde fde;
    return !ju_find_module(address, &module) && !ju_find_module_fde(&module, address, &fde);
}

/* ---- Listing ---- */

typedef struct module_visitor {
    bool (*visit)(void *context, const ju_module *module);
    void *context;
} module_visitor;

static bool visit_module(void *context, const ju_loaded_object *object) {
    const module_visitor *visitor = context;
    ju_module module;
    describe_module(object, 0, &module);
    for (size_t i = JU_ACQUIRE(permanent_modules.count); i-- && !module.is_permanent;)
        module.is_permanent = permanent_modules.entries[i].module.start == module.start;
    return visitor->visit(visitor->context, &module);
}

void ju_each_module(bool (*visit)(void *context, const ju_module *module), void *context) {
    ju_each_loaded_object(visit_module, &(module_visitor){visit, context});
}

/* Two threads may both add a module, which does no harm. */
static bool add_refreshed_module(void *context, const ju_module *module) {
    (void)context;
    const ju_module *known = find_listed_module(module->start);
    uint64_t fingerprint = module_fingerprint(module, false);
    /* A module that was loaded again has a new path string, at least. */
    if (!fingerprint ||
        (known && known->path == module->path && known->eh_frame_hdr == module->eh_frame_hdr))
        return true;
    size_t index = atomic_fetch_add_explicit(&refreshed_module_count, 1, memory_order_relaxed);
    if (index >= MOST_LISTED_MODULES)
        return false;
    refreshed_modules[index].module = *module;
    refreshed_modules[index].fingerprint = fingerprint;
    JU_RELEASE(refreshed_modules[index].is_published, true);
    return true;
}

void ju_refresh_modules(void) {
    if (!ju_loader_finds_objects())
        ju_each_module(add_refreshed_module, NULL);
}

static const char *last_component(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The first of the listed modules in [from, count) with this file name, or 0. */
static size_t module_named(const char *name, size_t from, size_t count) {
    for (size_t i = from; i < count; i++)
        if (!strcmp(permanent_modules.entries[i].file_name, name))
            return i;
    return 0;
}

/* The loader lists what it loaded at start-up first: the program, preloads, and all that those
 * need. We may have come later, with dlopen, so the end of that part has to be worked out. */
static size_t count_startup_modules(size_t count) {
    size_t segment_count;
    if (!count ||
        permanent_modules.entries[0].module.segments != ju_program_segments(&segment_count))
        return 0;
    size_t known = 1;
    for (size_t i = 0; i < known && known < count; i++) {
        const ju_module *module = &permanent_modules.entries[i].module;
        const char *strings = ju_module_table(module, DT_STRTAB);
        for (const ElfW(Dyn) *entry = module->dynamic; strings && entry->d_tag != DT_NULL;
             entry++) {
            if (entry->d_tag != DT_NEEDED)
                continue;
            const char *name = last_component(strings + entry->d_un.d_val);
            size_t needed = module_named(name, known, count);
            if (needed && !module_named(name, 1, known))
                known = needed + 1;
        }
    }
    return known;
}

static bool add_startup_candidate(void *context, const ju_loaded_object *object) {
    size_t *count = context;
    struct permanent_module *entry = &permanent_modules.entries[(*count)++];
    describe_module(object, 0, &entry->module);
    entry->file_name = last_component(object->path);
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type == PT_LOAD && (object->segments[i].p_flags & PF_X)) {
            entry->code_start = object->bias + object->segments[i].p_vaddr;
            entry->code_size = object->segments[i].p_memsz;
        }
    }
    return *count < MOST_LISTED_MODULES;
}

/* It runs as the visitor of the first object, so that no module is unloaded while it reads them,
 * and another thread that wants the list waits for it. */
static bool list_permanent_modules(void *context, const ju_loaded_object *first) {
    (void)context;
    (void)first;
    if (atomic_exchange_explicit(&permanent_modules.is_claimed, true, memory_order_relaxed))
        return false;
    size_t count = 0;
    ju_each_loaded_object(add_startup_candidate, &count);
    size_t startup = count_startup_modules(count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        ju_module *module = &permanent_modules.entries[i].module;
        module->is_permanent = i < startup || module->start == ju_vdso_address() ||
                               ju_module_holds(module, (uintptr_t)&permanent_modules);
        if (module->is_permanent)
            permanent_modules.entries[kept++] = permanent_modules.entries[i];
    }
    JU_RELEASE(permanent_modules.count, kept);
    return false;
}

void ju_list_startup_modules(void) {
    if (JU_ACQUIRE(permanent_modules.count))
        return;
    ju_each_loaded_object(list_permanent_modules, NULL);
    ju_refresh_modules();
}

JU_NEEDS_START_UP(module);
