/* This process as another one would see it. It works under emulators and sanitizers. */
#ifndef JU_TESTS_REMOTE_OWN_MEMORY_H
#define JU_TESTS_REMOTE_OWN_MEMORY_H

#include "base/compiler.h"
#include "jitunwind/remote.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

static inline bool read_own_memory(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    static int memory = -1;
    if (memory < 0)
        memory = open64("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return pread64(memory, buffer, size, (off64_t)address) == (ssize_t)size;
}

typedef struct own_modules {
    ju_remote *remote;
    ju_status status;
} own_modules;

static inline int add_own_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    own_modules *adding = context;
    const ElfW(Phdr) *first = module->dlpi_phdr;
    while (first->p_type != PT_LOAD)
        first++;
    const char *path = module->dlpi_name;
    adding->status = ju_remote_add_module(adding->remote, module->dlpi_addr + first->p_vaddr,
                                          *path == '/' ? path
                                          : *path      ? NULL
                                                       : "/proc/self/exe");
    return adding->status != JU_OK;
}

static inline ju_status add_own_modules(ju_remote *remote) {
    own_modules adding = {remote, JU_OK};
    dl_iterate_phdr(add_own_module, &adding);
    return adding.status;
}

static inline ju_remote_registers registers_of(const ju_cursor *cursor) {
    ju_frame frame;
    ju_get_frame(cursor, &frame);
    ju_remote_registers found = {.registers.pc = frame.pc, .pc_is_return = frame.pc_is_return};
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        ju_get_register(cursor, reg, &found.registers.value[reg]);
    return found;
}

#endif
