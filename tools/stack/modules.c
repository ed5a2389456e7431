/* Opens each module's file and debug file, and keeps what has been read from them. */
#include "tools/stack/modules.h"

#include "base/memory.h"
#include "tools/stack/debug_file.h"
#include "tools/stack/debug_info.h"
#include "tools/stack/frame_table.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct symbol_table {
    bool is_read;
    ju_symbol_index index;
    ju_writer memory;
} symbol_table;

typedef struct variable_search {
    const char *name; /* NULL until it has been searched for */
    uint64_t address;
} variable_search;

/* Addresses here are the file's own. */
typedef struct module_files {
    uint64_t fingerprint;
    const char *path; /* as the target knows it */
    elf_image file;
    bool has_sought_debug_file;
    elf_image debug;
    symbol_table own_symbols;
    symbol_table debug_symbols;
    bool has_read_source;
    elf_image shared;
    debug_info *source;
    bool has_read_rules;
    frame_table eh_frame;
    frame_table debug_frame;
    variable_search variables[KNOWN_VARIABLES];
} module_files;

/* False if the file cannot be opened. One that is not the module's leaves `file` absent. */
static bool map_module_file(const char *path, const ju_remote_module *module, elf_image *file) {
    ju_file opened;
    if (!ju_open_file(path, &opened))
        return false;
    if (image_map(&opened, file) && !ju_is_file_of_module(&file->elf, module))
        image_unmap(file);
    return true;
}

/* A running process still holds a file that has been deleted, by an upgrade say. Only root can open
 * all of those, but whoever can trace it can open its program. */
static void map_deleted_file(const stack_target *target, const ju_remote_module *module,
                             elf_image *file) {
    const ju_mapping *mapping =
        target->options->core ? NULL : ju_find_mapping(target->map, module->start);
    if (!mapping)
        return;
    char path[80];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, (int)target->pid,
             mapping->start, mapping->end);
    if (map_module_file(path, module, file))
        return;
    snprintf(path, sizeof path, "/proc/%d/exe", (int)target->pid);
    map_module_file(path, module, file);
}

static module_files *files_of(module_set *all, const ju_remote_module *module) {
    const char *path = JU_ITEMS(module->path, char);
    const char *own_path =
        pool_keep_text(&all->target->strings, path ? target_own_path(all->target, path) : "vdso");
    uintptr_t key = (uintptr_t)module->fingerprint;
    module_files *files;
    for (size_t probes = 0; (files = ju_pointer(ju_map_next(&all->files, key, &probes)));)
        if (files->fingerprint == module->fingerprint && files->path == own_path)
            return files;
    files = ju_allocate_zeroed(sizeof *files);
    files->fingerprint = module->fingerprint;
    files->path = own_path;
    ju_map_add(&all->files, key, (uintptr_t)files);
    if (path && !map_module_file(path, module, &files->file))
        map_deleted_file(all->target, module, &files->file);
    return files;
}

bool modules_open(module_set *all, uint64_t address) {
    const ju_remote_module *module = ju_remote_module_at(all->target->remote, address);
    return module && files_of(all, module);
}

uint64_t modules_original_address(const module_set *all, uint64_t address) {
    const stack_target *target = all->target;
    const ju_mapping *copy = ju_find_mapping(target->map, address);
    if (!copy || *copy->path != '/' || ju_remote_module_at(target->remote, address))
        return address;
    uint64_t offset = copy->offset + (address - copy->start);
    for (size_t i = 0; i < JU_ITEM_COUNT(target->map->mappings, ju_mapping); i++) {
        const ju_mapping *other = &JU_ITEMS(target->map->mappings, ju_mapping)[i];
        if (offset - other->offset < other->end - other->start && other->is_executable &&
            !strcmp(other->path, copy->path) && ju_remote_module_at(target->remote, other->start))
            return other->start + (offset - other->offset);
    }
    return address;
}

static const elf_image *debug_file_of(module_set *all, const ju_remote_module *module,
                                      module_files *files) {
    if (!files->has_sought_debug_file)
        files->debug = find_debug_file(all->target, module, &files->file);
    files->has_sought_debug_file = true;
    return &files->debug;
}

static const elf_image *file_with_dwarf(module_set *all, const ju_remote_module *module,
                                        module_files *files, const char *section) {
    return image_has_dwarf(&files->file, section) ? &files->file
                                                  : debug_file_of(all, module, files);
}

static bool find_symbol(symbol_table *symbols, const elf_image *file, uint64_t bias,
                        uint64_t address, ju_remote_symbol *symbol) {
    if (!symbols->is_read) {
        ju_elf elf = file->elf;
        ju_elf_symbols table;
        size_t size = ju_plan_symbol_index(&elf, &table);
        if (size)
            ju_build_symbol_index(&elf, &table, ju_put_space(&symbols->memory, size),
                                  &symbols->index);
        symbols->is_read = true;
    }
    const ju_indexed_symbol *found = ju_find_indexed_symbol(&symbols->index, address - bias);
    if (found)
        *symbol = (ju_remote_symbol){.name = symbols->index.names + found->name,
                                     .start = found->start + bias};
    return found;
}

bool modules_describe(module_set *all, uint64_t address, code_place *result) {
    stack_target *target = all->target;
    const ju_remote_module *module = ju_remote_module_at(target->remote, address);
    if (!module)
        return false;
    module_files *files = files_of(all, module);
    result->module = files->path;
    result->module_address = module->start;
    ju_remote_symbol symbol = {0};
    if (!module->path.size)
        ju_remote_find_symbol(target->remote, address, &symbol); /* The vDSO has no file. */
    else if (!find_symbol(&files->own_symbols, &files->file, module->bias, address, &symbol))
        find_symbol(&files->debug_symbols, debug_file_of(all, module, files), module->bias, address,
                    &symbol);
    if (symbol.name && *symbol.name) {
        /* A .symtab has names like "read@@GLIBC_2.2.5". */
        const char *version = strstr(symbol.name + 1, "@@");
        result->function.name =
            pool_keep(&target->strings, symbol.name,
                      version ? (size_t)(version - symbol.name) : strlen(symbol.name));
        result->start = symbol.start;
        result->named_by = NAMED_BY_SYMBOL;
    }
    if (target->options->wants_source && !files->has_read_source) {
        const elf_image *dwarf = file_with_dwarf(all, module, files, "info");
        files->shared = find_shared_debug_file(target, files->path, dwarf);
        files->source = debug_info_open(dwarf, &files->shared);
        files->has_read_source = true;
    }
    debug_info_describe(files->source, address - module->bias, &target->strings, result);
    return true;
}

static void read_rules(module_set *all, const ju_remote_module *module, module_files *files) {
    ju_arch arch = ju_remote_arch(all->target->remote);
    Elf64_Shdr section;
    /* `gcc -static` writes no .eh_frame_hdr, without which the library cannot find .eh_frame. */
    if (!module->hdr_size && image_find_section(&files->file, ".eh_frame", &section) &&
        image_contents(&files->file, &section))
        frame_table_of_eh_frame(&files->eh_frame,
                                &(ju_section){.bytes = image_contents(&files->file, &section),
                                              .size = (size_t)section.sh_size,
                                              .address = section.sh_addr,
                                              .arch = arch});
    ju_writer copy = {0};
    debug_info_copy_frames(file_with_dwarf(all, module, files, "frame"), &copy);
    frame_table_of_debug_frame(&files->debug_frame,
                               &(ju_section){.bytes = copy.bytes, .size = copy.size, .arch = arch});
    ju_writer_free(&copy);
    files->has_read_rules = true;
}

bool modules_find_rules(module_set *all, uint64_t address, ju_fde *fde) {
    const ju_remote_module *module = ju_remote_module_at(all->target->remote, address);
    if (!module)
        return false;
    module_files *files = files_of(all, module);
    if (!files->has_read_rules)
        read_rules(all, module, files);
    return frame_table_find(&files->eh_frame, address, module->bias, fde) ||
           frame_table_find(&files->debug_frame, address, module->bias, fde);
}

static bool take_if_wanted(void *context, const Elf64_Sym *symbol, const char *name) {
    variable_search *search = context;
    size_t length = strlen(search->name);
    if (strncmp(name, search->name, length) != 0 || (name[length] && name[length] != '@'))
        return true;
    search->address = symbol->st_value;
    return false;
}

void modules_list_variable(module_set *all, known_variable which, ju_writer *addresses) {
    static const char *const names[] = {
        [GDB_DESCRIPTOR] = "__jit_debug_descriptor", [STDIO_STREAMS] = "_IO_list_all"};
    const ju_writer *list = &all->target->remote->modules;
    ju_writer_clear(addresses);
    for (size_t i = 0; i < JU_ITEM_COUNT(*list, ju_remote_module); i++) {
        const ju_remote_module *module = &JU_ITEMS(*list, ju_remote_module)[i];
        module_files *files = files_of(all, module);
        variable_search *search = &files->variables[which];
        if (!search->name) {
            search->name = names[which];
            image_each_symbol(&files->file, search->name, take_if_wanted, search);
            if (!search->address)
                image_each_symbol(debug_file_of(all, module, files), search->name, take_if_wanted,
                                  search);
        }
        if (search->address)
            ju_put_uint(addresses, module->bias + search->address, sizeof(uint64_t));
    }
}

void modules_free(module_set *all) {
    for (size_t i = 0; i < all->files.capacity; i++) {
        module_files *files = ju_pointer(all->files.entries[i].value);
        if (!files)
            continue;
        debug_info_close(files->source);
        frame_table_free(&files->eh_frame);
        frame_table_free(&files->debug_frame);
        ju_writer_free(&files->own_symbols.memory);
        ju_writer_free(&files->debug_symbols.memory);
        image_unmap(&files->file);
        image_unmap(&files->debug);
        image_unmap(&files->shared);
        ju_free(files, sizeof *files);
    }
    ju_map_free(&all->files);
}
