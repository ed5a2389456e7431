/* ju-stack: prints the stack of every thread of a process. */
#include "jitinfo/view.h"
#include "tools/label.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_INCOMPLETE = 1, EXIT_NOTHING = 2, DEFAULT_FRAMES = 4096 };

static const char usage[] =
    "usage: ju-stack [-n FRAMES] PID\n"
    "Prints the JIT and native frames of every thread of a process, which then goes on.\n"
    "  -n FRAMES  at most this many for each thread; 0 for all (default 4096)\n"
    "Exit status: 0, 1 if some stack is incomplete, 2 if there are none.\n";

/* Nothing is written while the process is stopped, since writing can block. */
typedef struct report {
    ju_remote *remote;
    ju_writer text;
    ju_writer warnings;
    long most_frames;
    bool is_incomplete;
} report;

/* For numbers and our own messages. */
static JU_PRINTF(2, 3) void put_format(ju_writer *out, const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    ju_put_bytes(out, line, strlen(line));
}

static void put_code_name(report *out, const ju_frame *frame) {
    static const char *const kinds[] = {[JU_FUNCTION_METHOD] = "jit",
                                        [JU_FUNCTION_TRAMPOLINE] = "jit trampoline",
                                        [JU_FUNCTION_FUNCLET] = "jit funclet"};
    ju_writer *text = &out->text;
    uint64_t address = frame->pc - frame->pc_is_return;
    ju_remote_function function;
    ju_remote_symbol symbol;
    if (frame->kind == JU_FRAME_SIGNAL) {
        put_format(text, "<signal handler called>");
    } else if (frame->function && !ju_remote_lookup(out->remote, address, &function)) {
        ju_put_remote_label(text, out->remote, &function);
        put_format(text, "+0x%" PRIx64 " [%s]", frame->pc - function.start, kinds[function.kind]);
    } else if (ju_remote_find_symbol(out->remote, address, &symbol) == JU_OK) {
        ju_put_one_line(text, symbol.name ? symbol.name : "??");
        if (symbol.name)
            put_format(text, "+0x%" PRIx64, frame->pc - symbol.start);
        put_format(text, " (");
        ju_put_one_line(text, symbol.path ? strrchr(symbol.path, '/') + 1 : "vdso");
        if (!symbol.name)
            put_format(text, "+0x%" PRIx64, frame->pc - symbol.module_address);
        put_format(text, ")");
    } else {
        put_format(text, "??");
    }
}

static void put_marker(ju_writer *text, const ju_frame *frame) {
    static const char *const kinds[] = {[JU_TRANSITION_NATIVE_CALL] = "native call",
                                        [JU_TRANSITION_DEBUGGER_INVOKE] = "debugger invoke",
                                        [JU_TRANSITION_INTERPRETER_ENTRY] = "interpreter entry",
                                        [JU_TRANSITION_INTERPRETER_EXIT] = "interpreter exit",
                                        [JU_TRANSITION_CLASS_INIT] = "class initialiser",
                                        [JU_TRANSITION_SECURITY] = "security check",
                                        [JU_TRANSITION_INTERNAL] = "internal call"};
    size_t kind = frame->transition_kind;
    put_format(text, "      <%s, tag %u>\n",
               kind < JU_COUNT(kinds) ? kinds[kind] : "unknown transition",
               (unsigned)frame->transition_tag);
}

static void put_stack(report *out, int32_t thread) {
    put_format(&out->text, "Thread %" PRId32 "\n", thread);
    ju_cursor cursor;
    ju_status status = ju_remote_cursor_init(out->remote, &cursor, thread);
    for (long number = 0; status == JU_OK && !out->text.failed; status = ju_step(&cursor)) {
        ju_frame frame;
        ju_get_frame(&cursor, &frame);
        /* The kernel clears the registers of its workers, such as io_uring's. A thread that has
         * jumped to 0 still has a stack pointer. */
        if (!number && !frame.pc && !frame.sp) {
            put_format(&out->text, "      <kernel worker, without a stack of its own>\n");
            return;
        }
        if (frame.kind == JU_FRAME_TRANSITION) {
            put_marker(&out->text, &frame);
            continue;
        }
        if (out->most_frames && number == out->most_frames)
            break;
        put_format(&out->text, "#%-4ld 0x%016" PRIx64 " ", number++, frame.pc);
        put_code_name(out, &frame);
        put_format(&out->text, "\n");
    }
    if (status != JU_END) {
        put_format(&out->text, "      <incomplete: %s>\n",
                   status ? ju_status_text(status) : "there are more frames; see -n");
        out->is_incomplete = true;
    }
}

static bool ignore_thread(void *context, const ju_remote_thread *thread) {
    (void)context;
    (void)thread;
    return true;
}

static void put_process(report *out, ju_process *process) {
    out->remote = ju_process_remote(process);
    /* Listing the threads reports a copy of the library whose format we cannot read. */
    if (ju_remote_each_thread(out->remote, ignore_thread, NULL)) {
        put_format(&out->warnings, "ju-stack: %s\n", ju_error_message());
        out->is_incomplete = true;
    }
    size_t count;
    const int32_t *threads = ju_process_threads(process, &count);
    for (size_t i = 0; i < count; i++) {
        put_format(&out->text, "%s", i ? "\n" : "");
        put_stack(out, threads[i]);
    }
}

static bool parse_number(const char *text, long *number) {
    char *end;
    errno = 0;
    *number = strtol(text, &end, 10);
    return *text && !*end && !errno && *number >= 0 && *number <= INT32_MAX;
}

static bool write_out(ju_writer *text, FILE *file) {
    bool is_written = !text->size || fwrite(text->bytes, 1, text->size, file) == text->size;
    ju_writer_free(text);
    return fflush(file) == 0 && is_written;
}

typedef struct job {
    int32_t pid;
    report *out;
    bool has_attached;
} job;

static void *trace_process(void *context) {
    job *work = context;
    ju_process *process;
    work->has_attached = ju_process_attach(work->pid, &process) == JU_OK;
    if (work->has_attached) {
        put_process(work->out, process);
        ju_process_detach(process);
    } else {
        put_format(&work->out->warnings, "ju-stack: %s\n", ju_error_message());
    }
    return NULL;
}

/* Tracing has a thread of its own, because the end of that thread releases even a tracee that never
 * stopped. The terminal's stop signals are blocked meanwhile, or the process would stay stopped for
 * as long as we did. Returns an errno. */
static int run_job(job *work) {
    sigset_t suspending;
    sigset_t before;
    sigemptyset(&suspending);
    sigaddset(&suspending, SIGTSTP);
    sigaddset(&suspending, SIGTTIN);
    sigaddset(&suspending, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &suspending, &before);
    pthread_t tracer;
    int error = pthread_create(&tracer, NULL, trace_process, work);
    if (!error)
        pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int main(int argc, char **argv) {
    report out = {.most_frames = DEFAULT_FRAMES};
    long pid;
    if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
        return fputs(usage, stdout) < 0 ? EXIT_NOTHING : EXIT_SUCCESS;
    bool has_limit = argc == 4 && !strcmp(argv[1], "-n") && parse_number(argv[2], &out.most_frames);
    if ((argc != 2 && !has_limit) || !parse_number(argv[argc - 1], &pid)) {
        fputs(usage, stderr);
        return EXIT_NOTHING;
    }

    job work = {.pid = (int32_t)pid, .out = &out};
    int error = run_job(&work);
    if (out.text.failed)
        error = ENOMEM;
    write_out(&out.warnings, stderr);
    if (!write_out(&out.text, stdout))
        error = errno;
    if (error)
        fprintf(stderr, "ju-stack: cannot print the stacks: %s\n", strerror(error));
    if (error || !work.has_attached)
        return EXIT_NOTHING;
    return out.is_incomplete ? EXIT_INCOMPLETE : EXIT_SUCCESS;
}
