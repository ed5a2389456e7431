/* The calling thread's error message. */
#ifndef JU_BASE_ERROR_H
#define JU_BASE_ERROR_H

#include "base/compiler.h"
#include "jitunwind/status.h"

enum { JU_MESSAGE_SIZE = 320 };

/* Sets ju_error_message and returns `status`. It is not signal-safe. */
JU_COLD JU_PRINTF(2, 3) ju_status ju_fail(ju_status status, const char *format, ...);

JU_COLD ju_status ju_fail_memory(void);

#endif
