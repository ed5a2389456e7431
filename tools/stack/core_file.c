/* Reads a dead process's memory: from its core file, or from the files that it had mapped where the
 * core leaves their unchanged pages out. */
#include "tools/stack/core_file.h"

#include "arch/prstatus.h"
#include "base/error.h"
#include "base/memory.h"
#include "remote/process.h"
#include "tools/stack/image.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_PAGE = 4096 };

/* It is absent if the file cannot be opened, or is not the one that was mapped. */
static elf_image *backing_file(core_file *core, const char *path) {
    uintptr_t key = (uintptr_t)pool_keep(&core->target->strings, path, strlen(path));
    elf_image *mapped = ju_pointer(ju_map_next(&core->files, key, &(size_t){0}));
    if (mapped)
        return mapped;
    mapped = ju_allocate_zeroed(sizeof *mapped);
    ju_map_add(&core->files, key, (uintptr_t)mapped);
    char buffer[PATH_MAX];
    ju_file file;
    if (ju_open_file(ju_path_from_here(core->target->root, path, buffer), &file))
        image_map(&file, mapped);
    return mapped;
}

static bool read_within_page(core_file *core, uint64_t address, uint8_t *buffer, size_t size) {
    const address_range *found = ranges_find(&core->notes.contents, address);
    if (found)
        return size <= found->size - (address - found->start) &&
               ju_elf_read(&core->source, found->value + (address - found->start), buffer, size);
    if (!(found = ranges_find(&core->mapped, address)))
        return false;
    const ju_mapping *mapping = &JU_ITEMS(core->notes.files.mappings, ju_mapping)[found->value];
    const elf_image *file = backing_file(core, mapping->path);
    uint64_t position = mapping->offset + (address - mapping->start);
    return file->bytes && ju_elf_read(&(ju_elf_source){.bytes = file->bytes, .size = file->size},
                                      position, buffer, size);
}

static bool read_memory(void *core, uint64_t address, void *buffer, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = SMALLEST_PAGE - (size_t)((address + done) % SMALLEST_PAGE);
        piece = piece < size - done ? piece : size - done;
        if (!read_within_page(core, address + done, (uint8_t *)buffer + done, piece))
            return false;
    }
    return true;
}

static ju_status read_registers(void *context, int32_t id, ju_remote_registers *registers) {
    core_file *core = context;
    size_t count = JU_ITEM_COUNT(core->notes.threads, core_thread);
    for (size_t i = 0; i < count; i++) {
        const core_thread *thread =
            &JU_ITEMS(core->notes.threads, core_thread)[core->next_thread++ % count];
        if (thread->id != id)
            continue;
        uint8_t bytes[JU_LARGEST_PRSTATUS];
        size_t size =
            thread->registers.size < sizeof bytes ? (size_t)thread->registers.size : sizeof bytes;
        registers->signature_mask = core->notes.signature_mask;
        if (ju_elf_read(&core->source, thread->registers.position, bytes, size) &&
            ju_registers_from_prstatus(core->notes.cpu, bytes, size, registers))
            return JU_OK;
        break;
    }
    return ju_fail(JU_ERR_MALFORMED, "the core file has no registers for thread %d", (int)id);
}

static void add_mapping(core_file *core, size_t index) {
    const ju_mapping *mapping = &JU_ITEMS(core->notes.files.mappings, ju_mapping)[index];
    ranges_add(&core->mapped, mapping->start, mapping->end - mapping->start, index);
}

/* ---- qemu-user writes no list of files, so we follow the dynamic loader's. ---- */

static const char *read_path(core_file *core, uint64_t address) {
    char path[PATH_MAX] = "";
    for (size_t i = 0;
         i + 1 < sizeof path && read_memory(core, address + i, &path[i], 1) && path[i];)
        i++;
    return pool_keep_text(&core->target->strings, path);
}

/* Lists the mappings that loading the file made, and returns where its dynamic section is. */
static uint64_t list_loaded_file(core_file *core, const char *path, uint64_t bias) {
    const elf_image *file = backing_file(core, path);
    if (!file->bytes)
        target_warn(core->target, path, "cannot open this file; see --exe and --root");
    uint64_t dynamic = 0;
    Elf64_Phdr segment;
    for (size_t i = 0; ju_elf_segment(&file->elf, i, &segment); i++) {
        uint64_t start = bias + segment.p_vaddr;
        dynamic = segment.p_type == PT_DYNAMIC ? start : dynamic;
        if (segment.p_type != PT_LOAD)
            continue;
        uint64_t slack = segment.p_offset % SMALLEST_PAGE;
        ju_mapping mapping = {.start = start - slack,
                              .end = start + segment.p_filesz,
                              .offset = segment.p_offset - slack,
                              .is_executable = segment.p_flags & PF_X,
                              .path = path};
        ju_put_bytes(&core->notes.files.mappings, &mapping, sizeof mapping);
        add_mapping(core, JU_ITEM_COUNT(core->notes.files.mappings, ju_mapping) - 1);
    }
    return dynamic;
}

static const char *absolute_path(core_file *core, const char *path) {
    char buffer[PATH_MAX];
    return path && *path != '/' && realpath(path, buffer)
               ? pool_keep_text(&core->target->strings, buffer)
               : path;
}

/* DT_DEBUG leads to r_debug, whose second word is the first link_map. That begins with the bias,
 * the path, the dynamic section and the next one. */
static void list_files_from_loader(core_file *core, const char *program) {
    ju_remote *remote = core->target->remote;
    if (!program && !(program = absolute_path(core, read_path(core, core->notes.program_name)))) {
        target_warn(core->target, NULL, "the core file does not name its program; see --exe");
        return;
    }
    uint64_t word = core->notes.cpu->word_size;
    uint64_t bias = core->notes.entry_point - backing_file(core, program)->elf.header.e_entry;
    uint64_t entry = list_loaded_file(core, program, bias);
    ju_status status = JU_OK;
    for (uint64_t tag; (tag = ju_remote_word(remote, entry, &status)) && tag != DT_DEBUG;)
        entry += 2 * word;
    uint64_t link =
        ju_remote_word(remote, ju_remote_word(remote, entry + word, &status) + word, &status);
    ju_cycle_watch watch = {0};
    for (size_t i = 0; link && i < JU_MAX_REMOTE_MODULES && !ju_closes_cycle(&watch, link); i++) {
        const char *path = read_path(core, ju_remote_word(remote, link + word, &status));
        if (i && path && strchr(path, '/'))
            list_loaded_file(core, absolute_path(core, path),
                             ju_remote_word(remote, link, &status));
        link = ju_remote_word(remote, link + 3 * word, &status);
    }
}

/* ---- Modules ---- */

static void list_files_from_note(core_file *core, const char *program) {
    ju_mapping *mappings = JU_ITEMS(core->notes.files.mappings, ju_mapping);
    size_t count = JU_ITEM_COUNT(core->notes.files.mappings, ju_mapping);
    for (size_t i = 0; i < count; i++)
        add_mapping(core, i);
    const address_range *entry =
        program ? ranges_find(&core->mapped, core->notes.entry_point) : NULL;
    const char *old_path = entry ? mappings[entry->value].path : NULL;
    for (size_t i = 0; old_path && i < count; i++)
        if (!strcmp(mappings[i].path, old_path))
            mappings[i].path = program;
}

/* A core keeps each module's first page, which tells whether its file has changed since. */
static ju_status add_module(void *context, uint64_t start, const char *path, uint64_t *end) {
    core_file *core = context;
    ju_remote *remote = core->target->remote;
    const ju_remote_module *module =
        ju_remote_add_module(remote, start, path) ? NULL : ju_remote_module_at(remote, start);
    if (!module || !path)
        return JU_OK;
    *end = start + module->size;
    path = target_own_path(core->target, path);
    elf_image *file = backing_file(core, path);
    if (!file->bytes) {
        target_warn(core->target, path, "cannot open this file; see --exe and --root");
    } else if (!ju_is_file_of_module(&file->elf, module)) {
        target_warn(core->target, path,
                    "this is not the file that was loaded; see --exe and --root");
        image_unmap(file);
    }
    return JU_OK;
}

bool core_file_open(core_file *core, stack_target *target, const ju_elf_source *source) {
    *core = (core_file){.target = target, .source = *source};
    core_notes *notes = &core->notes;
    const command_options *chosen = target->options;
    const char *fault = core_notes_read(source, notes);
    ju_accessors accessors = {
        .context = core, .read_memory = read_memory, .read_registers = read_registers};
    if (fault || ju_remote_new(notes->cpu->arch, &accessors, &target->remote)) {
        target_warn(target, chosen->core, fault ? fault : ju_error_message());
        return false;
    }
    if (notes->is_truncated)
        target_warn(target, chosen->core, "this core file is cut short; see `ulimit -c`");
    ju_set_standstill(target->remote, true);
    target->map = &notes->files;
    target->pid = target->own_pid = notes->pid;
    target->user = notes->user;
    target->signal = notes->signal;
    snprintf(target->root, sizeof target->root, "%s", chosen->root ? chosen->root : "");

    for (size_t i = 0; i < ranges_count(&notes->segments); i++) {
        const address_range *segment = &JU_ITEMS(notes->segments.items, address_range)[i];
        if (segment->value & PF_X)
            ju_remote_add_code_range(target->remote, segment->start, segment->size);
    }
    const char *program = absolute_path(core, chosen->program);
    (notes->files.mappings.size ? list_files_from_note : list_files_from_loader)(core, program);
    ju_each_mapped_file(target->root, &notes->files, add_module, core);
    if (notes->vdso)
        ju_remote_add_module(target->remote, notes->vdso, NULL);
    return true;
}

void core_file_close(core_file *core) {
    ju_remote_free(core->target->remote);
    for (size_t i = 0; i < core->files.capacity; i++) {
        elf_image *mapped = ju_pointer(core->files.entries[i].value);
        if (mapped) {
            image_unmap(mapped);
            ju_free(mapped, sizeof *mapped);
        }
    }
    ju_map_free(&core->files);
    ranges_free(&core->mapped);
    core_notes_free(&core->notes);
}
