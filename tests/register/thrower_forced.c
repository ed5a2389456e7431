/* For musl-gcc, which has no C++ library: a forced unwind, and cleanups in C. */
#include "tests/register/thrower.h"

#include <setjmp.h>
#include <unwind.h>

static jmp_buf catcher;
static int cleanups_run;

static _Unwind_Reason_Code go_on(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                 struct _Unwind_Exception *exception,
                                 struct _Unwind_Context *context, void *unused) {
    (void)version, (void)class, (void)exception, (void)context, (void)unused;
    if (actions & _UA_END_OF_STACK)
        longjmp(catcher, 1);
    return _URC_NO_REASON;
}

static void count_cleanup(const int *weight) {
    cleanups_run += *weight;
}

uintptr_t throw_int(uintptr_t unused) {
    static struct _Unwind_Exception exception;
    __attribute__((cleanup(count_cleanup), unused)) int below = 1;
    return unused + _Unwind_ForcedUnwind(&exception, go_on, NULL);
}

__attribute__((noinline)) static void run_with_cleanup(gen_function function, uintptr_t third) {
    __attribute__((cleanup(count_cleanup), unused)) int above = 10;
    gen_run(function, (uintptr_t)throw_int, 0, third);
}

bool throw_crosses(gen_function function, uintptr_t third) {
    cleanups_run = 0;
    if (setjmp(catcher))
        return cleanups_run == 11;
    run_with_cleanup(function, third);
    return false;
}

/* musl-gcc links the libgcc that was built for glibc, which asks this for a module's frames. The
 * program is the only module that is unwound. */
typedef struct found_object {
    unsigned long long flags;
    void *start, *end, *link_map, *eh_frame_hdr;
} found_object;

extern char __ehdr_start[], __GNU_EH_FRAME_HDR[], etext[];

int find_object_for_libgcc(const char *pc, found_object *found) __asm__("_dl_find_object");
int find_object_for_libgcc(const char *pc, found_object *found) {
    *found = (found_object){0, __ehdr_start, etext, NULL, __GNU_EH_FRAME_HDR};
    return pc >= __ehdr_start && pc < etext ? 0 : -1;
}
