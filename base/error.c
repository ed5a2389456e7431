/* Keeps each thread's error message, and gives each status its text. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char thread_message[JU_MESSAGE_SIZE];

ju_status ju_fail(ju_status status, const char *format, ...) {
    char message[JU_MESSAGE_SIZE]; /* an argument may be the previous message */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(thread_message, message, strlen(message) + 1);
    return status;
}

ju_status ju_fail_memory(void) {
    return ju_fail(JU_ERR_MEMORY, "out of memory");
}

const char *ju_error_message(void) {
    return thread_message;
}

const char *ju_status_text(ju_status status) {
    static const char *const texts[] = {
        [JU_OK] = "success",
        [JU_END] = "end reached",
        [JU_NOT_FOUND] = "not found",
        [JU_ERR_ARGUMENT] = "invalid argument",
        [JU_ERR_MEMORY] = "out of memory",
        [JU_ERR_LIMIT] = "limit exceeded",
        [JU_ERR_OVERLAP] = "overlaps a registered function",
        [JU_ERR_STALE] = "no longer valid",
        [JU_ERR_MALFORMED] = "malformed data",
        [JU_ERR_TRUNCATED] = "truncated data",
        [JU_ERR_UNSUPPORTED] = "not supported",
        [JU_ERR_NO_UNWIND_INFO] = "no unwind information",
        [JU_ERR_UNKNOWN_MODULE] = "not in any module known since the last refresh",
        [JU_ERR_UNREADABLE] = "unreadable memory",
        [JU_ERR_NO_PROGRESS] = "the stack loops",
        [JU_ERR_NO_VALUE] = "register value not known",
        [JU_ERR_BUSY] = "in use",
        [JU_ERR_TIMEOUT] = "timed out",
        [JU_ERR_GONE] = "no such thread or process",
        [JU_ERR_VERSION] = "incompatible version",
        [JU_ERR_SYSTEM] = "system call failed",
    };
    return (size_t)status < JU_COUNT(texts) ? texts[status] : "unknown status";
}
