/* _Unwind_Find_FDE, for libgcc and for anyone else who calls it. */
#include "base/hash.h"
#include "jitinfo/lookup.h"
#include "jitinfo/series.h"
#include "jitinfo/shape.h"
#include "register/accel.h"
#include "register/true_fde.h"

/* ju_finder_is_ours searches for this address, which holds no code. Only this copy of the library
 * answers that search, and it does so with the same address. */
static const char probe;

static JU_NOINLINE const void *fde_in_series(const ju_record *record, uint64_t id, uintptr_t start,
                                             uintptr_t pc, ju_fde_bases *bases) {
    ju_function function = {.id = id, .start = start, .internal = record};
    if (!ju_narrow_to_member(&function, pc) || function.start > pc)
        return NULL;
    *bases = (ju_fde_bases){.function = ju_pointer(function.start)};
    return ju_fde_of_member(record, function.id);
}

JU_INLINE const void *fde_of_record(const ju_record *record, uintptr_t pc, ju_fde_bases *bases) {
    uint64_t id = JU_ACQUIRE(record->id);
    uintptr_t start = JU_LOAD(record->start);
    const uint8_t *fde = JU_LOAD(record->fde);
    uint32_t flags = JU_LOAD(record->flags);
    if (JU_UNLIKELY(pc - start >= JU_LOAD(record->size) || !ju_id_is_live(id) ||
                    !ju_record_still_is(record, id)))
        return NULL;
    if (JU_UNLIKELY(flags & JU_RECORD_SERIES))
        return fde_in_series(record, id, start, pc, bases);
    *bases = (ju_fde_bases){.function = ju_pointer(start)};
    return JU_LIKELY(flags & (JU_RECORD_FOREIGN | JU_RECORD_BORROWS_FDE)) ? fde
                                                                          : ju_true_fde(record, id);
}

/* A cache of results in modules that stay loaded. Its two words are not stored atomically together,
 * so the second is a hash of the first and the pc. A half-written entry, or one for another pc,
 * will not match. */
typedef struct recent_fde {
    _Atomic uint64_t offsets; /* from the pc: back to the function's start, and on to its FDE */
    _Atomic uint64_t check;
} recent_fde;

enum { RECENT_BITS = 9 };
static recent_fde recent_fdes[1 << RECENT_BITS];

static uint64_t check_of(uintptr_t pc, uint64_t offsets) {
    return offsets * UINT64_C(0xd1b54a32d192ed03) + pc;
}

/* We search modules ourselves because libgcc up to version 12 takes a lock to do so, and a forked
 * child may find that lock held for ever. */
static const void *fde_of_module(uintptr_t pc, ju_fde_bases *bases) {
    recent_fde *recent = &recent_fdes[(pc * JU_HASH_FACTOR) >> (64 - RECENT_BITS)];
    uint64_t offsets = JU_LOAD(recent->offsets);
    if (!offsets || JU_LOAD(recent->check) != check_of(pc, offsets)) {
        ju_module module;
        ju_fde fde;
        if (ju_find_module(pc, &module) || ju_find_module_fde(&module, pc, &fde))
            return NULL;
        const uint8_t *bytes = ju_bytes_of_fde(&fde);
        *bases = (ju_fde_bases){.function = ju_pointer(fde.start)};
        if (module.is_permanent && module.end - module.start <= INT32_MAX) {
            offsets = (uint64_t)(pc - fde.start) << 32 | (uint32_t)((uintptr_t)bytes - pc);
            JU_STORE(recent->offsets, offsets);
            JU_STORE(recent->check, check_of(pc, offsets));
        }
        return bytes;
    }
    *bases = (ju_fde_bases){.function = ju_pointer(pc - (uintptr_t)(offsets >> 32))};
    return ju_pointer(pc + (uintptr_t)(intptr_t)(int32_t)offsets);
}

static JU_NOINLINE const void *find_fde_slowly(void *pc, ju_fde_bases *bases,
                                               ju_fde_finder *fallback) {
    ju_function function;
    const void *fde = pc == &probe ? pc : NULL;
    /* If the record is removed meanwhile, the foreign record that it had replaced may be back in
     * the table (takeover.h), so the search is repeated. */
    for (bool has_died = true; !fde && has_died && ju_table_find((uintptr_t)pc, &function);) {
        fde = fde_of_record(function.internal, (uintptr_t)pc, bases);
        has_died = !ju_record_still_is(function.internal, function.id);
    }
    if (!fde)
        fde = fde_of_module((uintptr_t)pc, bases);
    return fde ? fde : fallback(pc, bases);
}

const void *ju_accel_find(void *pc, ju_fde_bases *bases, ju_fde_finder *fallback) {
    const ju_record *record;
    const void *fde = JU_LIKELY(ju_table_guess((uintptr_t)pc, &record))
                          ? fde_of_record(record, (uintptr_t)pc, bases)
                          : NULL;
    return JU_LIKELY(fde) ? fde : find_fde_slowly(pc, bases, fallback);
}

bool ju_finder_is_ours(ju_fde_finder *find) {
    return find(ju_pointer((uintptr_t)&probe), &(ju_fde_bases){0}) == &probe;
}
