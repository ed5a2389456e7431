/* The main function and the common frames of a program of cases. */
#include "tests/accel/cases.h"

#include "jitunwind/arch.h"
#include "tests/support/signal_frames.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <pthread.h>
#include <unistd.h>

namespace {

struct Case {
    const char *name;
    const char *unwinder;
    body_function *run;
};

Case cases[128];
size_t case_count;
body_function *signal_body;

} // namespace

bool list_case(const char *name, const char *unwinder, void (*run)()) noexcept {
    cases[case_count++] = {name, unwinder, run};
    return true;
}

void skip_case(const char *reason) {
    puts(reason);
    _exit(77);
}

Noisy::~Noisy() {
    printf("~%s with %d in flight\n", name, std::uncaught_exceptions());
}

void throw_int() {
    throw 7;
}

void with_destructor(const char *name, body_function *body) {
    Noisy noisy{name};
    body();
}

void catching_int(body_function *body) {
    try {
        body();
        puts("returned");
    } catch (int value) {
        printf("caught %d\n", value);
    }
}

void *in_thread(body_function *body) {
    auto start = [](void *function) -> void * {
        reinterpret_cast<body_function *>(function)();
        return nullptr;
    };
    pthread_t thread;
    void *result;
    if (pthread_create(&thread, nullptr, start, reinterpret_cast<void *>(body)) ||
        pthread_join(thread, &result))
        abort();
    return result;
}

bool host_is_x86() {
    return ju_host_arch() == JU_ARCH_X86_64 || ju_host_arch() == JU_ARCH_I386;
}

void need_signal_frames() {
    if (!system_unwinder_crosses_signals())
        skip_case(SYSTEM_STOPS_AT_SIGNALS);
}

void in_signal_handler(body_function *body, int flags) {
    static char alternate[1 << 18];
    need_signal_frames();
    stack_t stack = {alternate, 0, sizeof alternate};
    struct sigaction action = {};
    action.sa_handler = [](int) { signal_body(); };
    action.sa_flags = flags | SA_NODEFER;
    signal_body = body;
    if (((flags & SA_ONSTACK) && sigaltstack(&stack, nullptr)) ||
        sigaction(SIGUSR1, &action, nullptr))
        abort();
    /* The header declares that raise throws nothing. */
    int (*volatile send)(int) = raise;
    send(SIGUSR1);
    puts("the handler returned");
}

int main(int argc, char **argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::set_terminate([] {
        printf("terminate with %d in flight\n", std::uncaught_exceptions());
        _exit(0);
    });
    for (const Case *each = cases; each < cases + case_count; each++) {
        if (argc == 1)
            printf("%s %s\n", each->name, each->unwinder);
        else if (!strcmp(argv[1], each->name))
            each->run();
    }
    return 0;
}
