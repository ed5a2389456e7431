/* Copies with process_vm_readv, or through a pipe where that is refused, as it is under qemu. */
#include "os/copy.h"

#include "base/compiler.h"
#include "os/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The write cannot block, since every pipe has room for a page at least. */
static bool copy_through_pipe(ju_memory_span span, char *buffer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return false;
    bool is_copied = true;
    for (size_t done = 0; done < span.size && is_copied; done += JU_PROBE_PAGE) {
        size_t size = span.size - done < JU_PROBE_PAGE ? span.size - done : JU_PROBE_PAGE;
        is_copied = syscall(SYS_write, ends[1], span.address + done, size) == (long)size &&
                    syscall(SYS_read, ends[0], buffer + done, size) == (long)size;
    }
    syscall(SYS_close, ends[0]);
    syscall(SYS_close, ends[1]);
    return is_copied;
}

/* It names this thread rather than the process, whose main thread may have ended. The bare system
 * call gets past sanitizers, which would object to reading what has been freed. */
bool ju_copy_two_spans(ju_memory_span first, ju_memory_span second, void *buffer) {
    int saved_errno = errno;
    struct iovec to = {buffer, first.size + second.size};
    struct iovec from[] = {{ju_pointer(first.address), first.size},
                           {ju_pointer(second.address), second.size}};
    long size = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1UL, from, 2UL, 0UL);
    bool is_copied =
        size >= 0 || errno == EFAULT
            ? size == (long)to.iov_len
            : copy_through_pipe(first, buffer) &&
                  (!second.size || copy_through_pipe(second, (char *)buffer + first.size));
    errno = saved_errno;
    return is_copied;
}

bool ju_copy_own_string(uintptr_t address, char *buffer, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = JU_PROBE_PAGE - (address + done) % JU_PROBE_PAGE;
        piece = piece < size - done ? piece : size - done;
        if (!ju_copy_own_memory(address + done, buffer + done, piece))
            return false;
        if (memchr(buffer + done, '\0', piece))
            return true;
    }
    return false;
}
