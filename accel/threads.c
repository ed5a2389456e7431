/* pthread_create, so that the crash report can show a stack overflow in any thread. A new thread
 * has no alternate signal stack, and only the thread itself can set one. */
#include "accel/real.h"
#include "os/signal_stack.h"

#include <errno.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
JU_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    ju_thread_creator *real = JU_REAL_IN("libc.", pthread_create, JU_IF_LOADED);
    if (!real) /* Before glibc 2.34 it was in a library of its own. */
        real = JU_REAL_IN("libpthread.", pthread_create, JU_IF_LOADED);
    return real ? ju_accel_create_thread(thread, attributes, start, argument, real) : EAGAIN;
}
