/* File names and the names of inlined functions. Each distinct one is stored once, with a count of
 * its users. Callers hold the lock.
 *
 * Like a function's name, a text is in the pool, is terminated, and has its length in the 32 bits
 * before it. So a reader without the lock copies both in the same way: see ju_copy_source_text. */
#ifndef JU_JITINFO_SHARED_TEXT_H
#define JU_JITINFO_SHARED_TEXT_H

#include <stddef.h>

/* `characters` need no terminator. The result is at a multiple of 8, or NULL if there is no memory.
 */
const char *ju_share_text(const char *characters, size_t length);
void ju_release_shared_text(const char *text);

/* Frees the table of texts when there are none. */
void ju_forget_shared_texts(void);

#endif
