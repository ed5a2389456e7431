/* The listed images of all the functions that we describe to debuggers. Callers hold the lock. */
#ifndef JU_GDBJIT_ATLAS_H
#define JU_GDBJIT_ATLAS_H

#include "jitinfo/record.h"

/* Shows live records that are not shown yet, and sorts the array. A failure leaves some out. */
ju_status ju_atlas_add(const ju_record **records, size_t count);

bool ju_atlas_has(const ju_record *record);

/* Keeps our sections clear of a live record that another image describes. */
ju_status ju_atlas_avoid(const ju_record *record);

/* Hides those of a batch that are shown. Needs no memory. */
void ju_atlas_remove(uint32_t first);

/* Hides and frees everything. */
void ju_atlas_clear(void);

#endif
