/* Functions with handlers, and what must be true of them by either route into our table. */
#ifndef JU_TESTS_ADAPTERS_ORC_CASES_H
#define JU_TESTS_ADAPTERS_ORC_CASES_H

#include "tests/adapters/checks.h"
#include "tests/adapters/lljit.h"

#define IR_PERSONALITY " personality i32 (...)* @__gxx_personality_v0"

/* Returns next(x). It counts in `cleanups` each exception that passes. */
#define IR_CLEANER                                                                                 \
    "@cleanups = global i64 0\n"                                                                   \
    "declare i32 @__gxx_personality_v0(...)\n"                                                     \
    "define i64 @cleaner" IR_PARAMETERS IR_PERSONALITY " {\n"                                      \
    "  %r = invoke i64 %next(i64 %x) to label %done unwind label %pad\n"                           \
    "done:\n  ret i64 %r\n"                                                                        \
    "pad:\n  %e = landingpad {i8*, i32} cleanup\n"                                                 \
    "  %old = atomicrmw add i64* @cleanups, i64 1 monotonic\n"                                     \
    "  resume {i8*, i32} %e\n}\n"

/* Returns cleaner(next, x), or CAUGHT_IN_JIT if that throws an int. */
enum { CAUGHT_IN_JIT = 777 };
#define IR_CATCHER                                                                                 \
    IR_DECLARE("cleaner")                                                                          \
    "@_ZTIi = external constant i8\n"                                                              \
    "declare i32 @__gxx_personality_v0(...)\n"                                                     \
    "declare i8* @__cxa_begin_catch(i8*)\n"                                                        \
    "declare void @__cxa_end_catch()\n"                                                            \
    "define i64 @catcher" IR_PARAMETERS IR_PERSONALITY " {\n"                                      \
    "  %r = invoke i64 @cleaner" IR_PARAMETERS " to label %done unwind label %pad\n"               \
    "done:\n  ret i64 %r\n"                                                                        \
    "pad:\n  %e = landingpad {i8*, i32} catch i8* @_ZTIi\n"                                        \
    "  %thrown = extractvalue {i8*, i32} %e, 0\n"                                                  \
    "  %object = call i8* @__cxa_begin_catch(i8* %thrown)\n"                                       \
    "  call void @__cxa_end_catch()\n  ret i64 777\n}\n"

/* Called by cleaner, called by catcher. */
static inline uintptr_t check_clauses_on_stack(uintptr_t argument) {
    void *pcs[3];
    ju_clause clauses[2];
    assert_int_equal(ju_backtrace(pcs, 3), 3);
    for (int i = 0; i < 2; i++) {
        ju_function function;
        assert_true(ju_lookup(ju_return_pc(pcs[i + 1]), &function));
        assert_string_equal(function.name, i ? "catcher" : "cleaner");
        assert_int_equal(ju_find_clauses(&function, &clauses[i], 1), 1);
        assert_in_range(clauses[i].handler, function.offset + 1, function.size - 1);
    }
    assert_int_equal(clauses[0].kind, JU_CLAUSE_FAULT);
    assert_int_equal(clauses[1].kind, JU_CLAUSE_CATCH);
    assert_ptr_equal(clauses[1].type, type_of_int());
    return argument;
}

static inline void check_handlers(LLVMOrcLLJITRef jit) {
    caller *catcher = lljit_lookup(jit, "catcher");
    const uint64_t *cleanups = lljit_lookup(jit, "cleanups");
    uint64_t before = *cleanups;
    assert_int_equal(call_and_catch(catcher, check_clauses_on_stack, 5), 5);
    assert_int_equal(call_and_catch(catcher, throw_int, 5), CAUGHT_IN_JIT);
    assert_int_equal(call_and_catch(catcher, throw_long, 5), CAUGHT_IN_CXX + 5);
    assert_int_equal(*cleanups, before + 2);
}

/* Also checks that the route under test is the one in use. */
static inline int start_llvm(void **state) {
    (void)state;
    lljit_start_llvm();
    return !(ju_routes() & JU_ROUTE_ACCELERATOR) != !is_accelerated();
}

#endif
