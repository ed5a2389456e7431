/* Implements walks.h. */
#include "tests/unwind/walks.h"

#include <errno.h>
#include <unwind.h>

gen *assembler;
gen_arena code_arena;
static gen_function finished[512];
static size_t finished_count;

int open_assembler(void **state) {
    (void)state;
    assembler = gen_new(JU_ARCH_HOST);
    code_arena = gen_arena_new(1 << 20, 0);
    return 0;
}

int close_assembler(void **state) {
    (void)state;
    gen_deregister(finished, finished_count);
    gen_free(assembler);
    gen_arena_free(&code_arena);
    return 0;
}

gen_function finish(const char *name) {
    assert_true(finished_count < sizeof finished / sizeof *finished);
    return finished[finished_count++] = gen_register(assembler, &code_arena, name);
}

gen_function finish_caller(const char *name, gen_frame frame) {
    gen_write_caller(assembler, frame);
    return finish(name);
}

typedef struct pc_list {
    void *pcs[MOST_FRAMES];
    size_t count;
} pc_list;

static _Unwind_Reason_Code add_libgcc_frame(struct _Unwind_Context *context, void *argument) {
    pc_list *list = argument;
    uintptr_t pc = _Unwind_GetIP(context);
    /* Where a return address is undefined, libgcc reports one more frame: 0, or the last again. */
    if (pc && list->count < MOST_FRAMES)
        list->pcs[list->count++] = (void *)pc;
    return _URC_NO_REASON;
}

/* Compares all frames but the first, which is at another call in the function that asked. */
static void assert_same_callers(const pc_list *ours, const pc_list *libgcc) {
    assert_int_equal(ours->count, libgcc->count);
    assert_memory_equal(ours->pcs + 1, libgcc->pcs + 1, (ours->count - 1) * sizeof(void *));
}

NOINLINE uintptr_t agree_with_libgcc(uintptr_t unused) {
    (void)unused;
    pc_list libgcc = {0};
    pc_list ours = {0};
    _Unwind_Backtrace(add_libgcc_frame, &libgcc);
    /* riscv64's C library may have no rules for the start of a thread. A backtrace guesses on. */
    bool ends_without_rules = ju_host_arch() == JU_ARCH_RISCV64 &&
                              !_Unwind_FindEnclosingFunction(libgcc.pcs[libgcc.count - 1]);
    /* Enough to go by the FDEs, by cached rules, and at last by short rules. */
    for (int round = 0; round < 20; round++) {
        errno = EDOM;
        ours.count = ju_backtrace(ours.pcs, ends_without_rules ? libgcc.count : MOST_FRAMES);
        assert_int_equal(errno, EDOM);
        assert_same_callers(&ours, &libgcc);
    }
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_status status = JU_OK;
    for (ours.count = 0; status == JU_OK && ours.count < MOST_FRAMES; status = ju_step(&cursor))
        ours.pcs[ours.count++] = (void *)(uintptr_t)frame_of(&cursor).pc;
    assert_int_equal(status, ends_without_rules ? JU_ERR_NO_UNWIND_INFO : JU_END);
    assert_same_callers(&ours, &libgcc);
    return ours.count;
}

ju_frame frame_of(const ju_cursor *cursor) {
    ju_frame frame;
    ju_get_frame(cursor, &frame);
    return frame;
}

void step_to(ju_cursor *cursor, ju_function_id function) {
    while (frame_of(cursor).function != function || frame_of(cursor).kind > JU_FRAME_FUNCLET)
        assert_int_equal(ju_step(cursor), JU_OK);
}

void handle_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    assert_int_equal(sigaction(signal, &action, NULL), 0);
}
