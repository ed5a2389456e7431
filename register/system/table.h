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
    uintptr_t objects; /* the first of those that it has lent to copies of libgcc */
    uint32_t size;
    bool is_repair; /* It follows the table that it repairs, and is for one unwinder. */
    /* It is for the bytes that a function has gained. Its FDE is for the whole function, and so
     * overlaps older tables. Only nongnu libunwind is given it, and the others get repairs. */
    bool is_extension;
    bool is_abandoned;
    alignas(uintptr_t) uint8_t bytes[];
} ju_system_table;

/* Adds to `*list` the tables of the batch that begins at `first`, with `distance` added to its
 * addresses. On failure, for lack of memory, the list may have some of them. */
bool ju_build_system_tables(ju_system_table **list, uint32_t first, uintptr_t distance);

/* Adds to `*list` a table for [old_end, end) of a function that begins at `start`. `fde` is a
 * shape.
 */
bool ju_build_extension_table(ju_system_table **list, const uint8_t *fde, uintptr_t start,
                              uintptr_t old_end, uintptr_t end);

/* No unwinder has it. */
void ju_free_system_table(ju_system_table *table);

/* False if there is no memory. The unwinder may then have the table without all of its repairs. */
bool ju_give_table(ju_system_table *table, unsigned number);

/* It needs no memory. */
void ju_take_back_table(ju_system_table *table, unsigned number);

/* For an unwinder that has been unloaded with the table. */
void ju_write_off_table(ju_system_table *table, unsigned number);

void ju_free_table_scratch(void);

#endif
