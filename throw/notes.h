/* What a thread remembers about native exceptions in flight. An unwinder gives a personality
 * routine nowhere to keep what one call must tell the next, and may take over from us at any frame.
 */
#ifndef JU_THROW_NOTES_H
#define JU_THROW_NOTES_H

#include "throw/dispatch.h"

/* A frame and an exception, as an unwinder tells them to us. */
typedef struct ju_frame_note {
    struct _Unwind_Exception *native;
    uintptr_t id; /* what _Unwind_GetCFA gives in the frame */
    ju_clause_id clause;
} ju_frame_note;

static inline bool ju_same_frame_and_exception(const ju_frame_note *a, const ju_frame_note *b) {
    return a->native == b->native && a->id == b->id;
}

/* Keeps the clause that phase one has chosen for phase two. Recalling forgets it, and fails only if
 * too many exceptions that are not C++ ones have been pending at once. */
void ju_remember_chosen_clause(const ju_frame_note *frame);
bool ju_recall_chosen_clause(const ju_frame_note *frame, ju_clause_id *chosen_clause);

/* The frames below `sp` have declined the exception, and some have run filters. Another unwinder is
 * about to search them again, for `native`, or for a C++ exception that holds `object`. */
void ju_note_declined_frames(const void *object, const void *native, uintptr_t sp);

/* Whether a frame with this sp is one of those. The first that is not ends the note, before any of
 * its filters could throw the same object again. */
bool ju_frame_has_declined(const ju_exception *exception, uintptr_t sp);

void ju_forget_declined_frames(void);

#endif
