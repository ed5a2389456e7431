/* Builds and searches the sorted index of a symbol table. */
#include "elf/index.h"

/* A search compares this many symbols at once, so as many empty ones follow the last. */
enum { SYMBOLS_COMPARED = 3, BUCKETS_PER_SYMBOL = 2 };

static uint64_t room_for_symbols(const ju_elf_symbols *table) {
    return 1 + (uint64_t)table->count + SYMBOLS_COMPARED;
}

size_t ju_plan_symbol_index(ju_elf *elf, ju_elf_symbols *table) {
    if (!ju_elf_open_sections(elf) || ju_elf_find_symbols(elf, table) ||
        table->names.size > JU_LARGEST_SYMBOL_INDEX)
        return 0;
    uint64_t size =
        table->names.size + room_for_symbols(table) *
                                (sizeof(ju_indexed_symbol) + BUCKETS_PER_SYMBOL * sizeof(uint32_t));
    return size > JU_LARGEST_SYMBOL_INDEX ? 0 : (size_t)size;
}

/* Among aliases, the highest is shown: `read` rather than `__libc_read`. */
static uint32_t alias_rank(const Elf64_Sym *symbol, const char *names) {
    return 2U * (names[symbol->st_name] != '_') + (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL);
}

/* A search finds the last symbol that covers an address, so inner functions and preferred aliases
 * come last. During the sort, `enclosing` holds the alias's rank. */
static bool symbol_precedes(const ju_indexed_symbol *a, const ju_indexed_symbol *b) {
    if (a->start != b->start)
        return a->start < b->start;
    if (a->size != b->size)
        return a->size > b->size;
    return a->enclosing != b->enclosing ? a->enclosing < b->enclosing : a->name > b->name;
}

static void sift_symbol_down(ju_indexed_symbol *heap, size_t at, size_t count,
                             ju_indexed_symbol symbol) {
    for (size_t child; (child = 2 * at) <= count; at = child) {
        child += child < count && symbol_precedes(&heap[child], &heap[child + 1]);
        if (!symbol_precedes(&symbol, &heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = symbol;
}

/* A heapsort, because qsort may call malloc. */
static void sort_symbols(ju_indexed_symbol *symbols, size_t count) {
    for (size_t at = count / 2; at; at--)
        sift_symbol_down(symbols, at, count, symbols[at]);
    for (; count > 1; count--) {
        ju_indexed_symbol last = symbols[count];
        symbols[count] = symbols[1];
        sift_symbol_down(symbols, 1, count - 1, last);
    }
}

/* The first that covers the address, from symbol `at` outwards, or 0. */
static uint32_t covering_symbol(const ju_indexed_symbol *symbols, uint32_t at, uint64_t address) {
    while (at && address - symbols[at].start >= symbols[at].size)
        at = symbols[at].enclosing;
    return at;
}

/* Drops all aliases but the preferred, and links each symbol to the one around it. Returns how many
 * are left. */
static uint32_t link_symbols(ju_indexed_symbol *symbols, uint32_t count) {
    uint32_t kept = 0;
    for (uint32_t i = 1; i <= count; i++) {
        ju_indexed_symbol symbol = symbols[i];
        if (i < count && symbols[i + 1].start == symbol.start && symbols[i + 1].size == symbol.size)
            continue;
        symbol.enclosing = covering_symbol(symbols, kept, symbol.start);
        symbols[++kept] = symbol;
    }
    for (uint32_t i = 1; i <= SYMBOLS_COMPARED; i++)
        symbols[kept + i] = (ju_indexed_symbol){.start = UINT64_MAX, .enclosing = kept};
    return kept;
}

static void fill_buckets(ju_symbol_index *index, uint32_t count) {
    index->lowest = index->symbols[1].start;
    uint64_t span = index->symbols[count].start - index->lowest;
    while (span >> index->bucket_shift >= (uint64_t)BUCKETS_PER_SYMBOL * count)
        index->bucket_shift++;
    index->bucket_count = (uint32_t)(span >> index->bucket_shift) + 1;
    for (uint32_t bucket = 0, below = 0; bucket <= index->bucket_count; bucket++) {
        while (below < count &&
               (index->symbols[below + 1].start - index->lowest) >> index->bucket_shift < bucket)
            below++;
        index->buckets[bucket] = below;
    }
}

bool ju_build_symbol_index(const ju_elf *elf, const ju_elf_symbols *table, void *memory,
                           ju_symbol_index *index) {
    *index = (ju_symbol_index){0};
    size_t room = (size_t)room_for_symbols(table);
    ju_indexed_symbol *symbols = memory;
    uint32_t *buckets = (uint32_t *)(symbols + room);
    char *names = (char *)(buckets + BUCKETS_PER_SYMBOL * room);
    if (!ju_elf_read(&elf->source, table->names.position, names, (size_t)table->names.size))
        return false;
    names[table->names.size - 1] = '\0'; /* The file may have changed since it was checked. */

    uint32_t count = 0;
    Elf64_Sym batch[32]; /* A signal handler's stack is small. */
    for (size_t i = 0; i < table->count; i++) {
        size_t left = table->count - i;
        if (i % JU_COUNT(batch) == 0 &&
            !ju_elf_read_symbols(elf, table, i, left < JU_COUNT(batch) ? left : JU_COUNT(batch),
                                 batch))
            return false;
        const Elf64_Sym *symbol = &batch[i % JU_COUNT(batch)];
        if (ju_elf_is_function(symbol) && symbol->st_name < table->names.size &&
            symbol->st_size <= UINT32_MAX)
            symbols[++count] = (ju_indexed_symbol){
                symbol->st_value, (uint32_t)symbol->st_size, symbol->st_name,
                (uint32_t)strlen(names + symbol->st_name), alias_rank(symbol, names)};
    }
    sort_symbols(symbols, count);
    count = link_symbols(symbols, count);
    *index = (ju_symbol_index){.symbols = symbols, .buckets = buckets, .names = names};
    if (count)
        fill_buckets(index, count);
    return true;
}

const ju_indexed_symbol *ju_find_indexed_symbol(const ju_symbol_index *index, uint64_t address) {
    if (!index->bucket_count || address < index->lowest)
        return NULL;
    uint64_t bucket = (address - index->lowest) >> index->bucket_shift;
    bucket = bucket < index->bucket_count ? bucket : index->bucket_count - 1;
    /* Finds the last symbol that starts at or below the address. The usual bucket is small, and is
     * searched without a branch to mispredict. */
    const ju_indexed_symbol *symbols = index->symbols;
    uint32_t at = index->buckets[bucket];
    if (JU_LIKELY(symbols[at + SYMBOLS_COMPARED].start > address)) {
        at += (uint32_t)(symbols[at + 1].start <= address) + (symbols[at + 2].start <= address);
    } else {
        for (uint32_t count = index->buckets[bucket + 1] - at + 1; count > 1; count -= count / 2)
            at += symbols[at + count / 2].start <= address ? count / 2 : 0;
    }
    at = covering_symbol(index->symbols, at, address);
    return at ? &index->symbols[at] : NULL;
}
