/* Samples a running process: stops one thread at a time, copies its stack and lets it go.
 *
 * A thread is traced only for that moment. If it stayed traced between samples, each signal that it
 * took would stop it until we noticed. */
#include "base/error.h"
#include "os/probe.h"
#include "remote/process.h"

enum {
    RED_ZONE_SIZE = 512, /* POWER's, the largest: leaf functions save registers below sp */
    /* A fibre's stack is part of some larger mapping, whose end says nothing about it. */
    LARGEST_FIBRE_COPY = 1 << 18,
    LAYOUT_TIME_RATIO = 200 /* Routine reading of the memory map takes 0.5% of the time. */
};

typedef struct sampling {
    ju_process *process;
    bool idle_too;
    void (*visit)(void *context, int32_t thread_id, ju_cursor *cursor);
    void *context;
    bool has_read_layout;
} sampling;

typedef struct thread_sample {
    ju_remote_registers registers;
    ju_stack_copy stack;
    ju_remote_thread thread; /* `address` is 0 if it has no ju_thread */
} thread_sample;

static ju_status renew_layout(sampling *pass) {
    ju_process *process = pass->process;
    int64_t start = ju_tracing_clock();
    ju_status status;
    if ((status = ju_find_living_thread(process)) || (status = ju_read_process_layout(process)) ||
        (status = ju_list_running_threads(process->remote)))
        return status;
    enum { LONGEST_WAIT = 1000000000 };
    int64_t wait = (ju_tracing_clock() - start) * LAYOUT_TIME_RATIO;
    process->next_layout = start + (wait < LONGEST_WAIT ? wait : LONGEST_WAIT);
    pass->has_read_layout = true;
    return JU_OK;
}

static bool is_first_threads_stack(const ju_mapping *mapping) {
    return !strcmp(mapping->path, "[stack]");
}

/* A thread's own stack is the kernel's, or has a guard page below it. */
static bool is_whole_stack(const ju_memory_map *map, const ju_mapping *mapping) {
    const ju_mapping *below = ju_find_mapping(map, mapping->start - 1);
    return is_first_threads_stack(mapping) || (below && !below->is_readable);
}

/* The kernel maps the first thread's stack only as far as it has been touched, and it may have
 * grown since the map was read. So sp can lie below its mapping. */
static const ju_mapping *find_stack_mapping(const ju_memory_map *map, uint64_t sp) {
    const ju_mapping *found = ju_find_mapping(map, sp);
    for (size_t i = JU_ITEM_COUNT(map->mappings, ju_mapping); !found && i--;) {
        const ju_mapping *mapping = &JU_ITEMS(map->mappings, ju_mapping)[i];
        if (is_first_threads_stack(mapping) && mapping->start - sp < JU_MAX_SAMPLED_STACK)
            found = mapping;
    }
    return found;
}

static uint64_t lowest_stack_byte(int32_t id, const ju_mapping *mapping, uint64_t sp) {
    uint64_t start = sp > RED_ZONE_SIZE ? sp - RED_ZONE_SIZE : 0;
    while (start < mapping->start &&
           !(is_first_threads_stack(mapping) && ju_read_tracee_memory(id, start, &(char){0}, 1)))
        start += JU_PROBE_PAGE - start % JU_PROBE_PAGE;
    return start;
}

static bool copy_stack(ju_process *process, int32_t id, uint64_t sp, thread_sample *sample) {
    const ju_mapping *mapping = find_stack_mapping(&process->map, sp);
    if (!mapping)
        return false;
    uint64_t start = lowest_stack_byte(id, mapping, sp);
    uint64_t end = mapping->end;
    uint64_t most = JU_MAX_SAMPLED_STACK;
    if (sp >= sample->thread.stack_low && sp < sample->thread.stack_high)
        end = sample->thread.stack_high < end ? sample->thread.stack_high : end;
    else if (!is_whole_stack(&process->map, mapping))
        most = LARGEST_FIBRE_COPY;
    size_t size = (size_t)(end - start < most ? end - start : most);
    ju_writer_clear(&process->stack);
    void *bytes = ju_put_space(&process->stack, size);
    if (!bytes || !ju_read_tracee_memory(id, start, bytes, size))
        return false;
    sample->stack = (ju_stack_copy){.address = start, .bytes = bytes, .size = size};
    return true;
}

/* The list of ju_threads was read earlier, but a thread's newest transition record changes all the
 * time. */
static void copy_thread_state(ju_remote *remote, int32_t id, uint64_t sp,
                              ju_remote_thread *thread) {
    const ju_remote_thread *listed = ju_find_running_thread(remote, id, sp);
    if (!listed)
        return;
    *thread = *listed;
    thread->transitions = 0;
    ju_read_tracee_memory(id, thread->address + remote->roots[0].head.thread_transitions,
                          &thread->transitions, remote->space.cpu->word_size);
}

/* JU_NOT_FOUND if the thread cannot be sampled now. The stack is empty if it is not on the map. */
static ju_status copy_thread(ju_process *process, int32_t id, thread_sample *sample) {
    *sample = (thread_sample){.stack.bytes = ""};
    ju_status status = ju_stop_tracee(&process->tracees, id);
    if (!status && ju_read_thread_registers(process, id, &sample->registers))
        status = JU_NOT_FOUND;
    uint64_t sp = sample->registers.registers.value[process->remote->space.cpu->sp];
    if (!status && !sp)
        status = JU_NOT_FOUND; /* It is one of the kernel's workers, such as io_uring's. */
    if (!status) {
        copy_thread_state(process->remote, id, sp, &sample->thread);
        if (!copy_stack(process, id, sp, sample) && process->stack.failed)
            status = ju_fail_memory();
    }
    ju_release_tracees(&process->tracees);
    return status;
}

static ju_status sample_thread(void *context, int32_t id) {
    sampling *pass = context;
    ju_process *process = pass->process;
    if (!pass->idle_too && !ju_facts_of_task(id).is_running)
        return JU_OK;
    thread_sample sample;
    ju_status status = copy_thread(process, id, &sample);
    if (!status && !sample.stack.size && !(status = renew_layout(pass)))
        status = copy_thread(process, id, &sample); /* The stack is new. */
    if (!status && !pass->has_read_layout) {
        const ju_mapping *code = ju_find_mapping(&process->map, sample.registers.registers.pc);
        if (!code || !code->is_executable)
            status = renew_layout(pass);
    }
    if (status)
        return status == JU_NOT_FOUND ? JU_OK : status;
    ju_cursor cursor;
    ju_remote_cursor_init_copy(process->remote, &cursor, &sample.registers,
                               sample.thread.address ? &sample.thread : NULL, &sample.stack);
    pass->visit(pass->context, id, &cursor);
    return JU_OK;
}

ju_status ju_process_sample(ju_process *process, bool idle_too,
                            void (*visit)(void *context, int32_t thread_id, ju_cursor *cursor),
                            void *context) {
    if (process->ids.size)
        return ju_fail(JU_ERR_BUSY, "process %d is stopped, so it cannot be sampled",
                       (int)process->tracees.pid);
    ju_release_tracees(&process->tracees); /* A thread may have stopped too late last time. */
    sampling pass = {process, idle_too, visit, context, false};
    ju_status status = ju_tracing_clock() >= process->next_layout ? renew_layout(&pass) : JU_OK;
    return status ? status : ju_each_task(process->tracees.pid, sample_thread, &pass);
}
