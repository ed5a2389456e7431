/* Escapes control characters, so that a user's name stays on one line of output. It is signal-safe.
 */
#ifndef JU_BASE_TEXT_H
#define JU_BASE_TEXT_H

#include <stddef.h>

enum { JU_LONGEST_ESCAPE = 4 };

/* Stores a control character as \xNN and any other byte as itself. Returns the length. */
static inline size_t ju_escape(char character, char escaped[JU_LONGEST_ESCAPE]) {
    static const char digits[] = "0123456789abcdef";
    unsigned char byte = (unsigned char)character;
    escaped[0] = character;
    if (byte >= ' ' && byte != 0x7f)
        return 1;
    escaped[0] = '\\';
    escaped[1] = 'x';
    escaped[2] = digits[byte / 16];
    escaped[3] = digits[byte % 16];
    return JU_LONGEST_ESCAPE;
}

#endif
