/* Finds out whether a debugger traces this process. Linux gives the tracer's pid in /proc, and
 * nothing but the tracer's name says what kind of program it is. */
#include "os/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads the start of a file as a string, which is empty if the file cannot be read. */
static void read_start_of_file(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

static long tracer_pid(void) {
    static const char field[] = "\nTracerPid:";
    char status[512]; /* The field is among the first few. */
    read_start_of_file("/proc/self/status", status, sizeof status);
    const char *found = strstr(status, field);
    return found ? strtol(found + sizeof field - 1, NULL, 10) : 0;
}

/* Debuggers go by many names, such as gdbserver, aarch64-linux-gnu-gdb and lldb-server-19. The
 * name comes from the command line, because the kernel cuts a process's own name at 15 bytes. */
static bool is_debugger_process(long pid) {
    char path[48];
    char command[1024];
    (void)snprintf(path, sizeof path, "/proc/%ld/cmdline", pid);
    read_start_of_file(path, command, sizeof command);
    const char *slash = strrchr(command, '/');
    const char *name = slash ? slash + 1 : command;
    return strstr(name, "gdb") || strstr(name, "lldb") || strcmp(name, "rr") == 0;
}

bool ju_is_traced_by_debugger(void) {
    int saved_errno = errno;
    long pid = tracer_pid();
    bool is_debugger = pid && is_debugger_process(pid);
    errno = saved_errno;
    return is_debugger;
}
