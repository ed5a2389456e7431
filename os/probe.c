/* Finds out whether a page can be read, by having a system call read it. */
#include "os/probe.h"

#include "os/copy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Valgrind reports every system call that is given memory which the program has not set, except
 * for the one that reads another process. */
static bool runs_under_valgrind(void) {
    enum { NOT_KNOWN, IT_DOES, IT_DOES_NOT };
    static atomic_int answer;
    if (JU_LOAD(answer) == NOT_KNOWN) {
        const char *preload = getenv("LD_PRELOAD");
        JU_STORE(answer, preload && strstr(preload, "/vgpreload_core-") ? IT_DOES : IT_DOES_NOT);
    }
    return JU_LOAD(answer) == IT_DOES;
}

/* rt_sigprocmask reads its set before it rejects an invalid `how`, so it changes nothing and fails
 * with EFAULT or EINVAL. msync and mincore succeed on guard pages; process_vm_readv is five times
 * slower and missing under qemu. */
bool ju_page_readable(uintptr_t address) {
    enum { INVALID_HOW = -1, KERNEL_SIGSET_SIZE = 8 };
    uintptr_t page = address & ~(JU_PROBE_PAGE - 1);
    int saved_errno = errno;
    char byte;
    bool readable = runs_under_valgrind() ? ju_copy_own_memory(page, &byte, sizeof byte)
                                          : syscall(SYS_rt_sigprocmask, INVALID_HOW, page, NULL,
                                                    (size_t)KERNEL_SIGSET_SIZE) == -1 &&
                                                errno == EINVAL;
    errno = saved_errno;
    return readable;
}

size_t ju_readable_size(uintptr_t address, size_t wanted) {
    size_t size = 0;
    while (size < wanted && ju_page_readable(address + size))
        size += JU_PROBE_PAGE - (address + size) % JU_PROBE_PAGE;
    return size < wanted ? size : wanted;
}

JU_UNCHECKED_READS void ju_copy_probed(void *buffer, uintptr_t address, size_t size) {
    if (size == sizeof(uintptr_t)) {
        uintptr_t word = ju_stack_word(address);
        memcpy(buffer, &word, sizeof word);
        return;
    }
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = ((const volatile uint8_t *)ju_pointer(address))[i];
}
