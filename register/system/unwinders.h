/* The system unwinders in this process. There can be several, and each is told about every
 * function. All but the first call need the lock. */
#ifndef JU_REGISTER_SYSTEM_UNWINDERS_H
#define JU_REGISTER_SYSTEM_UNWINDERS_H

#include "base/compiler.h"
#include "jitunwind/register.h"

/* What _Unwind_Find_FDE fills in. */
typedef struct ju_fde_bases {
    void *text;
    void *data;
    void *function;
} ju_fde_bases;

typedef const void *ju_fde_finder(void *pc, ju_fde_bases *bases);

typedef struct ju_unwinder_calls {
    ju_frame_registrar *add;
    ju_frame_registrar *remove;
    ju_fde_finder *find;
} ju_unwinder_calls;

typedef struct ju_unwinder {
    ju_unwinder_calls calls;
    unsigned users;  /* 0 in a free entry */
    unsigned routes; /* 0 until it is tested, and for another name of one that is known */
    bool tested;
    bool found_by_name;
    bool sorts_late;
} ju_unwinder;

/* In a set of unwinders, the bit after the entries' is nongnu libunwind's. */
enum { JU_MAX_UNWINDERS = 63, JU_NONGNU_UNWINDER = JU_MAX_UNWINDERS };

typedef struct ju_unwinder_list {
    ju_unwinder entries[JU_MAX_UNWINDERS];
    uint64_t served; /* a bit for each entry that needs tables */
    atomic_bool searched;
} ju_unwinder_list;

extern JU_HIDDEN ju_unwinder_list ju_unwinders;

/* Without the lock, since it takes the dynamic loader's, under which constructors take ours. */
void ju_find_unwinders(void);

static inline void ju_find_unwinders_once(void) {
    if (JU_UNLIKELY(!JU_ACQUIRE(ju_unwinders.searched)))
        ju_find_unwinders();
}

static inline bool ju_unwinder_finds(const ju_unwinder_calls *calls, uintptr_t pc) {
    ju_fde_bases bases;
    return calls->find(ju_pointer(pc), &bases) != NULL;
}

#endif
