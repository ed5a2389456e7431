/* The C half of ju::JITLinkPlugin. It gathers what the plug-in reads from a link graph, which LLVM
 * frees after the link, and keeps the registration's handle until the object's memory is freed. */
#include "jitunwind/orc.h"

#include "adapters/orc/error.h"
#include "adapters/orc/publish.h"

#include <stdlib.h>
#include <string.h>

/* A section is found by the offset of its contents in the object, or else by its name. */
typedef struct section_key {
    size_t file_offset; /* 0 if it is found by name */
    const char *name;
    ju_orc_section *section;
} section_key;

struct ju_orc_link {
    ju_orc_object object;  /* It is empty unless the object has debug info. */
    section_key *sections; /* sorted, with two keys for each section that has contents */
    size_t key_count;
    ju_orc_symbol *symbols; /* Their names are from malloc. */
    size_t symbol_count;
    size_t symbol_capacity;
    bool is_out_of_memory;
    ju_handle handle;
};

static int compare_keys(const void *left, const void *right) {
    const section_key *a = left;
    const section_key *b = right;
    if (a->file_offset || b->file_offset)
        return (a->file_offset > b->file_offset) - (a->file_offset < b->file_offset);
    return strcmp(a->name, b->name);
}

static bool index_sections(ju_orc_link *link) {
    const ju_orc_object *object = &link->object;
    link->sections = calloc(2 * object->section_count, sizeof *link->sections);
    if (!link->sections)
        return false;
    for (size_t i = 0; i < object->section_count; i++) {
        ju_orc_section *section = &object->sections[i];
        const char *name = ju_orc_section_name(object, section);
        if (!(section->sh_flags & SHF_ALLOC) || !section->sh_size)
            continue;
        link->sections[link->key_count++] = (section_key){0, name, section};
        if (section->sh_type != SHT_NOBITS)
            link->sections[link->key_count++] = (section_key){section->sh_offset, name, section};
    }
    qsort(link->sections, link->key_count, sizeof *link->sections, compare_keys);
    return true;
}

ju_orc_link *ju_orc_link_new(const void *object, size_t size) {
    ju_orc_link *link = calloc(1, sizeof *link);
    /* JITLink reports what is wrong with an object. One that we cannot read only lacks lines. */
    if (!link || !object || ju_orc_read_object(&link->object, object, size))
        return link;
    if (ju_orc_has_debug_info(&link->object))
        link->is_out_of_memory = !index_sections(link);
    else
        ju_orc_free_object(&link->object);
    return link;
}

/* Frees all but the handle. */
static void forget_object(ju_orc_link *link) {
    for (size_t i = 0; i < link->symbol_count; i++)
        free((void *)link->symbols[i].name);
    free(link->symbols);
    free(link->sections);
    ju_orc_free_object(&link->object);
    *link = (ju_orc_link){.handle = link->handle};
}

void ju_orc_link_free(ju_orc_link *link) {
    if (!link)
        return;
    ju_deregister(link->handle);
    forget_object(link);
    free(link);
}

void ju_orc_link_place_section(ju_orc_link *link, size_t file_offset, const char *name,
                               LLVMOrcExecutorAddress address) {
    if (!link || !link->key_count)
        return;
    const section_key *found =
        bsearch(&(section_key){file_offset, name ? name : "", NULL}, link->sections,
                link->key_count, sizeof *found, compare_keys);
    if (found)
        found->section->sh_addr = (uintptr_t)address;
}

static bool make_room_for_symbol(ju_orc_link *link) {
    if (link->symbol_count < link->symbol_capacity)
        return true;
    size_t capacity = 2 * link->symbol_capacity + 8;
    ju_orc_symbol *grown = reallocarray(link->symbols, capacity, sizeof *grown);
    if (grown) {
        link->symbols = grown;
        link->symbol_capacity = capacity;
    }
    return grown;
}

void ju_orc_link_add_function(ju_orc_link *link, const char *name, LLVMOrcExecutorAddress start,
                              size_t size, unsigned flags) {
    if (!link)
        return;
    char *copy = make_room_for_symbol(link) ? strdup(name ? name : "") : NULL;
    if (!copy) {
        link->is_out_of_memory = true;
        return;
    }
    link->symbols[link->symbol_count++] = (ju_orc_symbol){.start = (uintptr_t)start,
                                                          .size = size,
                                                          .name = copy,
                                                          .is_local = flags & JU_ORC_LOCAL,
                                                          .is_stub = flags & JU_ORC_STUB};
}

LLVMErrorRef ju_orc_link_register(ju_orc_link *link, LLVMOrcExecutorAddress eh_frame,
                                  size_t eh_frame_size, bool is_perf_padded) {
    if (!link || link->is_out_of_memory)
        return ju_orc_error("out of memory");
    if (link->handle)
        return ju_orc_error("this link is already registered");
    ju_section section = ju_orc_linked_section((uintptr_t)eh_frame, eh_frame_size);
    ju_orc_code code = {.object = &link->object,
                        .symbols = link->symbols,
                        .symbol_count = ju_orc_sort_symbols(link->symbols, link->symbol_count),
                        .eh_frames = &section,
                        .eh_frame_count = eh_frame_size ? 1 : 0,
                        .is_perf_padded = is_perf_padded};
    const char *problem = ju_orc_publish(&code, &link->handle);
    forget_object(link);
    return problem ? ju_orc_error(problem) : NULL;
}
