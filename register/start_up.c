/* What the library does when it is loaded, around a fork, and at the end, in one stated order. */
#include "base/start_up.h"

#include "base/lock.h"
#include "elf/module.h"
#include "inspect/crash.h"
#include "inspect/suspend.h"
#include "os/stack.h"
#include "register/settings.h"
#include "register/system/routes.h"
#include "register/tools.h"
#include "remote/root.h"
#include "unwind/cache.h"
#include "unwind/thread.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* In the child this thread will look like the main one, so its stack is measured beforehand. */
static void prepare_to_fork(void) {
    ju_stack_top_above((uintptr_t)__builtin_frame_address(0), true);
    ju_lock_before_fork();
}

static void go_on_in_child(void) {
    ju_unlock_in_child();
    ju_forget_other_threads();
    ju_forget_suspensions();
    ju_tools_after_fork();
}

/* Handlers that prepare for a fork run newest first, and our lock comes before the allocator's. An
 * allocator installs its handlers at its first call. */
static void watch_forks(void) {
    void *volatile first_call = malloc(1);
    free(first_call);
    pthread_atfork(prepare_to_fork, ju_unlock_in_parent, go_on_in_child);
}

/* Another module's constructor may register code before this one has run, and so calls it too.
 * Walks and throws need none of it, and work even inside the first malloc of a process. */
__attribute__((constructor(101))) void ju_start_up(void) {
    static atomic_int has_begun;
    if (atomic_exchange(&has_begun, true))
        return;
    ju_list_startup_modules();
    ju_start_tracking_stacks();
    ju_prepare_local_cache();
    ju_show_root_to_debuggers();
    ju_start_tools();
    if ((ju_settings() & JU_SETTING_CRASH) && ju_enable_crash_report(STDERR_FILENO, 0))
        ju_say("crash failed: %s", ju_error_message());
    watch_forks();
    ju_start_routes();
}

/* From version 13 on, libgcc destroys its index in a destructor, which runs after this one, and
 * aborts if a thread deregisters meanwhile. */
__attribute__((destructor(101))) static void shut_down(void) {
    ju_finish_tools();
    ju_stop_routes();
    ju_finish_crash_report();
    ju_stop_tracking_stacks();
}
