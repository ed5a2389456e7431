/* The sampling loop, its progress line and its report. */
#include "tools/stack/sampler.h"

#include "os/tracee.h"
#include "tools/stack/dump.h"
#include "tools/stack/json.h"
#include "tools/stack/live.h"
#include "tools/stack/text.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SECOND = 1000000000 };

typedef struct tally {
    const char *folded;
    uint64_t samples;
    uint64_t guessed; /* those with a frame that was guessed */
} tally;

typedef struct sampler {
    stack_walker walker;
    thread_stack thread;
    ju_writer line;
    ju_writer tallies; /* tally */
    ju_map numbers;    /* each folded stack in the pool, to its tally, counted from 1 */
    tally all;
    uint64_t incomplete;
    uint64_t rounds;
} sampler;

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal) {
    (void)signal;
    is_interrupted = true;
}

static void count_stack(void *context, int32_t thread_id, ju_cursor *cursor) {
    sampler *counts = context;
    stack_target *target = counts->walker.target;
    thread_stack *thread = &counts->thread;
    counts->walker.jits.is_current = false;
    stack_walk(&counts->walker, cursor, thread);
    stack_name(&counts->walker, thread);
    thread->thread_id = thread_id;
    if (target->options->by_thread)
        thread->thread_name = live_thread_name(target, thread_id);
    ju_writer_clear(&counts->line);
    put_folded_stack(&counts->line, thread, target->options->by_thread);

    const char *folded = pool_keep(&target->strings, counts->line.bytes, counts->line.size);
    size_t number = ju_map_next(&counts->numbers, (uintptr_t)folded, &(size_t){0});
    if (!number) {
        ju_put_bytes(&counts->tallies, &(tally){.folded = folded}, sizeof(tally));
        number = JU_ITEM_COUNT(counts->tallies, tally);
        ju_map_add(&counts->numbers, (uintptr_t)folded, number);
    }
    bool is_guessed = false;
    for (size_t i = 0; i < JU_ITEM_COUNT(thread->frames, stack_frame); i++)
        is_guessed |= JU_ITEMS(thread->frames, stack_frame)[i].is_guessed;
    JU_ITEMS(counts->tallies, tally)[number - 1].samples++;
    JU_ITEMS(counts->tallies, tally)[number - 1].guessed += is_guessed;
    counts->all.samples++;
    counts->all.guessed += is_guessed;
    counts->incomplete += thread->why_incomplete != NULL;
}

/* Signals are let in only here, where no thread of the target is stopped. */
static void sleep_until(int64_t time) {
    sigset_t none;
    sigemptyset(&none);
    int64_t left = time - ju_tracing_clock();
    left = left > 0 ? left : 0;
    ppoll(NULL, 0, &(struct timespec){(time_t)(left / SECOND), (long)(left % SECOND)}, &none);
}

static ju_status run_rounds(sampler *counts, ju_process *process) {
    const command_options *chosen = counts->walker.target->options;
    bool shows_progress = isatty(STDERR_FILENO);
    double period = SECOND / chosen->rate;
    int64_t start = ju_tracing_clock();
    int64_t end = start + (int64_t)(chosen->seconds * SECOND);
    int64_t next_progress = start;
    ju_status status = JU_OK;
    while (!is_interrupted && (!counts->rounds || ju_tracing_clock() < end) &&
           !(status = ju_process_sample(process, chosen->idle_too, count_stack, counts))) {
        counts->rounds++;
        int64_t now = ju_tracing_clock();
        if (shows_progress && now >= next_progress) {
            fprintf(stderr, "\r%.1f of %g s, %" PRIu64 " samples (Ctrl-C to finish)\033[K",
                    (double)(now - start) / SECOND, chosen->seconds, counts->all.samples);
            next_progress = now + SECOND / 10;
        }
        /* Each round falls at a random time in its period, so that work which has the same period
         * is not always seen, or always missed. Periods that have passed are not made up for. */
        double periods = (double)((int64_t)((double)(now - start) / period) + 1) + drand48();
        int64_t next = start + (int64_t)(periods * period);
        sleep_until(next < end ? next : end);
    }
    if (shows_progress)
        fprintf(stderr,
                "\r%" PRIu64 " samples in %.1f s: %" PRIu64 " incomplete, %" PRIu64
                " with guessed frames\033[K\n",
                counts->all.samples, (double)(ju_tracing_clock() - start) / SECOND,
                counts->incomplete, counts->all.guessed);
    return status;
}

static int compare_tallies(const void *left, const void *right) {
    return strcmp(((const tally *)left)->folded, ((const tally *)right)->folded);
}

static void put_json_tally(ju_writer *out, const tally *counted) {
    put_format(out, "{\"samples\": %" PRIu64 ", \"guessed\": %" PRIu64 ", \"frames\": [",
               counted->samples, counted->guessed);
    ju_writer copy = {0};
    ju_put_string(&copy, counted->folded);
    for (char *rest = JU_ITEMS(copy, char); rest;) {
        put_json_string(out, strsep(&rest, ";"));
        put_format(out, "%s", rest ? ", " : "]}");
    }
    ju_writer_free(&copy);
}

static void put_report(sampler *counts, ju_writer *out) {
    const stack_target *target = counts->walker.target;
    bool as_json = target->options->as_json;
    tally *tallies = JU_ITEMS(counts->tallies, tally);
    size_t count = JU_ITEM_COUNT(counts->tallies, tally);
    qsort(tallies, count, sizeof *tallies, compare_tallies);
    if (as_json)
        put_format(out,
                   "{\"pid\": %d, \"rate\": %g, \"rounds\": %" PRIu64 ", \"samples\": %" PRIu64
                   ", \"incomplete\": %" PRIu64 ", \"stacks\": [",
                   (int)target->pid, target->options->rate, counts->rounds, counts->all.samples,
                   counts->incomplete);
    for (size_t i = 0; i < count; i++) {
        if (as_json) {
            put_format(out, "%s\n  ", i ? "," : "");
            put_json_tally(out, &tallies[i]);
        } else {
            put_format(out, "%s %" PRIu64 "\n", tallies[i].folded, tallies[i].samples);
        }
    }
    put_format(out, "%s", as_json ? "]}\n" : "");
}

int sample_process(stack_target *target, ju_writer *out) {
    ju_process *process = live_open(target);
    if (!process)
        return EXIT_NOTHING;
    /* The first signal finishes the report, and a second one ends ju-stack at once. */
    struct sigaction action = {.sa_handler = interrupt,
                               .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    prctl(PR_SET_TIMERSLACK, 1UL); /* A thread stays stopped while we oversleep. */
    sampler counts = {0};
    check_library_version(target);
    walker_init(&counts.walker, target);
    ju_status status = run_rounds(&counts, process);
    bool has_ended = status == JU_ERR_GONE || (status && ju_facts_of_task(target->pid).has_ended);
    if (has_ended)
        target_warn(target, NULL, "the process ended before the time was up");
    else if (status)
        live_explain_failure(target, status);
    else if (!counts.all.samples)
        target_warn(target, NULL, "no thread was running; --idle samples those that wait too");
    if (counts.all.samples)
        put_report(&counts, out);
    walker_free(&counts.walker);
    ju_process_detach(process);
    ju_writer_free(&counts.thread.frames);
    ju_writer_free(&counts.line);
    ju_writer_free(&counts.tallies);
    ju_map_free(&counts.numbers);
    return !counts.all.samples ? EXIT_NOTHING : status && !has_ended ? EXIT_INCOMPLETE : 0;
}
