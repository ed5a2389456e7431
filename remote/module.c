/* The target's ELF modules, as their loaded headers describe them. */
#include "base/error.h"
#include "remote/remote.h"

#include <inttypes.h>

static bool read_remote_image(void *context, uint64_t position, void *buffer, size_t size) {
    const ju_remote_image *image = context;
    return ju_remote_read(image->remote, image->start + position, buffer, size) == JU_OK;
}

ju_elf_source ju_remote_image_source(ju_remote_image *image) {
    return (ju_elf_source){
        .size = UINT64_MAX, .read = read_remote_image, .context = image, .is_loaded = true};
}

static bool ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
    return a - b < b_size || b - a < a_size;
}

static bool module_overlaps(const ju_remote_module *module, uint64_t address, uint64_t size) {
    if (!ranges_overlap(module->start, module->size, address, size))
        return false;
    const ju_elf_range *segments = JU_ITEMS(module->segments, ju_elf_range);
    for (size_t i = 0; i < JU_ITEM_COUNT(module->segments, ju_elf_range); i++)
        if (ranges_overlap(module->start + segments[i].position, segments[i].size, address, size))
            return true;
    return false;
}

ju_remote_module *ju_remote_module_at(const ju_remote *remote, uint64_t address) {
    ju_remote_module *modules = JU_ITEMS(remote->modules, ju_remote_module);
    for (size_t i = 0; i < JU_ITEM_COUNT(remote->modules, ju_remote_module); i++)
        if (module_overlaps(&modules[i], address, 1))
            return &modules[i];
    return NULL;
}

bool ju_is_file_of_module(const ju_elf *elf, const ju_remote_module *module) {
    ju_elf_layout layout;
    return ju_elf_read_layout(elf, &layout) == JU_OK && layout.fingerprint == module->fingerprint;
}

void ju_forget_module_tables(ju_remote_module *module) {
    ju_writer_free(&module->hdr);
    ju_writer_free(&module->symbol_memory);
    module->symbols = (ju_symbol_index){0};
    module->has_read_symbols = false;
}

static void free_remote_module(ju_remote_module *module) {
    ju_forget_module_tables(module);
    ju_writer_free(&module->segments);
    ju_writer_free(&module->code);
    ju_writer_free(&module->path);
}

/* The last module in the list moves into its place. */
static void drop_remote_module(ju_remote *remote, ju_remote_module *module) {
    for (size_t i = remote->root_count; i--;)
        if (module_overlaps(module, remote->roots[i].address, 1))
            remote->roots[i] = remote->roots[--remote->root_count];
    ju_cache_flush(&remote->rules);
    free_remote_module(module);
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

/* Each copy of the library has a note that holds the distance from itself to its root. */
static void find_roots_in_notes(const ju_cpu *cpu, const ju_elf *elf, ju_elf_range notes,
                                uint64_t alignment, module_reading *reading) {
    const ju_remote_module *module = &reading->module;
    ju_elf_range value;
    int32_t distance;
    while (reading->root_count < JU_MAX_REMOTE_ROOTS &&
           ju_elf_next_note(&elf->source, &notes, alignment, JU_NOTE_OWNER, JU_NOTE_ROOT, &value)) {
        if (value.size < sizeof distance ||
            !ju_elf_read(&elf->source, value.position, &distance, sizeof distance))
            continue;
        uint64_t root = (module->start + value.position + (uint64_t)distance) & ju_word_mask(cpu);
        if (root - module->start < module->size)
            reading->roots[reading->root_count++] = root;
    }
}

static void read_remote_segments(const ju_cpu *cpu, const ju_elf *elf, const ju_elf_layout *layout,
                                 module_reading *reading) {
    ju_remote_module *module = &reading->module;
    /* The file header belongs to the module even if the first segment starts after it. */
    ju_put_bytes(&module->segments, &(ju_elf_range){0, 1}, sizeof(ju_elf_range));
    Elf64_Phdr segment;
    for (size_t i = 0; ju_elf_segment(elf, i, &segment); i++) {
        ju_elf_range range = {segment.p_vaddr - layout->base, segment.p_memsz};
        if (segment.p_type == PT_LOAD) {
            ju_put_bytes(&module->segments, &range, sizeof range);
            if (segment.p_flags & PF_X)
                ju_put_bytes(&module->code, &range, sizeof range);
        } else if (segment.p_type == PT_NOTE) {
            find_roots_in_notes(cpu, elf, ju_elf_notes_of(elf, layout, &segment), segment.p_align,
                                reading);
        } else if (segment.p_type == PT_GNU_EH_FRAME) {
            module->hdr_address = (module->start + range.position) & ju_word_mask(cpu);
            module->hdr_size = range.size;
        }
    }
}

static ju_status read_remote_module(ju_remote *remote, module_reading *reading) {
    const ju_cpu *cpu = remote->space.cpu;
    ju_remote_module *module = &reading->module;
    ju_remote_image image = {remote, module->start};
    ju_elf_source source = ju_remote_image_source(&image);
    ju_elf elf;
    ju_elf_layout layout = {0};
    ju_status status = ju_elf_open(&elf, &source);
    if (!status && ju_elf_is_for(&elf, cpu->elf_machine, cpu->word_size))
        status = ju_elf_read_layout(&elf, &layout);
    if (status == JU_ERR_UNREADABLE)
        return ju_fail(status, "cannot read the headers of the module at %#" PRIx64, module->start);
    if (status || !layout.size || layout.size > ju_word_mask(cpu) - module->start)
        return ju_fail(JU_ERR_MALFORMED, "there is no valid ELF module for %s at %#" PRIx64,
                       cpu->name, module->start);
    module->size = layout.size;
    module->bias = module->start - layout.base;
    module->fingerprint = layout.fingerprint;
    module->has_build_id = layout.build_id.size;
    read_remote_segments(cpu, &elf, &layout, reading);
    return JU_OK;
}

static bool modules_overlap(const ju_remote_module *a, const ju_remote_module *b) {
    const ju_elf_range *segments = JU_ITEMS(b->segments, ju_elf_range);
    for (size_t i = 0; i < JU_ITEM_COUNT(b->segments, ju_elf_range); i++)
        if (module_overlaps(a, b->start + segments[i].position, segments[i].size))
            return true;
    return false;
}

/* A module without a build id may have been rebuilt and loaded again, so it is never the same. */
static bool is_same_module(const ju_remote_module *a, const ju_remote_module *b) {
    return a->start == b->start && a->has_build_id && a->fingerprint == b->fingerprint &&
           a->path.size == b->path.size &&
           (!a->path.size || !memcmp(a->path.bytes, b->path.bytes, a->path.size));
}

static ju_status make_room_for_module(ju_remote *remote, const module_reading *reading) {
    const ju_remote_module *module = &reading->module;
    if (JU_ITEM_COUNT(remote->modules, ju_remote_module) == JU_MAX_REMOTE_MODULES)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_MODULES modules");
    if (reading->root_count > JU_MAX_REMOTE_ROOTS - remote->root_count)
        return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_ROOTS roots");
    remote->modules.failed = false;
    if (module->path.failed || module->segments.failed || module->code.failed ||
        !ju_begin_put(&remote->modules, sizeof *module))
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
    free_remote_module(module);
    return status;
}
