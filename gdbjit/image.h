/* An ELF image for debuggers, which describes functions that are neighbours in memory. Each
 * function or fragment in it is a "member". Callers hold the library's lock.
 *
 * Removal must not allocate, so a member is erased in place: its symbol, FDE, DWARF entry and lines
 * become filler, and each address range that began or ended with it shrinks to the next live one.
 */
#ifndef JU_GDBJIT_IMAGE_H
#define JU_GDBJIT_IMAGE_H

#include "gdbjit/debug_info.h"
#include "gdbjit/list.h"

typedef struct ju_image_member {
    const ju_record *record; /* NULL once erased */
    uintptr_t start;
    uint32_t fde; /* its offset in .eh_frame, or 0 for none */
    ju_debug_place dwarf;
    uint32_t section; /* these two index the image's ranges */
    uint32_t unit;
} ju_image_member;

/* The members [first, end) that make up a section, a compilation unit or the whole image. Unless
 * the range is empty, its first and last members are live. */
typedef struct ju_image_range {
    uint32_t first;
    uint32_t end;
    uint32_t offset; /* a section's number, or where a unit's range is in .debug_ranges */
} ju_image_range;

/* Each member may need a section, and ELF numbers those in 16 bits. */
enum { JU_MAX_IMAGE_MEMBERS = 1 << 14 };

typedef struct ju_image {
    ju_debug_entry entry;
    uintptr_t low; /* the bounds of the live members */
    uintptr_t high;
    size_t live;
    ju_image_range all;
    ju_image_member *members; /* by address */
    ju_image_range *ranges;
    uint8_t *elf;
    size_t allocated;
    struct ju_image *next; /* The caller may use this to chain images. */
} ju_image;

/* `records` are live and sorted by address; there is at least one. The image is not listed. */
ju_status ju_new_image(const ju_record *const *records, size_t count, ju_image **image);

/* Takes the image off the debuggers' list, and frees it. */
void ju_free_image(ju_image *image);

/* gdb looks at its breakpoints again only when an image is listed. If none follows a removal, it
 * later "restores" the old instructions over whatever code has come there. This lists an empty one
 * for a moment, and needs no memory. */
void ju_refresh_breakpoints(void);

/* The member for `record`, or NULL. */
ju_image_member *ju_image_member_of(const ju_image *image, const ju_record *record);

/* Whether a section covers `address`, which is within the image's bounds. */
bool ju_image_covers(const ju_image *image, uintptr_t address);

/* The image must not be listed meanwhile. */
void ju_erase_member(ju_image *image, ju_image_member *member);

#endif
