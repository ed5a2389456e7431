/* Merging a thread's transition records, and its interpreter's frames, with the real frames. */
#include "unwind/walk.h"

/* Reads the record at `*next` and moves on. A chain that is unreadable or loops just ends. */
static JU_UNCHECKED_READS bool take_transition(ju_walk *walk, uint64_t *next, ju_cycle_watch *watch,
                                               ju_transition_view *record) {
    uint64_t word = walk->cpu->word_size;
    uint64_t address = *next;
    uint64_t kind_and_tag;
    *next = 0;
    if (!address || ju_closes_cycle(watch, address) ||
        ju_walk_word(walk, address, &record->previous) ||
        ju_walk_word(walk, address + word, &kind_and_tag) ||
        ju_walk_word(walk, address + 2 * word, &record->pc) ||
        ju_walk_word(walk, address + 3 * word, &record->sp) ||
        ju_walk_word(walk, address + 4 * word, &record->fp))
        return false;
    record->address = address;
    record->position = ju_transition_position(walk->stack, address, record->pc, record->sp);
    record->kind = (uint16_t)kind_and_tag;
    record->tag = (uint16_t)(kind_and_tag >> 16);
    *next = record->previous;
    return true;
}

static void show_next_record(ju_walk *walk) {
    walk->showing = JU_SHOWING_REAL;
    for (;;) {
        uint64_t next = walk->next_transition;
        ju_cycle_watch watch = walk->transitions;
        ju_transition_view *record = &walk->transition;
        if (ju_stack_holds(walk->stack, next) && !ju_is_newer(walk->stack, next, walk->ceiling))
            return;
        bool is_taken = take_transition(walk, &next, &watch, record);
        if (is_taken && !ju_is_newer(walk->stack, record->position, walk->ceiling))
            return;
        walk->next_transition = next;
        walk->transitions = watch;
        if (!is_taken)
            return;
        if (!ju_is_newer(walk->stack, record->position, walk->floor)) {
            walk->skipped_transition = 0;
            walk->showing = JU_SHOWING_MARKER;
            return;
        }
        if (!walk->skipped_transition &&
            ju_is_newer(walk->stack, record->position, walk->newest_sp))
            walk->skipped_transition = record->address;
    }
}

/* A record below the newest frame is stale, unless the walk began on a signal stack that lies above
 * older frames. So such records get a second look when the walk steps down to another stack. */
static void notice_change_of_stack(ju_walk *walk, uint64_t sp) {
    if (walk->newest_sp && sp >= walk->floor)
        return;
    if (walk->skipped_transition) {
        walk->next_transition = walk->skipped_transition;
        walk->transitions.count = 0;
    }
    walk->skipped_transition = 0;
    walk->newest_sp = sp;
}

void ju_meet_transitions(ju_walk *walk) {
    notice_change_of_stack(walk, ju_walk_sp(walk));
    walk->floor = ju_walk_sp(walk);
    /* A signal frame's CFA may be on another stack, and it holds no records. */
    walk->ceiling =
        walk->cfa && !(walk->code.rule.flags & JU_STEP_SIGNAL) ? walk->cfa : walk->floor;
    show_next_record(walk);
}

static bool show_interpreter_frame(ju_walk *walk) {
    const ju_runtime *runtime = walk->runtime;
    unsigned kind = walk->transition.kind;
    if (!runtime || !runtime->next_interpreter_frame ||
        (kind != JU_TRANSITION_INTERPRETER_ENTRY && kind != JU_TRANSITION_INTERPRETER_EXIT))
        return false;
    if (walk->showing == JU_SHOWING_MARKER)
        walk->interpreter = (ju_interpreter_frame){0};
    return runtime->next_interpreter_frame(runtime->context, ju_pointer(walk->transition.address),
                                           &walk->interpreter);
}

void ju_show_next(ju_walk *walk) {
    if (show_interpreter_frame(walk))
        walk->showing = JU_SHOWING_INTERPRETER;
    else
        show_next_record(walk);
}

uint64_t ju_jump_to_transition(ju_walk *walk) {
    const ju_cpu *cpu = walk->cpu;
    uint64_t lost_at = ju_walk_sp(walk);
    uint64_t next = walk->next_transition;
    ju_cycle_watch watch = walk->transitions;
    ju_transition_view record;
    do {
        if (!take_transition(walk, &next, &watch, &record))
            return 0;
    } while (!record.pc || ju_is_newer(walk->stack, record.position, lost_at));
    if (ju_check_caller(walk, record.pc, record.sp, true))
        return 0;

    walk->known = walk->assumed = (ju_register_set){{0}};
    ju_set_add(&walk->known, cpu->sp);
    ju_set_add(&walk->known, cpu->fp);
    walk->registers.pc = ju_strip_signature(walk, record.pc);
    walk->registers.value[cpu->sp] = record.sp;
    walk->registers.value[cpu->fp] = record.fp;
    walk->location[cpu->sp] = walk->location[cpu->fp] = walk->pc_location = walk->context = 0;
    walk->pc_is_return = true;
    return record.position;
}

/* The records in the frames jumped over are not stale, and the one jumped to is passed even if its
 * frame has no CFA. */
void ju_meet_jumped_transitions(ju_walk *walk, uint64_t lost_at, uint64_t position) {
    walk->floor = lost_at;
    walk->ceiling = walk->cfa > position ? walk->cfa : position + 1;
    show_next_record(walk);
}
