/* Showing registered functions to gdb, lldb and perf. See docs/debuggers.md and docs/profilers.md.
 * Threads: any, unless a call says otherwise. Signals: unsafe.
 *
 * Tools start off, except for those that the environment variable JITUNWIND lists, and for
 * JU_TOOL_DEBUGGER if the process starts under a debugger. A set-uid program ignores the variable.
 * A tool's failure never fails a registration: ju_tools_status reports it, and so does one line on
 * stderr if JITUNWIND named the tool. */
#ifndef JITUNWIND_TOOLS_H
#define JITUNWIND_TOOLS_H

#include "register.h"

JU_BEGIN_DECLS

/* The tools. Each comment begins with the tool's word in JITUNWIND. */
enum {
    JU_TOOL_DEBUGGER = 1, /* gdb: the JIT interface of gdb and lldb, on a list of our own */
    /* gdb-shared: implies JU_TOOL_DEBUGGER, and joins the list of another JIT in the process. That
     * list has no lock: the host must keep the other JIT from changing it while it calls us. */
    JU_TOOL_SHARED_LIST = 2,
    JU_TOOL_PERF_MAP = 4, /* perfmap: names, in /tmp/perf-<pid>.map */
    JU_TOOL_JITDUMP = 8   /* jitdump: names, code, lines and unwind rules, in jit-<pid>.dump */
};

/* Switches these on, and shows them every live function. Those that cannot start stay off, and the
 * result says why. A tool that is on and has missed a function catches up. With the accelerator,
 * debuggers then also get the code that other JITs have given to __register_frame. */
JU_API ju_status ju_enable_tools(unsigned tools);

/* Debuggers forget our functions. perf's files stay, and grow again if switched back on. */
JU_API void ju_disable_tools(unsigned tools);

/* The tools that are on. */
JU_API unsigned ju_enabled_tools(void);

/* The first failure of a tool since the last call of this, or an unknown word in JITUNWIND, with
 * its cause in ju_error_message. JU_OK if there was none. */
JU_API ju_status ju_tools_status(void);

/* For a debugger's prompt: switches JU_TOOL_DEBUGGER on without waiting for the library's lock. If
 * a stopped thread holds that, the result is JU_ERR_BUSY and the functions appear when the program
 * next registers or moves one. */
JU_API ju_status ju_debug(void);

/* Gives debuggers a copy of this ELF object, whose sections hold their final addresses, in place of
 * what they would be told about the batch's functions. It is shown whenever JU_TOOL_DEBUGGER is on
 * and goes with the handle; ju_move drops it in favour of the usual description. A second call
 * replaces the first. The batch keeps any error. Threads: the one that uses the batch. */
JU_API void ju_batch_set_debug_object(ju_batch *batch, const void *elf, size_t size);

/* For perf to unwind through the builder's function, no other may start in this many bytes after
 * its end, or after the end of a fragment placed apart. Ask once the rules are complete. 0 while
 * JU_TOOL_JITDUMP is off. Threads: the one that uses the builder. */
JU_API size_t ju_perf_padding(const ju_builder *builder);

JU_END_DECLS
#endif
