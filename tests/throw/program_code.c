/* Compiles a program to machine code. */
#include "tests/throw/cxx_frames.h"
#include "tests/throw/events.h"
#include "tests/throw/program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_FUNCTIONS = 1024, MAX_CLAUSES = 256 };
enum { SLOT_TOKEN, SLOT_TRANSITION, FIRST_FREE_SLOT = SLOT_TRANSITION + 6 };

/* The main body of a function, or a funclet. */
typedef struct frame {
    gen_frame shape;
    uint64_t token; /* in SLOT_TOKEN, and the base of its registers' values */
    int free_slot;
    bool is_funclet;
} frame;

typedef struct clause {
    const node *statement;
    ju_clause fields;
    frame parent;
    int slot;
    gen_label funclet;
    bool funclet_is_due;
} clause;

typedef struct function {
    gen *g;
    frame current;
    bool funclets_in_line; /* inside the enclosing tries, as Mono has them; else at the end */
    size_t body_start;
    clause clauses[MAX_CLAUSES]; /* outer before inner, so they are added backwards */
    unsigned clause_count;
    struct hole {
        unsigned clause;
        size_t start, end;
    } holes[MAX_CLAUSES];
    unsigned hole_count;
} function;

static program_options options;
static gen_random shapes;
static gen_arena arena;
static gen_function loaded[MAX_FUNCTIONS];
static size_t loaded_count;
static struct sigaction old_fault_action;
static void *volatile fault_object;

/* ---- What the generated code calls ---- */

static void mark(const char *word) {
    unsigned transitions = 0;
    const ju_thread *thread = ju_current_thread();
    for (const ju_transition *record = thread ? thread->transitions : NULL; record;
         record = record->previous)
        transitions++;
    note_mark(word, transitions);
}

static void note_number(const char *word, size_t number) {
    note("%s%zu", word, number);
}

static void expect(uintptr_t actual, uintptr_t expected, const char *what) {
    if (actual != expected)
        note("WRONG-%s(%#zx,not-%#zx)", what, (size_t)actual, (size_t)expected);
}

static int filter_result(uintptr_t divisor, uintptr_t exception) {
    return takes(divisor, exception);
}

static void end_finally(const uint8_t *slot) {
    if (*slot) {
        note("guarded");
        ju_release_guard();
    }
}

static void throw_failed(int status) {
    note("returned:%s", status == JU_NOT_FOUND ? "not-found" : ju_status_text((ju_status)status));
}

static bool matches(void *context, const void *type, const ju_exception *exception) {
    (void)context;
    return takes((uintptr_t)type, (uintptr_t)exception->object);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)signal;
    if (info->si_addr || !fault_object)
        abort();
    ju_throw_after_signal(&options.runtime, fault_object, options.trace, info, context, 0);
    fault_object = NULL;
}

/* ---- Frames ---- */

static void write_block(function *f, const node *n);
static gen_operand write_function(const node *body, bool pushes_transition);

static void write_expect(gen *g, gen_operand actual, gen_operand expected, const char *what) {
    gen_call3(g, gen_pointer(expect), actual, expected, gen_pointer(what));
}

/* A funclet that has a frame pointer no longer has its parent's value in that register. */
static void check_frame(gen *g, const frame *owner, gen_operand token) {
    write_expect(g, token, gen_const(owner->token), "SP");
    for (unsigned i = 0; i < gen_saved_count(g); i++)
        if (owner->shape.saved >> i & 1)
            write_expect(g, gen_saved(i), gen_const(owner->token + i), "REGISTER");
    for (unsigned i = 0; i < gen_float_count(g); i++)
        if (owner->shape.saved_float >> i & 1)
            write_expect(g, gen_float(i), gen_const(owner->token + 32 + i), "FLOAT");
}

static void check_own_frame(function *f) {
    check_frame(f->g, &f->current, gen_slot(SLOT_TOKEN));
}

/* Enough for the block's finallys and pads; the body of a finally_pad is compiled twice. */
static size_t slots_for(const node *n) {
    size_t slots = 0;
    for (; n; n = n->next)
        if (n->kind >= NODE_CATCH && n->kind <= NODE_PUSH)
            slots += GEN_PAD_SLOTS + slots_for(n->body) + 2 * slots_for(n->handler);
    return slots;
}

static gen_frame pick_shape(const node *body) {
    gen_frame shape = gen_random_frame(&shapes, (FIRST_FREE_SLOT + slots_for(body)) * 8);
    if (options.signing != GEN_UNSIGNED)
        shape.signing = options.signing;
    return shape;
}

static void begin_frame(function *f, bool is_funclet) {
    f->current = (frame){f->g->frame, gen_random_next(&shapes) << 8, FIRST_FREE_SLOT, is_funclet};
    gen_move(f->g, gen_slot(SLOT_TOKEN), gen_const(f->current.token));
    gen_fill_saved(f->g, f->current.token);
}

static void write_funclet(function *f, clause *c) {
    gen *g = f->g;
    const node *n = c->statement;
    bool is_filter = n->kind == NODE_FILTER;
    const node *body = is_filter ? n->filter : n->handler;
    gen_frame shape = pick_shape(body);
    shape.signing = c->parent.shape.signing; /* a function has one key */

    c->funclet_is_due = false;
    gen_bind(g, c->funclet);
    *(is_filter ? &c->fields.filter : &c->fields.handler) = (uint32_t)gen_funclet(g, shape);
    check_frame(g, &c->parent, gen_parent_slot(SLOT_TOKEN));
    begin_frame(f, true);
    if (is_filter)
        gen_call2(g, gen_pointer(note_number), gen_pointer("filter"), gen_argument(0));
    write_block(f, body);
    check_own_frame(f);
    if (is_filter) {
        gen_call2(g, gen_pointer(filter_result), gen_const(n->number), gen_argument(0));
    } else if (c->fields.flags & JU_CLAUSE_GUARDABLE) {
        gen_add(g, gen_result(), gen_argument(1), c->fields.slot_offset);
        gen_call1(g, gen_pointer(end_finally), gen_result());
    }
    gen_return(g, gen_result());
    if (!is_filter)
        c->fields.handler_end = (uint32_t)g->size;
}

/* Control does not fall into this. */
static void schedule_funclet(function *f, clause *c) {
    c->funclet_is_due = true;
    if (!f->funclets_in_line || f->current.is_funclet)
        return;
    frame parent = f->current;
    write_funclet(f, c);
    f->current = parent;
    f->g->frame = parent.shape;
    ju_begin_fragment(f->g->builder, f->g->size, f->body_start);
}

/* ---- Statements ---- */

static void add_hole(function *f, const node *statement, size_t start) {
    unsigned count = f->clause_count;
    while (count > 0 && f->clauses[count - 1].statement != statement)
        count--;
    if (count == 0 || f->hole_count == MAX_CLAUSES)
        abort();
    f->holes[f->hole_count++] = (struct hole){count - 1, start, f->g->size};
}

static clause *begin_clause(function *f, const node *n) {
    static const uint8_t kinds[] = {
        [NODE_CATCH] = JU_CLAUSE_CATCH,         [NODE_FILTER] = JU_CLAUSE_FILTER,
        [NODE_FINALLY] = JU_CLAUSE_FINALLY,     [NODE_FAULT] = JU_CLAUSE_FAULT,
        [NODE_FINALLY_PAD] = JU_CLAUSE_FINALLY, [NODE_FAULT_PAD] = JU_CLAUSE_FAULT};
    if (f->clause_count == MAX_CLAUSES)
        abort();
    clause *c = &f->clauses[f->clause_count++];
    *c = (clause){
        n, {.kind = kinds[n->kind]}, f->current, f->current.free_slot, gen_new_label(f->g), false};
    f->current.free_slot += GEN_PAD_SLOTS;

    if (n->kind == NODE_CATCH)
        c->fields.type = (const void *)n->number;
    if (n->kind == NODE_FINALLY_PAD || n->kind == NODE_FAULT_PAD)
        c->fields.flags |= JU_CLAUSE_PAD;
    if (c->fields.kind == JU_CLAUSE_FINALLY && !options.unguardable)
        c->fields.flags |= JU_CLAUSE_GUARDABLE;
    if (c->fields.flags) {
        c->fields.slot_register = (uint16_t)gen_stack_pointer(f->g);
        c->fields.slot_offset = gen_slot_offset(f->g, c->slot);
        gen_move(f->g, gen_slot(c->slot), gen_const(1)); /* for the library to clear */
    }
    c->fields.try_start = (uint32_t)f->g->size;
    return c;
}

static void write_jumped_to_handler(function *f, clause *c) {
    gen *g = f->g;
    bool is_pad = c->fields.flags & JU_CLAUSE_PAD;
    c->fields.handler = (uint32_t)gen_handler_entry(g);
    if (is_pad)
        write_expect(g, gen_clause(), gen_slot_address(c->slot), "PAD-STATE");
    else
        gen_call2(g, gen_pointer(note_number), gen_pointer("caught"), gen_caught());
    check_own_frame(f);
    write_block(f, c->statement->handler);
    if (c->fields.flags & JU_CLAUSE_GUARDABLE)
        gen_call1(g, gen_pointer(end_finally), gen_slot_address(c->slot));
    if (is_pad) {
        gen_end_pad(g, c->slot);
        c->fields.handler_end = (uint32_t)g->size;
    }
}

static void write_try(function *f, const node *n) {
    gen *g = f->g;
    gen_label done = gen_new_label(g);
    clause *c = begin_clause(f, n);
    gen_nop(g);
    write_block(f, n->body);
    if (n->kind == NODE_FINALLY) { /* called from inside its own try, in a hole */
        size_t start = g->size;
        gen_move(g, gen_slot(c->slot), gen_const(0));
        gen_call_label(g, c->funclet, (gen_operand[]){gen_const(0), gen_sp()}, 2);
        add_hole(f, n, start);
        gen_nop(g);
    }
    c->fields.try_end = (uint32_t)g->size;
    if (n->kind == NODE_FINALLY_PAD)
        write_block(f, n->handler);
    gen_jump(g, done);

    if (n->kind == NODE_FILTER || n->kind == NODE_FINALLY || n->kind == NODE_FAULT)
        schedule_funclet(f, c);
    if (n->kind != NODE_FINALLY && n->kind != NODE_FAULT)
        write_jumped_to_handler(f, c);
    gen_bind(g, done);
}

static void write_throw(gen *g, const node *n) {
    throw_path path = options.path;
    if (path == BY_ANY)
        path = (throw_path)gen_random_below(&shapes, BY_ANY);
    if (path == BY_CXX) {
        gen_call1(g, gen_pointer(cxx_throw), gen_const(n->number));
    } else if (path == BY_SIGNAL) {
        gen_store(g, gen_pointer(&fault_object), gen_const(n->number));
        gen_load(g, gen_result(), gen_const(0));
    } else {
        gen_call3(g, gen_pointer(n->kind == NODE_THROW ? ju_throw : ju_rethrow),
                  gen_pointer(&options.runtime), gen_const(n->number), gen_pointer(options.trace));
        gen_call1(g, gen_pointer(throw_failed), gen_result());
    }
}

static void write_cxx_frame(gen *g, const node *n, gen_operand cxx_frame) {
    gen_operand body = write_function(n->body, false);
    if (n->kind == NODE_CXX_RETHROW || n->kind == NODE_CXX_MISS)
        gen_call1(g, cxx_frame, body);
    else
        gen_call2(g, cxx_frame, body, write_function(n->handler, false));
}

static void write_statement(function *f, const node *n) {
    gen *g = f->g;
    size_t start = g->size;
    switch (n->kind) {
    case NODE_THROW:
    case NODE_RETHROW:
        write_throw(g, n);
        break;
    case NODE_HOLE:
        write_block(f, n->body);
        add_hole(f, n->enclosing, start);
        break;
    case NODE_PUSH:
        gen_push(g);
        write_block(f, n->body);
        gen_pop(g);
        break;
    case NODE_CALL:
    case NODE_TRANSITION:
        gen_call0(g, write_function(n->body, n->kind == NODE_TRANSITION));
        break;
    case NODE_DESTRUCTOR:
        write_cxx_frame(g, n, gen_pointer(cxx_destructor));
        break;
    case NODE_CXX_CATCH:
        write_cxx_frame(g, n, gen_pointer(cxx_catch));
        break;
    case NODE_CXX_CATCH_ALL:
        write_cxx_frame(g, n, gen_pointer(cxx_catch_all));
        break;
    case NODE_CXX_RETHROW:
        write_cxx_frame(g, n, gen_pointer(cxx_rethrow));
        break;
    case NODE_CXX_MISS:
        write_cxx_frame(g, n, gen_pointer(cxx_miss));
        break;
    case NODE_HOOK:
        gen_call1(g, gen_pointer(options.hook), gen_const(n->number));
        break;
    case NODE_MARK:
        gen_call1(g, gen_pointer(mark), gen_pointer(n->word));
        break;
    default:
        write_try(f, n);
    }
}

static void write_block(function *f, const node *n) {
    for (; n; n = n->next)
        write_statement(f, n);
}

/* ---- Functions ---- */

/* Like a runtime's wrapper, it has no clauses: the body is another function. */
static void write_transition(gen *g, const node *body) {
    gen_operand record = gen_slot_address(SLOT_TRANSITION);
    gen_operand push[] = {gen_result(), record, gen_const(JU_TRANSITION_NATIVE_CALL), gen_const(0)};
    ju_set_pushes_transitions(g->builder);
    gen_call0(g, gen_pointer(ju_current_thread));
    gen_call(g, gen_pointer(ju_push_transition), push, 4);
    gen_call0(g, write_function(body, false));
    gen_call0(g, gen_pointer(ju_current_thread));
    gen_call2(g, gen_pointer(ju_pop_transition), gen_result(), record);
}

static void describe_clauses(const function *f) {
    ju_set_runtime(f->g->builder, &options.runtime);
    for (unsigned i = f->clause_count; i-- > 0;)
        ju_add_clause(f->g->builder, &f->clauses[i].fields);
    for (const struct hole *hole = f->holes; hole < f->holes + f->hole_count; hole++)
        ju_add_hole(f->g->builder, f->clause_count - 1 - hole->clause, hole->start, hole->end);
}

static gen_operand write_function(const node *body, bool pushes_transition) {
    size_t index = loaded_count++;
    function *f = malloc(sizeof *f);
    if (!f || index == MAX_FUNCTIONS)
        abort();
    f->g = gen_new(JU_ARCH_HOST);
    f->clause_count = f->hole_count = 0;
    f->funclets_in_line = gen_random_one_in(&shapes, 2);

    gen_prologue(f->g, pick_shape(body));
    f->body_start = f->g->size;
    begin_frame(f, false);
    if (pushes_transition)
        write_transition(f->g, body);
    else
        write_block(f, body);
    check_own_frame(f);
    gen_return(f->g, gen_result());
    for (unsigned i = 0; i < f->clause_count; i++)
        if (f->clauses[i].funclet_is_due)
            write_funclet(f, &f->clauses[i]);
    describe_clauses(f);

    char name[32];
    snprintf(name, sizeof name, "f%zu", index);
    loaded[index] = gen_register(f->g, &arena, name);
    gen_free(f->g);
    free(f);
    return gen_pointer(loaded[index].code);
}

program_entry *load_program(const node *program, const program_options *chosen) {
    options = *chosen;
    options.runtime.matches = matches;
    options.runtime.unwrap = cxx_unwrap;
    shapes = (gen_random){options.seed};
    arena = gen_arena_new(4 << 20, options.arena_flags);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
              &old_fault_action);
    return (program_entry *)(uintptr_t)write_function(program, false).value;
}

void unload_program(void) {
    sigaction(SIGSEGV, &old_fault_action, NULL);
    gen_deregister(loaded, loaded_count);
    loaded_count = 0;
    gen_arena_free(&arena);
}

const char *run_program(const char *text, const program_options *chosen) {
    program_entry *entry = load_program(parse_program(text), chosen);
    ju_thread *thread;
    if (ju_attach_thread(&options.runtime, NULL, &thread) != JU_OK)
        abort();
    if (options.may_run_twice && shadow_runner_is_present()) {
        entry();
        take_events();
    }
    shadow_next_call((uintptr_t)entry);
    entry();
    if (thread->transitions)
        note("RECORD-LEFT");
    if (!cxx_is_idle())
        note("C++-EXCEPTION-LEFT");
    ju_detach_thread(thread);
    unload_program();
    return take_events();
}
