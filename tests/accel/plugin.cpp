/* A C++ plug-in. Its variants differ in the size of a frame and in the type that it catches, and so
 * have their calls at the same addresses. */
#include <cstdio>

namespace {

struct Announcer {
    volatile char padding[PADDING];
    ~Announcer() {
        printf("the plug-in's destructor, with padding %d\n", PADDING);
    }
};

} // namespace

extern "C" void plugin_call(void (*body)()) {
    try {
        Announcer announcer;
        announcer.padding[0] = 0;
        body();
    } catch (CAUGHT) {
        puts("the plug-in rethrows");
        throw;
    }
}

extern "C" void plugin_throw() {
    plugin_call([] { throw 5; });
}
