/* Reads an object's DWARF with libdw, which also applies its relocations.
 *
 * DWARF keeps lines in a table, and inlined calls in a tree of address ranges. Both are flattened
 * into one list of changes, sorted by address. A function's locations are then one pass over its
 * part of that list. */
#include "adapters/orc/debug_info.h"

#include "jitunwind/source.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Deeper entries are ignored. This bounds our recursion, and the depth of inlining with it. */
enum { DEEPEST_ENTRY = JU_MAX_INLINE_DEPTH - 1 };

typedef struct position {
    const char *file; /* NULL if it is not known */
    uint32_t line;
    uint32_t column;
} position;

typedef struct inlined_call {
    const char *name;
    position call;
    size_t parent; /* Calls are numbered from 1, and 0 is the function that they are inlined in. */
    /* A function can be split over several FDEs, and each builder numbers its sites anew. */
    uintptr_t site_owner;
    ju_inline_site site;
} inlined_call;

/* At one address, changes apply in this order. */
typedef enum change_kind { LEAVE_CALL, ENTER_CALL, NEW_LINE } change_kind;

typedef struct change {
    uintptr_t address;
    change_kind kind;
    size_t rank;    /* It orders changes of one kind at one address. */
    size_t call;    /* the innermost inlined call from here on, unless this is NEW_LINE */
    position where; /* for NEW_LINE */
} change;

typedef struct array {
    void *items;
    size_t count;
    size_t capacity;
} array;

struct ju_orc_debug_info {
    const ju_orc_object *object;
    ju_orc_object copy; /* for libdw, which writes to it */
    Dwfl *session;
    Dwfl_Module *module;
    Dwarf_Addr bias;
    array changes;     /* change */
    array calls;       /* inlined_call */
    array paths;       /* char *, from malloc */
    size_t first_path; /* of the unit that is being read */
    bool is_out_of_memory;
};

static bool append(ju_orc_debug_info *info, array *list, const void *item, size_t size) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        void *grown = reallocarray(list->items, capacity, size);
        if (!grown) {
            info->is_out_of_memory = true;
            return false;
        }
        *list = (array){grown, list->count, capacity};
    }
    memcpy((char *)list->items + list->count++ * size, item, size);
    return true;
}

/* libdw lays the sections out at addresses of its own. Returns the linker's address for one of
 * those, or 0 if the linker dropped its section. */
static uintptr_t linked_address(const ju_orc_debug_info *info, Dwarf_Addr address) {
    address += info->bias;
    int base = dwfl_module_relocate_address(info->module, &address);
    GElf_Word index;
    if (base < 0 || !dwfl_module_relocation_info(info->module, (unsigned)base, &index) ||
        index >= info->object->section_count)
        return 0;
    const ju_orc_section *section = &info->object->sections[index];
    return section->sh_addr && address < section->sh_size ? section->sh_addr + (uintptr_t)address
                                                          : 0;
}

static const char *string_of(Dwarf_Die *entry, unsigned name) {
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name, Dwarf_Word otherwise) {
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &(Dwarf_Attribute){0}), &value) ? otherwise
                                                                                   : value;
}

/* libdw leaves a path relative if its directory is relative to that of the compilation. */
static void read_paths(ju_orc_debug_info *info, Dwarf_Die *unit) {
    info->first_path = info->paths.count;
    const char *directory = string_of(unit, DW_AT_comp_dir);
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(unit, &files, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);
        bool is_joined = name && *name != '/' && directory && *directory == '/';
        char *path;
        if (asprintf(&path, "%s%s%s", is_joined ? directory : "", is_joined ? "/" : "",
                     name ? name : "") < 0) {
            info->is_out_of_memory = true;
            return;
        }
        if (!append(info, &info->paths, (void *)&path, sizeof path))
            free(path);
    }
}

static const char *path_of(const ju_orc_debug_info *info, Dwarf_Word file) {
    char *const *paths = info->paths.items;
    return file < info->paths.count - info->first_path ? paths[info->first_path + file] : NULL;
}

static void read_lines(ju_orc_debug_info *info, Dwarf_Die *unit) {
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(unit, &lines, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        Dwarf_Files *files;
        size_t file;
        int line, column;
        bool is_end;
        if (dwarf_lineendsequence(row, &is_end) || is_end || dwarf_lineaddr(row, &address) ||
            dwarf_lineno(row, &line) || dwarf_linecol(row, &column) ||
            dwarf_line_file(row, &files, &file))
            continue;
        change added = {linked_address(info, address),
                        NEW_LINE,
                        i,
                        0,
                        {path_of(info, file), (uint32_t)line, (uint32_t)column}};
        if (added.address)
            append(info, &info->changes, &added, sizeof added);
    }
}

/* Returns the call's number, or 0 if there is no memory. */
static size_t read_inlined_call(ju_orc_debug_info *info, Dwarf_Die *entry, size_t parent,
                                size_t depth) {
    /* A linkage name is what the function's symbol would be, had it not been inlined. */
    const char *name = string_of(entry, DW_AT_linkage_name);
    inlined_call call = {.name = name ? name : string_of(entry, DW_AT_name),
                         .call = {path_of(info, number_of(entry, DW_AT_call_file, UINT64_MAX)),
                                  (uint32_t)number_of(entry, DW_AT_call_line, 0),
                                  (uint32_t)number_of(entry, DW_AT_call_column, 0)},
                         .parent = parent};
    if (!append(info, &info->calls, &call, sizeof call))
        return 0;
    Dwarf_Addr base, low, high;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &low, &high)) > 0;) {
        uintptr_t start = linked_address(info, low);
        if (!start || high <= low)
            continue;
        /* Where ranges meet, inner calls are left first and entered last. */
        change enter = {start, ENTER_CALL, depth, info->calls.count, {0}};
        change leave = {
            start + (uintptr_t)(high - low), LEAVE_CALL, DEEPEST_ENTRY - depth, parent, {0}};
        append(info, &info->changes, &enter, sizeof enter);
        append(info, &info->changes, &leave, sizeof leave);
    }
    return info->calls.count;
}

static void read_children(ju_orc_debug_info *info, Dwarf_Die *parent, size_t call, size_t depth) {
    Dwarf_Die entry;
    if (depth >= DEEPEST_ENTRY || dwarf_child(parent, &entry))
        return;
    do {
        int tag = dwarf_tag(&entry);
        size_t inner = tag == DW_TAG_inlined_subroutine
                           ? read_inlined_call(info, &entry, call, depth)
                       : tag == DW_TAG_subprogram ? 0
                                                  : call;
        read_children(info, &entry, inner, depth + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

static int compare_changes(const void *left, const void *right) {
    const change *a = left;
    const change *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* The standard callback would search the disk, and may ask a debuginfod server. */
static int find_no_file(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
                        const char *file, const char *link, GElf_Word checksum, char **found) {
    (void)module, (void)user_data, (void)name, (void)base;
    (void)file, (void)link, (void)checksum, (void)found;
    return -1;
}

static void read_units(ju_orc_debug_info *info) {
    info->module = dwfl_report_offline_memory(info->session, "", "", (char *)info->copy.bytes,
                                              info->copy.size);
    if (!info->module || dwfl_report_end(info->session, NULL, NULL))
        return;
    Dwarf *dwarf = dwfl_module_getdwarf(info->module, &info->bias);
    Dwarf_CU *unit = NULL;
    uint8_t type;
    for (Dwarf_Die root; dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, &type, &root, NULL);) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        read_paths(info, &root);
        read_lines(info, &root);
        read_children(info, &root, 0, 0);
    }
    if (info->changes.count)
        qsort(info->changes.items, info->changes.count, sizeof(change), compare_changes);
}

ju_orc_debug_info *ju_orc_read_debug_info(const ju_orc_object *object) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_file,
                                             .section_address = dwfl_offline_section_address};
    ju_orc_debug_info *info = calloc(1, sizeof *info);
    if (!info || !ju_orc_has_debug_info(object))
        return info;
    info->object = object;
    /* A fresh copy has no addresses, which is how libdw expects a relocatable object. */
    info->is_out_of_memory = ju_orc_read_object(&info->copy, object->bytes, object->size) ||
                             !(info->session = dwfl_begin(&callbacks));
    if (!info->is_out_of_memory)
        read_units(info);
    if (!info->is_out_of_memory)
        return info;
    ju_orc_free_debug_info(info);
    return NULL;
}

void ju_orc_free_debug_info(ju_orc_debug_info *info) {
    if (!info)
        return;
    for (size_t i = 0; i < info->paths.count; i++)
        free(((char **)info->paths.items)[i]);
    free(info->paths.items);
    free(info->calls.items);
    free(info->changes.items);
    dwfl_end(info->session);
    ju_orc_free_object(&info->copy);
    free(info);
}

static ju_source_location location_of(ju_orc_debug_info *info, ju_builder *builder, uintptr_t owner,
                                      const position *where, size_t number) {
    ju_source_location location = {
        .file = where->file ? where->file : "", .line = where->line, .column = where->column};
    if (!number)
        return location;
    inlined_call *call = (inlined_call *)info->calls.items + (number - 1);
    if (call->site_owner != owner) {
        ju_source_location caller = location_of(info, builder, owner, &call->call, call->parent);
        call->site = ju_add_inlined_call(builder, call->name, NULL, &caller);
        call->site_owner = owner;
    }
    location.site = call->site;
    return location;
}

void ju_orc_add_locations(ju_orc_debug_info *info, ju_builder *builder, uintptr_t start,
                          size_t size) {
    const change *changes = info->changes.items;
    size_t count = info->changes.count;
    size_t first = 0;
    for (size_t high = count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (changes[middle].address < start)
            first = middle + 1;
        else
            high = middle;
    }
    const position *where = NULL;
    size_t call = 0;
    for (size_t i = first; i < count && changes[i].address - start < size; i++) {
        if (changes[i].kind == NEW_LINE)
            where = &changes[i].where;
        else
            call = changes[i].call;
        if (where && (i + 1 == count || changes[i + 1].address != changes[i].address)) {
            ju_source_location location = location_of(info, builder, start, where, call);
            ju_add_location(builder, changes[i].address - start, &location);
        }
    }
}
