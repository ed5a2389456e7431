/* Switching debuggers and perf on and off, and passing batches to those that are on.
 *
 * A tool is "switched on" when it is wanted, and "started" once it has opened its file and has been
 * shown the live functions. One that JITUNWIND switches on starts only with the next registration.
 * So a process that generates no code creates no file, and ju_set_allocator can still come first.
 */
#include "register/tools.h"

#include "base/lock.h"
#include "gdbjit/image_set.h"
#include "gdbjit/list.h"
#include "jitunwind/tools.h"
#include "os/tracer.h"
#include "perfjit/perf.h"
#include "register/change.h"
#include "register/foreign_series.h"
#include "register/settings.h"
#include "register/verbose.h"

#include <stdio.h>

/* The bits of ju_tool_switches are the public JU_TOOL_ ones and these three. */
enum {
    /* Debuggers also get the code that other JITs have given to __register_frame. Such a JIT may
     * describe its code itself, with better names than ours, so this is only done on request. */
    SWITCH_FOREIGN_CODE = 1 << 16,
    SWITCH_HAS_OBJECTS = 1 << 17, /* Some batch has had a debug object, which removal must free. */
    SWITCH_COUNTING = 1 << 18     /* Batches are counted for JITUNWIND=verbose. */
};

enum {
    PERF_TOOLS = JU_TOOL_PERF_MAP | JU_TOOL_JITDUMP,
    DEBUGGER_TOOLS = JU_TOOL_DEBUGGER | JU_TOOL_SHARED_LIST,
    ALL_TOOLS = PERF_TOOLS | DEBUGGER_TOOLS,
    REQUESTED_DEBUGGER = JU_TOOL_DEBUGGER | SWITCH_FOREIGN_CODE
};

/* Only start-up and ju_debug change it without the lock. */
atomic_uint ju_tool_switches;

static unsigned started_tools;
static unsigned lagging_tools;  /* These have started, but have missed a function. */
static unsigned reported_tools; /* A failure of each of these has been written to stderr. */
static ju_status tool_failure;
static char tool_failure_message[JU_MESSAGE_SIZE];
static uint64_t last_hidden_batch; /* the id of its first record */

typedef struct tool_driver {
    unsigned bit;
    unsigned setting;        /* the bit in ju_settings that asks for it */
    const char *word;        /* and that bit's word in JITUNWIND */
    ju_status (*open)(void); /* NULL if it has no file */
    ju_status (*show)(uint32_t first);
    ju_status (*show_all)(void); /* NULL to call `show` for each batch instead */
} tool_driver;

/* Foreign code comes first, or the next row would rebuild images to keep clear of it. */
static const tool_driver tool_drivers[] = {
    {SWITCH_FOREIGN_CODE, JU_TOOL_DEBUGGER, "gdb", NULL, ju_debugger_show_foreign,
     ju_debugger_show_all_foreign},
    {JU_TOOL_DEBUGGER, JU_TOOL_DEBUGGER, "gdb", NULL, ju_debugger_show, ju_debugger_show_all},
    {JU_TOOL_PERF_MAP, JU_TOOL_PERF_MAP, "perfmap", ju_open_perf_map, ju_write_perf_map, NULL},
    {JU_TOOL_JITDUMP, JU_TOOL_JITDUMP, "jitdump", ju_open_jitdump, ju_write_jitdump, NULL},
};

/* ju_tools_status reports the first failure since it was last called. */
static void keep_tool_failure(ju_status status, const char *message) {
    if (tool_failure)
        return;
    tool_failure = status;
    (void)snprintf(tool_failure_message, sizeof tool_failure_message, "%s", message);
}

/* Returns `status`. If that is a failure, ju_fail has just described it. Whoever named the tool in
 * JITUNWIND cannot call ju_tools_status, and so is told on stderr, once. */
static ju_status note_tool_result(const tool_driver *tool, ju_status status) {
    if (status == JU_OK)
        return JU_OK;
    lagging_tools |= tool->bit;
    keep_tool_failure(status, ju_error_message());
    if (tool->setting & ju_settings() & ~reported_tools) {
        reported_tools |= tool->setting;
        ju_say("%s failed: %s", tool->word, ju_error_message());
    }
    return status;
}

static ju_status show_all_to(const tool_driver *tool) {
    if (tool->show_all)
        return tool->show_all();
    ju_status status = JU_OK;
    for (uint32_t index = 1; index <= JU_LOAD(ju_records.end); index++) {
        ju_status result = ju_begins_live_batch(index) ? tool->show(index) : JU_OK;
        status = result ? result : status;
    }
    return status;
}

/* Starts a tool that is switched on, or makes it catch up. One that cannot open is switched off. */
static ju_status start_tool(const tool_driver *tool) {
    ju_begin_change();
    ju_status status = ju_break_up_all_series(); /* Tools need a record for each function. */
    if (status)
        return note_tool_result(tool, status);
    if (tool->open && (status = tool->open())) {
        atomic_fetch_and(&ju_tool_switches, ~tool->bit);
        return note_tool_result(tool, status);
    }
    started_tools |= tool->bit;
    lagging_tools &= ~tool->bit;
    return note_tool_result(tool, show_all_to(tool));
}

static ju_status switch_tools_on(unsigned tools) {
    atomic_fetch_or(&ju_tool_switches, tools);
    ju_status status = JU_OK;
    for (const tool_driver *tool = tool_drivers; tool < tool_drivers + JU_COUNT(tool_drivers);
         tool++) {
        ju_status result =
            tool->bit & tools & (~started_tools | lagging_tools) ? start_tool(tool) : JU_OK;
        status = result ? result : status;
    }
    return status;
}

void ju_show_to_tools_now(uint32_t first) {
    ju_forbid_cancellation(); /* Tools write files. */
    unsigned switches = JU_LOAD(ju_tool_switches);
    /* A move hides a batch and at once shows it again. That is no new registration. */
    const ju_record *record = ju_used_record(first);
    if ((switches & SWITCH_COUNTING) && JU_LOAD(record->id) != last_hidden_batch)
        ju_count_batch(record);
    for (const tool_driver *tool = tool_drivers; tool < tool_drivers + JU_COUNT(tool_drivers);
         tool++) {
        if (tool->bit & started_tools)
            note_tool_result(tool, tool->show(first));
        else if (tool->bit & switches)
            start_tool(tool);
    }
}

void ju_hide_from_tools_now(uint32_t first) {
    last_hidden_batch = JU_LOAD(ju_used_record(first)->id);
    ju_debugger_hide(first);
}

void ju_hide_foreign_record(uint32_t index) {
    if (started_tools & SWITCH_FOREIGN_CODE)
        ju_image_set_remove_one(index);
}

/* This is part of a removal, which must not fail. If there is no memory, the tool catches up later.
 */
void ju_show_foreign_record(uint32_t index) {
    const ju_record *record = ju_used_record(index);
    if ((started_tools & SWITCH_FOREIGN_CODE) && ju_image_set_add(&record, 1))
        lagging_tools |= SWITCH_FOREIGN_CODE;
}

static const tool_driver *driver_of(unsigned bit) {
    const tool_driver *tool = tool_drivers;
    while (tool->bit != bit)
        tool++;
    return tool;
}

void ju_hide_range_from_tools(uintptr_t start, size_t size) {
    if (started_tools & JU_TOOL_DEBUGGER)
        ju_debugger_hide_range(start, size);
}

void ju_show_range_to_tools(uintptr_t start, size_t size) {
    if (started_tools)
        ju_forbid_cancellation();
    if (started_tools & JU_TOOL_DEBUGGER)
        note_tool_result(driver_of(JU_TOOL_DEBUGGER),
                         ju_debugger_show_range(start, size, started_tools & SWITCH_FOREIGN_CODE));
    if (started_tools & JU_TOOL_JITDUMP)
        note_tool_result(driver_of(JU_TOOL_JITDUMP), ju_rewrite_jitdump(start, size));
}

/* Takes our functions off the list in use. When they are shown again, it is on `next_list`. */
static void stop_debugger(ju_debug_list next_list) {
    if (started_tools & REQUESTED_DEBUGGER)
        ju_debugger_hide_all();
    ju_use_list(next_list);
    started_tools &= ~(unsigned)REQUESTED_DEBUGGER;
}

ju_status ju_enable_tools(unsigned tools) {
    if (tools & ~(unsigned)ALL_TOOLS)
        return ju_fail(JU_ERR_ARGUMENT, "unknown tools %#x", tools & ~(unsigned)ALL_TOOLS);
    if (tools & DEBUGGER_TOOLS)
        tools |= REQUESTED_DEBUGGER;
    ju_debug_list list = tools & JU_TOOL_SHARED_LIST ? ju_find_shared_list() : (ju_debug_list){0};
    ju_lock();
    if (tools & ~JU_LOAD(ju_tool_switches) & JU_TOOL_SHARED_LIST)
        stop_debugger(list);
    ju_status status = switch_tools_on(tools);
    ju_unlock();
    return status;
}

void ju_disable_tools(unsigned tools) {
    tools &= ALL_TOOLS;
    if (tools & JU_TOOL_DEBUGGER)
        tools |= JU_TOOL_SHARED_LIST | SWITCH_FOREIGN_CODE;
    ju_lock();
    unsigned were_on = atomic_fetch_and(&ju_tool_switches, ~tools);
    started_tools &= ~(tools & PERF_TOOLS);
    if (tools & were_on & DEBUGGER_TOOLS) {
        stop_debugger((ju_debug_list){0});
        switch_tools_on(were_on & ~tools & REQUESTED_DEBUGGER);
    }
    ju_unlock();
}

unsigned ju_enabled_tools(void) {
    return JU_LOAD(ju_tool_switches) & ALL_TOOLS;
}

ju_status ju_tools_status(void) {
    ju_lock();
    ju_status status = tool_failure ? ju_fail(tool_failure, "%s", tool_failure_message) : JU_OK;
    tool_failure = JU_OK;
    ju_unlock();
    return status;
}

/* Only a debugger calls this, so it is marked as used. It is marked as cold because a compiler
 * would otherwise split a cold part off under a similar name, and lldb would call that part. */
__attribute__((used, cold)) ju_status ju_debug(void) {
    atomic_fetch_or(&ju_tool_switches, REQUESTED_DEBUGGER);
    if (!ju_try_lock())
        return ju_fail(JU_ERR_BUSY,
                       "the library is locked; functions appear at the next registration");
    ju_status status = switch_tools_on(REQUESTED_DEBUGGER);
    ju_unlock();
    return status;
}

size_t ju_perf_padding(const ju_builder *builder) {
    bool is_needed = (ju_enabled_tools() & JU_TOOL_JITDUMP) && ju_builder_ok(builder);
    return is_needed ? ju_jitdump_padding(builder) : 0;
}

ju_status ju_attach_debug_object(uint32_t first, ju_debug_object *object) {
    atomic_fetch_or(&ju_tool_switches, SWITCH_HAS_OBJECTS);
    ju_status status = ju_adopt_debug_object(first, object);
    if (status)
        ju_free_debug_object(object);
    return status;
}

void ju_start_tools(void) {
    ju_start_debug_list();
    const char *complaint = ju_read_settings();
    if (complaint)
        keep_tool_failure(JU_ERR_ARGUMENT, complaint);
    unsigned switches = ju_settings() & ALL_TOOLS;
    if (switches & JU_TOOL_DEBUGGER)
        switches |= REQUESTED_DEBUGGER;
    else if (!(ju_settings() & JU_SETTING_NO_DEBUGGER) && ju_is_traced_by_debugger())
        switches |= JU_TOOL_DEBUGGER;
    if (ju_is_verbose())
        switches |= SWITCH_COUNTING;
    if (switches & JU_TOOL_SHARED_LIST)
        stop_debugger(ju_find_shared_list());
    atomic_fetch_or(&ju_tool_switches, switches);
}

/* The child creates its own files only when it needs them. Most children call exec at once, and the
 * new program would find a jitdump with its pid already there. */
void ju_tools_after_fork(void) {
    ju_close_perf_map();
    ju_close_jitdump();
    started_tools &= ~(unsigned)PERF_TOOLS;
    ju_reset_counts();
}

void ju_finish_tools(void) {
    ju_report_counts();
}
