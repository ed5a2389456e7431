/* A walk reads directly within a window that is known to be readable, and probes to move it. */
#include "os/probe.h"
#include "os/stack.h"
#include "unwind/walk.h"

static JU_UNCHECKED_READS void copy_probed(void *buffer, uintptr_t address, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = ((const volatile uint8_t *)ju_pointer(address))[i];
}

static bool is_local_range(uint64_t address, size_t size) {
    return address <= UINTPTR_MAX - size;
}

ju_status ju_walk_peek(const ju_walk *walk, uint64_t address, void *buffer, size_t size) {
    if (walk->space)
        return walk->space->read(walk->space, address, buffer, size);
    if (!is_local_range(address, size) || ju_readable_size((uintptr_t)address, size) != size)
        return JU_ERR_UNREADABLE;
    copy_probed(buffer, (uintptr_t)address, size);
    return JU_OK;
}

/* The top of a stack that is known to be readable from `address` up, or 0. */
static uintptr_t known_top_above(const ju_thread_state *thread, uintptr_t address) {
    if (thread && thread->is_fibre && ju_stack_holds(thread->stack, address))
        return (uintptr_t)thread->stack.high;
    return ju_stack_top_above(address);
}

static uint64_t window_size_to(uint64_t start, uint64_t end) {
    return end - start < sizeof(uintptr_t) ? 0 : end - start - sizeof(uintptr_t) + 1;
}

static uintptr_t page_end(uintptr_t address) {
    return (address | (JU_PROBE_PAGE - 1)) + 1;
}

void ju_open_window(uint64_t sp, uint64_t *start, uint64_t *size) {
    /* A stack is readable from our own frame up. Lower down a runtime may have put a guard. */
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t top = ju_stack_top_above(here);
    if (JU_UNLIKELY(!top))
        top = known_top_above(ju_this_thread(), here);
    if (JU_UNLIKELY(!top))
        top = page_end(here);
    *start = here;
    *size = sp >= here ? window_size_to(here, top) : 0;
}

JU_UNCHECKED_READS ju_status ju_walk_read(ju_walk *walk, uint64_t address, size_t size,
                                          uint64_t *value) {
    *value = 0;
    if (walk->space)
        return walk->space->read(walk->space, address, value, size);
    if (!is_local_range(address, JU_PROBE_PAGE))
        return JU_ERR_UNREADABLE;
    uint64_t last_word = size > sizeof(uintptr_t) ? address + size - sizeof(uintptr_t) : address;
    if (address < walk->window_start || last_word - walk->window_start >= walk->window_size) {
        if (ju_readable_size((uintptr_t)address, size) != size)
            return JU_ERR_UNREADABLE;
        uintptr_t end = page_end((uintptr_t)address + size - 1);
        uintptr_t top = known_top_above(walk->thread, (uintptr_t)address);
        uint64_t start = address & ~(uint64_t)(JU_PROBE_PAGE - 1);
        /* Saved registers are not read in order, so keep a window that this page continues. */
        if (!walk->window_size || start < walk->window_start ||
            start > walk->window_start + walk->window_size + sizeof(uintptr_t) - 1)
            walk->window_start = start;
        walk->window_size = window_size_to(walk->window_start, top > end ? top : end);
    }
    copy_probed(value, (uintptr_t)address, size);
    return JU_OK;
}
