/* Status codes, and the conventions that every header shares.
 *
 * A public struct ends in `reserved` space, so that it can grow. Zero a struct that you fill in
 * (an initialiser does); the library ignores the reserved part of one that it fills in. */
#ifndef JITUNWIND_STATUS_H
#define JITUNWIND_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* noplt saves each call a jump, and binds it at load time rather than in some signal handler. */
#if !defined(JU_API) && defined(__has_attribute)
#if __has_attribute(noplt)
#define JU_API __attribute__((visibility("default"), noplt))
#endif
#endif
#if !defined(JU_API) && defined(__GNUC__)
#define JU_API __attribute__((visibility("default")))
#elif !defined(JU_API)
#define JU_API
#endif

#ifdef __cplusplus
#define JU_BEGIN_DECLS extern "C" {
#define JU_END_DECLS }
#else
#define JU_BEGIN_DECLS
#define JU_END_DECLS
#endif

JU_BEGIN_DECLS

typedef enum ju_status {
    JU_OK = 0,
    JU_END,                /* an iteration or a stack ended normally */
    JU_NOT_FOUND,          /* the question was fine and has no answer */
    JU_ERR_ARGUMENT,       /* the caller broke a rule of the API */
    JU_ERR_MEMORY,         /* the allocator refused */
    JU_ERR_LIMIT,          /* past a documented limit */
    JU_ERR_OVERLAP,        /* the code overlaps a registered function */
    JU_ERR_STALE,          /* the handle or snapshot outlived what it names */
    JU_ERR_MALFORMED,      /* encoded data breaks its format */
    JU_ERR_TRUNCATED,      /* encoded data ends too early */
    JU_ERR_UNSUPPORTED,    /* well formed, but not possible here */
    JU_ERR_NO_UNWIND_INFO, /* no rules cover the pc */
    JU_ERR_UNKNOWN_MODULE, /* the pc may be in a module loaded since ju_refresh_modules */
    JU_ERR_UNREADABLE,     /* memory that was needed cannot be read */
    JU_ERR_NO_PROGRESS,    /* the stack loops */
    JU_ERR_NO_VALUE,       /* the register's value is not known in this frame */
    JU_ERR_BUSY,           /* already in use */
    JU_ERR_TIMEOUT,        /* the other thread did not answer */
    JU_ERR_GONE,           /* the thread or process does not exist */
    JU_ERR_VERSION,        /* the data is from an incompatible version */
    JU_ERR_SYSTEM          /* a system call failed */
} ju_status;

/* A constant description of a status. Threads: any. Signals: safe. */
JU_API const char *ju_status_text(ju_status status);

/* The cause of this thread's latest failure, valid until its next. Calls that are safe in a signal
 * handler leave it alone: their status is the whole cause. Threads: any. Signals: unsafe. */
JU_API const char *ju_error_message(void);

JU_END_DECLS
#endif
