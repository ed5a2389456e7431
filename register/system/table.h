/* One .eh_frame table for the system unwinders: building it, and giving it to one of them. Callers
 * hold the lock. */
#ifndef JU_REGISTER_SYSTEM_TABLE_H
#define JU_REGISTER_SYSTEM_TABLE_H

#include "register/system/nongnu.h"
#include "register/system/unwinder.h"

#include <stdalign.h>

typedef struct ju_system_table {
    struct ju_system_table *next;
    uint64_t holders; /* a bit for each unwinder that has it */
    uintptr_t start;  /* the span that unwinders were told */
    uintptr_t end;
    ju_nongnu_entry *nongnu;
    uintptr_t objects; /* the list of libgcc objects that were allocated for it */
    uint32_t size;
    /* A repair table registers part of another table's range again, with one unwinder that cannot
     * find that part. It follows that table in the list. */
    bool is_repair;
    /* An extension table covers the bytes that ju_grow has added to a function. Its FDE describes
     * the whole function, and so overlaps older tables. Only nongnu libunwind is given it as it is,
     * and the others get repair tables. */
    bool is_extension;
    bool is_abandoned;
    alignas(uintptr_t) uint8_t bytes[];
} ju_system_table;

/* Adds to `*list` the tables of the batch that begins at `first`, with `distance` added to its
 * addresses. On failure, for lack of memory, the list may have some of them. */
bool ju_build_system_tables(ju_system_table **list, uint32_t first, uintptr_t distance);

/* Adds to `*list` a table for [old_end, end) of a function that begins at `start`. `fde` is the
 * function's shared FDE, which has no address. */
bool ju_build_extension_table(ju_system_table **list, const uint8_t *fde, uintptr_t start,
                              uintptr_t old_end, uintptr_t end);

/* Frees a table that no unwinder has. */
void ju_free_system_table(ju_system_table *table);

/* Registers the table with the unwinder of this number. Returns false if there is no memory. The
 * unwinder may then have the table without all of its repair tables. */
bool ju_give_table(ju_system_table *table, unsigned number);

/* Deregisters the table from that unwinder. It needs no memory. */
void ju_take_back_table(ju_system_table *table, unsigned number);

/* Notes that the unwinder no longer has the table, without calling it, because it has been
 * unloaded. */
void ju_write_off_table(ju_system_table *table, unsigned number);

void ju_free_table_scratch(void);

#endif
