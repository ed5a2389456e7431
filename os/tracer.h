/* Asking the system who traces this process. */
#ifndef JU_OS_TRACER_H
#define JU_OS_TRACER_H

#include <stdbool.h>

/* True under gdb, lldb, their servers and rr. False under other tracers, such as strace, and when
 * the system does not say. It allocates nothing and preserves errno. */
bool ju_is_traced_by_debugger(void);

#endif
