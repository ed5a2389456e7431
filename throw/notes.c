/* Implements notes.h with thread-local storage. */
#include "throw/notes.h"

#include "throw/cxx.h"

enum { REMEMBERED_CLAUSES = 16 };

/* A C++ exception has a field that can hold the clause chosen in phase one. For other exceptions
 * that clause is kept here, newest last. */
static _Thread_local struct {
    ju_frame_note frames[REMEMBERED_CLAUSES];
    unsigned count;
} chosen_clauses;

static _Thread_local struct {
    const void *exception;
    bool is_native;
    uintptr_t below;
} declined;

void ju_remember_chosen_clause(const ju_frame_note *frame) {
    if (ju_is_cxx(frame->native))
        ju_cxx_header_of(frame->native)->selector = (int)frame->clause;
    else
        chosen_clauses.frames[chosen_clauses.count++ % REMEMBERED_CLAUSES] = *frame;
}

/* Newer entries are dropped too, because their exceptions were replaced before they were caught. */
bool ju_recall_chosen_clause(const ju_frame_note *frame, ju_clause_id *chosen_clause) {
    if (ju_is_cxx(frame->native)) {
        *chosen_clause = (ju_clause_id)ju_cxx_header_of(frame->native)->selector;
        return true;
    }
    for (unsigned age = 1; age <= REMEMBERED_CLAUSES; age++) {
        ju_frame_note *note =
            &chosen_clauses.frames[(chosen_clauses.count - age) % REMEMBERED_CLAUSES];
        if (ju_same_frame_and_exception(note, frame)) {
            note->native = NULL;
            chosen_clauses.count -= age;
            *chosen_clause = note->clause;
            return true;
        }
    }
    return false;
}

void ju_note_declined_frames(const void *object, const void *native, uintptr_t sp) {
    declined.exception = native ? native : object;
    declined.is_native = native;
    declined.below = sp;
}

bool ju_frame_has_declined(const ju_exception *exception, uintptr_t sp) {
    if (sp < declined.below &&
        declined.exception == (declined.is_native ? exception->native : exception->object))
        return true;
    if (sp >= declined.below)
        declined.below = 0;
    return false;
}

void ju_forget_declined_frames(void) {
    declined.below = 0;
}
