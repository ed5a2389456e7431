#include "os/probe.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* rt_sigprocmask reads its set before it rejects an invalid `how`, so it changes nothing and fails
 * with EFAULT or EINVAL. msync and mincore succeed on guard pages; process_vm_readv is five times
 * slower and missing under qemu. */
bool ju_page_readable(uintptr_t address) {
    enum { INVALID_HOW = -1, KERNEL_SIGSET_SIZE = 8 };
    uintptr_t page = address & ~(JU_PROBE_PAGE - 1);
    int saved_errno = errno;
    bool readable =
        syscall(SYS_rt_sigprocmask, INVALID_HOW, page, NULL, (size_t)KERNEL_SIGSET_SIZE) == -1 &&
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
