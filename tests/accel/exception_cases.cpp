/* C++ exceptions, in all the places that programs throw them. */
#include "jitunwind/arch.h"
#include "tests/accel/cases.h"

#include <csignal>
#include <cstdlib>
#include <cxxabi.h>
#include <future>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>
#include <unwind.h>

static void throw_past_destructors() {
    with_destructor("outer", [] { with_destructor("inner", throw_int); });
}

/* The second throw finds every frame in the cache. */
static void catch_twice(body_function *body) {
    catching_int(body);
    catching_int(body);
}

CASE(destructors, ours) {
    catch_twice(throw_past_destructors);
}

CASE(uncaught_terminates_with_the_stack_intact, ours) {
    throw_past_destructors();
}

/* On riscv64, the libc function that starts a thread has no rules. */
static const bool uncaught_in_a_thread_is_listed =
    list_case("uncaught_in_a_thread", ju_host_arch() == JU_ARCH_RISCV64 ? "either" : "ours",
              [] { in_thread(throw_past_destructors); });

CASE(noexcept_terminates, ours) {
    catching_int([] {
        with_destructor("beyond", []() noexcept { throw_past_destructors(); }); // NOLINT
    });
}

CASE(a_destructor_throws_and_catches, ours) {
    struct Busy {
        ~Busy() {
            catching_int(throw_past_destructors);
        }
    };
    catch_twice([] {
        Busy busy;
        throw_past_destructors();
    });
}

CASE(nested_and_rethrown, ours) {
    catch_twice([] {
        try {
            try {
                throw_past_destructors();
            } catch (...) {
                std::throw_with_nested(std::out_of_range("wrapper"));
            }
        } catch (const std::logic_error &error) {
            puts(error.what());
            try {
                with_destructor("rethrower", [] { throw; });
            } catch (const std::nested_exception &nested) {
                nested.rethrow_nested();
            }
        }
    });
}

CASE(rethrown_on_another_thread, ours) {
    catch_twice([] { std::async(std::launch::async, throw_past_destructors).get(); });
}

CASE(catches_adjust_to_a_base, ours) {
    struct Left {
        long left = 1;
    };
    struct Right {
        long right = 2;
    };
    struct Both : Left, virtual Right {};
    static Both both;
    for (int round = 0; round < 2; round++) {
        try {
            with_destructor("object", [] { throw Both(); });
        } catch (const Right &right) {
            printf("%ld\n", right.right);
        }
        try {
            with_destructor("pointer", [] { throw &both; }); // NOLINT
        } catch (const Right *right) {                       // NOLINT
            printf("%ld\n", right->right);
        }
    }
}

CASE(through_libc, ours) {
    catch_twice([] {
        int values[] = {2, 1};
        qsort(values, 2, sizeof *values, [](const void *, const void *) -> int { throw 3; });
    });
}

/* ---- Signals ---- */

/* ThreadSanitizer gives the handler a cleanup, after which libgcc goes on. */
#ifdef JU_TEST_THREAD_SANITIZER
CASE(out_of_a_signal_handler, either) {
#else
CASE(out_of_a_signal_handler, ours) {
#endif
    catch_twice([] { in_signal_handler(throw_int, 0); });
}

CASE(out_of_a_signal_handler_to_destructors, either) {
    catch_twice(
        [] { with_destructor("below", [] { in_signal_handler(throw_past_destructors, 0); }); });
}

CASE(out_of_an_alternate_stack, either) {
    catch_twice([] { with_destructor("below", [] { in_signal_handler(throw_int, SA_ONSTACK); }); });
}

/* ---- Forced unwinds ---- */

/* The reference is bound to no object. */
__attribute__((no_sanitize("null"))) static void rethrow_forced(body_function *body) {
    try {
        with_destructor("inner", body);
    } catch (int) {
        puts("a typed catch");
    } catch (abi::__forced_unwind &) {
        puts("a forced unwind");
        throw;
    }
}

CASE(thread_exit, either) {
    static char result[] = "the result";
    auto body = [] {
        catching_int(throw_int);
        with_destructor("outer", [] { rethrow_forced([] { pthread_exit(result); }); });
    };
    puts(static_cast<char *>(in_thread(body)));
}

CASE(cancellation, either) {
    auto body = [] {
        Noisy outer{"outer"};
        rethrow_forced([] {
            pthread_cancel(pthread_self());
            pthread_testcancel();
        });
    };
    puts(in_thread(body) == PTHREAD_CANCELED ? "cancelled" : "returned");
}

static _Unwind_Reason_Code stop_at_the_end(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                           _Unwind_Exception *, _Unwind_Context *, void *name) {
    if (actions & _UA_END_OF_STACK) {
        printf("%s ends with actions %d\n", static_cast<char *>(name), actions);
        _exit(0);
    }
    return _URC_NO_REASON;
}

static _Unwind_Exception foreign;

/* Elsewhere, libgcc 12 overwrites the result as it restores the landing registers. */
static void print_result(_Unwind_Reason_Code code) {
    printf("result %d\n", host_is_x86() ? code : 0);
}

CASE(forced_unwind, ours) {
    static char name[] = "the unwind";
    auto force = [] { _Unwind_ForcedUnwind(&foreign, stop_at_the_end, name); };
    rethrow_forced(force);
}

CASE(forced_unwind_that_is_refused, ours) {
    auto refuse = [](int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception *,
                     _Unwind_Context *, void *) { return _URC_NORMAL_STOP; };
    print_result(_Unwind_ForcedUnwind(&foreign, refuse, nullptr));
}

CASE(foreign_exception, ours) {
    foreign.exception_cleanup = [](_Unwind_Reason_Code reason, _Unwind_Exception *) {
        printf("deleted for reason %d\n", reason);
    };
    static auto raise_foreign = [] { print_result(_Unwind_RaiseException(&foreign)); };
    catching_int(raise_foreign);
    try {
        catching_int([] { with_destructor("inner", raise_foreign); });
    } catch (...) {
        puts("caught");
    }
}

/* ---- Generated code ---- */

CASE(through_registered_code, ours) {
    catch_twice([] { through_generated_code(Rules::registered, throw_past_destructors); });
}

CASE(through_a_table_that_only_libgcc_has, real) {
    catch_twice([] { through_generated_code(Rules::libgcc_only, throw_past_destructors); });
}

/* The frame keeps a frame pointer, so a guess would get past it. */
CASE(a_frame_without_rules_ends_the_search, either) {
    catching_int([] { through_generated_code(Rules::none, throw_past_destructors); });
}
