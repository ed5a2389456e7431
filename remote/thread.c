/* Lists the target's ju_threads, and finds the one that a system thread is running. */
#include "base/error.h"
#include "remote/remote.h"

typedef struct thread_visitor {
    bool (*visit)(void *context, const ju_remote_thread *thread);
    void *context;
} thread_visitor;

static ju_status visit_remote_threads(ju_remote *remote, const ju_found_root *root, void *context) {
    const thread_visitor *visitor = context;
    const ju_root_head *at = &root->head;
    ju_status status = JU_OK;
    ju_cycle_watch watch = {0};
    for (uint64_t state = ju_remote_word(remote, root->words[JU_ROOT_THREADS], &status); state;
         state = ju_remote_word(remote, state + at->thread_next, &status)) {
        if (ju_closes_cycle(&watch, state))
            return ju_fail(JU_ERR_MALFORMED, "the target's list of threads loops");
        if (watch.count > JU_MAX_REMOTE_THREADS)
            return ju_fail(JU_ERR_LIMIT, "the target has more than JU_MAX_REMOTE_THREADS threads");
        uint64_t stack = state + at->thread_stack;
        ju_remote_thread thread = {.address = state};
        thread.transitions = ju_remote_word(remote, state + at->thread_transitions, &status);
        thread.user_data = ju_remote_word(remote, state + at->thread_user_data, &status);
        thread.stack_low = ju_remote_uint(remote, stack + offsetof(ju_stack_bounds, low),
                                          sizeof(uint64_t), &status);
        thread.stack_high = ju_remote_uint(remote, stack + offsetof(ju_stack_bounds, high),
                                           sizeof(uint64_t), &status);
        thread.running_on = (int32_t)ju_remote_uint(remote, state + at->thread_running_on,
                                                    sizeof(int32_t), &status);
        thread.is_fibre = ju_remote_uint(remote, state + at->thread_is_fibre, 1, &status);
        if (status || !visitor->visit(visitor->context, &thread))
            return status;
    }
    return status ? status : JU_NOT_FOUND;
}

ju_status ju_remote_each_thread(ju_remote *remote,
                                bool (*visit)(void *context, const ju_remote_thread *thread),
                                void *context) {
    return ju_iterate_roots(remote, visit_remote_threads, &(thread_visitor){visit, context});
}

static bool keep_running_thread(void *running, const ju_remote_thread *thread) {
    if (thread->running_on)
        ju_put_bytes(running, thread, sizeof *thread);
    return true;
}

void ju_set_standstill(ju_remote *remote, bool stands_still) {
    remote->stands_still = stands_still;
    remote->knows_running = false;
}

ju_status ju_list_running_threads(ju_remote *remote) {
    /* If the list is broken, stacks are still walked, without their transition records. */
    ju_writer_clear(&remote->running);
    ju_remote_each_thread(remote, keep_running_thread, &remote->running);
    remote->knows_running = remote->stands_still && !remote->running.failed;
    return remote->running.failed ? ju_fail_memory() : JU_OK;
}

/* The stack decides, since in a container the target knows its threads by other ids. The id is for
 * a signal stack. Of several copies of the library, the first that has records counts. */
const ju_remote_thread *ju_find_running_thread(const ju_remote *remote, int32_t id, uint64_t sp) {
    const ju_writer *running = &remote->running;
    const ju_remote_thread *by_stack = NULL;
    const ju_remote_thread *by_id = NULL;
    for (size_t i = 0; i < JU_ITEM_COUNT(*running, ju_remote_thread); i++) {
        const ju_remote_thread *thread = &JU_ITEMS(*running, ju_remote_thread)[i];
        if (ju_stack_holds((ju_stack_bounds){thread->stack_low, thread->stack_high}, sp))
            by_stack = by_stack && by_stack->transitions ? by_stack : thread;
        else if (thread->running_on == id)
            by_id = by_id && by_id->transitions ? by_id : thread;
    }
    return by_stack ? by_stack : by_id;
}
