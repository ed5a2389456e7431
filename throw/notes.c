/* A thread's notes on native exceptions. */
#include "throw/notes.h"

#include "throw/cxx.h"

enum { REMEMBERED_WINNERS = 16 };

/* A C++ exception has room for its winner. The others' are kept here, newest last. */
static _Thread_local struct {
    ju_frame_note frames[REMEMBERED_WINNERS];
    unsigned count;
} winners;

static _Thread_local struct {
    const void *exception;
    bool is_native;
    uintptr_t below;
} declined;

void ju_remember_winner(const ju_frame_note *frame) {
    if (ju_is_cxx(frame->native))
        ju_cxx_header_of(frame->native)->selector = (int)frame->clause;
    else
        winners.frames[winners.count++ % REMEMBERED_WINNERS] = *frame;
}

/* It also forgets the newer ones, which were replaced before they were caught. */
bool ju_recall_winner(const ju_frame_note *frame, ju_clause_id *winner) {
    if (ju_is_cxx(frame->native)) {
        *winner = (ju_clause_id)ju_cxx_header_of(frame->native)->selector;
        return true;
    }
    for (unsigned age = 1; age <= REMEMBERED_WINNERS; age++) {
        ju_frame_note *note = &winners.frames[(winners.count - age) % REMEMBERED_WINNERS];
        if (ju_same_frame_and_exception(note, frame)) {
            note->native = NULL;
            winners.count -= age;
            *winner = note->clause;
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
