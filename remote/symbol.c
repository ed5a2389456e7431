/* Names of the target's native code, from symbol tables of either ELF class. The files are no more
 * trusted than its memory. */
#include "base/error.h"
#include "os/file.h"
#include "remote/remote.h"

/* A changed or broken file just has no symbols. False if there is no memory. */
static bool index_remote_symbols(ju_remote_module *module, const ju_elf_source *source) {
    ju_elf elf;
    ju_elf_symbols table;
    if (ju_elf_open(&elf, source) || !ju_is_file_of_module(&elf, module))
        return true;
    size_t size = ju_plan_symbol_index(&elf, &table);
    if (!size || size > JU_MAX_REMOTE_COPY)
        return true;
    void *memory = ju_put_space(&module->symbol_memory, size);
    if (memory)
        ju_build_symbol_index(&elf, &table, memory, &module->symbols);
    return memory;
}

static bool load_remote_symbols(ju_remote *remote, ju_remote_module *module) {
    if (!module->path.size) {
        ju_remote_image image = {remote, module->start};
        ju_elf_source memory = ju_remote_image_source(&image);
        return index_remote_symbols(module, &memory);
    }
    ju_file file;
    if (!ju_open_file(JU_ITEMS(module->path, char), &file))
        return true;
    bool had_memory = index_remote_symbols(
        module, &(ju_elf_source){.size = file.size, .read = ju_read_file, .context = &file});
    ju_close_file(&file);
    return had_memory;
}

ju_status ju_remote_find_symbol(ju_remote *remote, uint64_t address, ju_remote_symbol *symbol) {
    ju_remote_module *module = ju_remote_module_at(remote, address);
    if (!module)
        return JU_NOT_FOUND;
    if (!module->has_read_symbols) {
        ju_begin_visit(remote);
        if (!(module->has_read_symbols = load_remote_symbols(remote, module))) {
            ju_forget_module_tables(module);
            return ju_fail_memory();
        }
    }
    *symbol =
        (ju_remote_symbol){.path = JU_ITEMS(module->path, char), .module_address = module->start};
    uint64_t mask = ju_word_mask(remote->space.cpu);
    const ju_indexed_symbol *found =
        ju_find_indexed_symbol(&module->symbols, (address - module->bias) & mask);
    if (found) {
        symbol->name = module->symbols.names + found->name;
        symbol->start = (module->bias + found->start) & mask;
    }
    return JU_OK;
}
