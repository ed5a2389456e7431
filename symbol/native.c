/* A lock-free cache of modules' names, by the modules' addresses.
 *
 * A slot's state is one word: flags, and a count of the threads that are reading it.
 *  N1. Only the thread that set SLOT_OWNED writes `start` and `names`. It can set that only when
 *      the count is 0, and it clears the flag with a release, which pairs with readers' acquires.
 *  N2. A reader counts itself first, and uses `names` only if it then saw SLOT_FILLED, so they are
 *      not unmapped under it. Its release pairs with the acquire of the next owner.
 *  N3. A permanent module's slot is never emptied while threads run, so its readers do not count.
 * Nobody waits. A thread that finds no slot reads the module's names for itself.
 * Test: pcs_are_named_while_their_libraries_come_and_go. */
#include "symbol/native.h"

#include "os/objects.h"
#include "symbol/module_names.h"

enum { SLOT_OWNED = 1, SLOT_FILLED = 2, SLOT_PERMANENT = 4, SLOT_READER = 8 };
enum { NAME_SLOT_BITS = 12, NAME_SLOTS_TRIED = 32 };

static struct ju_name_slot {
    atomic_uint state;
    atomic_uintptr_t start;
    ju_module_names *names;
} name_slots[(1 << NAME_SLOT_BITS) + NAME_SLOTS_TRIED];

static struct ju_name_slot *first_name_slot(uintptr_t start) {
    return &name_slots[(uint32_t)(start >> 12) * 0x9e3779b9U >> (32 - NAME_SLOT_BITS)];
}

/* The slot's names, or NULL. Either way, leave_name_slot must follow. */
static const ju_module_names *enter_name_slot(struct ju_name_slot *slot) {
    unsigned state = atomic_fetch_add_explicit(&slot->state, SLOT_READER, memory_order_acquire);
    return state & SLOT_FILLED ? slot->names : NULL;
}

static void leave_name_slot(struct ju_name_slot *slot) {
    atomic_fetch_sub_explicit(&slot->state, SLOT_READER, memory_order_release);
}

static bool own_name_slot(struct ju_name_slot *slot, unsigned state) {
    return atomic_compare_exchange_strong(&slot->state, &state, SLOT_OWNED);
}

/* It does nothing while the slot has readers, and a later call tries again. */
static void empty_name_slot(struct ju_name_slot *slot, unsigned state) {
    if (!own_name_slot(slot, state))
        return;
    ju_free_module_names(slot->names);
    JU_STORE(slot->start, 0);
    atomic_fetch_xor_explicit(&slot->state, SLOT_OWNED, memory_order_release);
}

static void drop_names_of_unloaded_modules(void) {
    for (struct ju_name_slot *slot = name_slots; slot < name_slots + JU_COUNT(name_slots); slot++) {
        if (JU_LOAD(slot->state) != SLOT_FILLED)
            continue;
        const ju_module_names *names = enter_name_slot(slot);
        bool has_gone = names && !ju_is_still_there(&names->place);
        leave_name_slot(slot);
        if (has_gone)
            empty_name_slot(slot, SLOT_FILLED);
    }
}

/* False if they are not wanted, because another thread was first or there is no room. */
static bool cache_module_names(ju_module_names *names) {
    struct ju_name_slot *first = first_name_slot(names->place.start);
    unsigned filled = SLOT_FILLED | (names->place.permanent ? SLOT_PERMANENT : 0);
    for (struct ju_name_slot *slot = first; slot < first + NAME_SLOTS_TRIED; slot++)
        if (JU_LOAD(slot->start) == names->place.start &&
            JU_LOAD(slot->state) % SLOT_READER == filled)
            return false;
    for (struct ju_name_slot *slot = first; slot < first + NAME_SLOTS_TRIED; slot++) {
        if (own_name_slot(slot, 0)) {
            slot->names = names;
            JU_STORE(slot->start, names->place.start);
            atomic_fetch_xor_explicit(&slot->state, SLOT_OWNED | filled, memory_order_release);
            return true;
        }
    }
    return false;
}

JU_INLINE void answer_from_names(const ju_name_request *request, const ju_module_names *names) {
    ju_symbol *symbol = request->symbol;
    symbol->module = names->shown_path;
    symbol->module_address = request->pc - names->bias;
    const ju_indexed_symbol *found =
        ju_find_indexed_symbol(&names->index, request->address - names->bias);
    if (!found)
        return;
    size_t length = found->name_size < request->size ? found->name_size : request->size - 1;
    memcpy(request->name, names->index.names + found->name, length);
    request->name[length] = '\0';
    symbol->offset = symbol->module_address - (uintptr_t)found->start;
}

void ju_release_held_names(ju_held_names *held) {
    while (held->count)
        leave_name_slot(held->slots[--held->count]);
}

static JU_NOINLINE bool hold_if_current(ju_held_names *held, struct ju_name_slot *slot,
                                        const ju_module_place *place) {
    const ju_module_names *names = enter_name_slot(slot);
    if (!names || !ju_module_names_are_current(names, place)) {
        leave_name_slot(slot);
        empty_name_slot(slot, SLOT_FILLED);
        return false;
    }
    if (held->count == JU_COUNT(held->slots))
        ju_release_held_names(held);
    held->slots[held->count++] = slot;
    return true;
}

static JU_NOINLINE bool answer_from_module(const ju_name_request *request,
                                           const ju_module_place *place) {
    ju_module_names *names = ju_read_module_names(place);
    if (names) {
        answer_from_names(request, names);
        if (names->has_read_file)
            drop_names_of_unloaded_modules();
        if (!names->has_read_file || !cache_module_names(names))
            ju_free_module_names(names);
    } else if (place->permanent) { /* There is no memory, but a crash report still needs these. */
        const ju_module *module = place->permanent;
        request->symbol->module = *module->path ? module->path : ju_program_path();
        request->symbol->module_address = request->pc - module->bias;
    }
    return request->symbol->module;
}

/* `*place` is set unless the names are already held. It is empty if no module is there. */
JU_INLINE const ju_module_names *find_cached_names(uintptr_t address, ju_held_names *held,
                                                   ju_module_place *place) {
    for (size_t i = 0; i < held->count; i++) {
        const ju_module_names *names = held->slots[i]->names;
        if (address - names->place.start < names->place.end - names->place.start)
            return names;
    }
    if (!ju_place_module(address, place)) {
        place->end = 0;
        return NULL;
    }
    struct ju_name_slot *first = first_name_slot(place->start);
    for (struct ju_name_slot *slot = first; slot < first + NAME_SLOTS_TRIED; slot++) {
        unsigned state = JU_ACQUIRE(slot->state);
        if (JU_LOAD(slot->start) == place->start &&
            ((state & SLOT_PERMANENT) || hold_if_current(held, slot, place)))
            return slot->names;
    }
    return NULL;
}

bool ju_name_native_code(const ju_name_request *request, ju_held_names *held) {
    ju_module_place place;
    const ju_module_names *names = find_cached_names(request->address, held, &place);
    if (!names)
        return place.end && answer_from_module(request, &place);
    answer_from_names(request, names);
    return true;
}

void ju_forget_native_names(void) {
    for (struct ju_name_slot *slot = name_slots; slot < name_slots + JU_COUNT(name_slots); slot++)
        if (JU_LOAD(slot->state) & SLOT_FILLED)
            empty_name_slot(slot, JU_LOAD(slot->state));
}
