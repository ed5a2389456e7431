/* Copies the objects on the lists, and indexes each one when an address first falls in it.
 *
 * An object is usually relocatable, with the address of each loaded section filled in. */
#include "tools/stack/gdb_list.h"

#include "base/hash.h"
#include "base/memory.h"
#include "remote/remote.h"
#include "tools/stack/debug_info.h"
#include "tools/stack/frame_table.h"

typedef struct listed_object {
    ju_writer bytes;
    elf_image image;
    uint64_t generation; /* of the latest update that found it */
    bool has_read_symbols;
    ranges functions; /* each value is the offset of a name in `bytes` */
    bool has_read_rules;
    frame_table rules;
    bool has_read_source;
    ju_writer relocated; /* a copy of `bytes` that libdw may change */
    debug_info *source;
} listed_object;

static void free_object(listed_object *object) {
    debug_info_close(object->source);
    frame_table_free(&object->rules);
    ranges_free(&object->functions);
    ju_writer_free(&object->relocated);
    ju_writer_free(&object->bytes);
    ju_free(object, sizeof *object);
}

/* Takes over `bytes`, unless an object with the same ones is known already. */
static listed_object *keep_object(gdb_list *list, ju_writer *bytes) {
    uintptr_t hash = ju_hash_bytes(bytes->bytes, bytes->size);
    listed_object *object;
    for (size_t probes = 0; (object = ju_pointer(ju_map_next(&list->objects, hash, &probes)));)
        if (object->bytes.size == bytes->size &&
            !memcmp(object->bytes.bytes, bytes->bytes, bytes->size))
            return object;
    object = ju_allocate_zeroed(sizeof *object);
    object->bytes = *bytes;
    *bytes = (ju_writer){0};
    image_of_bytes(object->bytes.bytes, object->bytes.size, &object->image);
    ju_map_add(&list->objects, hash, (uintptr_t)object);
    return object;
}

static void add_code_of(gdb_list *list, listed_object *object) {
    Elf64_Shdr section;
    for (uint32_t i = 1; ju_elf_section(&object->image.elf, i, &section); i++)
        if (section.sh_flags & SHF_EXECINSTR && section.sh_addr)
            ranges_add(&list->code, section.sh_addr, section.sh_size, (uintptr_t)object);
}

typedef struct list_reading {
    ju_writer found; /* listed_object *, newest first */
    ju_writer bytes;
    uint64_t bytes_left;
    size_t entries_left;
} list_reading;

/* A descriptor is two 32-bit numbers, the entry last changed and the first entry. An entry is the
 * next, the previous, the object's address and its size in 64 bits. */
static bool read_list(gdb_list *list, ju_remote *remote, uint64_t descriptor,
                      list_reading *reading) {
    uint64_t word = remote->space.cpu->word_size;
    ju_status status = JU_OK;
    ju_cycle_watch watch = {0};
    for (uint64_t entry = ju_remote_word(remote, descriptor + 8 + word, &status); entry;
         entry = ju_remote_word(remote, entry, &status)) {
        uint64_t address = ju_remote_word(remote, entry + 2 * word, &status);
        uint64_t size = ju_remote_uint(remote, entry + 3 * word, sizeof size, &status);
        if (ju_closes_cycle(&watch, entry) || !reading->entries_left)
            return false;
        reading->entries_left--;
        ju_writer_clear(&reading->bytes);
        if (size > reading->bytes_left)
            return false;
        bool is_read = size && !ju_remote_append(remote, address, size, &reading->bytes);
        reading->bytes_left -= reading->bytes.size;
        listed_object *object = is_read ? keep_object(list, &reading->bytes) : NULL;
        if (object && object->generation != list->generation) {
            object->generation = list->generation;
            ju_put_uint(&reading->found, (uintptr_t)object, sizeof(uintptr_t));
        }
    }
    return status == JU_OK;
}

static void drop_unlisted_objects(gdb_list *list) {
    ju_map kept = {0};
    for (size_t i = 0; i < list->objects.capacity; i++) {
        ju_map_entry entry = list->objects.entries[i];
        listed_object *object = ju_pointer(entry.value);
        if (object && object->generation == list->generation)
            ju_map_add(&kept, entry.key, entry.value);
        else if (object)
            free_object(object);
    }
    ju_map_free(&list->objects);
    list->objects = kept;
}

bool gdb_list_update(gdb_list *list, ju_remote *remote, const uint64_t *descriptors, size_t count) {
    list_reading reading = {.bytes_left = MOST_GDB_BYTES, .entries_left = MOST_GDB_OBJECTS};
    bool is_sound = true;
    list->generation++;
    for (size_t i = 0; i < count; i++)
        is_sound &= read_list(list, remote, descriptors[i], &reading);
    drop_unlisted_objects(list);
    ranges_free(&list->code);
    for (size_t i = JU_ITEM_COUNT(reading.found, uintptr_t); i--;)
        add_code_of(list, ju_pointer(JU_ITEMS(reading.found, uintptr_t)[i]));
    ju_writer_free(&reading.found);
    ju_writer_free(&reading.bytes);
    return is_sound;
}

void gdb_list_free(gdb_list *list) {
    gdb_list_update(list, NULL, NULL, 0);
}

/* Sections overlap when a JIT and this library both list some code, or list the gaps between. */
typedef struct object_search {
    const address_range *latest;
    unsigned count;
} object_search;

static listed_object *next_object_at(const gdb_list *list, uint64_t address,
                                     object_search *search) {
    search->latest = ranges_find_older(&list->code, address, search->latest);
    return search->latest && search->count++ <= MOST_RECORDS_PASSED
               ? ju_pointer(search->latest->value)
               : NULL;
}

static bool index_symbol(void *context, const Elf64_Sym *symbol, const char *name) {
    listed_object *object = context;
    const ju_elf *elf = &object->image.elf;
    Elf64_Shdr section = {0};
    if (elf->header.e_type == ET_REL && symbol->st_shndx != SHN_ABS &&
        !ju_elf_section(elf, symbol->st_shndx, &section))
        return true;
    if (ju_elf_is_function(symbol) && *name &&
        !is_stand_in_name(name, section.sh_addr + symbol->st_value))
        ranges_add(&object->functions, section.sh_addr + symbol->st_value, symbol->st_size,
                   (uint64_t)((const uint8_t *)name - object->bytes.bytes));
    return true;
}

static void read_source(listed_object *object) {
    elf_image copy;
    object->has_read_source = true;
    if (!image_has_dwarf(&object->image, "info"))
        return;
    ju_put_bytes(&object->relocated, object->bytes.bytes, object->bytes.size);
    image_of_bytes(object->relocated.bytes, object->relocated.size, &copy);
    object->source = debug_info_open(&copy, &(elf_image){0});
}

bool gdb_list_describe(gdb_list *list, uint64_t address, bool wants_source, byte_pool *strings,
                       code_place *result) {
    listed_object *object;
    const address_range *function = NULL;
    for (object_search search = {0};
         !function && (object = next_object_at(list, address, &search));) {
        if (!object->has_read_symbols)
            image_each_symbol(&object->image, NULL, index_symbol, object);
        object->has_read_symbols = true;
        function = ranges_find(&object->functions, address);
    }
    if (!function)
        return false;
    const char *name = (const char *)object->bytes.bytes + function->value;
    result->start = function->start;
    result->size = function->size;
    result->function.name = pool_keep(strings, name, strnlen(name, LONGEST_NAME));
    if (wants_source && !object->has_read_source)
        read_source(object);
    debug_info_describe(object->source, address, strings, result);
    return true;
}

static bool has_relocations(const elf_image *object, uint32_t index) {
    Elf64_Shdr section;
    for (uint32_t i = 1; ju_elf_section(&object->elf, i, &section); i++)
        if ((section.sh_type == SHT_RELA || section.sh_type == SHT_REL) && section.sh_info == index)
            return true;
    return false;
}

/* LLVM lists an object as it was before linking. Its relocated .eh_frame is in the target. */
static void read_rules(listed_object *object, ju_remote *remote) {
    const elf_image *file = &object->image;
    ju_section rules = {.arch = ju_remote_arch(remote)};
    Elf64_Shdr section;
    if (image_find_section(file, ".text", &section))
        rules.text_base = section.sh_addr; /* LuaJIT's FDEs count from there. */
    ju_writer copy = {0};
    uint32_t index = image_find_section(file, ".eh_frame", &section);
    if (!index)
        debug_info_copy_frames(file, &copy);
    else if (image_contents(file, &section) && !has_relocations(file, index))
        ju_put_bytes(&copy, image_contents(file, &section), (size_t)section.sh_size);
    else if (ju_remote_append(remote, section.sh_addr, section.sh_size, &copy))
        ju_writer_clear(&copy);
    rules.bytes = copy.bytes;
    rules.size = copy.size;
    rules.address = index ? section.sh_addr : 0;
    (index ? frame_table_of_eh_frame : frame_table_of_debug_frame)(&object->rules, &rules);
    ju_writer_free(&copy);
    object->has_read_rules = true;
}

bool gdb_list_find_rules(gdb_list *list, ju_remote *remote, uint64_t address, ju_fde *fde) {
    listed_object *object;
    for (object_search search = {0}; (object = next_object_at(list, address, &search));) {
        if (!object->has_read_rules)
            read_rules(object, remote);
        if (frame_table_find(&object->rules, address, 0, fde))
            return true;
    }
    return false;
}
