/* Reads DWARF with libdw. We find the files ourselves and use none of libdwfl's searches, since
 * those can ask a debuginfod server. */
#include "tools/stack/debug_info.h"

#include "base/memory.h"
#include "tools/stack/inflate.h"
#include "tools/stack/ranges.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <gelf.h>

enum { DEEPEST_SCOPE = 1024 };

const bool debug_info_is_built_in = true;

typedef struct unit {
    Dwarf_Die die;
    bool is_indexed; /* its functions are in `functions` */
} unit;

struct debug_info {
    Dwfl *relocator; /* for a relocatable object only; it then owns `dwarf` */
    ju_writer inflated;
    Elf *elf;
    Dwarf *dwarf;
    Elf *shared_elf;
    Dwarf *shared;
    ju_writer units; /* unit */
    ranges unit_ranges;
    ju_writer functions; /* Dwarf_Die */
    ranges function_ranges;
};

static Elf *open_elf(const elf_image *object) {
    elf_version(EV_CURRENT);
    return object->bytes ? elf_memory((char *)object->bytes, object->size) : NULL;
}

static int give_elf(Dwfl_Module *module, void **info, const char *name, Dwarf_Addr base,
                    char **file, Elf **elf) {
    (void)module, (void)name, (void)base, (void)file;
    *elf = ((debug_info *)*info)->elf;
    ((debug_info *)*info)->elf = NULL;
    return -1;
}

static int find_no_file(Dwfl_Module *module, void **info, const char *name, Dwarf_Addr base,
                        const char *file, const char *link, GElf_Word crc, char **found) {
    (void)module, (void)info, (void)name, (void)base, (void)file, (void)link, (void)crc,
        (void)found;
    return -1;
}

/* libdwfl asks only about sections without an address, which the JIT has not loaded. */
static int say_not_loaded(Dwfl_Module *module, void **info, const char *name, Dwarf_Addr base,
                          const char *section, GElf_Word index, const GElf_Shdr *header,
                          Dwarf_Addr *address) {
    (void)module, (void)info, (void)name, (void)base, (void)section, (void)index, (void)header;
    *address = (Dwarf_Addr)-1;
    return 0;
}

/* A JIT's object has its sections' addresses filled in, but its DWARF is not relocated. */
static Dwarf *relocate_dwarf(debug_info *info) {
    static const Dwfl_Callbacks callbacks = {
        .find_elf = give_elf, .find_debuginfo = find_no_file, .section_address = say_not_loaded};
    info->relocator = dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl_report_module(info->relocator, "object", 0, UINT64_MAX);
    void **context;
    if (!module || !dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    *context = info;
    dwfl_report_end(info->relocator, NULL, NULL);
    return dwfl_module_getdwarf(module, &(Dwarf_Addr){0});
}

static void add_ranges_of(Dwarf_Die *die, ranges *set, size_t value) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start) /* Linkers leave discarded code at address 0. */
            ranges_add(set, start, end - start, value);
}

/* libdw's own search needs .debug_aranges, which clang, Go and most JITs do not write. */
static void index_units(debug_info *info) {
    unit next = {0};
    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(info->dwarf, at, &at, NULL, NULL, &next.die, NULL);) {
        if (!next.die.addr)
            continue;
        add_ranges_of(&next.die, &info->unit_ranges, JU_ITEM_COUNT(info->units, unit));
        ju_put_bytes(&info->units, &next, sizeof next);
    }
}

debug_info *debug_info_open(const elf_image *object, const elf_image *shared) {
    if (!image_has_dwarf(object, "info"))
        return NULL;
    debug_info *info = ju_allocate_zeroed(sizeof *info);
    elf_image inflated;
    if (inflate_dwarf(object, &info->inflated) &&
        image_of_bytes(info->inflated.bytes, info->inflated.size, &inflated))
        object = &inflated;
    info->elf = open_elf(object);
    info->dwarf = object->elf.header.e_type == ET_REL
                      ? relocate_dwarf(info)
                      : dwarf_begin_elf(info->elf, DWARF_C_READ, NULL);
    if (!info->dwarf) {
        debug_info_close(info);
        return NULL;
    }
    if ((info->shared_elf = open_elf(shared)) &&
        (info->shared = dwarf_begin_elf(info->shared_elf, DWARF_C_READ, NULL)))
        dwarf_setalt(info->dwarf, info->shared);
    index_units(info);
    return info;
}

void debug_info_close(debug_info *info) {
    if (!info)
        return;
    if (info->relocator)
        dwfl_end(info->relocator);
    else
        dwarf_end(info->dwarf);
    elf_end(info->elf);
    dwarf_end(info->shared);
    elf_end(info->shared_elf);
    ju_writer_free(&info->inflated);
    ju_writer_free(&info->units);
    ju_writer_free(&info->functions);
    ranges_free(&info->unit_ranges);
    ranges_free(&info->function_ranges);
    ju_free(info, sizeof *info);
}

static int index_function(Dwarf_Die *function, void *context) {
    debug_info *info = context;
    add_ranges_of(function, &info->function_ranges, JU_ITEM_COUNT(info->functions, Dwarf_Die));
    ju_put_bytes(&info->functions, function, sizeof *function);
    return DWARF_CB_OK;
}

static void index_functions(debug_info *info, unit *owner) {
    uint8_t type;
    Dwarf_Die split; /* With -gsplit-dwarf the functions are in a .dwo file. */
    bool is_split = !dwarf_cu_info(owner->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) &&
                    type == DW_UT_skeleton && split.addr;
    dwarf_getfuncs(is_split ? &split : &owner->die, index_function, info, 0);
    owner->is_indexed = true;
}

static uint32_t number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : (uint32_t)value;
}

/* The linkage name comes first, since it has the namespace and the class. */
static const char *name_of(Dwarf_Die *die) {
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < JU_COUNT(names) && !name; i++)
        name = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
    return name;
}

static void set_call_position(Dwarf_Die *call, byte_pool *strings, source_frame *caller) {
    Dwarf_Die owner;
    Dwarf_Files *files;
    if (!dwarf_getsrcfiles(dwarf_diecu(call, &owner, NULL, NULL), &files, NULL))
        caller->file = pool_keep_text(
            strings, dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL));
    caller->line = number_of(call, DW_AT_call_line);
    caller->column = number_of(call, DW_AT_call_column);
}

static void set_line_position(Dwarf_Line *row, byte_pool *strings, source_frame *frame) {
    int line;
    int column;
    if (row && !dwarf_lineno(row, &line) && !dwarf_linecol(row, &column))
        *frame =
            (source_frame){frame->name, pool_keep_text(strings, dwarf_linesrc(row, NULL, NULL)),
                           (uint32_t)line, (uint32_t)column};
}

/* Moves `scope` to its child that holds the address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address) {
    for (int is_done = dwarf_child(scope, scope); !is_done; is_done = dwarf_siblingof(scope, scope))
        if (dwarf_haspc(scope, address) == 1)
            return true;
    return false;
}

void debug_info_describe(debug_info *info, uint64_t address, byte_pool *strings,
                         code_place *result) {
    const address_range *found = info ? ranges_find(&info->unit_ranges, address) : NULL;
    if (!found)
        return;
    unit *owner = &JU_ITEMS(info->units, unit)[found->value];
    if (!owner->is_indexed)
        index_functions(info, owner);

    /* Scopes are met from the outside in, so the array fills from its end. */
    source_frame calls[DEEPEST_SCOPE];
    source_frame *first = calls + DEEPEST_SCOPE;
    source_frame *innermost = &result->function;
    if ((found = ranges_find(&info->function_ranges, address))) {
        Dwarf_Die scope = JU_ITEMS(info->functions, Dwarf_Die)[found->value];
        for (int depth = 0; depth < DEEPEST_SCOPE && enter_scope(&scope, address); depth++) {
            if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
                set_call_position(&scope, strings, innermost);
                innermost = --first;
                *innermost = (source_frame){.name = pool_keep_text(strings, name_of(&scope))};
            }
        }
    }
    set_line_position(dwarf_getsrc_die(&owner->die, address), strings, innermost);
    result->inlined_count = (size_t)(calls + DEEPEST_SCOPE - first);
    result->inlined = pool_keep(strings, first, result->inlined_count * sizeof *first);
}

void debug_info_copy_frames(const elf_image *object, ju_writer *out) {
    /* libelf changes the headers of what it uncompresses, and frees the result with its handle. So
     * the headers are put back for debug_info_open. */
    Elf64_Shdr header;
    uint32_t index = image_find_section(object, ".debug_frame", &header);
    bool is_old_style = !index && (index = image_find_section(object, ".zdebug_frame", &header));
    Elf *elf = index ? open_elf(object) : NULL;
    Elf_Scn *section = elf_getscn(elf, index);
    if (section && is_old_style)
        elf_compress_gnu(section, 0, 0);
    else if (section && header.sh_flags & SHF_COMPRESSED)
        elf_compress(section, 0, 0);
    Elf_Data *data = elf_getdata(section, NULL);
    if (data && data->d_buf)
        ju_put_bytes(out, data->d_buf, data->d_size);
    if (section)
        gelf_update_shdr(section, &header);
    elf_end(elf);
}
