/* Parses the text of a test program. program.h has the syntax. */
#include "tests/throw/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct syntax {
    const char *word;
    bool number, body, filter, handler;
} syntax[NODE_MARK + 1] = {
    [NODE_THROW] = {"throw", .number = true},
    [NODE_RETHROW] = {"rethrow", .number = true},
    [NODE_CATCH] = {"catch", .number = true, .handler = true},
    [NODE_FILTER] = {"filter", .number = true, .filter = true, .handler = true},
    [NODE_FINALLY] = {"finally", .handler = true},
    [NODE_FAULT] = {"fault", .handler = true},
    [NODE_FINALLY_PAD] = {"finally_pad", .handler = true},
    [NODE_FAULT_PAD] = {"fault_pad", .handler = true},
    [NODE_HOLE] = {"hole", .number = true, .body = true},
    [NODE_PUSH] = {"push", .body = true},
    [NODE_CALL] = {"call", .body = true},
    [NODE_TRANSITION] = {"transition", .body = true},
    [NODE_DESTRUCTOR] = {"destructor", .body = true, .handler = true},
    [NODE_CXX_CATCH] = {"cxx_catch", .body = true, .handler = true},
    [NODE_CXX_CATCH_ALL] = {"cxx_catch_all", .body = true, .handler = true},
    [NODE_CXX_RETHROW] = {"cxx_rethrow", .body = true},
    [NODE_CXX_MISS] = {"cxx_miss", .body = true},
    [NODE_HOOK] = {"hook", .number = true},
};

static node nodes[1024];
static size_t node_count;
static const char *rest;
static char word[sizeof nodes[0].word];

static void require(bool condition) {
    if (condition)
        return;
    fprintf(stderr, "bad program at \"%s\", before: %s\n", word, rest);
    abort();
}

/* The word is empty at the end of the text. */
static void next_word(void) {
    rest += strspn(rest, " ");
    size_t length = strcspn(rest, " ");
    require(length < sizeof word);
    memcpy(word, rest, length);
    word[length] = '\0';
    rest += length;
}

static node *parse_until(const char *end, node *enclosing);

static node *parse_block(node *enclosing) {
    next_word();
    require(strcmp(word, "{") == 0);
    return parse_until("}", enclosing);
}

static node *parse_statement(node *enclosing) {
    require(word[0] && node_count < sizeof nodes / sizeof nodes[0]);
    node *n = &nodes[node_count++];
    *n = (node){.enclosing = enclosing};
    if (strcmp(word, "try") == 0) {
        n->body = parse_block(n);
        next_word();
    }
    memcpy(n->word, word, sizeof word);
    while (n->kind < NODE_MARK && strcmp(word, syntax[n->kind].word) != 0)
        n->kind++;

    const struct syntax *parts = &syntax[n->kind];
    if (parts->number) {
        next_word();
        n->number = strtoul(word, NULL, 10);
    }
    if (parts->body)
        n->body = parse_block(enclosing);
    if (parts->filter)
        n->filter = parse_block(enclosing);
    if (parts->handler)
        n->handler = parse_block(enclosing);
    for (uintptr_t i = 0; n->kind == NODE_HOLE && n->enclosing && i < n->number; i++)
        n->enclosing = n->enclosing->enclosing;
    return n;
}

static node *parse_until(const char *end, node *enclosing) {
    node *first = NULL;
    node **link = &first;
    for (next_word(); strcmp(word, end) != 0; next_word()) {
        *link = parse_statement(enclosing);
        link = &(*link)->next;
    }
    return first;
}

const node *parse_program(const char *text) {
    node_count = 0;
    rest = text;
    return parse_until("", NULL);
}
