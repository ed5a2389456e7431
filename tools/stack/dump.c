/* Walks every thread while the target stands still, and names native frames after it has gone on.
 */
#include "tools/stack/dump.h"

#include "tools/stack/core_file.h"
#include "tools/stack/json.h"
#include "tools/stack/live.h"
#include "tools/stack/text.h"

#include <sys/stat.h>

typedef struct dump {
    stack_walker walker;
    ju_writer stacks; /* thread_stack */
    bool is_incomplete;
} dump;

static bool ignore_thread(void *context, const ju_remote_thread *thread) {
    (void)context;
    (void)thread;
    return true;
}

/* Listing the threads is the cheapest call that reads every root. */
bool check_library_version(stack_target *target) {
    ju_status status = ju_remote_each_thread(target->remote, ignore_thread, NULL);
    if (status)
        target_warn(target, NULL, ju_error_message());
    return status == JU_OK;
}

static void begin_dump(dump *all, stack_target *target) {
    *all = (dump){.is_incomplete = !check_library_version(target)};
    walker_init(&all->walker, target);
}

static void walk_thread(dump *all, int32_t id) {
    thread_stack thread = {.thread_id = id};
    ju_cursor cursor;
    ju_status status = ju_remote_cursor_init(all->walker.target->remote, &cursor, id);
    if (status)
        thread.why_incomplete = ju_status_text(status);
    else
        stack_walk(&all->walker, &cursor, &thread);
    all->is_incomplete |= thread.why_incomplete != NULL;
    ju_put_bytes(&all->stacks, &thread, sizeof thread);
}

static int finish_dump(dump *all, ju_writer *out) {
    stack_target *target = all->walker.target;
    bool as_json = target->options->as_json;
    if (as_json)
        put_format(out, "{\"pid\": %d, \"cpu\": \"%s\", \"threads\": [", (int)target->pid,
                   target->remote->space.cpu->name);
    for (size_t i = 0; i < JU_ITEM_COUNT(all->stacks, thread_stack); i++) {
        thread_stack *thread = &JU_ITEMS(all->stacks, thread_stack)[i];
        stack_name(&all->walker, thread);
        if (as_json && !target->options->core)
            thread->thread_name = live_thread_name(target, thread->thread_id);
        put_format(out, "%s", as_json ? i ? ",\n  " : "\n  " : i ? "\n" : "");
        (as_json ? put_json_stack : put_stack_rows)(out, thread, i ? 0 : target->signal);
        ju_writer_free(&thread->frames);
    }
    put_format(out, "%s", as_json ? "]}\n" : "");
    ju_writer_free(&all->stacks);
    walker_free(&all->walker);
    return all->is_incomplete ? EXIT_INCOMPLETE : 0;
}

int dump_process(stack_target *target, ju_writer *out) {
    ju_process *process = live_open(target);
    if (!process)
        return EXIT_NOTHING;
    int result = EXIT_NOTHING;
    ju_status status = ju_process_stop(process);
    if (status) {
        live_explain_failure(target, status);
    } else {
        dump all;
        begin_dump(&all, target);
        size_t count;
        const int32_t *threads = ju_process_threads(process, &count);
        for (size_t i = 0; i < count; i++)
            walk_thread(&all, threads[i]);
        ju_process_continue(process);
        result = finish_dump(&all, out);
    }
    ju_process_detach(process);
    return result;
}

int dump_core_file(stack_target *target, ju_writer *out) {
    ju_file file;
    struct stat64 facts;
    if (!ju_open_file(target->options->core, &file) || fstat64(file.descriptor, &facts)) {
        target_warn(target, target->options->core, "cannot open this file");
        return EXIT_NOTHING;
    }
    target->end_time = facts.st_mtime;
    int result = EXIT_NOTHING;
    core_file core;
    if (core_file_open(
            &core, target,
            &(ju_elf_source){.size = file.size, .read = ju_read_file, .context = &file})) {
        dump all;
        begin_dump(&all, target);
        for (size_t i = 0; i < JU_ITEM_COUNT(core.notes.threads, core_thread); i++)
            walk_thread(&all, JU_ITEMS(core.notes.threads, core_thread)[i].id);
        result = finish_dump(&all, out);
    }
    core_file_close(&core);
    ju_close_file(&file);
    return result;
}
