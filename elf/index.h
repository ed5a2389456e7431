/* A file's function symbols, sorted so that the one at an address is found in a few loads. The
 * caller supplies the memory, so building an index is as signal-safe as the source is. */
#ifndef JU_ELF_INDEX_H
#define JU_ELF_INDEX_H

#include "elf/reader.h"

typedef struct ju_indexed_symbol {
    uint64_t start; /* an address of the file's own */
    uint32_t size;
    uint32_t name;      /* an offset in `names` */
    uint32_t name_size; /* without the terminator */
    uint32_t enclosing; /* the nearest earlier symbol that covers `start`, or 0 */
} ju_indexed_symbol;

/* Zero is a valid empty one. */
typedef struct ju_symbol_index {
    ju_indexed_symbol *symbols; /* by address, counted from 1 */
    uint32_t *buckets;          /* for equal steps of address, how many symbols start lower */
    const char *names;
    uint64_t lowest;
    uint32_t bucket_count;
    unsigned bucket_shift;
} ju_symbol_index;

/* Finds the table to index, and returns the bytes that its index needs. 0 if there is no valid
 * table, or if that would be more than JU_LARGEST_SYMBOL_INDEX. */
size_t ju_plan_symbol_index(ju_elf *elf, ju_elf_symbols *table);

enum { JU_LARGEST_SYMBOL_INDEX = 1 << 30 };

/* The index points only into `memory`, which is aligned for uint64_t. If the table cannot be read,
 * this returns false and leaves the index empty. */
bool ju_build_symbol_index(const ju_elf *elf, const ju_elf_symbols *table, void *memory,
                           ju_symbol_index *index);

/* The innermost function that covers the address, or NULL. */
const ju_indexed_symbol *ju_find_indexed_symbol(const ju_symbol_index *index, uint64_t address);

#endif
