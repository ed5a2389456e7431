#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t writer_lock = PTHREAD_MUTEX_INITIALIZER;

void ju_lock(void) {
    pthread_mutex_lock(&writer_lock);
}

bool ju_try_lock(void) {
    return pthread_mutex_trylock(&writer_lock) == 0;
}

void ju_unlock(void) {
    pthread_mutex_unlock(&writer_lock);
}

__attribute__((constructor(101))) static void hold_lock_across_fork(void) {
    pthread_atfork(ju_lock, ju_unlock, ju_unlock);
}
