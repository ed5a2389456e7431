/* An analysis's memory, its limit on work, and its failure. */
#include "infer/analysis.h"

#include <stdlib.h>

/* A step is about one instruction followed. Compilers' code takes less than one for each byte. */
enum { STEPS_FOR_EACH_BYTE = 64, STEPS_FOR_ANY_CODE = 1 << 16 };

/* Loops make new frames each time round, so memory has a limit of its own: one frame for each byte,
 * and these. */
enum { FRAMES_FOR_ANY_CODE = 1 << 12 };

bool ju_refuse_code(analysis *a, ju_status status, size_t offset, unsigned reg,
                    const char *reason) {
    if (!a->failure.status)
        a->failure =
            (failure){.status = status, .offset = (uint32_t)offset, .reg = reg, .reason = reason};
    return false;
}

static bool refuse_as_too_involved(analysis *a, size_t offset) {
    return ju_refuse_code(a, JU_ERR_LIMIT, offset, NO_REGISTER,
                          "the paths are too involved to follow in linear time and memory");
}

static bool refuse_for_memory(analysis *a) {
    return ju_refuse_code(a, JU_ERR_MEMORY, 0, NO_REGISTER, "out of memory");
}

bool ju_spend(analysis *a, size_t steps, size_t offset) {
    a->steps_left -= (int64_t)steps;
    return a->steps_left < 0 ? refuse_as_too_involved(a, offset) : !a->failure.status;
}

bool ju_list_reserve(analysis *a, list *in, size_t capacity, size_t item_size) {
    void *items = capacity <= UINT32_MAX
                      ? reallocarray(in->has_own_memory ? in->items : NULL, capacity, item_size)
                      : NULL;
    if (!items)
        return refuse_for_memory(a);
    if (!in->has_own_memory && in->count)
        memcpy(items, in->items, in->count * item_size);
    in->has_own_memory = true;
    in->items = items;
    in->capacity = (uint32_t)capacity;
    return true;
}

uint32_t ju_keep_frame(analysis *a, const frame *from) {
    if (a->frames.count > a->size + FRAMES_FOR_ANY_CODE)
        return refuse_as_too_involved(a, 0);
    void *copy = list_add(a, &a->frames, a->frame_size);
    if (!copy)
        return 0;
    memcpy(copy, from, a->frame_size);
    return a->frames.count - 1;
}

/* One block has the room that the lists need for most code, which saves many small allocations, and
 * lets malloc keep its pages for the next call. */
bool ju_begin_analysis(analysis *a) {
    a->frame_size = frame_size(a->cpu);
    a->steps_left = (int64_t)a->size * STEPS_FOR_EACH_BYTE + STEPS_FOR_ANY_CODE;
    a->stack_sources = REGISTER_BIT(a->cpu->sp) | REGISTER_BIT(a->cpu->fp);
    const struct {
        list *in;
        uint32_t capacity;
        size_t item_size;
        bool has_none; /* an empty first item, whose position stands for none */
    } lists[] = {{&a->nodes, a->size / (a->cpu->alignment > 1 ? a->cpu->alignment : 3) + 8,
                  sizeof(node), true},
                 {&a->frames, a->size / 64 + 32, a->frame_size, true},
                 {&a->functions, 4, sizeof(function), true},
                 {&a->queue, 64, sizeof(uint32_t), false},
                 {&a->exits, 32, sizeof(uint32_t), false},
                 {&a->doubtful, 32, sizeof(doubtful_call), false},
                 {&a->candidates, 8, sizeof(candidate), false},
                 {&a->undo, 128, sizeof(undo_record), false}};
    enum { LIST_COUNT = sizeof lists / sizeof *lists };
    size_t slots = (a->size + WORD) & -(size_t)WORD;
    size_t maps_size = slots * (sizeof *a->node_at + sizeof *a->marks), size = maps_size;
    for (size_t i = 0; i < LIST_COUNT; i++)
        size += lists[i].capacity * lists[i].item_size;
    char *block = malloc(size);
    if (!block)
        return refuse_for_memory(a);
    a->node_at = memset(block, 0, maps_size);
    a->marks = (uint8_t *)(a->node_at + slots);
    block += maps_size;
    for (size_t i = 0; i < LIST_COUNT; i++) {
        *lists[i].in =
            (list){.items = block, .count = lists[i].has_none, .capacity = lists[i].capacity};
        if (lists[i].has_none)
            memset(block, 0, lists[i].item_size);
        block += lists[i].capacity * lists[i].item_size;
    }
    return true;
}

void ju_end_analysis(analysis *a) {
    list *lists[] = {&a->nodes, &a->frames,   &a->functions,  &a->queue,
                     &a->exits, &a->doubtful, &a->candidates, &a->undo};
    for (size_t i = 0; i < sizeof lists / sizeof(list *); i++)
        if (lists[i]->has_own_memory)
            free(lists[i]->items);
    free(a->node_at);
}

void ju_forget_flow(analysis *a) {
    for (uint32_t i = 0; i < a->nodes.count; i++) {
        node_numbered(a, i)->flow = (node_flow){0};
        node_numbered(a, i)->is_queued = false;
    }
    for (uint32_t i = 0; i < a->functions.count; i++) {
        function *each = function_numbered(a, i);
        each->handlers = (handler_signs){0};
        each->last_offset = each->first_candidate = 0;
        each->has_callers = false;
    }
    a->frames.count = 1;
    a->queue.count = a->exits.count = a->doubtful.count = a->candidates.count = a->undo.count = 0;
    a->trial = (trial){0};
    a->must_start_again = false;
    a->failure = (failure){0};
    ju_spend(a, a->nodes.count / 8, 0);
}
