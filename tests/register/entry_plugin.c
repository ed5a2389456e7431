/* Calls entry_test.c back while the loader's lock is held. */
void run_in_plugin_constructor(void);

__attribute__((constructor)) static void call_host(void) {
    run_in_plugin_constructor();
}
