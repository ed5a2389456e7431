/* The command line. */
#ifndef JU_TOOLS_STACK_OPTIONS_H
#define JU_TOOLS_STACK_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum { EXIT_INCOMPLETE = 1, EXIT_NOTHING = 2 };

/* A path that was not given is NULL. */
typedef struct command_options {
    int32_t pid;
    const char *core;
    const char *program;
    const char *root;
    const char *debug_folder;
    const char *perf_map;
    const char *jitdump;
    const char *output;
    unsigned long most_frames; /* 0 for no limit */
    double seconds;            /* of sampling; 0 for one dump */
    double rate;
    bool idle_too;
    bool by_thread;
    bool as_json;
    bool wants_source;
    bool wants_demangling;
    bool wants_guesses;
} command_options;

/* Exits after --help, --version or a mistake. */
command_options parse_options(int argc, char **argv);

#endif
