/* A walk reads the stack directly within a window that is known to be readable, and asks the kernel
 * before it moves that window. */
#include "os/probe.h"
#include "unwind/walk.h"

ju_status ju_follow_pointer(const ju_walk *walk, ju_encoded_pointer pointer, uint64_t *value) {
    *value = pointer.indirect ? 0 : pointer.value;
    return pointer.indirect ? ju_walk_peek(walk, pointer.value, value, walk->cpu->word_size)
                            : JU_OK;
}

JU_NOINLINE uintptr_t ju_find_stack_top(const ju_thread_state *thread, uintptr_t address) {
    if (thread && thread->is_fibre && ju_stack_holds(thread->stack, address))
        return (uintptr_t)thread->stack.high;
    /* Without a guard page, probing would run on into the next mapping, which may be unmapped
     * later. An attached thread has said where its stack ends. */
    const ju_thread_state *own = ju_this_thread();
    bool may_probe = !own || (!own->is_fibre && ju_stack_holds(own->stack, address));
    return ju_stack_top_above(address, may_probe);
}

static ju_window window_between(uintptr_t start, uintptr_t end) {
    return (ju_window){start, end - start < sizeof start ? 0 : end - start - sizeof start + 1};
}

static uintptr_t page_end(uintptr_t address) {
    return (address | (JU_PROBE_PAGE - 1)) + 1;
}

/* It starts at our own frame, since a runtime may have put a guard lower down. */
ju_window ju_own_stack_window(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    uintptr_t top = ju_known_stack_top(here);
    if (JU_UNLIKELY(!top))
        top = ju_find_stack_top(ju_this_thread(), here);
    return window_between(here, JU_LIKELY(top) ? top : page_end(here));
}

static bool move_window(ju_walk *walk, uintptr_t address, size_t size) {
    if (ju_readable_size(address, size) != size)
        return false;
    uintptr_t end = page_end(address + size - 1);
    uintptr_t top = ju_find_stack_top(walk->thread, address);
    uintptr_t start = address & ~(JU_PROBE_PAGE - 1);
    /* Saved registers are not read in order, so keep a window that this page continues. */
    if (walk->window.size && start - walk->window.start < walk->window.size + sizeof start)
        start = walk->window.start;
    walk->window = window_between(start, top > end ? top : end);
    return true;
}

ju_status ju_walk_read(ju_walk *walk, uint64_t address, size_t size, uint64_t *value) {
    *value = 0;
    if (!ju_walk_is_local(walk))
        return ju_walk_peek(walk, address, value, size);
    if (address > UINTPTR_MAX - JU_PROBE_PAGE)
        return JU_ERR_UNREADABLE;
    uintptr_t first = (uintptr_t)address;
    uintptr_t last = size > sizeof first ? first + size - sizeof first : first;
    if (!(ju_window_holds(walk->window, first) && ju_window_holds(walk->window, last)) &&
        !move_window(walk, first, size))
        return JU_ERR_UNREADABLE;
    ju_copy_probed(value, first, size);
    return JU_OK;
}
