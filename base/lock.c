#include "base/lock.h"

#include "base/compiler.h"

#include <pthread.h>

static pthread_mutex_t writer_lock = PTHREAD_MUTEX_INITIALIZER;

/* In C11 a release fence covers only its own thread's later stores. With this one, a reader that
 * sees a writer reuse memory also sees an earlier writer retire it (record.h R3, table.h T4). */
void ju_lock(void) {
    pthread_mutex_lock(&writer_lock);
    JU_FENCE(memory_order_release);
}

bool ju_try_lock(void) {
    bool locked = pthread_mutex_trylock(&writer_lock) == 0;
    JU_FENCE(memory_order_release);
    return locked;
}

void ju_unlock(void) {
    pthread_mutex_unlock(&writer_lock);
}

__attribute__((constructor(101))) static void hold_lock_across_fork(void) {
    pthread_atfork(ju_lock, ju_unlock, ju_unlock);
}
