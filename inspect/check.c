/* The truth comes from watching the machine: at each call it notes the caller's registers, and the
 * rules of the callee must lead back to those until sp shows that the call is over. */
#include "jitunwind/check.h"

#include "arch/host.h"
#include "base/memory.h"
#include "unwind/walk.h"

#include <inttypes.h>
#include <signal.h>

enum { MOST_WATCHED_CALLS = 1 << 16, MOST_WATCHED_REGISTERS = 8, LONGEST_INSTRUCTION = 15 };

typedef struct watched_call {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t saved[MOST_WATCHED_REGISTERS];
} watched_call;

typedef struct rule_check {
    uintptr_t entry;
    bool is_over;
    uintptr_t last_pc;
    uintptr_t last_sp;
    watched_call before_marking;
    ju_check_report report;
    ju_status status;
    ju_status step_status;
    const char *wrong; /* the name of what the rules got wrong, if they led anywhere */
    uint64_t expected;
    uint64_t found;
    size_t depth;
    watched_call calls[MOST_WATCHED_CALLS];
} rule_check;

static _Atomic(rule_check *) running_check;

static uintptr_t *word_in_context(void *context, size_t offset) {
    return ju_pointer((uintptr_t)context + offset);
}

static uintptr_t *register_in_context(void *context, ju_reg reg) {
    return word_in_context(context, ju_context_offset(&JU_HOST_CPU, reg));
}

static void read_call(void *context, uintptr_t sp, watched_call *call) {
    call->pc = ju_stack_word(sp);
    call->sp = sp + sizeof sp;
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    size_t i = 0;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        call->saved[i++] = *register_in_context(context, reg);
}

/* With NULL, each gets a value of its own: a rule that names the wrong slot could pass otherwise.
 */
static void write_saved_registers(void *context, const watched_call *call) {
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    size_t i = 0;
    for (ju_reg reg; ju_set_take(&saved, &reg); i++)
        *register_in_context(context, reg) = call ? call->saved[i] : 0x5a5a5a00U + reg;
}

static bool differs(rule_check *check, const char *what, uint64_t expected, uint64_t found) {
    check->wrong = what;
    check->expected = expected;
    check->found = found;
    return expected != found;
}

static bool rules_are_wrong(rule_check *check, void *context) {
    const watched_call *call = &check->calls[check->depth - 1];
    ju_walk walk;
    ju_walk_from_context(&walk, context);
    ju_give_thread(&walk, NULL); /* a transition record must not cover for the rules */
    ju_begin_walk(&walk);
    check->wrong = NULL;
    if ((check->step_status = ju_walk_step(&walk)) ||
        differs(check, "sp", call->sp, ju_walk_sp(&walk)) ||
        differs(check, "pc", call->pc, walk.registers.pc))
        return true;
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    size_t i = 0;
    for (ju_reg reg; ju_set_take(&saved, &reg); i++)
        if (ju_set_has(&walk.known, reg) && differs(check, JU_HOST_CPU.register_names[reg],
                                                    call->saved[i], walk.registers.value[reg]))
            return true;
    return false;
}

/* A push of the next instruction's address that does not go there. */
static bool has_just_called(const rule_check *check, uintptr_t pc, uintptr_t sp) {
    return sp == check->last_sp - sizeof sp &&
           ju_stack_word(sp) - check->last_pc - 1 < LONGEST_INSTRUCTION && ju_stack_word(sp) != pc;
}

static JU_UNCHECKED_READS void follow_calls(rule_check *check, void *context, uintptr_t pc,
                                            uintptr_t sp) {
    if (!check->depth) {
        if (pc != check->entry)
            return;
        read_call(context, sp, &check->before_marking);
        write_saved_registers(context, NULL);
        read_call(context, sp, &check->calls[check->depth++]);
    } else if (has_just_called(check, pc, sp)) {
        if (check->depth < MOST_WATCHED_CALLS)
            read_call(context, sp, &check->calls[check->depth++]);
        else if (!check->status)
            check->status = JU_ERR_LIMIT;
    } else {
        while (check->depth && sp >= check->calls[check->depth - 1].sp)
            check->depth--;
        check->is_over = !check->depth;
    }
}

static void check_instruction(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    const ju_cpu *cpu = &JU_HOST_CPU;
    rule_check *check = JU_LOAD(running_check);
    uintptr_t pc = *word_in_context(context, cpu->context_pc);
    uintptr_t sp = *register_in_context(context, cpu->sp);
    uintptr_t *flags = word_in_context(context, cpu->single_step.context_offset);
    follow_calls(check, context, pc, sp);
    check->last_pc = pc;
    check->last_sp = sp;
    if (check->is_over) {
        write_saved_registers(context, &check->before_marking);
        *flags &= ~(uintptr_t)cpu->single_step.flag;
        return;
    }
    *flags |= cpu->single_step.flag;
    ju_function function;
    if (!check->depth || check->status || !ju_lookup((ju_pc){pc, false}, &function))
        return;
    check->report.instructions++;
    if (rules_are_wrong(check, context)) {
        check->status = JU_ERR_MALFORMED;
        check->report.function = function.id;
        check->report.offset = function.offset;
    }
}

static ju_status explain_check(const rule_check *check) {
    if (check->status != JU_ERR_MALFORMED)
        return check->status
                   ? ju_fail(JU_ERR_LIMIT, "calls are nested more than %d deep", MOST_WATCHED_CALLS)
                   : JU_OK;
    char name[96] = "";
    ju_function function;
    if (ju_lookup_id(check->report.function, &function))
        ju_copy_name(&function, name, sizeof name);
    if (!check->wrong)
        return ju_fail(JU_ERR_MALFORMED, "\"%s\" at offset %zu: the rules lead to no caller: %s",
                       name, check->report.offset, ju_status_text(check->step_status));
    return ju_fail(JU_ERR_MALFORMED,
                   "\"%s\" at offset %zu: the rules make the caller's %s %#" PRIx64
                   ", but it is %#" PRIx64,
                   name, check->report.offset, check->wrong, check->found, check->expected);
}

static void run_in_steps(void (*run)(void *), void *argument) {
    struct sigaction action = {.sa_sigaction = check_instruction, .sa_flags = SA_SIGINFO};
    struct sigaction old_action;
    sigset_t trap;
    sigset_t old_mask;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    sigaction(SIGTRAP, &action, &old_action);
    pthread_sigmask(SIG_UNBLOCK, &trap, &old_mask);
    (void)raise(SIGTRAP);
    run(argument);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    sigaction(SIGTRAP, &old_action, NULL);
}

ju_status ju_check_rules(void (*run)(void *), void *argument, ju_check_report *report) {
    if (report)
        *report = (ju_check_report){0};
    if (!JU_HOST_CPU.single_step.flag)
        return ju_fail(JU_ERR_UNSUPPORTED, "a program on %s cannot single-step itself",
                       JU_HOST_CPU.name);
    rule_check *check = ju_allocate(sizeof *check);
    if (!check)
        return ju_fail_memory();
    memset(check, 0, offsetof(rule_check, calls));
    check->entry = (uintptr_t)run;
    rule_check *none = NULL;
    ju_status status = JU_ERR_BUSY;
    if (atomic_compare_exchange_strong(&running_check, &none, check)) {
        run_in_steps(run, argument);
        JU_RELEASE(running_check, NULL);
        status = explain_check(check);
        if (report)
            *report = check->report;
    } else {
        ju_fail(status, "another check is running");
    }
    ju_free(check, sizeof *check);
    return status;
}
