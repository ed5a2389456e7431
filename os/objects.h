/* What the dynamic loader and the kernel say about the ELF objects loaded in this process.
 * Nothing here allocates. Everything but ju_each_loaded_object is lock-free and signal-safe. */
#ifndef JU_OS_OBJECTS_H
#define JU_OS_OBJECTS_H

#include "base/compiler.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

typedef struct ju_loaded_object {
    uintptr_t bias;   /* added to the addresses in its file */
    const char *path; /* "" for the program */
    const ElfW(Phdr) * segments;
    size_t segment_count;
} ju_loaded_object;

/* Visits the objects in load order until `visit` returns false. glibc holds the lock of its list
 * meanwhile, though not the lock that dlopen holds while constructors run. */
void ju_each_loaded_object(bool (*visit)(void *context, const ju_loaded_object *object),
                           void *context);

/* Where an object is mapped. The loader frees what the pointers lead to when it unloads it. */
typedef struct ju_object_mapping {
    uintptr_t start; /* of the object, or of one segment of a program that has gaps */
    uintptr_t end;
    const uint8_t *eh_frame_hdr; /* or NULL */
    const struct link_map *link_map;
} ju_object_mapping;

#ifdef DLFO_EH_SEGMENT_TYPE
#pragma weak _dl_find_object

/* Whether libc has _dl_find_object, without which ju_find_object_mapping finds nothing. */
static inline bool ju_loader_finds_objects(void) {
    return _dl_find_object != NULL;
}

/* Reads none of the object's memory. Some versions of glibc answer with the loader itself for an
 * address in a gap between the loader's segments. */
static inline bool ju_find_object_mapping(uintptr_t address, ju_object_mapping *mapping) {
    struct dl_find_object found;
    if (!_dl_find_object || _dl_find_object(ju_pointer(address), &found) != 0)
        return false;
    *mapping = (ju_object_mapping){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end,
                                   found.dlfo_eh_frame, found.dlfo_link_map};
    return true;
}
#else
static inline bool ju_loader_finds_objects(void) {
    return false;
}

static inline bool ju_find_object_mapping(uintptr_t address, ju_object_mapping *mapping) {
    (void)address;
    (void)mapping;
    return false;
}
#endif

/* The program headers of the program itself, and how many there are. */
const ElfW(Phdr) * ju_program_segments(size_t *count);

/* The path that the program was started by. */
const char *ju_program_path(void);

/* A path that opens the program's file, even if that has been renamed or deleted. */
#define JU_PROGRAM_FILE "/proc/self/exe"

/* Where the ELF headers of the vDSO and of the dynamic loader are, or 0. */
uintptr_t ju_vdso_address(void);
uintptr_t ju_loader_address(void);

size_t ju_system_page_size(void);

#endif
