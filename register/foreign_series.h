/* Making a series (jitinfo/series.h) from a stretch of a foreign table, and giving its members
 * records of their own when something needs those. Callers hold the library's lock. */
#ifndef JU_REGISTER_FOREIGN_SERIES_H
#define JU_REGISTER_FOREIGN_SERIES_H

#include "register/prepare.h"

/* Appends one record for as many FDEs from `first` on as can be a series, unless they are too few.
 * `records` must not be empty. Sets `*end` to the first CIE or FDE that does not belong with them,
 * and returns whether it has taken them. */
bool ju_append_series(ju_record_list *records, const ju_fde *first, const uint8_t **end);

/* Replaces each series of the live foreign table that begins at `first`. Readers find its functions
 * throughout, but under new ids. It fails only for lack of memory, and some series then remain. */
ju_status ju_break_up_series(uint32_t first);

/* The same for every table. */
ju_status ju_break_up_all_series(void);

#endif
