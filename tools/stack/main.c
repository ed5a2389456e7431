/* ju-stack: prints or samples the stacks of a process, or prints those of a core file. */
#include "jitunwind/memory.h"
#include "os/file.h"
#include "tools/stack/dump.h"
#include "tools/stack/jitdump.h"
#include "tools/stack/perf_map.h"
#include "tools/stack/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct job {
    stack_target target;
    ju_writer report;
    int exit_status;
} job;

static _Noreturn void give_up(const char *action, const char *what, int error) {
    fprintf(stderr, "ju-stack: cannot %s %s: %s\n", action, what, strerror(error));
    _exit(EXIT_NOTHING);
}

/* The kernel lets the target go on when we end, so there is nothing to undo. */
static void *allocate_or_end(void *context, size_t size, size_t alignment) {
    (void)context;
    void *memory;
    if (posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, size))
        give_up("get", "memory", ENOMEM);
    return memory;
}

static void release(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

static void *do_job(void *context) {
    job *work = context;
    const command_options *chosen = work->target.options;
    if (chosen->core)
        work->exit_status = dump_core_file(&work->target, &work->report);
    else if (chosen->seconds > 0)
        work->exit_status = sample_process(&work->target, &work->report);
    else
        work->exit_status = dump_process(&work->target, &work->report);
    return NULL;
}

/* Tracing has a thread of its own, because the end of that thread releases even a tracee that never
 * stopped. The terminal's stop signals are blocked meanwhile, or the process would stay stopped for
 * as long as we did. A sampler's sleep is to be ended by the signals that finish it. */
static void run_job(job *work) {
    enum { STACK_SIZE = 8 << 20 }; /* musl's default is too small for the demangler. */
    sigset_t blocked;
    sigset_t before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTSTP);
    sigaddset(&blocked, SIGTTIN);
    sigaddset(&blocked, SIGTTOU);
    if (work->target.options->seconds > 0) {
        sigaddset(&blocked, SIGINT);
        sigaddset(&blocked, SIGTERM);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t tracer;
    int error = pthread_create(&tracer, &attributes, do_job, work);
    if (error)
        give_up("start", "a thread", error);
    pthread_join(tracer, NULL);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* These files are read only once a frame needs them, so a wrong one could go unnoticed. */
static void check_format(const char *path, bool (*has_format)(const ju_elf_source *),
                         const char *format) {
    if (!path)
        return;
    ju_file file;
    bool is_open = ju_open_file(path, &file);
    if (!is_open ||
        !has_format(&(ju_elf_source){.size = file.size, .read = ju_read_file, .context = &file})) {
        fprintf(stderr, "ju-stack: %s is not a %s\n", path, is_open ? format : "regular file");
        _exit(EXIT_NOTHING);
    }
    ju_close_file(&file);
}

static void check_paths(const command_options *chosen) {
    const char *paths[] = {chosen->core,     chosen->program, chosen->root,
                           chosen->perf_map, chosen->jitdump, chosen->debug_folder};
    for (size_t i = 0; i < JU_COUNT(paths); i++)
        if (paths[i] && access(paths[i], R_OK))
            give_up("read", paths[i], errno);
    check_format(chosen->perf_map, is_perf_map, "perf map");
    check_format(chosen->jitdump, is_jitdump, "jitdump");
}

/* It is opened early, so that a bad path costs no samples, but emptied only once there is a report.
 */
static int open_output(const char *path, bool *is_new) {
    *is_new = path && access(path, F_OK);
    int output = path ? open64(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : STDOUT_FILENO;
    if (output < 0)
        give_up("write", path, errno);
    return output;
}

static bool write_report(int output, const char *path, const ju_writer *report) {
    struct stat64 facts;
    if (path && !fstat64(output, &facts) && S_ISREG(facts.st_mode) && ftruncate(output, 0))
        return false;
    return ju_write_all(output, report->bytes, report->size) && (!path || !close(output));
}

int main(int argc, char **argv) {
    ju_set_allocator(&(ju_allocator){.allocate = allocate_or_end, .release = release});
    command_options chosen = parse_options(argc, argv);
    check_paths(&chosen);
    bool is_output_new;
    int output = open_output(chosen.output, &is_output_new);
    job work = {.target.options = &chosen};
    run_job(&work);
    ju_write_all(STDERR_FILENO, work.target.warnings.bytes, work.target.warnings.size);
    if (work.report.size && !write_report(output, chosen.output, &work.report))
        give_up("print", "the stacks", errno);
    if (!work.report.size && is_output_new)
        unlink(chosen.output);
    ju_writer_free(&work.report);
    ju_writer_free(&work.target.warnings);
    pool_free(&work.target.strings);
    return work.exit_status;
}
