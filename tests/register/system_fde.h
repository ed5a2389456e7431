/* libgcc's interface for frames, as another JIT or unwinder uses it. */
#ifndef TESTS_REGISTER_SYSTEM_FDE_H
#define TESTS_REGISTER_SYSTEM_FDE_H

#include "register/system/unwinder.h"

#include <dlfcn.h>

void __register_frame(void *table);
void __register_frame_info_bases(const void *table, ju_libgcc_object *object, void *text,
                                 void *data);
void __deregister_frame(void *table);
const void *_Unwind_Find_FDE(void *pc, ju_fde_bases *bases);

/* Addresses for functions that never run. No module or mapping is there. */
#define UNUSED_ADDRESS ((uintptr_t)(sizeof(uintptr_t) == 8 ? 0x2000000000 : 0x10000000))

/* A CIE without rules, an FDE with an absolute address, and the terminator. */
typedef struct plain_table {
    uint8_t cie[16];
    uint32_t fde_length;
    uint32_t distance_to_cie;
    uintptr_t start;
    uintptr_t size;
    uint32_t terminator;
} plain_table;

static inline plain_table make_plain_table(uintptr_t start, size_t size) {
    return (plain_table){.cie = {12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x7c, 8},
                         .fde_length = sizeof(uint32_t) + 2 * sizeof(uintptr_t),
                         .distance_to_cie = offsetof(plain_table, distance_to_cie),
                         .start = start,
                         .size = size};
}

/* Up to version 12 it has a list of tables, and from 13 on a b-tree. */
static inline bool libgcc_keeps_a_list(void) {
    return !dlvsym(RTLD_DEFAULT, "__extendbfsf2", "GCC_13.0.0");
}

static inline const void *system_fde_at(uintptr_t address) {
    return _Unwind_Find_FDE(ju_pointer(address), &(ju_fde_bases){0});
}

/* The start of the function that `find` has at the address, or 0. */
static inline uintptr_t start_found_by(ju_fde_finder *find, uintptr_t address) {
    ju_fde_bases bases;
    return find(ju_pointer(address), &bases) ? (uintptr_t)bases.function : 0;
}

#endif
