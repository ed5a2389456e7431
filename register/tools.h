/* Telling debuggers and perf about batches of functions. `first` is the index of a batch's first
 * record, and the calls that take it need the library's lock. */
#ifndef JU_REGISTER_TOOLS_H
#define JU_REGISTER_TOOLS_H

#include "gdbjit/debugger.h"

/* Reads JITUNWIND and switches on the tools that it names. It is called once, at start-up, without
 * the library's lock. It allocates nothing, so it can run inside malloc. */
void ju_start_tools(void);

/* In a forked child, lets go of the parent's files. It takes no lock. */
void ju_tools_after_fork(void);

/* At exit, writes the last report of JITUNWIND=verbose. It takes no lock. */
void ju_finish_tools(void);

/* This is 0 while there is nothing to do for a batch, so that registration pays one branch. */
extern JU_HIDDEN atomic_uint ju_tool_switches;

JU_COLD void ju_show_to_tools_now(uint32_t first);
JU_COLD void ju_hide_from_tools_now(uint32_t first);

/* Call this when the batch has just been registered or moved. */
static inline void ju_show_to_tools(uint32_t first) {
    if (JU_UNLIKELY(JU_LOAD(ju_tool_switches)))
        ju_show_to_tools_now(first);
}

/* Call this when the batch is about to be removed or moved. It needs no memory. Only debuggers are
 * told, since perf's files cannot express a removal. */
static inline void ju_hide_from_tools(uint32_t first) {
    if (JU_UNLIKELY(JU_LOAD(ju_tool_switches)))
        ju_hide_from_tools_now(first);
}

/* Hide one foreign record from debuggers while another has its place, and show it again. */
void ju_hide_foreign_record(uint32_t index);
void ju_show_foreign_record(uint32_t index);

/* For the functions in a range whose write has just begun, or just ended. */
void ju_hide_range_from_tools(uintptr_t start, size_t size);
void ju_show_range_to_tools(uintptr_t start, size_t size);

/* Call this before the batch is registered. It takes ownership of `object` even if it fails, and
 * ju_hide_from_tools frees that. */
ju_status ju_attach_debug_object(uint32_t first, ju_debug_object *object);

#endif
