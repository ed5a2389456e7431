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
#include "assembler.h"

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

/* ---- The compiler. Every expression leaves its value in the result register. ---- */

enum { TOKEN_SIZE = 48, MAX_TOKENS = 256, MAX_FUNCTIONS = 16, MAX_FINALLYS = 4 };

/* A frame, from the stack pointer up. Each finally has its body's value and then its pad's state.
 */
enum { LINK_SLOT = 0, X_SLOT = 8, E_SLOT = 16, FINALLY_SLOTS = 24 };
enum { FINALLY_SIZE = 8 + sizeof(ju_pad_state) };
enum { FRAME_SIZE = (FINALLY_SLOTS + MAX_FINALLYS * FINALLY_SIZE + 8 + 15) / 16 * 16 };

typedef const char *compiled_function(const char *x);

static char tokens[MAX_TOKENS][TOKEN_SIZE];
static size_t position;
static const char *names[MAX_FUNCTIONS];
static compiled_function *functions[MAX_FUNCTIONS];
static ju_handle handles[MAX_FUNCTIONS];
static size_t function_count;
static int finally_count;
static ju_builder *builder;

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

static void compile(assembler *a);

static void compile_if(assembler *a) {
    compile(a);
    size_t to_otherwise = asm_jump_if_zero(a, a->result);
    compile(a);
    size_t to_done = asm_jump(a);
    asm_bind(a, to_otherwise);
    compile(a);
    asm_bind(a, to_done);
}

static void compile_catch(assembler *a, size_t try_start) {
    size_t try_end = a->size;
    size_t to_done = asm_jump(a);
    ju_add_catch(builder, try_start, try_end, a->size, next() + 1);
    asm_store(a, a->result, a->sp, E_SLOT);
    compile(a);
    asm_bind(a, to_done);
}

/* The clean-up is compiled twice: for the normal path, and as a landing pad for exceptions. */
static void compile_finally(assembler *a, size_t try_start) {
    require(finally_count < MAX_FINALLYS, "too many finallys");
    int value_slot = FINALLY_SLOTS + finally_count++ * FINALLY_SIZE;
    ju_clause clause = {.kind = JU_CLAUSE_FINALLY,
                        .flags = JU_CLAUSE_PAD,
                        .slot_register = (uint16_t)a->sp,
                        .slot_offset = value_slot + 8,
                        .try_start = (uint32_t)try_start,
                        .try_end = (uint32_t)a->size};
    size_t cleanup = position;
    asm_store(a, a->result, a->sp, value_slot);
    compile(a);
    asm_load(a, a->result, a->sp, value_slot);
    size_t to_done = asm_jump(a);

    position = cleanup;
    clause.handler = (uint32_t)a->size;
    compile(a);
    asm_add(a, a->argument[0], a->sp, clause.slot_offset);
    clause.handler_end = (uint32_t)asm_call(a, ju_resume_unwind);
    ju_add_clause(builder, &clause);
    asm_bind(a, to_done);
}

/* A clause is added after those inside its body, which is the order that jitunwind wants. */
static void compile_try(assembler *a) {
    size_t start = a->size;
    compile(a);
    if (accept("catch"))
        compile_catch(a, start);
    else if (accept("finally"))
        compile_finally(a, start);
    else
        require(false, "expected catch or finally");
}

static const void *function_named(const char *name) {
    for (size_t i = 0; i < function_count; i++)
        if (strcmp(names[i], name) == 0)
            return functions[i];
    require(strcmp(name, "print") == 0, "no such function");
    return puts;
}

static void compile_form(assembler *a) {
    if (accept("do")) {
        while (strcmp(tokens[position], ")") != 0)
            compile(a);
    } else if (accept("if")) {
        compile_if(a);
    } else if (accept("try")) {
        compile_try(a);
    } else if (accept("first")) {
        compile(a);
        asm_load(a, a->result, a->result, 0);
    } else if (accept("throw")) {
        compile(a);
        asm_add(a, a->argument[1], a->result, 0);
        asm_constant(a, a->argument[0], &runtime);
        asm_constant(a, a->argument[2], &trace);
        asm_call(a, ju_throw);
    } else {
        const void *callee = function_named(next());
        compile(a);
        asm_add(a, a->argument[0], a->result, 0);
        asm_call(a, callee);
    }
    require(accept(")"), "expected )");
}

static void compile(assembler *a) {
    if (accept("("))
        compile_form(a);
    else if (accept("x"))
        asm_load(a, a->result, a->sp, X_SLOT);
    else if (accept("e"))
        asm_load(a, a->result, a->sp, E_SLOT);
    else if (accept("null"))
        asm_constant(a, a->result, NULL);
    else if (tokens[position][0] == '"')
        asm_constant(a, a->result, next() + 1);
    else
        require(false, "expected a value");
}

static void compile_function(assembler *a) {
    require(accept("def") && function_count < MAX_FUNCTIONS, "expected def");
    const char *name = names[function_count] = next();
    finally_count = 0;

    int frame = FRAME_SIZE - a->pushed_by_call;
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, -frame), -frame);
    if (!a->is_x86)
        ju_emit_save(builder, asm_store(a, JU_A64_LR, a->sp, LINK_SLOT), JU_A64_LR, LINK_SLOT);
    asm_store(a, a->argument[0], a->sp, X_SLOT);
    compile(a);
    require(accept(")"), "expected )");
    if (!a->is_x86)
        ju_emit_restore(builder, asm_load(a, JU_A64_LR, a->sp, LINK_SLOT), JU_A64_LR);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, frame), frame);
    asm_return(a);

    size_t size;
    void *code = asm_finish(a, &size);
    if (ju_register(builder, name, code, size, &handles[function_count]) != JU_OK)
        require(false, ju_error_message());
    functions[function_count++] = code;
}

int main(void) {
    assembler a = asm_open();
    builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_runtime(builder, &runtime);
    split(source);
    while (accept("("))
        compile_function(&a);
    ju_builder_free(builder);
    require(function_count > 0, "expected a function");

    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    const char *result = functions[function_count - 1](NULL);

    puts("the last exception came through:");
    for (size_t i = 0; i < trace.count; i++) {
        ju_function function;
        if (ju_lookup_id(trace_frames[i].function, &function))
            printf("    %s\n", function.name);
    }
    for (size_t i = 0; i < function_count; i++)
        ju_deregister(handles[i]);
    return result != null_dereference;
}
