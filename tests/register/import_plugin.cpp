/* Compiler output for import_compiled_test.cpp. C++14 is the last to have throw(type). */
namespace {
struct counted_scope {
    int *exits;
    ~counted_scope() {
        ++*exits;
    }
};
} // namespace

extern "C" int catch_int_or_text(void (*callback)(), int *exits) {
    try {
        counted_scope scope{exits};
        callback();
    } catch (int number) {
        return number;
    } catch (const char *text) {
        return *text;
    }
    return 0;
}

extern "C" int catch_everything(void (*callback)(), int * /*exits*/) {
    try {
        callback();
    } catch (...) {
        return -1;
    }
    return 0;
}

extern "C" int let_only_long_pass(void (*callback)(), int * /*exits*/) throw(long) {
    callback();
    return 0;
}
