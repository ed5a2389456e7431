/* A one-pass compiler for a small language with exceptions. It has no null checks and no exception
 * code of its own: a fault becomes a throw, and jitunwind finds and runs the handlers.
 *
 *     (def NAME BODY)           a function of one argument, x
 *     (NAME VALUE)              a call; `print` is built in
 *     "text", null, x, e        e is the exception in a catch
 *     (do A B ...)  (if A B C)
 *     (first TEXT)              its first word of memory, which faults for null
 *     (throw TEXT)
 *     (try BODY catch TEXT HANDLER)  (try BODY finally CLEANUP) */
#include "tests/support/gen.h"

#include <jitunwind/jitunwind.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] =
    "(def check (if (first x) x (throw \"empty\")))"
    "(def show (try (print (check x)) finally (print \"show is done\")))"
    "(def attempt (try (try (show x) catch \"empty\" (print \"caught an empty text\"))"
    "              catch \"null dereference\" (do (print \"caught a null dereference\") e)))"
    "(def main (do (attempt \"hello\") (attempt \"\") (attempt null)))";

/* ---- The runtime ---- */

static ju_trace_frame trace_frames[16];
static ju_trace trace = {.frames = trace_frames, .capacity = 16};

static bool same_text(void *context, const void *type, const ju_exception *exception) {
    (void)context;
    return strcmp(type, exception->object) == 0;
}

static void report_unhandled(void *context, const ju_exception *exception) {
    (void)context;
    fprintf(stderr, "unhandled exception: %s\n", (const char *)exception->object);
    exit(1);
}

static const ju_runtime runtime = {.matches = same_text, .unhandled = report_unhandled};
static char null_dereference[] = "null dereference";

static void on_fault(int number, siginfo_t *info, void *context) {
    void *pc;
    ju_function function;
    ju_backtrace_context(context, &pc, 1, NULL);
    if (!info->si_addr && ju_lookup(ju_exact_pc(pc), &function))
        ju_throw_after_signal(&runtime, null_dereference, &trace, info, context, 0);
    else
        signal(number, SIG_DFL); /* a real crash, which now repeats */
}

/* ---- The compiler. Every expression leaves its value in gen_result(). ---- */

enum { TOKEN_SIZE = 48, MAX_TOKENS = 256, MAX_FUNCTIONS = 16, MAX_FINALLYS = 4 };
enum { FINALLY_SLOTS = 1 + GEN_PAD_SLOTS }; /* the body's value, and the pad's state */

static char tokens[MAX_TOKENS][TOKEN_SIZE];
static size_t position;
static const char *names[MAX_FUNCTIONS];
static gen_function functions[MAX_FUNCTIONS];
static size_t function_count;
static int finally_count;

static void require(bool condition, const char *problem) {
    if (condition)
        return;
    fprintf(stderr, "at token %zu: %s\n", position, problem);
    exit(1);
}

/* A text keeps its opening quote. */
static void split(const char *text) {
    for (size_t count = 0; *(text += strspn(text, " ")); count++) {
        bool quoted = *text == '"';
        size_t length = strchr("()", *text) ? 1 : 1 + strcspn(text + 1, quoted ? "\"" : " ()");
        require(count < MAX_TOKENS - 1 && length < TOKEN_SIZE, "too long");
        memcpy(tokens[count], text, length);
        text += length + (quoted && text[length]);
    }
}

static const char *next(void) {
    require(tokens[position][0], "unexpected end");
    return tokens[position++];
}

static bool accept(const char *token) {
    return strcmp(tokens[position], token) == 0 && next();
}

static void compile(gen *g);

static void compile_if(gen *g) {
    gen_label otherwise = gen_new_label(g);
    gen_label done = gen_new_label(g);
    compile(g);
    gen_jump_if_zero(g, gen_result(), otherwise);
    compile(g);
    gen_jump(g, done);
    gen_bind(g, otherwise);
    compile(g);
    gen_bind(g, done);
}

/* A clause is added after those inside its body, which is the order that jitunwind wants. */
static void compile_try(gen *g) {
    gen_label done = gen_new_label(g);
    size_t start = g->size;
    compile(g);
    size_t end = g->size;
    if (accept("catch")) {
        gen_jump(g, done);
        ju_add_catch(g->builder, start, end, gen_handler_entry(g), next() + 1);
        compile(g);
    } else {
        require(accept("finally"), "expected catch or finally");
        require(finally_count < MAX_FINALLYS, "too many finallys");
        int slot = finally_count++ * FINALLY_SLOTS;
        size_t cleanup = position;
        gen_move(g, gen_slot(slot), gen_result());
        compile(g);
        gen_move(g, gen_result(), gen_slot(slot));
        gen_jump(g, done);

        position = cleanup; /* again, as the landing pad */
        size_t pad = gen_handler_entry(g);
        compile(g);
        gen_end_pad(g, slot + 1);
        gen_add_pad(g, JU_CLAUSE_FINALLY, start, end, pad, g->size, slot + 1);
    }
    gen_bind(g, done);
}

static gen_operand function_named(const char *name) {
    for (size_t i = 0; i < function_count; i++)
        if (strcmp(names[i], name) == 0)
            return gen_pointer(functions[i].code);
    require(strcmp(name, "print") == 0, "no such function");
    return gen_pointer(puts);
}

static void compile_form(gen *g) {
    if (accept("do")) {
        while (strcmp(tokens[position], ")") != 0)
            compile(g);
    } else if (accept("if")) {
        compile_if(g);
    } else if (accept("try")) {
        compile_try(g);
    } else if (accept("first")) {
        compile(g);
        gen_load(g, gen_result(), gen_result());
    } else if (accept("throw")) {
        compile(g);
        gen_call3(g, gen_pointer(ju_throw), gen_pointer(&runtime), gen_result(),
                  gen_pointer(&trace));
    } else {
        gen_operand callee = function_named(next());
        compile(g);
        gen_call1(g, callee, gen_result());
    }
    require(accept(")"), "expected )");
}

static void compile(gen *g) {
    if (accept("("))
        compile_form(g);
    else if (accept("x"))
        gen_move(g, gen_result(), gen_argument(0));
    else if (accept("e"))
        gen_move(g, gen_result(), gen_caught());
    else if (accept("null"))
        gen_move(g, gen_result(), gen_const(0));
    else if (tokens[position][0] == '"')
        gen_move(g, gen_result(), gen_pointer(next() + 1));
    else
        require(false, "expected a value");
}

static void compile_function(gen *g, gen_arena *arena) {
    require(accept("def") && function_count < MAX_FUNCTIONS, "expected def");
    const char *name = names[function_count] = next();
    finally_count = 0;
    gen_prologue(g, (gen_frame){.size = sizeof(void *) * MAX_FINALLYS * FINALLY_SLOTS});
    compile(g);
    gen_return(g, gen_result());
    require(accept(")"), "expected )");
    functions[function_count++] = gen_register(g, arena, name);
}

int main(void) {
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    ju_set_runtime(g->builder, &runtime);
    split(source);
    while (accept("("))
        compile_function(g, &arena);
    gen_free(g);

    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    uintptr_t result = gen_run(functions[function_count - 1], 0, 0, 0);

    puts("the last exception came through:");
    for (size_t i = 0; i < trace.count; i++) {
        ju_function function;
        if (ju_lookup_id(trace_frames[i].function, &function))
            printf("    %s\n", function.name);
    }
    gen_deregister(functions, function_count);
    gen_arena_free(&arena);
    return result != (uintptr_t)null_dereference;
}
