/* What a debugger would find on the list, read from the images in this process. */
#ifndef JU_TESTS_GDBJIT_SHOWN_H
#define JU_TESTS_GDBJIT_SHOWN_H

#include <stddef.h>
#include <stdint.h>

typedef struct shown_range {
    uintptr_t start;
    size_t size;
    const char *name; /* of a symbol */
} shown_range;

/* Sorted by address. */
typedef struct shown_ranges {
    shown_range *items;
    size_t count;
} shown_ranges;

typedef struct shown {
    size_t images;
    const void *newest_image;
    size_t newest_size;
    shown_ranges symbols;
    shown_ranges frames;
    shown_ranges sections;
} shown;

/* Valid until the next call. It fails the test unless the list is well linked, sections are
 * disjoint, and each begins and ends with a symbol. */
const shown *read_shown(void);

#endif
