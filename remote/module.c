/* The target's ELF modules, as their loaded headers describe them. */
#include "base/error.h"
#include "base/map.h"
#include "remote/remote.h"

#include <inttypes.h>

const ju_cpu *ju_cpu_of_elf(const uint8_t *header) {
    if (memcmp(header, ELFMAG, SELFMAG) != 0 || header[EI_DATA] != ELFDATA2LSB)
        return NULL;
    const ju_cpu *cpu;
    for (unsigned arch = JU_ARCH_HOST + 1; (cpu = ju_cpu_of((ju_arch)arch)); arch++)
        if (header[EI_CLASS] == cpu->word_size / 4 &&
            JU_ELF_FIELD(cpu, header, Ehdr, e_machine) == cpu->elf_machine)
            break;
    return cpu;
}

ju_remote_module *ju_remote_module_at(const ju_remote *remote, uint64_t address) {
    ju_remote_module *modules = JU_ITEMS(remote->modules, ju_remote_module);
    for (size_t i = 0; i < JU_ITEM_COUNT(remote->modules, ju_remote_module); i++)
        if (address - modules[i].start < modules[i].size)
            return &modules[i];
    return NULL;
}

void ju_forget_module_tables(ju_remote_module *module) {
    ju_writer_free(&module->hdr);
    ju_writer_free(&module->symbols);
    ju_writer_free(&module->strings);
    module->has_read_symbols = false;
}

/* The last module takes its place. */
static void drop_remote_module(ju_remote *remote, ju_remote_module *module) {
    for (size_t i = remote->root_count; i--;)
        if (remote->roots[i].address - module->start < module->size)
            remote->roots[i] = remote->roots[--remote->root_count];
    ju_cache_flush(&remote->rules);
    ju_forget_module_tables(module);
    ju_writer_free(&module->path);
    remote->modules.size -= sizeof *module;
    memmove(module, remote->modules.bytes + remote->modules.size, sizeof *module);
}

ju_status ju_remote_remove_module(ju_remote *remote, uint64_t address) {
    ju_remote_module *module = ju_remote_module_at(remote, address);
    if (module)
        drop_remote_module(remote, module);
    return module ? JU_OK : JU_NOT_FOUND;
}

void ju_remove_stale_modules(ju_remote *remote) {
    for (size_t i = JU_ITEM_COUNT(remote->modules, ju_remote_module); i--;) {
        ju_remote_module *module = &JU_ITEMS(remote->modules, ju_remote_module)[i];
        if (module->is_fresh)
            module->is_fresh = false;
        else
            drop_remote_module(remote, module);
    }
}

/* A module that is being read. */
typedef struct module_reading {
    ju_remote_module module;
    size_t root_count; /* a program can hold several private copies of the library */
    uint64_t roots[JU_MAX_REMOTE_ROOTS];
} module_reading;

static bool note_is(const uint8_t *note, const char *owner, size_t size, uint32_t type) {
    Elf32_Nhdr head;
    memcpy(&head, note, sizeof head);
    return head.n_type == type && head.n_namesz == size && !memcmp(note + sizeof head, owner, size);
}

/* Notes that cannot be read only cost what they would have told. */
static ju_status read_remote_notes(ju_remote *remote, const uint8_t *segment,
                                   module_reading *reading) {
    enum { LARGEST_NOTES = 1 << 20 };
    const ju_cpu *cpu = remote->space.cpu;
    uint64_t address =
        (reading->module.bias + JU_ELF_FIELD(cpu, segment, Phdr, p_vaddr)) & ju_word_mask(cpu);
    uint64_t size = JU_ELF_FIELD(cpu, segment, Phdr, p_filesz);
    size_t alignment = JU_ELF_FIELD(cpu, segment, Phdr, p_align) == 8 ? 8 : 4;
    ju_writer notes = {0};
    ju_status status =
        ju_remote_append(remote, address, size < LARGEST_NOTES ? size : LARGEST_NOTES, &notes);
    Elf32_Nhdr head;
    for (size_t at = 0; !status && at + sizeof head <= notes.size;) {
        const uint8_t *note = notes.bytes + at;
        memcpy(&head, note, sizeof head);
        size_t value = ju_align_up(at + sizeof head + head.n_namesz, alignment);
        if (head.n_namesz > notes.size || value > notes.size || head.n_descsz > notes.size - value)
            break;
        int32_t distance;
        if (note_is(note, "GNU", sizeof "GNU", NT_GNU_BUILD_ID)) {
            reading->module.build_id =
                (ju_file_mark){JU_ELF_FIELD(cpu, segment, Phdr, p_offset) + value, head.n_descsz,
                               ju_hash_bytes(notes.bytes + value, head.n_descsz)};
        } else if (note_is(note, JU_NOTE_OWNER, sizeof JU_NOTE_OWNER, JU_NOTE_ROOT) &&
                   head.n_descsz >= sizeof distance && reading->root_count < JU_MAX_REMOTE_ROOTS) {
            memcpy(&distance, notes.bytes + value, sizeof distance);
            uint64_t root = (address + value + (uint64_t)distance) & ju_word_mask(cpu);
            if (root - reading->module.start < reading->module.size)
                reading->roots[reading->root_count++] = root;
        }
        at = ju_align_up(value + head.n_descsz, alignment);
    }
    ju_writer_free(&notes);
    return status == JU_ERR_MEMORY ? status : JU_OK;
}

static ju_status read_remote_segments(ju_remote *remote, const ju_writer *headers,
                                      module_reading *reading) {
    const ju_cpu *cpu = remote->space.cpu;
    ju_remote_module *module = &reading->module;
    uint64_t first = 0;
    for (size_t at = 0; at < headers->size; at += JU_ELF_SIZE(cpu, Phdr)) {
        const uint8_t *segment = headers->bytes + at;
        uint64_t address = JU_ELF_FIELD(cpu, segment, Phdr, p_vaddr);
        if (JU_ELF_FIELD(cpu, segment, Phdr, p_type) != PT_LOAD)
            continue;
        if (!module->size)
            first = address - JU_ELF_FIELD(cpu, segment, Phdr, p_offset);
        module->size = address + JU_ELF_FIELD(cpu, segment, Phdr, p_memsz) - first;
    }
    module->bias = module->start - first;
    if (!module->size || module->size > ju_word_mask(cpu) - module->start)
        return ju_fail(JU_ERR_MALFORMED, "the module at %#" PRIx64 " has no valid segments",
                       module->start);
    ju_status status = JU_OK;
    for (size_t at = 0; at < headers->size && !status; at += JU_ELF_SIZE(cpu, Phdr)) {
        const uint8_t *segment = headers->bytes + at;
        uint64_t type = JU_ELF_FIELD(cpu, segment, Phdr, p_type);
        if (type == PT_NOTE) {
            status = read_remote_notes(remote, segment, reading);
        } else if (type == PT_GNU_EH_FRAME) {
            module->hdr_address =
                (module->bias + JU_ELF_FIELD(cpu, segment, Phdr, p_vaddr)) & ju_word_mask(cpu);
            module->hdr_size = JU_ELF_FIELD(cpu, segment, Phdr, p_memsz);
        }
    }
    return status;
}

static ju_status read_remote_module(ju_remote *remote, module_reading *reading) {
    enum { MOST_SEGMENTS = 1024 };
    const ju_cpu *cpu = remote->space.cpu;
    uint64_t start = reading->module.start;
    uint8_t file[sizeof(Elf64_Ehdr)];
    ju_status status = ju_remote_read(remote, start, file, JU_ELF_SIZE(cpu, Ehdr));
    if (status)
        return status;
    uint64_t count = JU_ELF_FIELD(cpu, file, Ehdr, e_phnum);
    if (ju_cpu_of_elf(file) != cpu || count > MOST_SEGMENTS ||
        JU_ELF_FIELD(cpu, file, Ehdr, e_phentsize) != JU_ELF_SIZE(cpu, Phdr))
        return ju_fail(JU_ERR_MALFORMED, "there is no ELF module for %s at %#" PRIx64, cpu->name,
                       start);
    ju_file_mark *mark = &reading->module.program_headers;
    mark->offset = JU_ELF_FIELD(cpu, file, Ehdr, e_phoff);
    mark->size = (uint32_t)(count * JU_ELF_SIZE(cpu, Phdr));
    ju_writer headers = {0};
    if (!(status = ju_remote_append(remote, start + mark->offset, mark->size, &headers)) &&
        !(status = read_remote_segments(remote, &headers, reading)))
        mark->hash = ju_hash_bytes(headers.bytes, headers.size);
    ju_writer_free(&headers);
    return status;
}

static bool modules_overlap(const ju_remote_module *a, const ju_remote_module *b) {
    return a->start - b->start < b->size || b->start - a->start < a->size;
}

/* Without a build id, nothing says that it is. */
static bool is_same_module(const ju_remote_module *a, const ju_remote_module *b) {
    return a->start == b->start && a->size == b->size && a->build_id.size &&
           a->build_id.hash == b->build_id.hash &&
           a->program_headers.hash == b->program_headers.hash && a->path.size == b->path.size &&
           (!a->path.size || !memcmp(a->path.bytes, b->path.bytes, a->path.size));
}

static ju_status make_room_for_module(ju_remote *remote, const module_reading *reading) {
    const ju_remote_module *module = &reading->module;
    if (JU_ITEM_COUNT(remote->modules, ju_remote_module) == JU_MAX_REMOTE_MODULES)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_MODULES modules");
    if (reading->root_count > JU_MAX_REMOTE_ROOTS - remote->root_count)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_ROOTS roots");
    remote->modules.failed = false;
    if (module->path.failed || !ju_begin_put(&remote->modules, sizeof *module))
        return ju_fail_memory();
    for (size_t i = JU_ITEM_COUNT(remote->modules, ju_remote_module); i--;)
        if (modules_overlap(&JU_ITEMS(remote->modules, ju_remote_module)[i], module))
            drop_remote_module(remote, &JU_ITEMS(remote->modules, ju_remote_module)[i]);
    return JU_OK;
}

ju_status ju_remote_add_module(ju_remote *remote, uint64_t address, const char *path) {
    ju_begin_visit(remote);
    module_reading reading = {.module = {.start = address, .is_fresh = true}};
    ju_remote_module *module = &reading.module;
    ju_status status = read_remote_module(remote, &reading);
    if (status)
        return status;
    if (path)
        ju_put_string(&module->path, path);
    ju_remote_module *known = ju_remote_module_at(remote, address);
    if (known && !module->path.failed && is_same_module(known, module)) {
        known->is_fresh = true;
    } else if (!(status = make_room_for_module(remote, &reading))) {
        ju_put_bytes(&remote->modules, module, sizeof *module);
        for (size_t i = 0; i < reading.root_count; i++)
            ju_keep_root(remote, reading.roots[i]);
        return JU_OK;
    }
    ju_writer_free(&module->path);
    return status;
}
