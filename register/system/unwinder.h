/* The system unwinders in this process. There can be several, and each is told about every
 * function. */
#ifndef JU_REGISTER_SYSTEM_UNWINDER_H
#define JU_REGISTER_SYSTEM_UNWINDER_H

#include "elf/module.h"
#include "jitunwind/register.h"
#include "throw/unwinder.h"

/* What _Unwind_Find_FDE fills in. */
typedef struct ju_fde_bases {
    void *text;
    void *data;
    void *function;
} ju_fde_bases;

typedef const void *ju_fde_finder(void *pc, ju_fde_bases *bases);

/* libgcc's `struct object`, which its ABI keeps to six words, or on some systems seven. */
typedef struct ju_libgcc_object {
    void *words[7];
} ju_libgcc_object;

typedef struct ju_unwinder_calls {
    ju_frame_registrar *add;
    ju_frame_registrar *remove;
    ju_fde_finder *find;
    /* __register_frame_info and __deregister_frame_info, which allocate less, or NULL. */
    void (*add_with_object)(const void *table, ju_libgcc_object *object);
    void *(*remove_with_object)(const void *table);
    /* The `free` of the module that handed the unwinder over, or NULL. */
    void (*release)(void *memory);
} ju_unwinder_calls;

typedef struct ju_unwinder {
    ju_unwinder_calls calls;
    unsigned users;  /* 0 in a free entry */
    unsigned routes; /* JU_ROUTE_ bits; 0 if untested, or an alias of another entry */
    bool is_tested;
    bool is_library;        /* It was found among the modules, and not only handed over. */
    bool only_keeps_frames; /* It cannot unwind by itself, as with i386's glibc. */
    bool sorts_late;
} ju_unwinder;

/* A set of unwinders has a bit for each entry of the list, and then this one for nongnu
 * libunwind. */
enum { JU_NONGNU_UNWINDER = JU_MAX_UNWINDERS };

typedef struct ju_unwinder_list {
    ju_unwinder entries[JU_MAX_UNWINDERS];
    uint64_t recipients; /* a bit for each one that must be given tables */
    /* A bit for each library that we have not been able to keep loaded, and where it was. */
    uint64_t unpinned;
    ju_module_place places[JU_MAX_UNWINDERS + 1];
} ju_unwinder_list;

/* It is used under the lock. */
extern JU_HIDDEN ju_unwinder_list ju_unwinders;

static inline bool ju_unwinder_finds(const ju_unwinder_calls *calls, uintptr_t pc) {
    ju_fde_bases bases;
    return calls->find(ju_pointer(pc), &bases) != NULL;
}

/* A statically linked libgcc 13 or later forgets its tables in a destructor, which dlclose runs
 * before we can take them back. That leaks the sorted array of FDEs that it may have attached to
 * each table's object, so we free it. */
static inline void ju_free_forgotten_array(const ju_unwinder_calls *calls,
                                           const ju_libgcc_object *object) {
    enum { ARRAY_WORD = 3, FLAGS_WORD = 4, IS_SORTED = 1 };
    if (calls->release && ((uintptr_t)object->words[FLAGS_WORD] & IS_SORTED))
        calls->release(object->words[ARRAY_WORD]);
}

#endif
