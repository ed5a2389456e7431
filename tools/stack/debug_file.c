/* Looks where gdb does: by build id under each debug folder, and by .gnu_debuglink beside the
 * module and under those folders. A file counts only if its build id or checksum is right. */
#include "tools/stack/debug_file.h"

#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_BUILD_ID = 64 };

static const char system_folder[] = "/usr/lib/debug";

typedef struct search {
    const stack_target *target;
    uint8_t build_id[LONGEST_BUILD_ID];
    size_t build_id_size; /* if 0, the checksum decides */
    uint32_t checksum;
    elf_image found;
} search;

static uint32_t crc32_of(const elf_image *file) {
    uint32_t table[256];
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < file->size; i++)
        sum = sum >> 8 ^ table[(sum ^ file->bytes[i]) & 0xff];
    return ~sum;
}

/* A debug file's program headers describe the module, so only its sections can be believed. */
static bool has_build_id(const elf_image *file, const search *wanted) {
    Elf64_Shdr section;
    for (uint32_t i = 1; ju_elf_section(&file->elf, i, &section); i++) {
        ju_elf_range notes = {section.sh_offset, section.sh_size};
        ju_elf_range id;
        if (section.sh_type == SHT_NOTE && image_contents(file, &section) &&
            ju_elf_next_note(&file->elf.source, &notes, section.sh_addralign, "GNU",
                             NT_GNU_BUILD_ID, &id))
            return id.size == wanted->build_id_size &&
                   !memcmp(file->bytes + id.position, wanted->build_id, wanted->build_id_size);
    }
    return false;
}

/* Tries the path under the target's root, and then under ours. */
static JU_PRINTF(2, 3) void try_path(search *wanted, const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    for (int is_ours = 0; is_ours < 2 && !wanted->found.bytes; is_ours++) {
        ju_file file;
        if ((is_ours ? ju_open_file(path, &file) : target_open_file(wanted->target, path, &file)) &&
            image_map(&file, &wanted->found) &&
            !(wanted->build_id_size ? has_build_id(&wanted->found, wanted)
                                    : wanted->found.elf.section_count &&
                                          crc32_of(&wanted->found) == wanted->checksum))
            image_unmap(&wanted->found);
    }
}

static void try_build_id(search *wanted) {
    char hex[2 * LONGEST_BUILD_ID + 1];
    if (!wanted->build_id_size)
        return;
    for (size_t i = 0; i < wanted->build_id_size; i++)
        snprintf(hex + 2 * i, 3, "%02x", wanted->build_id[i]);
    const char *given = wanted->target->options->debug_folder;
    if (given)
        try_path(wanted, "%s/.build-id/%.2s/%s.debug", given, hex, hex + 2);
    try_path(wanted, "%s/.build-id/%.2s/%s.debug", system_folder, hex, hex + 2);
}

static void try_link(search *wanted, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    int length = slash ? (int)(slash - path) : 0;
    const char *given = wanted->target->options->debug_folder;
    if (given) {
        try_path(wanted, "%s/%s", given, name);
        try_path(wanted, "%s%.*s/%s", given, length, path, name);
    }
    try_path(wanted, "%.*s/.debug/%s", length, path, name);
    try_path(wanted, "%s%.*s/%s", system_folder, length, path, name);
    if (*name == '/')
        try_path(wanted, "%s", name);
    else if (!slash || strcmp(slash + 1, name) != 0) /* The module itself has the right id too. */
        try_path(wanted, "%.*s/%s", length, path, name);
}

/* Both kinds of link are a name and then what identifies the file. NULL if there is none. */
static const char *read_link(const elf_image *file, const char *section_name, size_t *rest) {
    Elf64_Shdr section;
    const char *name = image_find_section(file, section_name, &section)
                           ? (const char *)image_contents(file, &section)
                           : NULL;
    if (!name || !memchr(name, 0, (size_t)section.sh_size))
        return NULL;
    *rest = (size_t)section.sh_size - strlen(name) - 1;
    return name;
}

static void read_build_id(const ju_elf_source *source, search *wanted) {
    ju_elf elf;
    ju_elf_layout layout;
    if (!ju_elf_open(&elf, source) && !ju_elf_read_layout(&elf, &layout) &&
        layout.build_id.size <= LONGEST_BUILD_ID &&
        ju_elf_read(source, layout.build_id.position, wanted->build_id,
                    (size_t)layout.build_id.size))
        wanted->build_id_size = (size_t)layout.build_id.size;
}

elf_image find_debug_file(const stack_target *target, const ju_remote_module *module,
                          const elf_image *file) {
    search wanted = {.target = target};
    /* A module whose own file is gone still has its id in memory. */
    ju_remote_image loaded = {target->remote, module->start};
    ju_elf_source source = file->bytes ? file->elf.source : ju_remote_image_source(&loaded);
    read_build_id(&source, &wanted);
    try_build_id(&wanted);
    size_t rest;
    const char *name = read_link(file, ".gnu_debuglink", &rest);
    if (name && rest >= sizeof wanted.checksum) {
        memcpy(&wanted.checksum, name + strlen(name) + 1 + rest - sizeof wanted.checksum,
               sizeof wanted.checksum);
        try_link(&wanted, target_own_path(target, JU_ITEMS(module->path, char)), name);
    }
    return wanted.found;
}

elf_image find_shared_debug_file(const stack_target *target, const char *path,
                                 const elf_image *debug) {
    search wanted = {.target = target};
    size_t rest;
    const char *name = read_link(debug, ".gnu_debugaltlink", &rest);
    if (name && rest && rest <= LONGEST_BUILD_ID) {
        memcpy(wanted.build_id, name + strlen(name) + 1, wanted.build_id_size = rest);
        try_build_id(&wanted);
        try_link(&wanted, path, name);
    }
    return wanted.found;
}
