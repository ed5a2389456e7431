/* The three backtrace functions. Addresses are printed as offsets in their modules. */
#include "jitunwind/arch.h"
#include "tests/accel/cases.h"

#include <csignal>
#include <cstdint>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <unwind.h>

enum { MAX_FRAMES = 64 };

/* On ppc64le the real functions end in ways of their own: glibc's leaves out the outermost frame,
 * and libgcc's stops without the frame at address 0. Ours end there as they do everywhere. */
static bool ends_alike() {
    return ju_host_arch() != JU_ARCH_PPC64LE;
}

/* Returns false for a frame that is left out, such as one of the test's own preloaded library. */
static bool print_address(uintptr_t address) {
    Dl_info module;
    if (!dladdr(reinterpret_cast<void *>(address), &module))
        printf("page+%#x ", static_cast<unsigned>(address % 4096));
    else if (strstr(module.dli_fname, "call_reporter") ||
             (!ends_alike() && strstr(module.dli_fname, "libc.so")))
        return false;
    else
        printf("%s+%#zx ", module.dli_fname,
               static_cast<size_t>(address - reinterpret_cast<uintptr_t>(module.dli_fbase)));
    return true;
}

static void print_array(int (*trace)(void **, int)) {
    void *pcs[MAX_FRAMES];
    for (int i = 0, count = trace(pcs, MAX_FRAMES); i < count; i++)
        if (print_address(reinterpret_cast<uintptr_t>(pcs[i])))
            puts("");
    printf("%d of 2\n", trace(pcs, 2));
}

static void print_backtrace() {
    print_array(backtrace);
    void *unused;
    printf("%d of 0\n", backtrace(&unused, 0));
}

static _Unwind_Reason_Code print_context(_Unwind_Context *context, void *first_cfa) {
    int is_exact;
    uintptr_t ip = _Unwind_GetIPInfo(context, &is_exact);
    if ((!ip && !ends_alike()) || !print_address(ip))
        return _URC_NO_REASON;
    uintptr_t &first = *static_cast<uintptr_t *>(first_cfa);
    first = first ? first : _Unwind_GetCFA(context);
    /* Elsewhere, libgcc gives an address inside the signal frame for an interrupted frame's CFA. */
    size_t depth = is_exact && !host_is_x86() ? 0 : _Unwind_GetCFA(context) - first;
    printf("exact %d, CFA +%zu\n", is_exact, depth);
    /* In a frame that has no FDE, libgcc leaves these as they were in the one before. */
    if (ip && _Unwind_FindEnclosingFunction(reinterpret_cast<void *>(ip + is_exact))) {
        print_address(_Unwind_GetRegionStart(context));
        print_address(reinterpret_cast<uintptr_t>(_Unwind_GetLanguageSpecificData(context)));
        puts("");
    }
    return _URC_NO_REASON;
}

static void print_contexts() {
    uintptr_t first_cfa = 0;
    _Unwind_Reason_Code code = _Unwind_Backtrace(print_context, &first_cfa);
    printf("result %d\n", ends_alike() ? code : 0);
    auto refuse = [](_Unwind_Context *, void *) { return _URC_NORMAL_STOP; };
    printf("result %d\n", _Unwind_Backtrace(refuse, nullptr));
}

/* The second time, every frame is in the cache. */
static void print_both_twice() {
    for (int round = 0; round < 2; round++) {
        with_destructor("array", print_backtrace);
        with_destructor("contexts", print_contexts);
    }
}

CASE(backtrace_of_the_main_thread, ours) {
    with_destructor("caller", print_backtrace);
}

/* The rest run in a thread, whose stack is aligned in the same way in every run. */
CASE(backtraces_of_a_thread, ours) {
    in_thread(print_both_twice);
}

CASE(backtraces_from_a_signal_handler, ours) {
    in_thread([] { in_signal_handler(print_both_twice, 0); });
}

CASE(backtrace_from_an_alternate_stack, ours) {
    in_signal_handler(print_backtrace, SA_ONSTACK);
}

CASE(backtraces_through_registered_code, ours) {
    in_thread([] { through_generated_code(Rules::registered, print_both_twice); });
}

CASE(backtraces_through_a_table_that_only_libgcc_has, real) {
    in_thread([] { through_generated_code(Rules::libgcc_only, print_both_twice); });
}

/* On i386 and ppc64le, the real functions go on without rules. */
CASE(backtraces_at_a_frame_without_rules, either) {
    in_thread([] { through_generated_code(Rules::none, print_both_twice); });
}

#ifdef JU_TEST_NONGNU_LIBUNWIND
static void print_nongnu_backtrace() {
    dlopen(JU_TEST_NONGNU_LIBUNWIND, RTLD_NOW | RTLD_GLOBAL);
    print_array(reinterpret_cast<int (*)(void **, int)>(dlsym(RTLD_DEFAULT, "unw_backtrace")));
}

CASE(nongnu_backtrace, either) {
    with_destructor("caller", print_nongnu_backtrace);
}

CASE(nongnu_backtrace_from_a_signal_handler, either) {
    in_signal_handler(print_nongnu_backtrace, 0);
}

CASE(nongnu_backtrace_follows_frame_pointers, either) {
    through_generated_code(Rules::none, print_nongnu_backtrace);
}
#endif
