/* The C++ plug-in of c_host.c. It uses only the C++ ABI, so it works on either runtime. */
struct Globals {
    void *caught;
    unsigned uncaught;
};

extern "C" {

Globals *__cxa_get_globals();

void plugin_rethrow(void (*body)()) {
    try {
        body();
    } catch (...) {
        throw;
    }
}

void plugin_rethrow_in_handler(void (*body)()) {
    try {
        throw 1;
    } catch (int) {
        plugin_rethrow(body);
    }
}

void plugin_throw() {
    throw 1;
}

bool plugin_is_idle() {
    return !__cxa_get_globals()->caught && !__cxa_get_globals()->uncaught;
}
}
