/* Preloaded between the accelerator and the real unwinder, this writes a line to stderr for each
 * walk that reaches the real one. It defines no accessor, so it does not count as an unwinder. */
#include <dlfcn.h>
#include <unistd.h>
#include <unwind.h>

int backtrace(void **pcs, int max);

#define REPORTED(function)                                                                         \
    __extension__({                                                                                \
        static const char line[] = "real unwinder: " #function "\n";                               \
        if (write(STDERR_FILENO, line, sizeof line - 1) < 0)                                       \
            _exit(1);                                                                              \
        (__typeof__(function) *)dlsym(RTLD_NEXT, #function);                                       \
    })

_Unwind_Reason_Code _Unwind_RaiseException(struct _Unwind_Exception *exception) {
    return REPORTED(_Unwind_RaiseException)(exception);
}

void _Unwind_Resume(struct _Unwind_Exception *exception) {
    REPORTED(_Unwind_Resume)(exception);
}

_Unwind_Reason_Code _Unwind_Resume_or_Rethrow(struct _Unwind_Exception *exception) {
    return REPORTED(_Unwind_Resume_or_Rethrow)(exception);
}

_Unwind_Reason_Code _Unwind_ForcedUnwind(struct _Unwind_Exception *exception, _Unwind_Stop_Fn stop,
                                         void *argument) {
    return REPORTED(_Unwind_ForcedUnwind)(exception, stop, argument);
}

_Unwind_Reason_Code _Unwind_Backtrace(_Unwind_Trace_Fn visit, void *argument) {
    return REPORTED(_Unwind_Backtrace)(visit, argument);
}

int backtrace(void **pcs, int max) {
    return REPORTED(backtrace)(pcs, max);
}
