/* The environment variable JITUNWIND, and the lines on stderr that it asks for. Nothing here
 * allocates, locks or uses a stdio stream, so it can be called from inside malloc. */
#ifndef JU_REGISTER_SETTINGS_H
#define JU_REGISTER_SETTINGS_H

#include <stdbool.h>

/* A set of settings has the JU_TOOL_ bits of the tools that the variable names, and these. */
enum { JU_SETTING_NO_DEBUGGER = 1 << 8, JU_SETTING_VERBOSE = 1 << 9, JU_SETTING_CRASH = 1 << 10 };

/* Reads the variable, at start-up. Returns NULL, or a message that names its first unknown word.
 * That message has then been written to stderr. */
const char *ju_read_settings(void);

/* The set that ju_read_settings found. It is empty until then. */
unsigned ju_settings(void);

bool ju_is_verbose(void);

/* Writes "jitunwind: ", the text and a newline to stderr in one system call. Control characters
 * are escaped, a long text is cut short, and errno is preserved. */
__attribute__((format(printf, 1, 2))) void ju_say(const char *format, ...);

#endif
