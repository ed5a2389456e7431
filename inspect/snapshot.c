/* Takes a snapshot of a stack: it groups a walk's frames into chains of managed and unmanaged
 * frames, as a managed debugger shows them. docs/threads.md has the rules.
 *
 * Frames fill the buffer from the front and chains from the back. The newest frames come first, so
 * the reason why a chain was entered is learnt last. A chain takes more frames for as long as its
 * reason is still JU_CHAIN_ENTER_MANAGED or JU_CHAIN_ENTER_UNMANAGED. */
#include "inspect/snapshot.h"

#include "arch/host.h"
#include "inspect/suspend.h"
#include "jitinfo/lookup.h"
#include "throw/call.h"

typedef struct snapshot_builder {
    ju_snapshot_options options;
    ju_walk walk;
    size_t steps;
    ju_snapshot_frame *frames;
    ju_snapshot_frame *frames_end;
    ju_chain *chains; /* the latest one */
    ju_chain *chains_end;
    uint64_t after_marker; /* the previous frame's end, unless it was a machine frame */

    /* These two describe the latest unmanaged chain. */
    bool leads_into_runtime;
    bool is_native_call;
} snapshot_builder;

static bool shows_marker(const ju_walk *walk, ju_transition_kind kind) {
    return walk->showing == JU_SHOWING_MARKER && walk->transition.kind == kind;
}

static bool is_runtime_marker(const ju_frame *frame) {
    return frame->kind == JU_FRAME_TRANSITION &&
           (frame->transition_kind == JU_TRANSITION_DEBUGGER_INVOKE ||
            frame->transition_kind == JU_TRANSITION_INTERNAL);
}

static ju_chain *open_chain(const snapshot_builder *builder) {
    ju_chain *chain = builder->chains;
    return chain != builder->chains_end && (chain->reason == JU_CHAIN_ENTER_MANAGED ||
                                            chain->reason == JU_CHAIN_ENTER_UNMANAGED)
               ? chain
               : NULL;
}

static bool belongs_to_managed(const snapshot_builder *builder) {
    const ju_walk *walk = &builder->walk;
    if (walk->showing == JU_SHOWING_REAL || shows_marker(walk, JU_TRANSITION_NATIVE_CALL))
        return ju_walk_function(walk) != 0;
    if (shows_marker(walk, JU_TRANSITION_CLASS_INIT) || shows_marker(walk, JU_TRANSITION_SECURITY))
        return !open_chain(builder) || open_chain(builder)->is_managed;
    return true;
}

/* Returns the stack address at which the current frame begins. A transition record splits the
 * machine frame that holds it just after the record's first word, so that neither part is empty. */
static uint64_t start_of_range(const snapshot_builder *builder) {
    const ju_walk *walk = &builder->walk;
    uint64_t sp = ju_walk_sp(walk);
    if (builder->after_marker)
        return builder->after_marker;
    return walk->showing != JU_SHOWING_REAL && walk->transition.position < sp
               ? walk->transition.position
               : sp;
}

static ju_chain *add_chain(snapshot_builder *builder, uint64_t start) {
    ju_chain *chain = --builder->chains;
    *chain = (ju_chain){.stack_start = start, .stack_end = start, .frames = builder->frames_end};
    return chain;
}

static void begin_chain(snapshot_builder *builder, bool is_managed) {
    const ju_walk *walk = &builder->walk;
    ju_chain *chain = add_chain(builder, start_of_range(builder));
    chain->is_managed = is_managed;
    chain->reason = is_managed ? JU_CHAIN_ENTER_MANAGED : JU_CHAIN_ENTER_UNMANAGED;
    chain->registers.pc = walk->registers.pc;
    memcpy(chain->known, walk->known.bits, sizeof chain->known);
    ju_register_set known = walk->known;
    for (ju_reg reg; ju_set_take(&known, &reg);)
        chain->registers.value[reg] = walk->registers.value[reg];
    builder->leads_into_runtime =
        builder->frames_end != builder->frames && is_runtime_marker(&builder->frames_end[-1].frame);
    builder->is_native_call = false;
}

/* Closes the latest chain, and drops it if it is empty or only the runtime's own work. `next` is
 * the managed frame that follows it. */
static void end_unmanaged_chain(snapshot_builder *builder, const ju_frame *next) {
    ju_chain *chain = builder->chains;
    chain->stack_end = start_of_range(builder); /* its last frame may have had no CFA */
    bool is_runtime_work = (builder->leads_into_runtime || is_runtime_marker(next)) &&
                           !builder->is_native_call &&
                           !shows_marker(&builder->walk, JU_TRANSITION_NATIVE_CALL);
    bool is_wait = builder->options.is_waiting && chain->frames == builder->frames;
    if (is_runtime_work || is_wait || chain->stack_start == chain->stack_end) {
        builder->frames_end -= chain->frame_count;
        builder->chains++;
    }
}

static void describe_function(const snapshot_builder *builder, ju_snapshot_frame *frame) {
    const ju_snapshot_options *options = &builder->options;
    ju_function function;
    if (!ju_find_function((uintptr_t)ju_walk_instruction(&builder->walk), &function))
        return;
    frame->user_data = function.user_data;
    frame->offset = function.offset;
    if (function.kind != JU_FUNCTION_TRAMPOLINE)
        frame->lacks_metadata = options->has_metadata
                                    ? !options->has_metadata(options->context, &function)
                                    : !function.user_data;
}

static void note_marker(snapshot_builder *builder, ju_transition_kind kind) {
    if (kind == JU_TRANSITION_NATIVE_CALL)
        builder->is_native_call = true;
    else if (kind == JU_TRANSITION_DEBUGGER_INVOKE)
        builder->chains->reason = JU_CHAIN_DEBUGGER_EVALUATION;
    else if (kind == JU_TRANSITION_CLASS_INIT)
        builder->chains->reason = JU_CHAIN_CLASS_INIT;
    else if (kind == JU_TRANSITION_SECURITY)
        builder->chains->reason = JU_CHAIN_SECURITY;
}

/* Adds the walk's frame, or returns NULL if the buffer is full. It always leaves room for the last
 * chain, which stands for the start of the thread. */
static ju_snapshot_frame *add_frame(snapshot_builder *builder) {
    const ju_walk *walk = &builder->walk;
    ju_snapshot_frame frame = {.steps = builder->steps};
    ju_get_frame((const ju_cursor *)walk, &frame.frame);
    bool is_managed = belongs_to_managed(builder);
    if (is_managed && open_chain(builder) && !builder->chains->is_managed)
        end_unmanaged_chain(builder, &frame.frame);
    bool begins = !open_chain(builder) || builder->chains->is_managed != is_managed;
    if ((uintptr_t)builder->chains - (uintptr_t)builder->frames_end <
        sizeof frame + (1U + begins) * sizeof(ju_chain))
        return NULL;
    if (begins)
        begin_chain(builder, is_managed);

    bool is_real = walk->showing == JU_SHOWING_REAL;
    builder->after_marker = is_real ? 0 : walk->transition.position + walk->cpu->word_size;
    builder->chains->stack_end = !is_real    ? builder->after_marker
                                 : walk->cfa ? walk->cfa
                                             : ju_walk_sp(walk);
    builder->chains->frame_count++;
    if (walk->showing == JU_SHOWING_MARKER)
        note_marker(builder, frame.frame.transition_kind);
    else if (is_real && is_managed)
        describe_function(builder, &frame);
    *builder->frames_end = frame;
    return builder->frames_end++;
}

static ju_function_id parent_of_funclet(const ju_walk *walk) {
    ju_code code;
    if (ju_find_code(walk->space, ju_walk_instruction(walk), &code) || !code.function.id ||
        !code.detail)
        return 0;
    return code.head.parent ? code.head.parent : code.function.id;
}

/* If the walk is at the dispatcher's call of a filter, this returns the sp of the frame that the
 * filter belongs to, and otherwise 0. The sp tells that frame from newer ones of the same function.
 */
static uint64_t sp_of_filtered_frame(ju_walk *walk) {
    ju_code code;
    uint64_t frame;
    uint64_t sp;
    if (!ju_walk_is_local(walk) || ju_walk_function(walk) ||
        ju_find_code(walk->space, ju_walk_instruction(walk), &code) ||
        code.fde.start != (uintptr_t)ju_call_catching ||
        ju_walk_read(walk, ju_walk_sp(walk) + JU_FRAME_CALL_SLOT, sizeof(uintptr_t), &frame) ||
        ju_walk_read(walk, frame + offsetof(ju_registers, value[JU_HOST_SP]), sizeof sp, &sp))
        return 0;
    return sp;
}

/* Moves the walk from a funclet's caller to the frame of the funclet's parent. If the parent is not
 * on the stack, nothing is skipped. */
static JU_NOINLINE void skip_to_parent(snapshot_builder *builder, ju_function_id parent) {
    ju_walk ahead = builder->walk;
    uint64_t sp = sp_of_filtered_frame(&ahead);
    if (sp)
        builder->chains->reason = JU_CHAIN_EXCEPTION_FILTER;
    size_t steps = 0;
    for (; ju_walk_function(&ahead) != parent || (sp && ju_walk_sp(&ahead) != sp); steps++)
        if (ju_walk_step(&ahead))
            return;
    builder->walk = ahead;
    builder->steps += steps;
}

/* Adds frames until the walk ends or the buffer is full, and returns the reason. */
static ju_status add_frames(snapshot_builder *builder) {
    ju_walk *walk = &builder->walk;
    for (;;) {
        ju_frame_kind kind = ju_walk_kind(walk);
        ju_function_id parent = kind == JU_FRAME_FUNCLET ? parent_of_funclet(walk) : 0;
        bool has_caller = walk->showing == JU_SHOWING_REAL && walk->cfa;
        ju_snapshot_frame *frame = NULL;
        if (kind == JU_FRAME_TRAMPOLINE && builder->options.hide_stubs)
            builder->after_marker = 0;
        else if (!(frame = add_frame(builder)))
            return JU_ERR_LIMIT;
        ju_status status = ju_walk_step(walk);
        if (status)
            return status;
        builder->steps++;
        if (frame && has_caller)
            frame->return_address = walk->registers.pc;
        if (parent)
            skip_to_parent(builder, parent);
    }
}

static void add_thread_start(snapshot_builder *builder, bool is_complete) {
    ju_chain *chain = open_chain(builder);
    if (!is_complete || !chain || chain->is_managed)
        chain =
            add_chain(builder, builder->chains == builder->chains_end ? ju_walk_sp(&builder->walk)
                                                                      : builder->chains->stack_end);
    chain->reason = JU_CHAIN_THREAD_START;
    if (ju_stack_holds(builder->walk.stack, chain->stack_end))
        chain->stack_end = builder->walk.stack.high;
}

static void link_snapshot(const snapshot_builder *builder, ju_snapshot *snapshot) {
    for (ju_chain *low = builder->chains, *high = builder->chains_end - 1; low < high;
         low++, high--) {
        ju_chain swapped = *low;
        *low = *high;
        *high = swapped;
    }
    ju_snapshot_frame *frame = builder->frames;
    for (ju_chain *chain = builder->chains; chain < builder->chains_end; chain++) {
        chain->snapshot = snapshot;
        for (size_t i = 0; i < chain->frame_count; i++)
            frame++->chain = chain;
    }
    *snapshot = (ju_snapshot){.chains = builder->chains,
                              .chain_count = (size_t)(builder->chains_end - builder->chains),
                              .frames = builder->frames,
                              .frame_count = (size_t)(frame - builder->frames)};
}

size_t ju_snapshot_size(size_t frames, size_t chains) {
    size_t frame_bytes;
    size_t size;
    if (__builtin_mul_overflow(frames, sizeof(ju_snapshot_frame), &frame_bytes) ||
        __builtin_mul_overflow(chains, sizeof(ju_chain), &size) ||
        __builtin_add_overflow(size, frame_bytes, &size) ||
        /* The last chain with frames has to fit beside an empty thread start. */
        __builtin_add_overflow(
            size, sizeof(ju_snapshot_head) + sizeof(ju_chain) + 2 * alignof(max_align_t), &size))
        return SIZE_MAX;
    return size;
}

ju_status ju_take_snapshot(const ju_cursor *cursor, const ju_snapshot_options *options,
                           void *buffer, size_t size, const ju_snapshot **snapshot) {
    const ju_walk *start = ju_const_walk_of(cursor);
    *snapshot = NULL;
    if (!buffer || size < ju_snapshot_size(0, 1))
        return JU_ERR_ARGUMENT;
    if (start->suspension && !ju_still_suspended(start->suspension))
        return JU_ERR_STALE;
    ju_snapshot_head *head = ju_pointer(ju_align_up((uintptr_t)buffer, alignof(max_align_t)));
    head->start = *start;
    atomic_init(&head->has_expired, false);

    snapshot_builder builder = {.options = options ? *options : (ju_snapshot_options){0},
                                .walk = *start};
    builder.frames = builder.frames_end = (ju_snapshot_frame *)(head + 1);
    builder.chains = builder.chains_end =
        ju_pointer(((uintptr_t)buffer + size) & ~(alignof(max_align_t) - 1));
    ju_status status = add_frames(&builder);
    add_thread_start(&builder, status == JU_END);
    link_snapshot(&builder, &head->snapshot);
    *snapshot = &head->snapshot;
    return status == JU_END ? JU_OK : status;
}
