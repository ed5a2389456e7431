/* A process for other processes to look at.
 *
 *     target wait [PLUGIN]   two threads wait in JIT code until the input ends
 *     target trap            the main thread traps in a JIT function
 *     target signals         counts SIGRTMIN while threads come and go, until the input ends
 *     target uring           waits beside a kernel worker of io_uring, until the input ends
 *     target image FILE      writes its memory to a file and prints its own walk */
#include "tests/support/gen.h"
#include "tests/tools/image.h"

#include <jitunwind/jitunwind.h>

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline))

static gen_arena arena;
static gen_function outer, middle, inner, oddly_named;
static uintptr_t (*innermost)(uintptr_t);
static const char *parameter;
static sem_t second_is_waiting;
static volatile uintptr_t sink; /* keeps calls from being the last thing that a function does */

FRAME uintptr_t wait_for_input(uintptr_t unused) {
    char byte;
    puts("ready");
    fflush(stdout);
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    return unused;
}

FRAME uintptr_t through_plugin(uintptr_t unused) {
#ifdef WITH_PLUGIN
    void *call = dlsym(dlopen(parameter, RTLD_NOW), "call_through_own_copy");
    sink = ((uintptr_t (*)(uintptr_t (*)(uintptr_t)))(uintptr_t)call)(wait_for_input);
#endif
    return unused;
}

FRAME uintptr_t native_between(uintptr_t unused) {
    ju_transition record;
    ju_push_transition(ju_current_thread(), &record, JU_TRANSITION_CLASS_INIT, 7);
    sink = gen_run(inner, (uintptr_t)innermost, 0, 0);
    ju_pop_transition(ju_current_thread(), &record);
    return unused;
}

FRAME uintptr_t call_middle(uintptr_t unused) {
    sink = gen_run(middle, (uintptr_t)native_between, 0, 0);
    return unused;
}

FRAME void wait_in_handler(int signal) {
    (void)signal;
    sem_post(&second_is_waiting);
    for (;;)
        pause();
}

/* Its last instruction is a call or a trap, and another function follows at once. */
static gen_function ending_abruptly(const char *name, uintptr_t callee) {
    gen *g = gen_new(JU_ARCH_HOST);
    gen_prologue(g, (gen_frame){.size = 72, .saved = GEN_ALL});
    gen_fill_saved(g, 0x5000);
    if (callee)
        gen_call0(g, gen_const(callee));
    else
        gen_trap(g);
    gen_function function = gen_register(g, &arena, name);
    gen_free(g);
    arena.alignment = 1;
    gen_caller(&arena, "neighbour", 8);
    arena.alignment = 16;
    return function;
}

FRAME void *second_thread(void *unused) {
    signal(SIGILL, wait_in_handler);
    sink = gen_run(oddly_named, 0, 0, 0);
    return unused;
}

static atomic_uint signal_count;

static void count_signal(int signal) {
    (void)signal;
    signal_count++;
}

static void *do_nothing(void *unused) {
    return unused;
}

static void *start_threads(void *unused) {
    for (pthread_t thread; !pthread_create(&thread, NULL, do_nothing, NULL); usleep(200))
        pthread_join(thread, NULL);
    return unused;
}

/* It is nearly always about to take one. */
static void *signal_self(void *stop) {
    unsigned sent = 0;
    for (; !*(atomic_bool *)stop; sent++)
        raise(SIGRTMIN);
    return (void *)(uintptr_t)sent;
}

static int count_signals(void) {
    static atomic_bool stop;
    pthread_t starter;
    pthread_t sender;
    void *sent;
    signal(SIGRTMIN, count_signal);
    pthread_create(&starter, NULL, start_threads, NULL);
    pthread_create(&sender, NULL, signal_self, &stop);
    wait_for_input(0);
    stop = true;
    pthread_join(sender, &sent);
    printf("sent %u\ngot %u\n", (unsigned)(uintptr_t)sent, signal_count);
    return 0;
}

static size_t list_segments(Elf64_Phdr *segments, size_t most) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    for (char line[4200]; maps && count < most && fgets(line, sizeof line, maps);) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);
        if (rest[1] == 'r' && !strstr(rest, "[vvar"))
            segments[count++] =
                (Elf64_Phdr){.p_type = PT_LOAD, .p_vaddr = start, .p_filesz = end - start};
    }
    if (maps)
        fclose(maps);
    return count;
}

static void write_segments(const image_thread *thread) {
    static Elf64_Phdr segments[256];
    segments[0] = (Elf64_Phdr){
        .p_type = IMAGE_THREAD, .p_vaddr = (uintptr_t)thread, .p_filesz = sizeof *thread};
    Elf64_Ehdr header = {.e_phoff = sizeof header,
                         .e_phnum = (uint16_t)(1 + list_segments(segments + 1, 255))};
    uint64_t offset = sizeof header + sizeof segments;
    for (size_t i = 0; i < header.e_phnum; offset += segments[i++].p_filesz)
        segments[i].p_offset = offset;
    FILE *file = fopen(parameter, "wb");
    if (!file)
        abort();
    fwrite(&header, sizeof header, 1, file);
    fwrite(segments, sizeof segments, 1, file);
    for (size_t i = 0; i < header.e_phnum; i++)
        fwrite((void *)(uintptr_t)segments[i].p_vaddr, (size_t)segments[i].p_filesz, 1, file);
    fclose(file);
}

FRAME uintptr_t write_image(uintptr_t unused) {
    static image_thread thread;
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    ju_step(&cursor); /* this frame goes on changing */
    ju_get_frame(&cursor, &frame);
    thread.arch = ju_host_arch();
    thread.registers.pc = frame.pc;
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        ju_get_register(&cursor, reg, &thread.registers.value[reg]);
    write_segments(&thread);
    print_walk(&cursor);
    return unused;
}

static gen_function with_clause_and_value(const char *name, gen_frame frame) {
    gen *g = gen_new(JU_ARCH_HOST);
    size_t call = gen_write_caller(g, frame);
    ju_add_catch(g->builder, 0, call, call, (void *)0x1234);
    ju_add_value_location(g->builder,
                          &(ju_value_location){.key = JU_VALUE_THIS,
                                               .end = (uint32_t)g->size,
                                               .reg = gen_stack_pointer(g),
                                               .offset = gen_slot_offset(g, GEN_SLOT_ARGUMENT),
                                               .in_memory = true});
    gen_function function = gen_register(g, &arena, name);
    gen_free(g);
    return function;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    parameter = argc > 2 ? argv[2] : NULL;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* under Yama, for our parent's other children */
    if (!strcmp(mode, "signals"))
        return count_signals();
    if (!strcmp(mode, "uring")) {
        /* This is struct io_uring_params, whose header musl's compiler cannot see. */
        enum { FLAGS = 2, POLL_IN_KERNEL = 2 };
        uint32_t parameters[30] = {[FLAGS] = POLL_IN_KERNEL};
        syscall(SYS_io_uring_setup, 1, parameters);
        return (int)wait_for_input(0);
    }
    arena = gen_arena_new(1 << 16, 0);
    ju_attach_thread(NULL, NULL, NULL);
    outer = gen_caller_with(&arena, "outer", (gen_frame){.size = 200, .signing = GEN_KEY_B});
    middle = with_clause_and_value(
        "middle", (gen_frame){.frame_pointer = true, .saved = GEN_ALL, .saved_float = GEN_ALL});
    if (!strcmp(mode, "trap")) {
        inner = ending_abruptly("inner", (uintptr_t)ending_abruptly("trapping", 0).code);
    } else if (!strcmp(mode, "image")) {
        inner = gen_caller_with(&arena, "inner", (gen_frame){.saved = 5, .signing = GEN_KEY_A});
        innermost = write_image;
    } else {
        inner = gen_caller(&arena, "inner", 40);
        innermost = parameter ? through_plugin : wait_for_input;
        oddly_named = ending_abruptly("odd\n#9 \033[2J%s", 0);
        pthread_t second;
        sem_init(&second_is_waiting, 0, 0);
        pthread_create(&second, NULL, second_thread, NULL);
        sem_wait(&second_is_waiting);
    }
    sink = gen_run(outer, (uintptr_t)call_middle, 0, 0);
    return 0;
}
