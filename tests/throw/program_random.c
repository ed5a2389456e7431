/* Writes random test programs from a seed. program.h has the syntax. */
#include "tests/throw/program.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 7, STATEMENTS = 48 };

typedef struct writer {
    gen_random random;
    char *text;
    size_t room;
    unsigned budget;
    unsigned marks;
    bool cxx_catches;
} writer;

static void put(writer *w, const char *word, int number) {
    int length = number < 0 ? snprintf(w->text, w->room, "%s ", word)
                            : snprintf(w->text, w->room, "%s%d ", word, number);
    if ((size_t)length >= w->room)
        abort();
    w->text += length;
    w->room -= (size_t)length;
}

static void word(writer *w, const char *text) {
    put(w, text, -1);
}

static int below(writer *w, unsigned limit) {
    return (int)gen_random_below(&w->random, limit);
}

static void statement(writer *w, unsigned depth, unsigned clauses);

/* `clauses` is how many of this frame's enclose the block. */
static void block(writer *w, unsigned depth, unsigned clauses) {
    word(w, "{");
    put(w, "m", (int)w->marks++);
    for (int count = 1 + below(w, 2); count > 0 && w->budget > 0; count--)
        statement(w, depth + 1, clauses);
    put(w, "m", (int)w->marks++);
    word(w, "}");
}

/* Most handlers end normally, so that most exceptions travel far. */
static void handler(writer *w, unsigned depth, unsigned clauses) {
    if (gen_random_one_in(&w->random, 3)) {
        block(w, depth + 1, clauses);
        return;
    }
    put(w, "{ m", (int)w->marks++);
    word(w, "}");
}

static void try_statement(writer *w, unsigned depth, unsigned clauses) {
    static const char *const cleanups[] = {"finally", "fault", "finally_pad", "fault_pad"};
    word(w, "try");
    block(w, depth, clauses + 1);
    int kind = below(w, 8);
    if (kind < 4) {
        word(w, cleanups[kind]);
        handler(w, depth, kind < 2 ? 0 : clauses);
        return;
    }
    put(w, kind < 6 ? "catch " : "filter ", below(w, 5));
    if (kind >= 6)
        handler(w, depth, 0);
    handler(w, depth, clauses);
}

static void cxx_statement(writer *w, unsigned depth) {
    static const char *const kinds[] = {"destructor", "cxx_catch", "cxx_catch_all", "cxx_rethrow",
                                        "cxx_miss"};
    int kind = w->cxx_catches && gen_random_one_in(&w->random, 2) ? 1 + below(w, 4) : 0;
    word(w, kinds[kind]);
    block(w, depth, 0);
    if (kind == 0) { /* nothing may escape a destructor */
        word(w, "{ try");
        handler(w, depth, 0);
        word(w, "catch 0 { } }");
    } else if (kind < 3) {
        handler(w, depth, 0);
    }
}

static void throw_statement(writer *w) {
    bool pushes = gen_random_one_in(&w->random, 5);
    put(w, pushes ? "push { throw " : "throw ", 1 + below(w, 60));
    if (pushes)
        word(w, "}");
}

static void statement(writer *w, unsigned depth, unsigned clauses) {
    w->budget--;
    int choice = below(w, 16);
    if (depth >= MAX_DEPTH || below(w, 4 * MAX_DEPTH) < (int)depth || w->budget == 0) {
        throw_statement(w);
    } else if (choice < 2 && clauses > 0) {
        put(w, "hole ", below(w, clauses));
        block(w, depth, clauses);
    } else if (choice < 10) {
        try_statement(w, depth, clauses);
    } else if (choice < 12) {
        word(w, choice == 10 ? "call" : "transition");
        block(w, depth, 0);
    } else if (choice == 12) {
        word(w, "push { call");
        block(w, depth, 0);
        word(w, "}");
    } else {
        cxx_statement(w, depth);
    }
}

void write_random_program(char *text, size_t size, uint64_t seed, bool cxx_catches) {
    writer w = {.random = {seed}, .text = text, .room = size, .cxx_catches = cxx_catches};
    w.budget = STATEMENTS;
    while (w.budget > 0) {
        word(&w, "try {");
        statement(&w, 0, 0);
        word(&w, "} catch 0 { }");
    }
}
