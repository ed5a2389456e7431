/* The one lock of everything that writes shared state. Readers never take it.
 *
 * docs/architecture.md gives its place in the order of locks. In short, its holder may wait for the
 * allocator and for a system unwinder, but never for the dynamic loader. A thread cannot be
 * cancelled while it holds the lock. */
#ifndef JU_BASE_LOCK_H
#define JU_BASE_LOCK_H

#include "base/compiler.h"

#include <stdbool.h>

void ju_lock(void);
bool ju_try_lock(void);
void ju_unlock(void);

/* These are the two halves of ju_lock, so that a hot path need not disable cancellation. The holder
 * calls the second before any cancellation point. ju_begin_outside_call calls it too. */
void ju_lock_briefly(void);
void ju_forbid_cancellation(void);

bool ju_holds_lock(void);

/* Code outside the library that takes locks of its own. */
typedef enum ju_outside_call { JU_CALLING_ALLOCATOR = 1, JU_CALLING_UNWINDER } ju_outside_call;

/* The holder of the lock brackets each call of such code with these two. If the call cannot finish
 * because a fork in progress holds one of those locks, the fork goes ahead without ours. So shared
 * state must be fit for the child at that point, as it must be fit for the call to fail. */
void ju_begin_outside_call(ju_outside_call call);
void ju_end_outside_call(void);

/* Runs `action` when the calling thread has released the lock, which it now holds. The node is the
 * caller's, and may be freed by the action. */
typedef struct ju_after_unlock {
    struct ju_after_unlock *next;
    void (*action)(struct ju_after_unlock *node);
} ju_after_unlock;

void ju_run_after_unlock(ju_after_unlock *node);

/* The three fork handlers. Other handlers may take the lock between them. */
void ju_lock_before_fork(void);
void ju_unlock_in_parent(void);
void ju_unlock_in_child(void);

/* Set in a child whose parent had a thread in the middle of a change. The holder of the lock clears
 * it when it has undone that change. */
extern JU_HIDDEN bool ju_change_was_interrupted;

#endif
