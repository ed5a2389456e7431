/* A live process as an address space: its accessors and its modules. */
#include "arch/prstatus.h"
#include "base/error.h"
#include "base/memory.h"
#include "os/tracee.h"
#include "remote/remote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

struct ju_process {
    ju_tracees tracees;
    ju_writer ids;     /* int32_t; empty while it runs */
    int32_t living_id; /* the main thread may have ended, and then has no memory */
    ju_remote *remote;
    ju_writer text;
};

static bool read_process_memory(void *context, uint64_t address, void *buffer, size_t size) {
    const ju_process *process = context;
    struct iovec local = {buffer, size};
    struct iovec remote = {ju_pointer(address), size};
    return process_vm_readv(process->living_id, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool write_process_memory(void *context, uint64_t address, const void *bytes, size_t size) {
    const ju_process *process = context;
    struct iovec local = {ju_pointer((uintptr_t)bytes), size};
    struct iovec remote = {ju_pointer(address), size};
    return process->ids.size &&
           process_vm_writev(process->living_id, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* Its size, or 0. */
static size_t read_register_set(int32_t id, unsigned set, void *buffer, size_t size) {
    struct iovec vector = {buffer, size};
    return ptrace(PTRACE_GETREGSET, id, ju_pointer(set), &vector) ? 0 : vector.iov_len;
}

static ju_status read_process_registers(void *context, int32_t id, ju_remote_registers *registers) {
    const ju_process *process = context;
    const ju_cpu *cpu = process->remote->space.cpu;
    const ju_tracee *tracee = ju_find_tracee(&process->tracees, id);
    if (!process->ids.size)
        return ju_fail(JU_ERR_STALE, "process %d is not stopped", (int)process->tracees.pid);
    if (tracee && tracee->state == JU_TRACEE_ASKED)
        return ju_fail(JU_ERR_TIMEOUT, "thread %d did not stop in time", (int)id);
    uint8_t bytes[JU_LARGEST_PRSTATUS];
    size_t size = tracee ? read_register_set(id, NT_PRSTATUS, bytes, sizeof bytes) : 0;
    if (!size)
        return ju_fail(JU_ERR_GONE, "process %d has no thread %d", (int)process->tracees.pid,
                       (int)id);
    ju_register_set known = ju_read_prstatus(cpu, bytes, size, &registers->registers);
    if (!ju_set_has(&known, cpu->sp))
        return ju_fail(JU_ERR_UNSUPPORTED, "thread %d is not running %s code", (int)id, cpu->name);
    for (size_t i = 0; i < JU_COUNT(known.bits); i++)
        registers->unknown[i] = ~known.bits[i];
    uint64_t masks[2]; /* for data and for code */
    if (cpu->signs_return_addresses && read_register_set(id, NT_ARM_PAC_MASK, masks, sizeof masks))
        registers->signature_mask = masks[1];
    return JU_OK;
}

static ju_status list_process_threads(ju_process *process) {
    const ju_writer *threads = &process->tracees.threads;
    ju_writer_clear(&process->ids);
    for (size_t i = 0; i < JU_ITEM_COUNT(*threads, ju_tracee); i++)
        if (JU_ITEMS(*threads, ju_tracee)[i].state != JU_TRACEE_GONE)
            ju_put_bytes(&process->ids, &JU_ITEMS(*threads, ju_tracee)[i].id, sizeof(int32_t));
    if (process->ids.failed)
        return ju_fail_memory();
    if (!process->ids.size)
        return ju_fail(JU_ERR_GONE, "process %d has ended", (int)process->tracees.pid);
    process->living_id = JU_ITEMS(process->ids, int32_t)[0];
    return JU_OK;
}

static ju_status open_process_space(ju_process *process) {
    ju_status status =
        ju_read_proc_file(process->living_id, "exe", sizeof(Elf32_Ehdr), &process->text);
    if (status)
        return status;
    const ju_cpu *cpu =
        process->text.size > sizeof(Elf32_Ehdr) ? ju_cpu_of_elf(process->text.bytes) : NULL;
    int pid = process->tracees.pid;
    if (!cpu || cpu->word_size > sizeof(uintptr_t))
        return ju_fail(JU_ERR_UNSUPPORTED,
                       "process %d is for a CPU that cannot be traced from here", pid);
    if (process->remote)
        return process->remote->space.cpu == cpu
                   ? JU_OK
                   : ju_fail(JU_ERR_UNSUPPORTED, "process %d now runs a program for %s", pid,
                             cpu->name);
    ju_accessors accessors = {.context = process,
                              .read_memory = read_process_memory,
                              .write_memory = write_process_memory,
                              .read_registers = read_process_registers};
    return ju_remote_new(cpu->arch, &accessors, &process->remote);
}

/* A line of /proc/<id>/maps: "start-end rwxp offset device inode   path". */
typedef struct process_mapping {
    uint64_t start;
    uint64_t offset;
    bool is_executable;
    const char *path;
} process_mapping;

static char *next_maps_field(char *field) {
    field += strcspn(field, " ");
    return field + strspn(field, " ");
}

static process_mapping parse_mapping(char *line) {
    char *rights = next_maps_field(line);
    char *offset = next_maps_field(rights);
    return (process_mapping){.start = strtoull(line, NULL, 16),
                             .offset = strtoull(offset, NULL, 16),
                             .is_executable = memchr(rights, 'x', (size_t)(offset - rights)),
                             .path = next_maps_field(next_maps_field(next_maps_field(offset)))};
}

/* Through its root folder, since the process may see other files than we do. */
static ju_status add_process_module(ju_process *process, const process_mapping *first) {
    char path[4096 + 32];
    snprintf(path, sizeof path, "/proc/%d/root%s", (int)process->living_id, first->path);
    ju_status status =
        ju_remote_add_module(process->remote, first->start, *first->path == '/' ? path : NULL);
    /* JITs map files that hold nothing but code. */
    return status == JU_ERR_MEMORY || status == JU_ERR_LIMIT ? status : JU_OK;
}

/* A module is a file that is mapped from its start and has code. Linkers that pack segments map
 * that start again for each, so only the first of a run that is not yet in a module counts. */
static ju_status list_process_modules(ju_process *process) {
    ju_status status = ju_read_proc_file(process->living_id, "maps", SIZE_MAX, &process->text);
    if (status)
        return status;
    process_mapping first = {.path = ""};
    char *rest = NULL;
    for (char *line = strtok_r(JU_ITEMS(process->text, char), "\n", &rest); line && !status;
         line = strtok_r(NULL, "\n", &rest)) {
        process_mapping mapping = parse_mapping(line);
        if (*mapping.path != '/' && strcmp(mapping.path, "[vdso]") != 0)
            continue;
        const ju_remote_module *module = ju_remote_module_at(process->remote, mapping.start);
        if (module && module->is_fresh)
            continue;
        bool is_same_file = !strcmp(mapping.path, first.path);
        if (!mapping.offset && !(is_same_file && mapping.is_executable))
            first = mapping;
        else if (!is_same_file)
            continue;
        if (mapping.is_executable) {
            status = add_process_module(process, &first);
            first.path = "";
        }
    }
    ju_remove_stale_modules(process->remote);
    return status;
}

ju_status ju_process_stop(ju_process *process) {
    ju_status status = ju_stop_tracees(&process->tracees);
    if (status || (status = list_process_threads(process)) ||
        (status = open_process_space(process)) || (status = list_process_modules(process))) {
        ju_writer_clear(&process->ids);
        ju_release_tracees(&process->tracees);
    }
    if (process->remote)
        ju_set_standstill(process->remote, status == JU_OK);
    return status;
}

ju_status ju_process_continue(ju_process *process) {
    ju_set_standstill(process->remote, false);
    ju_writer_clear(&process->ids);
    ju_release_tracees(&process->tracees);
    if (process->tracees.threads.size)
        return ju_fail(JU_ERR_TIMEOUT, "thread %d has not stopped yet, so it cannot be let go",
                       (int)JU_ITEMS(process->tracees.threads, ju_tracee)->id);
    return JU_OK;
}

ju_status ju_process_attach(int32_t pid, ju_process **result) {
    if (pid <= 0 || !result)
        return ju_fail(JU_ERR_ARGUMENT, "attaching needs a process id, and a place for the result");
    ju_process *process = ju_allocate_zeroed(sizeof *process);
    if (!process)
        return ju_fail_memory();
    process->tracees.pid = pid;
    ju_status status = ju_process_stop(process);
    if (status)
        ju_process_detach(process);
    else
        *result = process;
    return status;
}

void ju_process_detach(ju_process *process) {
    if (!process)
        return;
    ju_release_tracees(&process->tracees);
    ju_remote_free(process->remote);
    ju_writer_free(&process->tracees.threads);
    ju_writer_free(&process->ids);
    ju_writer_free(&process->text);
    ju_free(process, sizeof *process);
}

ju_remote *ju_process_remote(ju_process *process) {
    return process->remote;
}

const int32_t *ju_process_threads(const ju_process *process, size_t *count) {
    *count = JU_ITEM_COUNT(process->ids, int32_t);
    return JU_ITEMS(process->ids, int32_t);
}
