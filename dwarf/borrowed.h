/* Reads an LSDA that the library has borrowed rather than copied, so it is in this process and its
 * length is unknown. Its first page must be readable; further ones are probed only when decoding
 * reaches them. All of this is signal-safe. */
#ifndef JU_DWARF_BORROWED_H
#define JU_DWARF_BORROWED_H

#include "jitunwind/lsda.h"

enum { JU_MAX_BORROWED_SIZE = 1 << 26 };

/* The bytes from `address` to the end of its page. */
ju_section ju_borrow(uint64_t address);

/* If `status` is JU_ERR_TRUNCATED and more can be read, grows the section and returns true, so
 * that the caller tries again. */
bool ju_borrow_more(ju_section *section, ju_status status);

/* These grow lsda->section as they need. Reading call sites needs no such form, since
 * decoding the header has already reached the end of their table. */
ju_status ju_decode_borrowed_lsda(ju_section borrowed, uint64_t function, ju_lsda_format format,
                                  ju_lsda *lsda, ju_decode_error *error);
ju_status ju_next_borrowed_action(ju_lsda *lsda, ju_call_site *site, ju_action *action,
                                  ju_decode_error *error);

#endif
