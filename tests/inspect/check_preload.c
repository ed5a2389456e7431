/* Preloaded, this runs a program's whole `main` under ju_check_rules. */
#include <dlfcn.h>
#include <jitunwind/check.h>
#include <stdio.h>

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

static main_function *real_main;

typedef struct main_call {
    int argc;
    char **argv;
    char **environment;
    int result;
} main_call;

static void call_main(void *argument) {
    main_call *call = argument;
    call->result = real_main(call->argc, call->argv, call->environment);
}

static int checked_main(int argc, char **argv, char **environment) {
    main_call call = {argc, argv, environment, 1};
    ju_check_report report;
    ju_status status = ju_check_rules(call_main, &call, &report);
    printf("%zu generated instructions: %s\n", report.instructions,
           status ? ju_error_message() : "the rules are right");
    return status || !report.instructions || call.result;
}

start_function __libc_start_main;

int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                      void *loader_fini, void *stack_end) {
    real_main = main;
    start_function *start = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(checked_main, argc, argv, init, fini, loader_fini, stack_end);
}
