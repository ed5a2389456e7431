/* Names of the target's native code, from symbol tables of either ELF class. The files are no more
 * trusted than its memory. */
#include "elf/symbol.h"
#include "base/error.h"
#include "base/map.h"
#include "remote/remote.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct remote_symbol_entry {
    uint64_t start;
    uint64_t size;
    uint32_t name;
    uint32_t rank; /* among aliases, the highest is shown */
} remote_symbol_entry;

typedef struct module_file {
    ju_remote *remote;
    ju_remote_module *module;
    int descriptor; /* -1 if the file is in the target's memory */
    uint64_t size;
    bool lacks_memory;
} module_file;

/* Replaces what `out` holds. */
static bool read_module_file(module_file *file, uint64_t offset, uint64_t size, ju_writer *out) {
    ju_writer_clear(out);
    if (!size || size > JU_MAX_REMOTE_COPY || offset > file->size || size > file->size - offset)
        return false;
    bool is_read;
    if (file->descriptor < 0) {
        is_read = !ju_remote_append(file->remote, file->module->start + offset, size, out);
    } else {
        void *space = ju_put_space(out, (size_t)size);
        is_read = space &&
                  pread64(file->descriptor, space, (size_t)size, (off64_t)offset) == (ssize_t)size;
    }
    file->lacks_memory |= out->failed;
    return is_read;
}

static bool file_has_mark(module_file *file, ju_file_mark mark, ju_writer *scratch) {
    return !mark.size || (read_module_file(file, mark.offset, mark.size, scratch) &&
                          ju_hash_bytes(scratch->bytes, scratch->size) == mark.hash);
}

static bool read_file_section(module_file *file, const uint8_t *section, ju_writer *out) {
    const ju_cpu *cpu = file->remote->space.cpu;
    return read_module_file(file, JU_ELF_FIELD(cpu, section, Shdr, sh_offset),
                            JU_ELF_FIELD(cpu, section, Shdr, sh_size), out);
}

/* Reads .symtab, or else .dynsym, and its strings. */
static bool read_symbol_table(module_file *file, ju_writer *sections, ju_writer *table) {
    const ju_cpu *cpu = file->remote->space.cpu;
    size_t stride = JU_ELF_SIZE(cpu, Shdr);
    if (!file_has_mark(file, file->module->program_headers, table) ||
        !file_has_mark(file, file->module->build_id, table) ||
        !read_module_file(file, 0, JU_ELF_SIZE(cpu, Ehdr), table) ||
        !read_module_file(file, JU_ELF_FIELD(cpu, table->bytes, Ehdr, e_shoff),
                          JU_ELF_FIELD(cpu, table->bytes, Ehdr, e_shnum) * stride, sections))
        return false;
    const uint8_t *chosen = NULL;
    for (size_t at = 0; at < sections->size; at += stride) {
        uint64_t type = JU_ELF_FIELD(cpu, sections->bytes + at, Shdr, sh_type);
        if (type == SHT_SYMTAB || (type == SHT_DYNSYM && !chosen))
            chosen = sections->bytes + at;
    }
    uint64_t link = chosen ? JU_ELF_FIELD(cpu, chosen, Shdr, sh_link) * stride : UINT64_MAX;
    return link < sections->size && read_file_section(file, chosen, table) &&
           read_file_section(file, sections->bytes + link, &file->module->strings);
}

static int compare_remote_symbols(const void *left, const void *right) {
    const remote_symbol_entry *a = left;
    const remote_symbol_entry *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->rank != b->rank ? (a->rank < b->rank ? -1 : 1)
                              : (a->name < b->name) - (a->name > b->name);
}

static void index_remote_symbols(const ju_cpu *cpu, const ju_writer *table,
                                 ju_remote_module *module) {
    size_t stride = JU_ELF_SIZE(cpu, Sym);
    module->strings.bytes[module->strings.size - 1] = '\0';
    for (size_t at = 0; at + stride <= table->size; at += stride) {
        const uint8_t *symbol = table->bytes + at;
        uint64_t info = JU_ELF_FIELD(cpu, symbol, Sym, st_info);
        remote_symbol_entry entry = {
            .start = (module->bias + JU_ELF_FIELD(cpu, symbol, Sym, st_value)) & ju_word_mask(cpu),
            .size = JU_ELF_FIELD(cpu, symbol, Sym, st_size),
            .name = (uint32_t)JU_ELF_FIELD(cpu, symbol, Sym, st_name)};
        if (!ju_is_function_symbol(info) || !entry.size || entry.name >= module->strings.size ||
            JU_ELF_FIELD(cpu, symbol, Sym, st_shndx) == SHN_UNDEF)
            continue;
        entry.rank = ju_symbol_rank((char)module->strings.bytes[entry.name], info);
        ju_put_bytes(&module->symbols, &entry, sizeof entry);
    }
    if (module->symbols.size)
        qsort(module->symbols.bytes, JU_ITEM_COUNT(module->symbols, remote_symbol_entry),
              sizeof(remote_symbol_entry), compare_remote_symbols);
}

/* A missing, changed or broken file just has no symbols. False if there is no memory. */
static bool load_remote_symbols(ju_remote *remote, ju_remote_module *module) {
    module_file file = {.remote = remote, .module = module, .descriptor = -1, .size = UINT64_MAX};
    if (module->path.size) {
        const char *path = JU_ITEMS(module->path, char);
        struct stat64 facts;
        if (stat64(path, &facts) || !S_ISREG(facts.st_mode) ||
            (file.descriptor = open64(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
            return true;
        file.size = (uint64_t)facts.st_size;
    }
    ju_writer sections = {0};
    ju_writer table = {0};
    if (read_symbol_table(&file, &sections, &table))
        index_remote_symbols(remote->space.cpu, &table, module);
    ju_writer_free(&sections);
    ju_writer_free(&table);
    if (file.descriptor >= 0)
        close(file.descriptor);
    return !file.lacks_memory && !module->symbols.failed;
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
    const remote_symbol_entry *entries = JU_ITEMS(module->symbols, remote_symbol_entry);
    size_t above = 0;
    for (size_t end = JU_ITEM_COUNT(module->symbols, remote_symbol_entry); above < end;) {
        size_t middle = above + (end - above) / 2;
        if (entries[middle].start <= address)
            above = middle + 1;
        else
            end = middle;
    }
    if (above && address - entries[above - 1].start < entries[above - 1].size) {
        symbol->name = JU_ITEMS(module->strings, char) + entries[above - 1].name;
        symbol->start = entries[above - 1].start;
    }
    return JU_OK;
}
