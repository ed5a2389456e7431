/* Telling debuggers and perf about batches. `first` is the index of a batch's first record. Callers
 * hold the lock. */
#ifndef JU_REGISTER_TOOLS_H
#define JU_REGISTER_TOOLS_H

#include "gdbjit/debugger.h"

/* 0 while no tool is on and no batch has had a debug object. */
extern JU_HIDDEN atomic_uint ju_tool_switches;

JU_COLD void ju_show_to_tools_now(uint32_t first);

/* The batch is live, and has just been registered or moved. */
static inline void ju_show_to_tools(uint32_t first) {
    if (JU_UNLIKELY(JU_LOAD(ju_tool_switches)))
        ju_show_to_tools_now(first);
}

/* The batch is about to go or move. perf's files have no way to say so. Needs no memory. */
static inline void ju_hide_from_tools(uint32_t first) {
    if (JU_UNLIKELY(JU_LOAD(ju_tool_switches)))
        ju_debugger_hide(first);
}

/* Like ju_publish, and takes `object`, which may be NULL, whether or not that works. */
ju_status ju_publish_with_object(uint32_t first, ju_debug_object *object);

#endif
