/* A plug-in that links the static library, and so takes it along when it is unloaded. */
#include <jitunwind/crash.h>

int plugin_add_signal_stack(void);

int plugin_add_signal_stack(void) {
    return ju_add_signal_stack();
}
