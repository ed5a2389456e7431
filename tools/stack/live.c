/* What /proc says about a process's identity, and about our right to trace it. */
#include "tools/stack/live.h"

#include "remote/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Finds a line of /proc/<id>/status, and gives the number in `column` of it, or in its last. */
static unsigned long long status_field(int32_t id, const char *label, unsigned column, int base,
                                       unsigned long long fallback) {
    ju_writer text = {0};
    char *next = ju_read_process_file(id, "status", SIZE_MAX, &text)
                     ? NULL
                     : strstr(JU_ITEMS(text, char), label);
    next = next ? next + strlen(label) : NULL;
    for (unsigned i = 0; next && i <= column && *next == '\t'; i++)
        fallback = strtoull(next, &next, base);
    ju_writer_free(&text);
    return fallback;
}

static uint32_t effective_user(int32_t id) {
    return (uint32_t)status_field(id, "\nUid:", 1, 10, 0);
}

static int64_t start_time(int32_t pid) {
    enum { FIELDS_AFTER_NAME = 20 };
    ju_writer text = {0};
    char *field = ju_read_process_file(pid, "stat", SIZE_MAX, &text)
                      ? NULL
                      : strrchr(JU_ITEMS(text, char), ')');
    for (int i = 0; field && i < FIELDS_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    struct timespec since_boot;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    int64_t started =
        field ? time(NULL) - since_boot.tv_sec + strtoll(field, NULL, 10) / sysconf(_SC_CLK_TCK)
              : 0;
    ju_writer_free(&text);
    return started;
}

ju_process *live_open(stack_target *target) {
    ju_process *process;
    target->pid = target->options->pid;
    ju_status status = ju_process_open(target->pid, &process);
    if (status) {
        live_explain_failure(target, status);
        return NULL;
    }
    target->remote = ju_process_remote(process);
    target->map = &process->map;
    target->pid = process->tracees.pid;
    target->own_pid = (int32_t)status_field(target->pid, "\nNStgid:", UINT_MAX, 10,
                                            (unsigned long long)target->pid);
    target->user = effective_user(target->pid);
    target->start_time = start_time(target->pid);
    snprintf(target->root, sizeof target->root, "/proc/%d/root", (int)process->living_id);
    return process;
}

/* The digit in Yama's setting, or EOF. */
static int ptrace_scope(void) {
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int digit = file ? fgetc(file) : EOF;
    if (file)
        fclose(file);
    return digit;
}

static const char *permission_advice(int32_t pid) {
    enum { CAP_SYS_PTRACE = 19 };
    int scope = ptrace_scope();
    if (pid == getpid())
        return "a process cannot trace itself";
    if (scope == '3')
        return "kernel.yama.ptrace_scope is 3, which forbids all tracing until a reboot; "
               "read a core file with --core instead";
    if (status_field(getpid(), "\nCapEff:", 0, 16, 0) >> CAP_SYS_PTRACE & 1)
        return "a seccomp filter, a security module or a user namespace forbids tracing it; "
               "run ju-stack outside the container or sandbox";
    if (!geteuid())
        return "ju-stack lacks CAP_SYS_PTRACE; start the container with --cap-add=SYS_PTRACE, "
               "or run ju-stack on the host";
    if (effective_user(pid) != geteuid())
        return "the process belongs to another user; run ju-stack with sudo";
    if (scope == '1' || scope == '2')
        return "Yama restricts tracing; run ju-stack with sudo, or allow it with "
               "`sudo sysctl kernel.yama.ptrace_scope=0`";
    return "the process has changed its user, has capabilities or is marked as not dumpable; "
           "run ju-stack with sudo";
}

void live_explain_failure(stack_target *target, ju_status status) {
    target_warn(target, NULL, ju_error_message());
    if (status == JU_ERR_SYSTEM)
        target_warn(target, NULL, permission_advice(target->pid));
    else if (status == JU_ERR_BUSY)
        target_warn(target, NULL, "a process can have only one tracer; detach that one first");
}

const char *live_thread_name(stack_target *target, int32_t thread_id) {
    ju_writer text = {0};
    const char *name = NULL;
    if (!ju_read_process_file(thread_id, "comm", SIZE_MAX, &text) && text.size > 2)
        name = pool_keep(&target->strings, text.bytes, text.size - 2); /* A newline ends it. */
    ju_writer_free(&text);
    return name;
}
