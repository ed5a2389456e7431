/* The library's version, when a program is compiled and when it runs. */
#ifndef JITUNWIND_VERSION_H
#define JITUNWIND_VERSION_H

#include "status.h"

/* The build takes the project's version from these three lines. */
#define JU_VERSION_MAJOR 0
#define JU_VERSION_MINOR 2
#define JU_VERSION_PATCH 0

/* A version as one number that grows with each release, for comparisons such as
 * `#if JU_VERSION >= JU_MAKE_VERSION(0, 2, 0)`. */
#define JU_MAKE_VERSION(major, minor, patch) (10000 * (major) + 100 * (minor) + (patch))
#define JU_VERSION JU_MAKE_VERSION(JU_VERSION_MAJOR, JU_VERSION_MINOR, JU_VERSION_PATCH)

JU_BEGIN_DECLS

/* The JU_VERSION of the library in use, which may be newer than the program's headers.
 * Threads: any. Signals: safe. */
JU_API int ju_version(void);

JU_END_DECLS
#endif
