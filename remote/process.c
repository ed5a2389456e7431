/* A live process as an address space: its accessors and its modules. */
#include "arch/prstatus.h"
#include "base/error.h"
#include "base/memory.h"
#include "elf/reader.h"
#include "os/proc.h"
#include "os/tracee.h"
#include "remote/remote.h"

struct ju_process {
    ju_tracees tracees;
    ju_writer ids;     /* int32_t; empty while it runs */
    int32_t living_id; /* the main thread may have ended, and then has no memory */
    ju_remote *remote;
    ju_writer text;
};

static bool read_process_memory(void *context, uint64_t address, void *buffer, size_t size) {
    const ju_process *process = context;
    return ju_read_tracee_memory(process->living_id, address, buffer, size);
}

static bool write_process_memory(void *context, uint64_t address, const void *bytes, size_t size) {
    const ju_process *process = context;
    return process->ids.size && ju_write_tracee_memory(process->living_id, address, bytes, size);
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
    size_t size = tracee ? ju_read_tracee_registers(id, bytes, sizeof bytes) : 0;
    if (!size)
        return ju_fail(JU_ERR_GONE, "process %d has no thread %d", (int)process->tracees.pid,
                       (int)id);
    ju_register_set known = ju_read_prstatus(cpu, bytes, size, &registers->registers);
    if (!ju_set_has(&known, cpu->sp))
        return ju_fail(JU_ERR_UNSUPPORTED, "thread %d is not running %s code", (int)id, cpu->name);
    for (size_t i = 0; i < JU_COUNT(known.bits); i++)
        registers->unknown[i] = ~known.bits[i];
    if (cpu->signs_return_addresses)
        registers->signature_mask = ju_tracee_signature_mask(id);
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

/* NULL unless the bytes begin an ELF file for one of our CPUs. */
static const ju_cpu *cpu_of_program(const ju_writer *bytes) {
    ju_elf elf;
    if (ju_elf_open(&elf, &(ju_elf_source){.bytes = bytes->bytes, .size = bytes->size}))
        return NULL;
    const ju_cpu *cpu;
    for (unsigned arch = JU_ARCH_HOST + 1; (cpu = ju_cpu_of((ju_arch)arch)); arch++)
        if (ju_elf_is_for(&elf, cpu->elf_machine, cpu->word_size))
            break;
    return cpu;
}

static ju_status open_process_space(ju_process *process) {
    ju_status status =
        ju_read_process_program(process->living_id, sizeof(Elf64_Ehdr), &process->text);
    if (status)
        return status;
    const ju_cpu *cpu = cpu_of_program(&process->text);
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

static ju_status add_process_module(void *remote, uint64_t start, const char *path, uint64_t *end) {
    ju_status status = ju_remote_add_module(remote, start, path);
    if (status == JU_OK)
        *end = start + ju_remote_module_at(remote, start)->size;
    /* Other failures are harmless: JITs map files that hold nothing but code. */
    return status == JU_ERR_MEMORY || status == JU_ERR_LIMIT ? status : JU_OK;
}

static ju_status list_process_modules(ju_process *process) {
    ju_status status = ju_each_mapped_file(process->living_id, &process->text, add_process_module,
                                           process->remote);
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
