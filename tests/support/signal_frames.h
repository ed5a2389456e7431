/* libgcc does not know the signal frames of qemu-ppc64le, which are not the kernel's. */
#ifndef JU_TESTS_SUPPORT_SIGNAL_FRAMES_H
#define JU_TESTS_SUPPORT_SIGNAL_FRAMES_H

#include "jitunwind/status.h"

JU_BEGIN_DECLS

/* Tries it, with no jitunwind involved. */
bool system_unwinder_crosses_signals(void);

#define SYSTEM_STOPS_AT_SIGNALS "the system unwinder cannot leave a signal handler here\n"

JU_END_DECLS
#endif
