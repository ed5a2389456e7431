/* What a program should do, by .NET's rules, with no machine code and none of the library. */
#include "tests/throw/events.h"
#include "tests/throw/program.h"

#include <stdlib.h>

/* The statements that would see an exception from here, outermost first. */
typedef struct scopes {
    const node *items[48];
    unsigned count;
    unsigned transitions;
} scopes;

typedef struct outcome {
    uintptr_t exception; /* 0 if the statement ended normally */
    const node *catcher; /* NULL if it escapes a filter */
    scopes ahead;        /* what it has yet to pass */
} outcome;

static const outcome normal;

static outcome run(const node *n, scopes around);

void note_mark(const char *word, unsigned transitions) {
    if (transitions > 0)
        note("%s^%u", word, transitions);
    else
        note("%s", word);
}

static scopes with(scopes around, const node *n) {
    if (around.count == sizeof around.items / sizeof around.items[0])
        abort();
    around.items[around.count++] = n;
    return around;
}

static scopes without(scopes around, const node *n) {
    scopes kept = {.transitions = around.transitions};
    for (unsigned i = 0; i < around.count; i++)
        if (around.items[i] != n)
            kept = with(kept, around.items[i]);
    return kept;
}

static bool catches(const node *n, uintptr_t exception, unsigned transitions) {
    switch (n->kind) {
    case NODE_FILTER:
        note("filter%zu", (size_t)exception);
        return !run(n->filter, (scopes){.transitions = transitions}).exception &&
               takes(n->number, exception);
    case NODE_CATCH:
        return takes(n->number, exception);
    default:
        return n->kind == NODE_CXX_CATCH || n->kind == NODE_CXX_CATCH_ALL ||
               n->kind == NODE_CXX_RETHROW;
    }
}

/* Pass one. */
static outcome throw_from(scopes around, uintptr_t exception) {
    outcome thrown = {.exception = exception, .ahead = around};
    for (unsigned i = around.count; i-- > 0 && !thrown.catcher;)
        if (catches(around.items[i], exception, around.transitions))
            thrown.catcher = around.items[i];
    return thrown;
}

static outcome run_catch(const node *n, scopes around, uintptr_t exception) {
    if (n->kind == NODE_CXX_CATCH_ALL || n->kind == NODE_CXX_RETHROW)
        note("...");
    else
        note("%s%zu", n->kind == NODE_CXX_CATCH ? "c++" : "caught", (size_t)exception);
    return n->kind == NODE_CXX_RETHROW ? throw_from(around, exception) : run(n->handler, around);
}

/* A statement with a handler, and its share of pass two. */
static outcome run_protected(const node *n, scopes around) {
    bool is_funclet = n->kind == NODE_FINALLY || n->kind == NODE_FAULT;
    bool is_fault = n->kind == NODE_FAULT || n->kind == NODE_FAULT_PAD;
    bool is_cleanup =
        is_funclet || is_fault || n->kind == NODE_FINALLY_PAD || n->kind == NODE_DESTRUCTOR;

    outcome result = run(n->body, with(around, n));
    if (!result.exception)
        return is_cleanup && !is_fault ? run(n->handler, around) : normal;
    if (result.ahead.count == 0 || result.ahead.items[result.ahead.count - 1] != n)
        return result; /* it came from a hole */
    result.ahead.count--;
    result.ahead.transitions = around.transitions;
    if (result.catcher == n)
        return run_catch(n, around, result.exception);
    if (!is_cleanup)
        return result;

    /* Under a funclet the frame is still where it threw, holes and all. A pad has moved on. */
    outcome replacement = run(n->handler, is_funclet ? result.ahead : around);
    return replacement.exception ? replacement : result;
}

static outcome run_statement(const node *n, scopes around) {
    switch (n->kind) {
    case NODE_THROW:
    case NODE_RETHROW:
        return throw_from(around, n->number);
    case NODE_HOLE:
        return run(n->body, without(around, n->enclosing));
    case NODE_TRANSITION:
        around.transitions++;
        return run(n->body, around);
    case NODE_PUSH:
    case NODE_CALL:
        return run(n->body, around);
    case NODE_HOOK:
        return normal;
    case NODE_MARK:
        note_mark(n->word, around.transitions);
        return normal;
    default:
        return run_protected(n, around);
    }
}

static outcome run(const node *n, scopes around) {
    outcome result = normal;
    for (; n && !result.exception; n = n->next)
        result = run_statement(n, around);
    return result;
}

void run_model(const node *program) {
    if (run(program, (scopes){0}).exception)
        note("unhandled");
}
