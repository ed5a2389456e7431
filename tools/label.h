/* The names that ju-stack and the gdb plug-in show for JIT functions of another process. */
#ifndef JU_TOOLS_LABEL_H
#define JU_TOOLS_LABEL_H

#include "base/writer.h"
#include "jitunwind/remote.h"

/* Appends what debuggers and perf would call the fragment, without a terminator. */
void ju_put_remote_label(ju_writer *out, ju_remote *remote, const ju_remote_function *function);

#endif
