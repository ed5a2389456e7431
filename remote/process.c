/* A live process as an address space: its accessors and its modules. */
#include "remote/process.h"

#include "arch/prstatus.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "elf/reader.h"

#include <stdio.h>

static bool read_process_memory(void *context, uint64_t address, void *buffer, size_t size) {
    const ju_process *process = context;
    return ju_read_tracee_memory(process->living_id, address, buffer, size);
}

static bool write_process_memory(void *context, uint64_t address, const void *bytes, size_t size) {
    const ju_process *process = context;
    return process->ids.size && ju_write_tracee_memory(process->living_id, address, bytes, size);
}

bool ju_registers_from_prstatus(const ju_cpu *cpu, const uint8_t *bytes, size_t size,
                                ju_remote_registers *registers) {
    ju_register_set known = ju_read_prstatus(cpu, bytes, size, &registers->registers);
    for (size_t i = 0; i < JU_COUNT(known.bits); i++)
        registers->unknown[i] = ~known.bits[i];
    return ju_set_has(&known, cpu->sp);
}

ju_status ju_read_thread_registers(const ju_process *process, int32_t id,
                                   ju_remote_registers *registers) {
    const ju_cpu *cpu = process->remote->space.cpu;
    const ju_tracee *tracee = ju_find_tracee(&process->tracees, id);
    if (tracee && tracee->state == JU_TRACEE_ASKED)
        return ju_fail(JU_ERR_TIMEOUT, "thread %d did not stop in time", (int)id);
    uint8_t bytes[JU_LARGEST_PRSTATUS];
    size_t size = tracee ? ju_read_tracee_registers(id, bytes, sizeof bytes) : 0;
    if (!size)
        return ju_fail(JU_ERR_GONE, "process %d has no thread %d", (int)process->tracees.pid,
                       (int)id);
    if (!ju_registers_from_prstatus(cpu, bytes, size, registers))
        return ju_fail(JU_ERR_UNSUPPORTED, "thread %d is not running %s code", (int)id, cpu->name);
    if (cpu->signs_return_addresses)
        registers->signature_mask = ju_tracee_signature_mask(id);
    return JU_OK;
}

static ju_status read_process_registers(void *context, int32_t id, ju_remote_registers *registers) {
    const ju_process *process = context;
    if (!process->ids.size)
        return ju_fail(JU_ERR_STALE, "process %d is not stopped", (int)process->tracees.pid);
    return ju_read_thread_registers(process, id, registers);
}

/* The paths of modules are under `living_id` in /proc, so it is kept for as long as that thread
 * lives. The lowest id need not be the main thread's, because ids wrap around. */
static void choose_living_thread(ju_process *process) {
    const int32_t *ids = JU_ITEMS(process->ids, int32_t);
    for (size_t i = 0; i < JU_ITEM_COUNT(process->ids, int32_t); i++)
        if (ids[i] == process->living_id)
            return;
    process->living_id = ids[0];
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
    choose_living_thread(process);
    return JU_OK;
}

const ju_cpu *ju_cpu_of_elf(const ju_elf *elf) {
    const ju_cpu *cpu;
    for (unsigned arch = JU_ARCH_HOST + 1; (cpu = ju_cpu_of((ju_arch)arch)); arch++)
        if (ju_elf_is_for(elf, cpu->elf_machine, cpu->word_size))
            break;
    return cpu;
}

/* NULL unless the bytes begin an ELF file for one of our CPUs. */
static const ju_cpu *cpu_of_program(const ju_writer *bytes) {
    ju_elf elf;
    ju_elf_source source = {.bytes = bytes->bytes, .size = bytes->size};
    return ju_elf_open(&elf, &source) ? NULL : ju_cpu_of_elf(&elf);
}

static ju_status open_process_space(ju_process *process) {
    ju_status status =
        ju_read_process_file(process->living_id, "exe", sizeof(Elf64_Ehdr), &process->text);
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

static ju_status list_process_code(ju_process *process, uint64_t *hash_of_files) {
    ju_status status = JU_OK;
    ju_remote_clear_code_ranges(process->remote);
    for (size_t i = 0; i < JU_ITEM_COUNT(process->map.mappings, ju_mapping) && !status; i++) {
        const ju_mapping *mapping = &JU_ITEMS(process->map.mappings, ju_mapping)[i];
        if (!mapping->is_executable)
            continue;
        status = ju_remote_add_code_range(process->remote, mapping->start,
                                          mapping->end - mapping->start);
        if (*mapping->path)
            *hash_of_files = ju_mix_bytes(ju_mix(*hash_of_files, mapping->start ^ mapping->inode),
                                          mapping->path, strlen(mapping->path));
    }
    return status;
}

/* A sampler calls this often, so while the process runs its modules are read again only if the
 * files that hold code have changed, or `living_id` has, since their paths are under its folder in
 * /proc. */
ju_status ju_read_process_layout(ju_process *process) {
    uint64_t hash = (uint64_t)process->living_id;
    ju_status status;
    if ((status = open_process_space(process)) ||
        (status = ju_read_memory_map(process->living_id, &process->map)) ||
        (status = list_process_code(process, &hash)))
        return status;
    if (!process->ids.size && hash == process->hash_of_files)
        return JU_OK;
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", (int)process->living_id);
    status = ju_each_mapped_file(root, &process->map, add_process_module, process->remote);
    ju_remove_stale_modules(process->remote);
    process->hash_of_files = status ? 0 : hash;
    return status;
}

static ju_status take_if_living(void *process, int32_t id) {
    if (ju_facts_of_task(id).has_ended)
        return JU_OK;
    ((ju_process *)process)->living_id = id;
    return JU_END;
}

ju_status ju_find_living_thread(ju_process *process) {
    ju_status status = ju_each_task(process->tracees.pid, take_if_living, process);
    if (status == JU_OK)
        return ju_fail(JU_ERR_GONE, "process %d has ended", (int)process->tracees.pid);
    return status == JU_END ? JU_OK : status;
}

ju_status ju_process_stop(ju_process *process) {
    ju_status status = ju_stop_tracees(&process->tracees);
    if (status || (status = list_process_threads(process)) ||
        (status = ju_read_process_layout(process))) {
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

static ju_status look_at_running_process(ju_process *process) {
    ju_status status = ju_find_living_thread(process);
    return status ? status : ju_read_process_layout(process);
}

static ju_status new_process(int32_t pid, ju_status (*begin)(ju_process *), ju_process **result) {
    if (pid <= 0 || !result)
        return ju_fail(JU_ERR_ARGUMENT, "attaching needs a process id, and a place for the result");
    ju_process *process = ju_allocate_zeroed(sizeof *process);
    if (!process)
        return ju_fail_memory();
    long leader = ju_facts_of_task(pid).process; /* `pid` may be that of one of its threads */
    process->tracees.pid = leader ? (int32_t)leader : pid;
    ju_status status = begin(process);
    if (status)
        ju_process_detach(process);
    else
        *result = process;
    return status;
}

ju_status ju_process_attach(int32_t pid, ju_process **process) {
    return new_process(pid, ju_process_stop, process);
}

ju_status ju_process_open(int32_t pid, ju_process **process) {
    return new_process(pid, look_at_running_process, process);
}

void ju_process_detach(ju_process *process) {
    if (!process)
        return;
    ju_release_tracees(&process->tracees);
    ju_remote_free(process->remote);
    ju_writer_free(&process->tracees.threads);
    ju_writer_free(&process->ids);
    ju_writer_free(&process->text);
    ju_writer_free(&process->stack);
    ju_free_memory_map(&process->map);
    ju_free(process, sizeof *process);
}

ju_remote *ju_process_remote(ju_process *process) {
    return process->remote;
}

const int32_t *ju_process_threads(const ju_process *process, size_t *count) {
    *count = JU_ITEM_COUNT(process->ids, int32_t);
    return JU_ITEMS(process->ids, int32_t);
}
