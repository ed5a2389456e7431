/* The _Unwind_Context that the accelerator gives to personality routines and callbacks. */
#ifndef JU_THROW_CONTEXT_H
#define JU_THROW_CONTEXT_H

#include "throw/site.h"

#include <unwind.h>

typedef struct ju_context {
    /* Accessors are also given other unwinders' contexts, and tell ours apart by this. */
    uint64_t tag;
    ju_walk *walk;        /* It holds the registers. */
    size_t frames_behind; /* how many steps the walk must take to reach this frame */
    uintptr_t ip;
    uintptr_t cfa;
    bool ip_is_exact;
    bool is_described; /* `code_start` and `lsda` are set. */
    uintptr_t code_start;
    uintptr_t lsda;
} ju_context;

static inline uint64_t ju_context_tag(const void *context) {
    return (uintptr_t)context ^ UINT64_C(0xd1b54a32d192ed03);
}

/* Returns the context as ours, or NULL if it is another unwinder's. */
JU_INLINE ju_context *ju_own_context(struct _Unwind_Context *context) {
    uint64_t tag;
    memcpy(&tag, context, sizeof tag);
    return JU_LIKELY(tag == ju_context_tag(context)) ? (ju_context *)context : NULL;
}

/* Makes `context` describe the walk's frame. */
JU_INLINE struct _Unwind_Context *ju_open_context(ju_context *context, ju_walk *walk) {
    context->tag = ju_context_tag(context);
    context->walk = walk;
    context->frames_behind = 0;
    context->ip = (uintptr_t)walk->registers.pc;
    context->cfa = (uintptr_t)ju_callee_cfa(walk);
    context->ip_is_exact = !walk->pc_is_return;
    context->is_described = false;
    return (struct _Unwind_Context *)context;
}

/* libgcc ends a stack with one more frame than the outermost, whose address is 0. */
static inline struct _Unwind_Context *ju_move_context_past_end(ju_context *context, uintptr_t cfa) {
    context->ip = context->code_start = context->lsda = 0;
    context->cfa = cfa;
    context->ip_is_exact = false;
    context->is_described = true;
    return (struct _Unwind_Context *)context;
}

JU_INLINE void ju_describe_context(ju_context *context, const ju_handler_data *handlers) {
    context->code_start = (uintptr_t)handlers->code_start;
    context->lsda = ju_live_pointer(handlers->lsda);
    context->is_described = true;
}

#endif
