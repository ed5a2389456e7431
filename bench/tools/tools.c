/* Registering the functions of harness/population.h, with names and lines, while a tool is on.
 *
 *     tool=           gdb, perfmap or jitdump, with nothing attached; none by default
 *     debugger=       gdb or lldb, for the measure `debugged`
 *     images=each     the peer: an image for each function
 *     batch=1         all the functions are one batch
 *     remove=1        under a debugger, also removes them
 *
 * The functions are kept from libgcc, whose cost register/ measures. */
#include "bench/harness/population.h"

#include "gdbjit/image.h"

#include <jitunwind/tools.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static bench_population population;
static ju_builder *builder;
static ju_batch *batch;

static void add_to_batch(size_t index) {
    const bench_function *function = &population.functions[index];
    char name[32];
    snprintf(name, sizeof name, "function_%zu", index);
    bench_describe(builder, function);
    ju_set_source_file(builder, "script.toy");
    for (uint32_t line = 0; line < 4; line++)
        ju_add_line(builder, function->size / 4 * line, 4 * (uint32_t)index + line + 1);
    ju_batch_add(batch, builder, name, (void *)function->start, function->size);
}

static void list_alone(ju_handle handle) {
    const ju_record *record = ju_record_of(handle);
    ju_image *image;
    BENCH_OK(ju_new_image(&record, 1, &image));
    ju_list_entry(&image->entry);
}

static void add_all(void) {
    bool as_one = bench_number("batch", 0), image_each = bench_option_is("images", "each");
    for (size_t i = 0; i < population.count; i++) {
        add_to_batch(i);
        if (!as_one || i + 1 == population.count)
            BENCH_OK(ju_register_batch(batch, &population.handles[i]));
        if (image_each)
            list_alone(population.handles[i]);
    }
    BENCH_OK(ju_tools_status());
}

static void remove_all(void) {
    for (size_t i = 0; i < population.count; i++)
        BENCH_OK(ju_deregister(population.handles[i]));
}

static void remove_perf_files(void) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    if (ju_enabled_tools() & JU_TOOL_PERF_MAP)
        unlink(path);
    snprintf(path, sizeof path, "/tmp/jit-%d.dump", (int)getpid());
    if (ju_enabled_tools() & JU_TOOL_JITDUMP)
        unlink(path);
}

static double time_add(void) {
    unsetenv("JITDUMPDIR");
    BENCH_OK(ju_enable_tools((bench_option_is("tool", "gdb") ? JU_TOOL_DEBUGGER : 0) |
                             (bench_option_is("tool", "perfmap") ? JU_TOOL_PERF_MAP : 0) |
                             (bench_option_is("tool", "jitdump") ? JU_TOOL_JITDUMP : 0)));
    remove_perf_files(); /* they stay open */
    double start = bench_cpu_time();
    add_all();
    double added = bench_cpu_since(start);
    start = bench_cpu_time();
    remove_all();
    bench_detail("remove", bench_cpu_since(start) / (double)population.count);
    return added / (double)population.count;
}

static volatile uintptr_t last_function;

/* It stops with a signal. A breakpoint would make gdb search every image each time one comes, which
 * costs the peer far more than us. */
static int be_debugged(void) {
    if (bench_option_is("images", "each"))
        ju_disable_tools(JU_TOOL_DEBUGGER);
    add_all();
    last_function = population.functions[population.count - 1].start;
    raise(SIGTRAP);
    if (bench_number("remove", 0))
        remove_all();
    return 0;
}

static double children_cpu_time(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return 1e9 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e3 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

/* The CPU time of a debugger and of this program under it. */
static double time_session(size_t count) {
    static const char gdb[] = "gdb -nx -batch -ex run -ex 'info symbol last_function' -ex c --args";
    static const char lldb[] = "lldb-19 -x -b -o run -k 'image lookup -a last_function' -k c --";
    char command[512], name[32], line[512];
    snprintf(
        command, sizeof command,
        "%s /proc/%d/exe inside=1 size=%zu order=%s images=%s batch=%s remove=%s 2>&1 </dev/null",
        bench_option_is("debugger", "lldb") ? lldb : gdb, (int)getpid(), count,
        bench_option("order", "ascending"), bench_option("images", "merged"),
        bench_option("batch", "0"), bench_option("remove", "0"));
    snprintf(name, sizeof name, "function_%zu ", count - 1);
    unsetenv("DEBUGINFOD_URLS");

    double start = children_cpu_time();
    FILE *output = popen(command, "r");
    BENCH_CHECK(output);
    bool is_named = false;
    while (fgets(line, sizeof line, output))
        is_named |= strstr(line, name) != NULL;
    int status = pclose(output);
    if (WEXITSTATUS(status) == 127)
        bench_unavailable("the debugger is not installed");
    BENCH_CHECK(status == 0 && is_named);
    return children_cpu_time() - start;
}

/* In microseconds, less what a session with one function costs. */
static double time_debugged(void) {
    double time = time_session(population.count) - time_session(1);
    bench_detail("total", time / 1e6);
    return time / 1e3 / (double)population.count;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    population = bench_populate();
    builder = ju_builder_new(JU_ARCH_HOST);
    batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    if (bench_number("inside", 0))
        return be_debugged();
    return bench_serve(
        (const bench_measure[]){{"add", time_add}, {"debugged", time_debugged}, {0}});
}
