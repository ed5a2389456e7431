/* The set of ELF images that we have built and listed for debuggers. Callers hold the library's
 * lock. */
#ifndef JU_GDBJIT_IMAGE_SET_H
#define JU_GDBJIT_IMAGE_SET_H

#include "jitinfo/record.h"

/* Shows live records that are not shown yet, and sorts the array. A failure leaves some out. */
ju_status ju_image_set_add(const ju_record **records, size_t count);

bool ju_image_set_has(const ju_record *record);

/* Makes sure that no section of ours spans this live record, which someone else's image describes.
 */
ju_status ju_image_set_avoid(const ju_record *record);

/* Hides whichever records of the batch are shown. `first` is the index of its first record. It
 * needs no memory. */
void ju_image_set_remove(uint32_t first);
void ju_image_set_remove_one(uint32_t index);
void ju_image_set_remove_range(uintptr_t start, size_t size);

/* Hides and frees everything. */
void ju_image_set_clear(void);

#endif
