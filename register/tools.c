/* The switches of the tools. One that the environment, a fork or a debugger's prompt has left
 * switched on but not started starts with the next registration. So a process that generates no
 * code creates no file, and ju_set_allocator can still come first. */
#include "register/tools.h"

#include "base/lock.h"
#include "gdbjit/list.h"
#include "jitunwind/tools.h"
#include "perfjit/perf.h"
#include "register/prepare.h"
#include "register/publish.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PERF_TOOLS = JU_TOOL_PERF_MAP | JU_TOOL_JITDUMP,
    DEBUGGER_TOOLS = JU_TOOL_DEBUGGER | JU_TOOL_SHARED_LIST,
    ALL_TOOLS = PERF_TOOLS | DEBUGGER_TOOLS,
    SWITCH_HAS_OBJECTS = 1 << 16
};

/* Only ju_debug changes it without the lock. */
atomic_uint ju_tool_switches;

static unsigned started_tools;
static unsigned lagging_tools; /* started, but have missed a function */
static ju_status tool_failure;
static char tool_failure_message[JU_MESSAGE_SIZE];

typedef struct tool_driver {
    unsigned bit;
    ju_status (*open)(void); /* or NULL */
    ju_status (*show)(uint32_t first);
    ju_status (*show_all)(void); /* or NULL, to show one batch at a time */
} tool_driver;

static const tool_driver tool_drivers[] = {
    {JU_TOOL_DEBUGGER, NULL, ju_debugger_show, ju_debugger_show_all},
    {JU_TOOL_PERF_MAP, ju_open_perf_map, ju_write_perf_map, NULL},
    {JU_TOOL_JITDUMP, ju_open_jitdump, ju_write_jitdump, NULL},
};

/* Keeps the failure that ju_fail has just described, if it is the first. */
static ju_status note_tool_failure(const tool_driver *tool, ju_status status) {
    if (status && tool)
        lagging_tools |= tool->bit;
    if (status && !tool_failure) {
        tool_failure = status;
        (void)snprintf(tool_failure_message, sizeof tool_failure_message, "%s", ju_error_message());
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
    ju_status status = tool->open ? tool->open() : JU_OK;
    if (status) {
        atomic_fetch_and(&ju_tool_switches, ~tool->bit);
        return note_tool_failure(NULL, status);
    }
    started_tools |= tool->bit;
    lagging_tools &= ~tool->bit;
    return note_tool_failure(tool, show_all_to(tool));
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
    unsigned switches = JU_LOAD(ju_tool_switches);
    for (const tool_driver *tool = tool_drivers; tool < tool_drivers + JU_COUNT(tool_drivers);
         tool++) {
        if (tool->bit & started_tools)
            note_tool_failure(tool, tool->show(first));
        else if (tool->bit & switches)
            start_tool(tool);
    }
}

static void stop_debugger(ju_debug_list next_list) {
    if (started_tools & JU_TOOL_DEBUGGER)
        ju_debugger_hide_all();
    ju_use_list(next_list);
    started_tools &= ~(unsigned)JU_TOOL_DEBUGGER;
}

ju_status ju_enable_tools(unsigned tools) {
    if (tools & ~(unsigned)ALL_TOOLS)
        return ju_fail(JU_ERR_ARGUMENT, "unknown tools %#x", tools & ~(unsigned)ALL_TOOLS);
    ju_debug_list list = {0};
    if (tools & JU_TOOL_SHARED_LIST) {
        tools |= JU_TOOL_DEBUGGER;
        list = ju_find_shared_list();
    }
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
        tools |= JU_TOOL_SHARED_LIST;
    ju_lock();
    unsigned were_on = atomic_fetch_and(&ju_tool_switches, ~tools);
    started_tools &= ~(tools & PERF_TOOLS);
    if (tools & were_on & DEBUGGER_TOOLS) {
        stop_debugger((ju_debug_list){0});
        switch_tools_on(were_on & ~tools & JU_TOOL_DEBUGGER);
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

/* Used, since the program itself does not call it. Cold, since a compiler would otherwise move a
 * part of it out of line, and lldb would call that part. */
__attribute__((used, cold)) ju_status ju_debug(void) {
    atomic_fetch_or(&ju_tool_switches, JU_TOOL_DEBUGGER);
    if (!ju_try_lock())
        return ju_fail(JU_ERR_BUSY, "the library is locked; functions will appear with the next");
    ju_status status = switch_tools_on(JU_TOOL_DEBUGGER);
    ju_unlock();
    return status;
}

size_t ju_perf_padding(const ju_builder *builder) {
    bool is_needed = (ju_enabled_tools() & JU_TOOL_JITDUMP) && ju_builder_ok(builder);
    return is_needed ? ju_jitdump_padding(builder) : 0;
}

ju_status ju_publish_with_object(uint32_t first, ju_debug_object *object) {
    if (!object)
        return ju_publish(first);
    atomic_fetch_or(&ju_tool_switches, SWITCH_HAS_OBJECTS);
    ju_status status = ju_adopt_debug_object(first, object);
    if (status) {
        ju_free_debug_object(object);
        ju_discard_records(first);
    } else if ((status = ju_publish(first))) {
        ju_debugger_hide(first);
    }
    return status;
}

static bool is_being_traced(void) {
    static const char field[] = "\nTracerPid:\t";
    char text[512] = {0}; /* the field is among the first few */
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const char *found = read(file, text, sizeof text - 1) > 0 ? strstr(text, field) : NULL;
    close(file);
    return found && found[sizeof field - 1] != '0';
}

static unsigned apply_tool_word(unsigned tools, const char *word, size_t length) {
    static const struct {
        const char *word;
        unsigned on;
        unsigned off;
    } words[] = {
        {"", 0, 0},
        {"gdb", JU_TOOL_DEBUGGER, 0},
        {"gdb-shared", DEBUGGER_TOOLS, 0},
        {"no-gdb", 0, DEBUGGER_TOOLS},
        {"perfmap", JU_TOOL_PERF_MAP, 0},
        {"jitdump", JU_TOOL_JITDUMP, 0},
    };
    for (size_t i = 0; i < JU_COUNT(words); i++)
        if (strlen(words[i].word) == length && !memcmp(words[i].word, word, length))
            return (tools | words[i].on) & ~words[i].off;
    note_tool_failure(NULL, ju_fail(JU_ERR_ARGUMENT,
                                    "JITUNWIND has \"%.*s\", which is none of gdb, gdb-shared, "
                                    "no-gdb, perfmap and jitdump",
                                    length < 80 ? (int)length : 80, word));
    return tools;
}

/* The child's own files wait until it needs them: most children exec at once, and the new program
 * could not use the names again. */
static void leave_parent_files(void) {
    ju_close_perf_map();
    ju_close_jitdump();
    started_tools &= ~(unsigned)PERF_TOOLS;
}

__attribute__((constructor(101))) static void read_tool_settings(void) {
    unsigned tools = is_being_traced() ? JU_TOOL_DEBUGGER : 0;
    for (const char *word = secure_getenv("JITUNWIND"); word && *word;) {
        size_t length = strcspn(word, ",");
        tools = apply_tool_word(tools, word, length);
        word += length + (word[length] == ',');
    }
    if (tools & JU_TOOL_SHARED_LIST)
        stop_debugger(ju_find_shared_list());
    atomic_fetch_or(&ju_tool_switches, tools);
    pthread_atfork(NULL, NULL, leave_parent_files);
}
