/* Counting a shadow stack's entries as a walk leaves frames. */
#include "unwind/shadow.h"

#include "os/probe.h"

/* Linux stores the interrupted level with its top bit set. */
bool ju_is_signal_token(uintptr_t level) {
    return ju_stack_word(level) == ((level + sizeof level) | ~(UINTPTR_MAX >> 1));
}

static bool returns_into(const ju_walk *walk, const ju_code *own, uintptr_t entry) {
    ju_code code;
    return ju_find_code(walk->space, ju_instruction_of(entry, true), &code) == JU_OK &&
           (own->function.id ? code.function.id == own->function.id
                             : code.fde.start == own->fde.start);
}

/* Frames without unwind data cannot be counted. Beyond them, the walk's frame is the first whose
 * callee returns into its function, and which itself returns where it should. */
static JU_UNCHECKED_READS ju_status match_shadow_level(ju_walk *walk, uintptr_t level) {
    ju_code own;
    uint64_t return_address;
    if (walk->status || ju_find_code(walk->space, ju_walk_instruction(walk), &own) ||
        ju_walk_word(walk, walk->cfa - sizeof level, &return_address))
        return JU_ERR_UNSUPPORTED;
    for (level += sizeof level; level % JU_PROBE_PAGE || ju_page_readable(level);
         level += sizeof level) {
        if (ju_stack_word(level) == return_address &&
            returns_into(walk, &own, ju_stack_word(level - sizeof level))) {
            walk->shadow = level;
            return JU_OK;
        }
    }
    return JU_ERR_UNSUPPORTED;
}

/* After a step out of the frame that had this sp: whether that was a JU_FRAME_CALL which took the
 * return address from the block that it keeps, and not from where a call puts it. */
static JU_UNCHECKED_READS bool was_named_caller(ju_walk *walk, uint64_t sp) {
    uint64_t kept;
    return walk->pc_location && walk->pc_location != ju_walk_sp(walk) - sizeof(uintptr_t) &&
           ju_walk_word(walk, sp + JU_FRAME_CALL_SLOT, &kept) == JU_OK && kept == walk->pc_location;
}

JU_UNCHECKED_READS ju_status ju_step_with_shadow(ju_walk *walk) {
    bool leaves_frame = walk->showing == JU_SHOWING_REAL;
    bool is_lost = walk->status;
    unsigned flags = walk->code.rule.flags;
    uint64_t sp = ju_walk_sp(walk);
    ju_status status = ju_walk_step(walk);
    if (status || !walk->shadow || !leaves_frame)
        return status;
    if (is_lost)
        return match_shadow_level(walk, walk->shadow);
    if ((flags & JU_STEP_GENERAL) && was_named_caller(walk, sp))
        walk->shadow = ((const ju_named_caller *)ju_pointer(walk->pc_location))->shadow;
    /* The signal of ju_throw_after_signal has returned already, which popped the kernel's entry for
     * it. */
    else if (!(flags & JU_STEP_SIGRETURN) || ju_is_signal_token(walk->shadow))
        walk->shadow += sizeof walk->shadow;
    return JU_OK;
}

JU_NOINLINE ju_status ju_seek_shadow_level(ju_walk *walk, uint64_t sp) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_walk *from_here = ju_walk_of(&cursor);
    from_here->shadow = ju_host_shadow_pointer();
    while (ju_walk_sp(from_here) != sp) {
        uintptr_t level = from_here->shadow;
        ju_status status = ju_step_with_shadow(from_here);
        if (status)
            return status == JU_END ? JU_ERR_UNSUPPORTED : match_shadow_level(walk, level);
    }
    walk->shadow = from_here->shadow;
    return JU_OK;
}
