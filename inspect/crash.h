/* The crash report's part in the library's shut-down. */
#ifndef JU_INSPECT_CRASH_H
#define JU_INSPECT_CRASH_H

#include "jitunwind/crash.h"

/* Removes the handlers if the module that holds the library may be unloaded. Otherwise they stay,
 * to report crashes in the destructors that run after ours. */
void ju_finish_crash_report(void);

#endif
