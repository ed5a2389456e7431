/* Registers the program's own .eh_frame, whose address gcc_suite.py gives to the linker. */
#include <stdlib.h>
#include <unwind.h>

extern char eh_frame_start[] __attribute__((visibility("hidden")));

void __register_frame(void *table);

/* The accelerator leaves a forced unwind to libgcc unless the stop function's module imports an
 * accessor. This import has the tests of forced unwinds run both ways. */
_Unwind_Word read_cfa(struct _Unwind_Context *context);
_Unwind_Word read_cfa(struct _Unwind_Context *context) {
    return _Unwind_GetCFA(context);
}

__attribute__((constructor(101))) static void register_program(void) {
    if (!getenv("JU_TEST_REGISTER_NOTHING"))
        __register_frame(eh_frame_start);
}
