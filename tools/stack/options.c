/* Parses the command line, and prints the help and the version. */
#include "tools/stack/options.h"

#include "jitunwind/version.h"
#include "tools/stack/debug_info.h"
#include "tools/stack/demangle.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] = "usage: ju-stack [OPTION]... PID\n"
                            "       ju-stack [OPTION]... --core FILE\n"
                            "       ju-stack [OPTION]... --sample SECONDS PID\n";

static const char help[] =
    "Prints the JIT and native frames of every thread of a process, which then goes on.\n"
    "\n"
    "  -n, --frames N        at most N frames of each stack; 0 for all (default 4096)\n"
    "  -j, --json            write JSON\n"
    "  -o, --output FILE     write to FILE instead of the standard output\n"
    "      --no-source       leave out files, lines and inlined calls, which is faster\n"
    "      --no-demangle     leave C++ and Rust names as they are\n"
    "      --no-guess        stop at a frame that has no unwind rules\n"
    "      --debug-dir DIR   look for separate debug files here, before /usr/lib/debug\n"
    "      --perf-map FILE   use this perf map instead of /tmp/perf-PID.map\n"
    "      --jitdump FILE    use this jitdump instead of the one that the process maps\n"
    "\n"
    "  -c, --core FILE       read a core file instead of a process\n"
    "  -e, --exe FILE        the core's program, if it has moved\n"
    "      --root DIR        the folder under which the core's other files are\n"
    "\n"
    "  -s, --sample SECONDS  sample for this long, or until Ctrl-C, and write folded stacks\n"
    "  -r, --rate HZ         samples in a second (default 100)\n"
    "      --idle            sample threads that are waiting too\n"
    "      --by-thread       begin each folded stack with its thread\n"
    "\n"
    "  -h, --help            print this\n"
    "  -V, --version         print the version\n"
    "\n"
    "Exit status: 0, 1 if some stack of a dump is incomplete, 2 if there are none.\n"
    "`man ju-stack` says how to make each runtime publish its names.\n";

enum {
    NO_SOURCE = 256,
    NO_DEMANGLE,
    NO_GUESS,
    DEBUG_DIR,
    PERF_MAP,
    JITDUMP,
    ROOT,
    IDLE,
    BY_THREAD
};

static const struct option long_options[] = {{"frames", required_argument, NULL, 'n'},
                                             {"json", no_argument, NULL, 'j'},
                                             {"output", required_argument, NULL, 'o'},
                                             {"no-source", no_argument, NULL, NO_SOURCE},
                                             {"no-demangle", no_argument, NULL, NO_DEMANGLE},
                                             {"no-guess", no_argument, NULL, NO_GUESS},
                                             {"debug-dir", required_argument, NULL, DEBUG_DIR},
                                             {"perf-map", required_argument, NULL, PERF_MAP},
                                             {"jitdump", required_argument, NULL, JITDUMP},
                                             {"core", required_argument, NULL, 'c'},
                                             {"exe", required_argument, NULL, 'e'},
                                             {"root", required_argument, NULL, ROOT},
                                             {"sample", required_argument, NULL, 's'},
                                             {"rate", required_argument, NULL, 'r'},
                                             {"idle", no_argument, NULL, IDLE},
                                             {"by-thread", no_argument, NULL, BY_THREAD},
                                             {"help", no_argument, NULL, 'h'},
                                             {"version", no_argument, NULL, 'V'},
                                             {0}};

static _Noreturn JU_PRINTF(1, 2) void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%sju-stack: ", usage);
    vfprintf(stderr, format, arguments);
    fputs("; see ju-stack --help\n", stderr);
    va_end(arguments);
    exit(EXIT_NOTHING);
}

static _Noreturn void finish_printing(void) {
    exit(fflush(stdout) ? EXIT_NOTHING : EXIT_SUCCESS);
}

static int32_t whole_number(const char *text, int32_t least, const char *meaning) {
    char *end;
    long long number = strtoll(text, &end, 10);
    if (!*text || *end || number < least || number > INT32_MAX)
        refuse("\"%s\" is not %s", text, meaning);
    return (int32_t)number;
}

static double number_between(const char *text, double least, double most, const char *meaning) {
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= least && number <= most))
        refuse("\"%s\" is not %s from %g to %.0f", text, meaning, least, most);
    return number;
}

static void take_option(command_options *chosen, int option, const char *word) {
    switch (option) {
    case 'n':
        chosen->most_frames = (unsigned long)whole_number(optarg, 0, "a number of frames");
        break;
    case 'j':
        chosen->as_json = true;
        break;
    case 'o':
        chosen->output = optarg;
        break;
    case NO_SOURCE:
        chosen->wants_source = false;
        break;
    case NO_DEMANGLE:
        chosen->wants_demangling = false;
        break;
    case NO_GUESS:
        chosen->wants_guesses = false;
        break;
    case DEBUG_DIR:
        chosen->debug_folder = optarg;
        break;
    case PERF_MAP:
        chosen->perf_map = optarg;
        break;
    case JITDUMP:
        chosen->jitdump = optarg;
        break;
    case 'c':
        chosen->core = optarg;
        break;
    case 'e':
        chosen->program = optarg;
        break;
    case ROOT:
        chosen->root = optarg;
        break;
    case 's':
        chosen->seconds = number_between(optarg, 0.001, 1e9, "a number of seconds");
        break;
    case 'r':
        chosen->rate = number_between(optarg, 0.001, 1e4, "a rate");
        break;
    case IDLE:
        chosen->idle_too = true;
        break;
    case BY_THREAD:
        chosen->by_thread = true;
        break;
    case 'h':
        printf("%s%s", usage, help);
        finish_printing();
    case 'V':
        printf("ju-stack %d.%d.%d\n%s%s", JU_VERSION_MAJOR, JU_VERSION_MINOR, JU_VERSION_PATCH,
               debug_info_is_built_in ? "" : "Built without libdw: no lines for native code.\n",
               demangler_is_built_in ? "" : "Built without libiberty: no demangling.\n");
        finish_printing();
    case ':':
        refuse("%s needs a value", word);
    default:
        if (optopt && word[1] != '-')
            refuse("there is no option -%c", optopt);
        refuse("there is no option %s", word);
    }
}

command_options parse_options(int argc, char **argv) {
    enum { DEFAULT_FRAMES = 4096, DEFAULT_RATE = 100 };
    command_options chosen = {.most_frames = DEFAULT_FRAMES,
                              .wants_source = true,
                              .wants_demangling = true,
                              .wants_guesses = true};
    for (int option;
         (option = getopt_long(argc, argv, ":n:jo:c:e:s:r:hV", long_options, NULL)) != -1;)
        take_option(&chosen, option, argv[optind - 1]);
    if (argc - optind != !chosen.core)
        refuse("give one process id, or one core file with --core");
    if (!chosen.core)
        chosen.pid = whole_number(argv[optind], 1, "a process id (for a core file, use --core)");
    if (chosen.core && chosen.seconds > 0)
        refuse("a core file cannot be sampled");
    if (!chosen.core && (chosen.program || chosen.root))
        refuse("--exe and --root are for --core");
    if (chosen.seconds <= 0 && (chosen.rate > 0 || chosen.idle_too || chosen.by_thread))
        refuse("--rate, --idle and --by-thread are for --sample");
    chosen.rate = chosen.rate > 0 ? chosen.rate : DEFAULT_RATE;
    return chosen;
}
