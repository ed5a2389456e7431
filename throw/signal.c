/* Turning a signal into an exception. The handler returns first, so that the kernel restores the
 * mask, but to a landing whose sp is just below the signal's frame. That keeps the frame intact,
 * and to a walk the dispatcher then looks like a handler with the faulting code beneath it. */
#include "arch/host.h"
#include "os/probe.h"
#include "throw/passes.h"

#include <signal.h>
#include <ucontext.h>

/* Kept in the siginfo_t, which the kernel does not read back. */
typedef struct __attribute__((may_alias)) pending_throw {
    const ju_runtime *runtime;
    void *object;
    ju_trace *trace;
    uintptr_t floor;
    uintptr_t context;
    uintptr_t replaced[4]; /* what swap_context_words took out */
} pending_throw;

_Static_assert(sizeof(pending_throw) <= sizeof(siginfo_t), "it fits in the signal's frame");

static uintptr_t *context_word(uintptr_t context, size_t offset) {
    return ju_pointer(context + offset);
}

/* Exchanges `words` with the context's pc, sp and two landing registers. */
static void swap_context_words(uintptr_t context, uintptr_t words[4]) {
    const ju_cpu *cpu = &JU_HOST_CPU;
    size_t offsets[] = {cpu->context_pc, ju_context_offset(cpu, cpu->sp),
                        ju_context_offset(cpu, cpu->landing[0]),
                        ju_context_offset(cpu, cpu->landing[1])};
    for (size_t i = 0; i < JU_COUNT(offsets); i++) {
        uintptr_t old = *context_word(context, offsets[i]);
        *context_word(context, offsets[i]) = words[i];
        words[i] = old;
    }
}

JU_HIDDEN void ju_signal_landing(void);
JU_ASM_TARGET _Noreturn void ju_signal_landed(pending_throw *pending, const ju_registers *unused);
__asm__(JU_LANDING_ENTRY(ju_signal_landing, ju_signal_landed));

void ju_signal_landed(pending_throw *pending, const ju_registers *unused) {
    (void)unused;
    swap_context_words(pending->context, pending->replaced);
    ju_walk walk;
    ju_walk_from_context(&walk, ju_pointer(pending->context));
    ju_dispatch_from(&(ju_origin){.walk = &walk}, pending->runtime, pending->object, pending->trace,
                     pending->floor);
    __builtin_trap();
}

/* Handlers are arbitrary code, and an alternate stack is small. So unless the interrupted stack is
 * full, the signal's frame, from `low` to `high`, moves there. Returns by how much. */
static uintptr_t distance_to_own_stack(const ucontext_t *context, uintptr_t sp, uintptr_t low,
                                       uintptr_t high) {
    enum { FRAME_ALIGNMENT = 64, DISPATCHER_ROOM = 16 << 10 };
    uintptr_t alternate = (uintptr_t)context->uc_stack.ss_sp;
    size_t size = context->uc_stack.ss_size;
    if (low - alternate >= size || sp - alternate < size)
        return 0;
    uintptr_t distance = (sp - JU_HOST_CPU.red_zone - high) & ~(uintptr_t)(FRAME_ALIGNMENT - 1);
    size_t room = high - low + DISPATCHER_ROOM;
    return ju_readable_size(high + distance - room, room) == room ? distance : 0;
}

/* The signal frame has pointers into itself, which are adjusted in the copy. */
static JU_UNCHECKED_READS void copy_signal_frame(uintptr_t context, uintptr_t low, uintptr_t high,
                                                 uintptr_t distance) {
    for (uintptr_t at = low; at < high; at += sizeof(uintptr_t))
        *(volatile uintptr_t *)ju_pointer(at + distance) = ju_stack_word(at);
    for (const ju_context_run *run = JU_HOST_CPU.context_runs; run->count; run++) {
        uintptr_t target = run->pointer ? *context_word(context, run->pointer) : 0;
        if (target >= low && target + run->offset + (size_t)run->count * run->stride <= high)
            *context_word(context + distance, run->pointer) = target + distance;
    }
}

JU_UNCHECKED_READS void ju_throw_after_signal(const ju_runtime *runtime, void *object,
                                              ju_trace *trace, void *siginfo, void *ucontext,
                                              unsigned flags) {
    const ju_cpu *cpu = &JU_HOST_CPU;
    uintptr_t context = (uintptr_t)ucontext;
    uintptr_t info = (uintptr_t)siginfo;
    uintptr_t sp = *context_word(context, ju_context_offset(cpu, cpu->sp));
    uintptr_t low = context - (uintptr_t)cpu->system_stubs->context;
    uintptr_t high = context + sizeof(ucontext_t);
    high = info + sizeof(siginfo_t) > high ? info + sizeof(siginfo_t) : high;
    bool overflowed = flags & JU_THROW_STACK_OVERFLOW;
    uintptr_t distance = overflowed ? 0 : distance_to_own_stack(ucontext, sp, low, high);

    /* The landing's return address points to a copy of the signal-return instructions, by which a
     * walk recognises a signal frame. */
    pending_throw pending = {runtime,
                             object,
                             trace,
                             overflowed ? sp + JU_OVERFLOW_HEADROOM : 0,
                             context + distance,
                             {(uintptr_t)ju_signal_landing, low + distance, info + distance,
                              (uintptr_t)cpu->system_stubs->code}};
    swap_context_words(context, pending.replaced);
    *(pending_throw *)siginfo = pending;
    if (distance)
        copy_signal_frame(context, low, high, distance);
}
