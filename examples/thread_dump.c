/* Prints the chains of every attached thread, as a managed debugger would show them.
 *
 * The threads are stopped together, only for as long as it takes to copy their stacks. Printing
 * comes afterwards, since a stopped thread may hold the lock of malloc or stdout. */
#include "assembler.h"

#include <jitunwind/jitunwind.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { WORKERS = 3, TIMEOUT_MS = 10000, SNAPSHOT_BYTES = 32 << 10 };

typedef struct worker {
    const char *name;
    void (*job)(void);
    pthread_t thread;
} worker;

/* Each generated method calls the native function that it is given. */
typedef void method(void (*callee)(void));

static method *program_main, *compare_items, *class_initialiser, *watch_expression;
static atomic_int workers_waiting;
static atomic_bool may_finish;

static void wait_for_dump(void) {
    for (workers_waiting++; !may_finish;)
        usleep(1000);
}

static void call_native(void (*callee)(void)) {
    callee();
}

static void sort_items(void) {
    compare_items(wait_for_dump);
}

/* The runtime says why it calls managed code with a record, which has to be on the real stack. */
__attribute__((no_sanitize("address"))) static void call_for(ju_transition_kind reason,
                                                             method *managed) {
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, reason, 0);
    managed(wait_for_dump);
    ju_pop_transition(ju_current_thread(), &record);
}

static void initialise_class(void) {
    call_for(JU_TRANSITION_CLASS_INIT, class_initialiser);
}

static void evaluate_watch(void) {
    call_for(JU_TRANSITION_DEBUGGER_INVOKE, watch_expression);
}

static void *run_worker(void *argument) {
    worker *self = argument;
    ju_attach_thread(NULL, self, NULL);
    program_main(self->job);
    return NULL;
}

static void print_frame(const ju_snapshot_frame *frame) {
    if (frame->frame.kind == JU_FRAME_TRANSITION) {
        printf("      [transition record at %#jx]\n", (uintmax_t)frame->frame.transition_address);
        return;
    }
    char name[64];
    ju_symbol symbol;
    ju_symbolize((ju_pc){(uintptr_t)frame->frame.pc, frame->frame.pc_is_return}, &symbol, name,
                 sizeof name);
    printf("      %#jx %s%s\n", (uintmax_t)frame->frame.pc, name[0] ? name : "?",
           frame->lacks_metadata ? " (no metadata)" : "");
}

static void print_chains(const ju_snapshot *snapshot) {
    for (const ju_chain *chain = ju_active_chain(snapshot); chain; chain = ju_chain_caller(chain)) {
        printf("  %s chain: %s, stack %#jx to %#jx\n", chain->is_managed ? "managed" : "unmanaged",
               ju_chain_reason_text(chain->reason), (uintmax_t)chain->stack_start,
               (uintmax_t)chain->stack_end);
        for (size_t i = 0; i < chain->frame_count; i++)
            print_frame(&chain->frames[i]);
    }
}

/* Returns how many threads it showed in full. */
static size_t dump_threads(void) {
    static char buffers[WORKERS][SNAPSHOT_BYTES];
    ju_listed_thread threads[WORKERS];
    ju_suspension suspensions[WORKERS];
    ju_status statuses[WORKERS];
    const ju_snapshot *snapshots[WORKERS] = {0};
    size_t count = ju_list_threads(threads, WORKERS);
    count = count < WORKERS ? count : WORKERS;

    for (size_t i = 0; i < count; i++)
        statuses[i] = ju_suspend_thread(threads[i].id, TIMEOUT_MS, &suspensions[i]);
    for (size_t i = 0; i < count; i++) {
        ju_cursor cursor;
        if (ju_cursor_init_suspended(&cursor, &suspensions[i]) == JU_OK)
            statuses[i] =
                ju_take_snapshot(&cursor, NULL, buffers[i], sizeof buffers[i], &snapshots[i]);
    }
    for (size_t i = 0; i < count; i++)
        ju_resume_thread(&suspensions[i]);

    size_t shown = 0;
    for (size_t i = 0; i < count; i++) {
        printf("thread %jd, %s: %s\n", (intmax_t)threads[i].id,
               ((worker *)threads[i].user_data)->name, ju_status_text(statuses[i]));
        if (snapshots[i])
            print_chains(snapshots[i]);
        shown += statuses[i] == JU_OK && snapshots[i];
    }
    return shown;
}

static method *compile(assembler *a, const char *name, void *metadata) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_user_data(builder, metadata);
    int frame = 32 - a->pushed_by_call;
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, -frame), -frame);
    if (!a->is_x86)
        ju_emit_save(builder, asm_store(a, JU_A64_LR, a->sp, 0), JU_A64_LR, 0);
    asm_call(a, call_native);
    if (!a->is_x86)
        ju_emit_restore(builder, asm_load(a, JU_A64_LR, a->sp, 0), JU_A64_LR);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, frame), frame);
    asm_return(a);

    size_t size;
    void *code = asm_finish(a, &size);
    ju_handle handle;
    if (ju_register(builder, name, code, size, &handle) != JU_OK) {
        fprintf(stderr, "%s: %s\n", name, ju_error_message());
        exit(1);
    }
    ju_builder_free(builder);
    return code;
}

int main(void) {
    static char metadata;
    assembler a = asm_open();
    program_main = compile(&a, "Program.Main", &metadata);
    compare_items = compile(&a, "Item.CompareTo", &metadata);
    class_initialiser = compile(&a, "Settings..cctor", &metadata);
    watch_expression = compile(&a, "watch_1", NULL);
    if (ju_enable_suspension(SIGUSR1)) {
        puts(ju_error_message());
        return 1;
    }

    worker workers[WORKERS] = {{.name = "sorting", .job = sort_items},
                               {.name = "loading a class", .job = initialise_class},
                               {.name = "evaluating a watch", .job = evaluate_watch}};
    for (size_t i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]))
            return 1;
    while (workers_waiting < WORKERS)
        usleep(1000);
    size_t shown = dump_threads();
    may_finish = true;
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, NULL);
    return shown != WORKERS;
}
