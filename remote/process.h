/* The inside of a ju_process. Failures set the error message. */
#ifndef JU_REMOTE_PROCESS_H
#define JU_REMOTE_PROCESS_H

#include "os/proc.h"
#include "os/tracee.h"
#include "remote/remote.h"

struct ju_process {
    ju_tracees tracees;
    ju_writer ids;     /* int32_t; empty while it runs */
    int32_t living_id; /* the main thread may have ended, and then has no memory */
    ju_remote *remote;
    ju_writer text;
    ju_memory_map map;
    uint64_t hash_of_files; /* of the mappings from which the modules were read */

    ju_writer stack;     /* the latest sample's copy */
    int64_t next_layout; /* when sampling reads the memory map again, on ju_tracing_clock */
};

/* Sets `living_id` while the process runs. */
ju_status ju_find_living_thread(ju_process *process);

/* Brings the memory map, the code ranges and the modules up to date. */
ju_status ju_read_process_layout(ju_process *process);

ju_status ju_read_thread_registers(const ju_process *process, int32_t id,
                                   ju_remote_registers *registers);

/* ---- For core files too ---- */

/* NULL if it is none of ours. */
const ju_cpu *ju_cpu_of_elf(const ju_elf *elf);

/* False if the bytes are not this CPU's general registers. */
bool ju_registers_from_prstatus(const ju_cpu *cpu, const uint8_t *bytes, size_t size,
                                ju_remote_registers *registers);

#endif
