/* The crash report: what is printed for a fatal signal, and the calls that switch it on and off.
 *
 * The crashed program may hold any lock and may have overwritten any memory, the library's records
 * included. So nothing here locks or allocates, none of the runtime's callbacks is called, and each
 * frame is named and stepped from in a way that survives another crash. */
#include "inspect/crash.h"

#include "base/error.h"
#include "base/lock.h"
#include "elf/module.h"
#include "os/fatal_signals.h"
#include "os/signal_stack.h"
#include "os/stop.h"
#include "symbol/native.h"
#include "symbol/print.h"
#include "unwind/walk.h"

#include <fcntl.h>
#include <string.h>

/* Below the first frames, one whose pc has been printed already is only counted. So an endless
 * recursion takes few lines, and the frames that led to it are still shown. */
enum { FRAMES_ALWAYS_PRINTED = 100, PRINTED_PCS_KEPT = 1024 };

typedef struct crash_report {
    const ju_fatal_signal *signal;
    ju_printer printer;
    ju_cursor cursor;
    ju_frame frame;
    ju_status status; /* of the latest step */
    size_t number;    /* of the frame */
    size_t repeats;   /* frames that were left out since the last line */
    size_t printed_count;
    uint64_t printed_pcs[PRINTED_PCS_KEPT]; /* the latest ones, as a ring */
} crash_report;

static atomic_int crash_descriptor;
static const char unnamed_after_crash[] = "<crashed while naming this frame>";

/* A pipe that nobody reads must not keep a crashed process alive. */
static bool can_print_line(ju_printer *printer) {
    if (!printer->status && !ju_wait_until_writable(printer->fd))
        printer->status = JU_ERR_TIMEOUT;
    return !printer->status;
}

/* An access faults this near to the stack pointer only where the stack has ended. */
static bool looks_like_overflow(const ju_fatal_signal *signal, const ju_frame *frame) {
    enum { REACH = 64 << 10 };
    return signal->is_bad_access && signal->address != frame->pc &&
           signal->address - (uintptr_t)frame->sp + REACH < 2 * (uintptr_t)REACH;
}

static void print_crash_heading(crash_report *report) {
    const ju_fatal_signal *signal = report->signal;
    ju_printer *printer = &report->printer;
    const char *cause =
        looks_like_overflow(signal, &report->frame) ? "stack overflow" : signal->cause;
    ju_print_text(printer, "jitunwind: ");
    ju_print_text(printer, signal->name);
    if (cause) {
        ju_print_text(printer, " (");
        ju_print_text(printer, cause);
        ju_print_text(printer, ")");
    }
    if (signal->has_address)
        ju_print_number(printer, " at address 0x", signal->address, 16);
    if (signal->sender)
        ju_print_number(printer, " from process ", (uintptr_t)signal->sender, 10);
    ju_print_number(printer, " in thread ", (uintptr_t)ju_os_thread_id(), 10);
    ju_print_line_end(printer);
}

/* This reads only what the kernel wrote, so the first frame is known even if walking crashes. */
static void note_crashed_frame(crash_report *report) {
    ju_walk *walk = ju_walk_of(&report->cursor);
    ju_prepare_walk(walk, &ju_local_space, NULL);
    if (ju_load_context(walk, (uintptr_t)report->signal->context) == JU_OK)
        report->frame = (ju_frame){.pc = walk->registers.pc, .sp = ju_walk_sp(walk)};
}

static void start_at_crash(void *argument) {
    crash_report *report = argument;
    ju_cursor_init_context(&report->cursor, report->signal->context);
    ju_walk_of(&report->cursor)->runtime = NULL;
    ju_cursor_allow_guesses(&report->cursor, true);
    ju_get_frame(&report->cursor, &report->frame);
}

static void step_to_machine_frame(void *argument) {
    crash_report *report = argument;
    do {
        report->status = ju_step(&report->cursor);
        ju_get_frame(&report->cursor, &report->frame);
    } while (!report->status && report->frame.kind == JU_FRAME_TRANSITION);
}

static void name_and_print_frame(void *argument) {
    crash_report *report = argument;
    ju_pc pc = {.address = (uintptr_t)report->frame.pc, .is_return = report->frame.pc_is_return};
    char name[JU_PRINTED_NAME_SIZE];
    ju_symbol symbol;
    ju_symbolize(pc, &symbol, name, sizeof name);
    ju_print_named_frame(&report->printer, report->number, pc, name, &symbol);
}

/* This does without the table of generated functions, for when that is what has been damaged. */
static void print_as_native_frame(void *argument) {
    crash_report *report = argument;
    uintptr_t pc = (uintptr_t)report->frame.pc;
    char name[JU_PRINTED_NAME_SIZE] = "";
    ju_symbol symbol = {0};
    ju_held_names held = {0};
    ju_name_request request = {pc, (uintptr_t)ju_instruction_of(pc, report->frame.pc_is_return),
                               &symbol, name, sizeof name};
    bool is_native = ju_name_native_code(&request, &held);
    ju_release_held_names(&held);
    if (is_native)
        ju_print_named_frame(&report->printer, report->number, (ju_pc){.address = pc}, name,
                             &symbol);
    else
        ju_print_unnamed_frame(&report->printer, report->number, pc, unnamed_after_crash);
}

/* A line that a crash has left unfinished is dropped. */
static bool try_to_print(crash_report *report, void (*print)(void *)) {
    bool has_survived = ju_try_crash_prone(print, report);
    report->printer.size = 0;
    return has_survived;
}

static bool is_repeated_frame(const crash_report *report) {
    size_t kept =
        report->printed_count < PRINTED_PCS_KEPT ? report->printed_count : PRINTED_PCS_KEPT;
    for (size_t age = 1; report->number >= FRAMES_ALWAYS_PRINTED && age <= kept; age++)
        if (report->printed_pcs[(report->printed_count - age) % PRINTED_PCS_KEPT] ==
            report->frame.pc)
            return true;
    return false;
}

static void print_repeat_count(crash_report *report) {
    if (!report->repeats)
        return;
    ju_print_number(&report->printer, "... frames that repeat those above: ", report->repeats, 10);
    ju_print_line_end(&report->printer);
    report->repeats = 0;
}

static void print_crash_frame(crash_report *report) {
    ju_printer *printer = &report->printer;
    uintptr_t pc = (uintptr_t)report->frame.pc;
    print_repeat_count(report);
    report->printed_pcs[report->printed_count++ % PRINTED_PCS_KEPT] = pc;
    printer->marks_guess = report->frame.is_guessed;
    if (report->frame.kind == JU_FRAME_SIGNAL)
        ju_print_unnamed_frame(printer, report->number, pc, "<signal>");
    else if (!try_to_print(report, name_and_print_frame) &&
             !try_to_print(report, print_as_native_frame))
        ju_print_unnamed_frame(printer, report->number, pc, unnamed_after_crash);
    printer->marks_guess = false;
}

static void write_crash_report(const ju_fatal_signal *signal) {
    crash_report report = {.signal = signal, .printer.fd = JU_LOAD(crash_descriptor)};
    ju_printer *printer = &report.printer;
    note_crashed_frame(&report);
    if (can_print_line(printer))
        print_crash_heading(&report);
    bool has_survived = ju_try_crash_prone(start_at_crash, &report);
    do {
        if (is_repeated_frame(&report))
            report.repeats++;
        else if (can_print_line(printer))
            print_crash_frame(&report);
        report.number++;
        has_survived = has_survived && ju_try_crash_prone(step_to_machine_frame, &report);
    } while (has_survived && !report.status && !printer->status);
    if (!can_print_line(printer))
        return;
    print_repeat_count(&report);
    if (has_survived && report.status == JU_END)
        return;
    ju_print_text(printer, "... the walk stopped here: ");
    ju_print_text(printer, has_survived ? ju_status_text(report.status) : "it crashed too");
    ju_print_line_end(printer);
}

ju_status ju_enable_crash_report(int fd, unsigned flags) {
    unsigned unknown_flags = flags & ~(unsigned)JU_CRASH_HANDLERS_RECOVER;
    if (unknown_flags)
        return ju_fail(JU_ERR_ARGUMENT, "unknown flags %#x", unknown_flags);
    int mode = fcntl(fd, F_GETFL);
    if (mode < 0 || (mode & O_ACCMODE) == O_RDONLY)
        return ju_fail(JU_ERR_ARGUMENT, "descriptor %d is not open for writing", fd);
    ju_status status = ju_add_signal_stack();
    if (status)
        return status;
    ju_lock();
    JU_STORE(crash_descriptor, fd);
    status = ju_catch_fatal_signals(write_crash_report, flags & JU_CRASH_HANDLERS_RECOVER);
    JU_RELEASE(ju_wants_signal_stacks, status == JU_OK);
    ju_unlock();
    return status;
}

ju_status ju_disable_crash_report(void) {
    ju_lock();
    JU_STORE(ju_wants_signal_stacks, false);
    bool has_left = ju_release_fatal_signals();
    ju_unlock();
    return has_left
               ? JU_OK
               : ju_fail(JU_ERR_BUSY, "a handler that was installed later may still call ours");
}

/* The shared library is marked so that it stays. A plug-in with the static one in it can go. */
static bool can_be_unloaded(void) {
    static const char shared_name[] = "libjitunwind.so";
    ju_module own;
    if (ju_find_module((uintptr_t)&crash_descriptor, &own) || !*own.path)
        return false;
    const char *soname = ju_module_soname(&own);
    return !soname || strncmp(soname, shared_name, sizeof shared_name - 1) != 0;
}

/* This takes no lock, since exit may have been called while it was held. */
void ju_finish_crash_report(void) {
    if (!can_be_unloaded())
        return;
    JU_STORE(ju_wants_signal_stacks, false);
    ju_release_fatal_signals();
    ju_release_signal_stacks();
}
