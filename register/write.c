/* ju_begin_write and ju_end_write. A debugger saves the byte under a breakpoint and puts it back
 * later, which would undo a write to the code. It removes its breakpoints from a function that it
 * no longer knows, so the functions concerned are hidden from it until the write ends. */
#include "base/error.h"
#include "base/lock.h"
#include "jitinfo/writes.h"
#include "jitunwind/register.h"
#include "register/publish.h"
#include "register/tools.h"

#include <inttypes.h>

ju_status ju_begin_write(const void *code, size_t size) {
    uintptr_t start = (uintptr_t)code;
    ju_status status = ju_check_range(start, size);
    if (status || !size)
        return status;
    ju_lock_for_change();
    bool is_open = ju_open_write(start, size);
    if (is_open)
        ju_hide_range_from_tools(start, size);
    ju_unlock();
    return is_open ? JU_OK : ju_fail_memory();
}

ju_status ju_end_write(const void *code, size_t size) {
    uintptr_t start = (uintptr_t)code;
    if (!size)
        return JU_OK;
    ju_lock_for_change();
    bool was_open = ju_close_write(start, size);
    if (was_open)
        ju_show_range_to_tools(start, size);
    ju_unlock();
    return was_open ? JU_OK
                    : ju_fail(JU_ERR_ARGUMENT, "no write of %zu bytes at %#" PRIxPTR " has begun",
                              size, start);
}
