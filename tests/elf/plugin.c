/* A library to load and inspect. Its variants differ in the name NAME, and in how they are linked.
 */
#include <stdlib.h>

int NAME(void);
void *plugin_address(void);
const char *plugin_getenv(const char *name);

int plugin_variable = 7;
_Thread_local int plugin_thread_variable;

int NAME(void) {
    return 1;
}

void *plugin_address(void) {
    return (void *)NAME;
}

const char *plugin_getenv(const char *name) {
    return getenv(name);
}

/* `inner` lies in the middle of `outer`, and has an alias that should not be shown. */
__asm__(".globl outer\n"
        ".pushsection .text\n"
        ".type outer, STT_FUNC\n"
        ".type inner, STT_FUNC\n"
        ".type __inner, STT_FUNC\n"
        "outer: .skip 16\n"
        "__inner: inner: .skip 16\n"
        ".size inner, 16\n"
        ".size __inner, 16\n"
        ".skip 16\n"
        ".size outer, 48\n"
        ".skip 16\n"
        ".popsection");
