/* Edits the list of images, and announces each edit to the debugger.
 *
 * Our own list begins with a permanent, empty entry, and all our edits are made after that one. So
 * several descriptors can lead to the same list. One of them may be the program's, which other JITs
 * also use, under locks of their own. They insert at the front, and write only the `previous` field
 * of our first entry, which we never read. We write none of their links, so no lock is needed. */
#include "gdbjit/list.h"

#include "gdbjit/elf_header.h"

enum { JIT_NOACTION, JIT_REGISTER_FN, JIT_UNREGISTER_FN };

static ju_debug_entry own_list_head;

/* The other JIT's list that we have joined, if any. A zeroed element ends the array, as it does
 * ju_own_debug_lists. */
static ju_debug_list shared_list[2];

static void connect_descriptor(ju_debug_descriptor *descriptor) {
    /* Another JIT's constructor may have listed something in the program's descriptor already. */
    ju_debug_entry **link = &descriptor->first;
    for (; *link; link = &(*link)->next)
        own_list_head.previous = *link;
    *link = &own_list_head;
}

void ju_start_debug_list(void) {
    static ElfW(Ehdr) empty_image;
    if (own_list_head.elf)
        return;
    empty_image = ju_empty_elf_header();
    own_list_head = (ju_debug_entry){.elf = &empty_image, .size = sizeof empty_image};
    for (const ju_debug_list *list = ju_own_debug_lists; list->descriptor; list++)
        connect_descriptor(list->descriptor);
}

void ju_use_list(ju_debug_list list) {
    shared_list[0] = list;
}

/* A debugger watches one function in each module, and may pair it with any of the descriptors. */
static void announce_entry(ju_debug_entry *entry, uint32_t action) {
    const ju_debug_list *lists = shared_list->descriptor ? shared_list : ju_own_debug_lists;
    for (const ju_debug_list *list = lists; list->descriptor; list++) {
        list->descriptor->relevant = entry;
        list->descriptor->action = action;
    }
    for (const ju_debug_list *list = lists; list->descriptor; list++)
        if (list->announce)
            list->announce();
    for (const ju_debug_list *list = lists; list->descriptor; list++) {
        if (list->descriptor->relevant != entry)
            continue; /* Another JIT has begun an announcement of its own. */
        list->descriptor->action = JIT_NOACTION;
        list->descriptor->relevant = NULL;
    }
}

/* The pointer that leads to `entry`. Only an entry in a shared list can be the first. */
static ju_debug_entry **link_to_entry(const ju_debug_entry *entry) {
    return entry->previous ? &entry->previous->next : &shared_list->descriptor->first;
}

void ju_list_entry(ju_debug_entry *entry) {
    if (entry->is_listed)
        return;
    ju_start_debug_list();
    entry->is_listed = true;
    entry->previous = shared_list->descriptor ? NULL : &own_list_head;
    entry->next = *link_to_entry(entry);
    if (entry->next)
        entry->next->previous = entry;
    atomic_signal_fence(memory_order_release); /* A debugger can attach at any instruction. */
    *link_to_entry(entry) = entry;
    announce_entry(entry, JIT_REGISTER_FN);
}

void ju_list_for_good(ju_debug_entry *entry) {
    ju_debug_list chosen = shared_list[0];
    ju_use_list((ju_debug_list){0});
    ju_list_entry(entry);
    ju_use_list(chosen);
}

void ju_unlist_entry(ju_debug_entry *entry) {
    if (!entry->is_listed)
        return;
    entry->is_listed = false;
    *link_to_entry(entry) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    announce_entry(entry, JIT_UNREGISTER_FN);
}
