/* Runs an x86-64 program as if the calls that it marks (tests/support/shadow.h) had a shadow stack.
 * It single-steps them and does what the CPU and Linux would: a call pushes, a return must match,
 * rdssp and incssp work, and a signal pushes a token and the restorer. The entries are in the
 * program's memory, where an unwinder can read them.
 *
 * usage: shadow_runner PROGRAM [ARGUMENT]... */
#include "tests/support/shadow.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOKEN_BIT (UINT64_C(1) << 63)

typedef struct user_regs_struct registers;

typedef enum operation {
    OTHER,
    CALL,
    INDIRECT_CALL,
    INDIRECT_JUMP,
    RETURN,
    SYSTEM_CALL,
    READ_SSP,
    INCREMENT_SSP
} operation;

typedef struct instruction {
    operation operation;
    unsigned reg; /* of the last two */
} instruction;

typedef struct entry {
    uint64_t value;
    uint64_t slot;     /* where the same is on the real stack */
    uint64_t callee;   /* if in a system library */
    uint64_t surprise; /* the count of them when it was pushed */
} entry;

static struct {
    pid_t thread;      /* 0 outside a marked call */
    uint64_t function; /* until it is reached */
    uint64_t base;     /* the end of the shadow stack, which grows down */
    entry entries[SHADOW_ENTRIES];
    size_t depth;
    registers before; /* the step that is under way */
    instruction running;
    bool enters_handler;
    uint64_t breakpoint, covered_word; /* where a system library will return */
    bool was_called_back;
    bool runs_in_jitunwind;
    uint64_t lifted;    /* the breakpoint there that is being stepped over */
    uint64_t surprises; /* indirect calls, signals and shadow stack instructions */
} model;

static pid_t child;

static struct {
    unsigned long calls, steps, returns, popped, signals;
} counts;

/* ---- The child ---- */

static uint64_t peek(uint64_t address) {
    return (uint64_t)ptrace(PTRACE_PEEKDATA, model.thread, address, 0);
}

static bool poke(uint64_t address, uint64_t word) {
    return !ptrace(PTRACE_POKEDATA, model.thread, address, word);
}

static unsigned long long *numbered(registers *r, unsigned number) {
    unsigned long long *all[] = {&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp,
                                 &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10, &r->r11,
                                 &r->r12, &r->r13, &r->r14, &r->r15};
    return all[number];
}

static instruction decode(uint64_t word) {
    uint8_t bytes[16] = {0};
    memcpy(bytes, &word, sizeof word);
    const uint8_t *at = bytes;
    while (*at == 0x66 || *at == 0x67 || *at == 0x3e || *at == 0xf2 || *at == 0xf3)
        at++;
    unsigned rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
    unsigned extension = at[1] >> 3 & 7;
    if (at[0] == 0xe8) /* a call of the next instruction pushes no entry */
        return (instruction){memcmp(at + 1, "\0\0\0", 4) != 0 ? CALL : OTHER, 0};
    if (at[0] == 0xff && (extension == 2 || extension == 4))
        return (instruction){extension == 2 ? INDIRECT_CALL : INDIRECT_JUMP, 0};
    if (at[0] == 0xc3 || at[0] == 0xc2)
        return (instruction){RETURN, 0};
    if (at[0] == 0x0f && at[1] == 0x05)
        return (instruction){SYSTEM_CALL, 0};
    unsigned reg = (at[2] & 7) | (rex & 1) << 3;
    bool is_wide_f3 = bytes[0] == 0xf3 && (rex & 8) && at[0] == 0x0f;
    if (is_wide_f3 && at[1] == 0x1e && (at[2] & 0xf8) == 0xc8)
        return (instruction){READ_SSP, reg};
    if (is_wide_f3 && at[1] == 0xae && (at[2] & 0xf8) == 0xe8)
        return (instruction){INCREMENT_SSP, reg};
    return (instruction){OTHER, 0};
}

/* ---- A step is slow, so jitunwind runs up to its next instruction that matters, and a function of
 * a system library that has once returned without a surprise runs whole from then on. ---- */

enum { BREAKPOINT = 0xcc, MOST_CODE = 4 << 20 };

static struct {
    uint64_t bias, start, size;
    uint8_t original[MOST_CODE + sizeof(uint64_t)];
    uint8_t patched[MOST_CODE];
    int memory;
} jitunwind;

static uint64_t code_at(uint64_t pc) {
    uint64_t word;
    if (pc - jitunwind.start >= jitunwind.size)
        return peek(pc);
    memcpy(&word, jitunwind.original + (pc - jitunwind.start), sizeof word);
    return word;
}

static void write_code(const uint8_t *version, uint64_t pc, size_t size) {
    if (pwrite(jitunwind.memory, version + (pc - jitunwind.start), size, (off_t)pc) !=
        (ssize_t)size)
        err(1, "writing breakpoints");
}

/* objdump tells where instructions start. */
static void choose_breakpoints(const char *path) {
    char line[1024];
    snprintf(line, sizeof line, "/proc/%d/mem", child);
    jitunwind.memory = open(line, O_RDWR);
    if (jitunwind.size > MOST_CODE || pread(jitunwind.memory, jitunwind.original, jitunwind.size,
                                            (off_t)jitunwind.start) != (ssize_t)jitunwind.size)
        err(1, "reading %s", path);
    memcpy(jitunwind.patched, jitunwind.original, jitunwind.size);
    setenv("LIBRARY", path, true);
    FILE *listing = popen("objdump -d --no-show-raw-insn \"$LIBRARY\"", "r");
    while (listing && fgets(line, sizeof line, listing)) {
        char *colon;
        uint64_t pc = jitunwind.bias + strtoull(line, &colon, 16);
        if (*colon == ':' && pc - jitunwind.start < jitunwind.size &&
            decode(code_at(pc)).operation != OTHER)
            jitunwind.patched[pc - jitunwind.start] = BREAKPOINT;
    }
    if (!listing || pclose(listing))
        errx(1, "objdump failed");
}

static struct library {
    uint64_t start, end;
    bool is_libc;
} libraries[8];
static size_t library_count;
static uint64_t plain_functions[4093];

static void find_libraries(void) {
    char line[1024];
    snprintf(line, sizeof line, "/proc/%d/maps", model.thread);
    FILE *maps = fopen(line, "r");
    if (!maps)
        err(1, "%s", line);
    for (library_count = 0; library_count < 8 && fgets(line, sizeof line, maps);) {
        bool is_libc = strstr(line, "/libc.so");
        char *dash;
        uint64_t start = strtoull(line, &dash, 16);
        if (strstr(line, "/libjitunwind.so") && !jitunwind.size) {
            jitunwind.bias = jitunwind.bias ? jitunwind.bias : start;
            if (strstr(line, " r-x")) {
                jitunwind.start = start;
                jitunwind.size = strtoull(dash + 1, NULL, 16) - start;
                line[strcspn(line, "\n")] = 0;
                choose_breakpoints(strchr(line, '/'));
            }
        }
        if (strstr(line, " r-x") &&
            (is_libc || strstr(line, "/libgcc_s.so") || strstr(line, "/libstdc++.so")))
            libraries[library_count++] =
                (struct library){start, strtoull(dash + 1, NULL, 16), is_libc};
    }
    fclose(maps);
}

static const struct library *library_at(uint64_t pc) {
    for (size_t i = 0; i < library_count; i++)
        if (pc >= libraries[i].start && pc < libraries[i].end)
            return &libraries[i];
    return NULL;
}

static uint64_t *plain_slot(uint64_t function) {
    return &plain_functions[function % (sizeof plain_functions / sizeof *plain_functions)];
}

/* ---- The shadow stack ---- */

static _Noreturn void fault(const char *what) {
    errx(1, "control protection fault at %#llx (jitunwind is at %#lx): %s", model.before.rip,
         jitunwind.bias, what);
}

static uint64_t ssp(void) {
    return model.base - 8 * model.depth;
}

static void push(uint64_t value, uint64_t slot) {
    if (model.depth == SHADOW_ENTRIES)
        fault("the shadow stack is full");
    model.entries[model.depth++] = (entry){value, slot, 0, model.surprises};
    poke(ssp(), value);
}

static void pop_return(const registers *now) {
    const entry *top = &model.entries[--model.depth];
    /* The CPU does not know the slot, which tells the calls of a recursion apart. */
    if (top->value != now->rip || top->slot != now->rsp - 8)
        fault("a return does not match");
    if (top->callee && top->surprise == model.surprises)
        *plain_slot(top->callee) = top->callee;
    counts.returns++;
}

/* Accounts for the instruction that has just run. */
static void finish_step(const registers *now) {
    operation done = model.running.operation;
    if (model.enters_handler) {
        push(ssp() | TOKEN_BIT, now->rsp);
        push(peek(now->rsp), now->rsp);
        model.surprises++;
        counts.signals++;
    } else if (done == CALL || done == INDIRECT_CALL) {
        push(peek(now->rsp), now->rsp);
        model.surprises += done == INDIRECT_CALL; /* for the callee too: a callback may jump */
    } else if (done == RETURN) {
        pop_return(now);
    } else if (done == SYSTEM_CALL && model.before.rax == SYS_rt_sigreturn) {
        if (model.entries[--model.depth].value != (ssp() | TOKEN_BIT))
            fault("sigreturn finds no token");
    } else if (done == INDIRECT_JUMP && library_at(model.before.rip) &&
               library_at(model.before.rip)->is_libc) {
        /* longjmp: a glibc that enables shadow stacks pops them too. */
        while (model.depth && model.entries[model.depth - 1].slot < now->rsp &&
               model.entries[0].slot - model.entries[model.depth - 1].slot < UINT32_MAX)
            model.depth--;
    }
}

/* Without a shadow stack rdssp does nothing and incssp is undefined, so neither is run. */
static void emulate(registers *now) {
    enum { LENGTH = 5 };
    unsigned long long *operand = numbered(now, model.running.reg);
    if (model.running.operation == READ_SSP) {
        *operand = ssp();
    } else {
        size_t count = *operand & 0xff;
        if (count >= model.depth)
            fault("incssp pops the marked call itself");
        model.depth -= count;
        counts.popped += count;
    }
    model.surprises++;
    now->rip += LENGTH;
    ptrace(PTRACE_SETREGS, model.thread, 0, now);
}

static bool runs_to_return(const registers *now) {
    entry *top = &model.entries[model.depth - 1];
    if (top->callee || top->slot != now->rsp || !library_at(now->rip))
        return false;
    top->callee = now->rip;
    if (*plain_slot(now->rip) != now->rip)
        return false;
    model.covered_word = peek(top->value);
    if (poke(top->value, (model.covered_word & ~UINT64_C(0xff)) | BREAKPOINT))
        model.breakpoint = top->value;
    return model.breakpoint;
}

/* Makes a thread that has met one of jitunwind's breakpoints try that instruction again. */
static bool backs_off(pid_t thread) {
    registers now;
    ptrace(PTRACE_GETREGS, thread, 0, &now);
    return --now.rip - jitunwind.start < jitunwind.size && !ptrace(PTRACE_SETREGS, thread, 0, &now);
}

/* After a trap in the marked thread: how it goes on. */
static enum __ptrace_request after_trap(void) {
    registers now;
    ptrace(PTRACE_GETREGS, model.thread, 0, &now);
    counts.steps++;
    if (model.function) {
        if (now.rip != model.function)
            return PTRACE_SINGLESTEP;
        model.function = 0;
        push(peek(now.rsp), now.rsp);
        write_code(jitunwind.patched, jitunwind.start, jitunwind.size);
    } else if (model.runs_in_jitunwind) {
        now.rip--;
        ptrace(PTRACE_SETREGS, model.thread, 0, &now);
    } else if (model.breakpoint && now.rip - 1 != model.breakpoint) {
        /* It has a callback in jitunwind this time, such as an exception's cleanup. */
        write_code(jitunwind.original, jitunwind.start, jitunwind.size);
        poke(model.breakpoint, (model.covered_word & ~UINT64_C(0xff)) | BREAKPOINT);
        model.was_called_back = backs_off(model.thread);
        if (!model.was_called_back)
            fault("a trap in a system library");
        return PTRACE_CONT;
    } else if (model.breakpoint) {
        if (model.was_called_back)
            write_code(jitunwind.patched, jitunwind.start, jitunwind.size);
        model.was_called_back = false;
        poke(model.breakpoint, model.covered_word);
        model.breakpoint = 0;
        now.rip--;
        ptrace(PTRACE_SETREGS, model.thread, 0, &now);
        pop_return(&now);
    } else {
        finish_step(&now);
    }
    if (model.lifted)
        write_code(jitunwind.patched, model.lifted, 1);
    model.lifted = 0;
    model.enters_handler = model.runs_in_jitunwind = false;
    if (!model.depth) {
        write_code(jitunwind.original, jitunwind.start, jitunwind.size);
        model.thread = 0;
        return PTRACE_CONT;
    }
    while ((model.running = decode(code_at(now.rip))).operation >= READ_SSP)
        emulate(&now);
    model.before = now;
    if (now.rip - jitunwind.start < jitunwind.size) {
        model.runs_in_jitunwind = model.running.operation == OTHER;
        if (!model.runs_in_jitunwind)
            write_code(jitunwind.original, model.lifted = now.rip, 1);
    }
    return model.runs_in_jitunwind || runs_to_return(&now) ? PTRACE_CONT : PTRACE_SINGLESTEP;
}

static void begin_marked_call(pid_t thread) {
    siginfo_t info;
    ptrace(PTRACE_GETSIGINFO, thread, 0, &info);
    model.thread = thread;
    model.function = peek((uintptr_t)info.si_ptr + offsetof(shadow_request, function));
    model.base = (uintptr_t)info.si_ptr + sizeof(shadow_request);
    find_libraries();
    counts.calls++;
}

/* One thread at a time is modelled, and a mark inside a marked call changes nothing. */
static void continue_thread(pid_t thread, int status) {
    int signal = WSTOPSIG(status);
    if (signal == SHADOW_SIGNAL && !model.thread)
        begin_marked_call(thread);
    if (status >> 16 || signal == SIGSTOP || signal == SHADOW_SIGNAL)
        signal = 0;
    if (thread != model.thread) {
        ptrace(PTRACE_CONT, thread, 0, signal == SIGTRAP && backs_off(thread) ? 0 : signal);
    } else if (signal == SIGTRAP) {
        ptrace(after_trap(), thread, 0, 0);
    } else {
        if (signal && model.breakpoint)
            errx(1, "signal %d came while a library ran at full speed", signal);
        model.enters_handler = signal;
        model.runs_in_jitunwind &= !signal;
        ptrace(model.breakpoint || model.runs_in_jitunwind ? PTRACE_CONT : PTRACE_SINGLESTEP,
               thread, 0, signal);
    }
}

static void start_child(char **command) {
    /* The two take turns, which is quickest on one CPU. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    setenv(SHADOW_VARIABLE, "1", true);
    setenv("LD_BIND_NOW", "1", true);
    child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0))
            err(errno == EPERM ? 77 : 1, "Skipped: ptrace");
        execv(command[0], command);
        err(1, "%s", command[0]);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        err(1, "no child");
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    ptrace(PTRACE_CONT, child, 0, 0);
}

int main(int argc, char **argv) {
    if (argc < 2)
        errx(2, "usage: shadow_runner PROGRAM [ARGUMENT]...");
    start_child(argv + 1);
    int status;
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) != child || WIFSTOPPED(status);) {
        if (thread < 0)
            err(1, "waitpid");
        if (WIFSTOPPED(status))
            continue_thread(thread, status);
    }
    printf("%lu marked calls, %lu stops, %lu returns matched, %lu entries popped, %lu signals\n",
           counts.calls, counts.steps, counts.returns, counts.popped, counts.signals);
    if (WIFSIGNALED(status))
        errx(1, "the program ended with signal %d", WTERMSIG(status));
    if (!counts.calls || model.thread)
        errx(1, "no call was marked, or one did not end");
    return WEXITSTATUS(status);
}
