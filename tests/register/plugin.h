/* A plug-in with a JIT of its own. It exports one such table, called "plugin". */
#ifndef TESTS_REGISTER_PLUGIN_H
#define TESTS_REGISTER_PLUGIN_H

#include "jitunwind/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct plugin_calls {
    /* Registers a function and returns its code: f(callback, argument) calls callback(argument). */
    void *(*start)(void);
    /* Whether a throw from this plug-in, through that function of any plug-in, is caught here. */
    bool (*throw_crosses)(void *code);
    unsigned (*routes)(void);
    void (*stop)(void);
    ju_status (*accelerate)(void);
    const char *(*error_message)(void);
} plugin_calls;

#endif
