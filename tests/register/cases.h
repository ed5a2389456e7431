/* What the files of the register_unwinders program share. */
#ifndef TESTS_REGISTER_CASES_H
#define TESTS_REGISTER_CASES_H

#include "register/accel.h"
#include "tests/jitinfo/ranges.h"
#include "tests/register/thrower.h"

void __register_frame(void *table);
void __deregister_frame(void *table);

/* Each test begins with these empty, and must remove what it registers. */
extern gen_arena arena;
extern gen *g;
int set_up(void **state);
int tear_down(void **state);
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int run_throw_cases(void);
int run_change_cases(void);
int run_reuse_cases(void);
int run_foreign_cases(void);
int run_takeover_cases(void); /* Run it only if libgcc consults the accelerator. */

/* The start that the linked _Unwind_Find_FDE gives for an address, or 0. */
static inline uintptr_t system_start_of(uintptr_t address) {
    ju_fde_bases bases;
    ju_fde_finder *volatile find = (ju_fde_finder *)ju_linked_Unwind_Find_FDE;
    return find(ju_pointer(address), &bases) ? (uintptr_t)bases.function : 0;
}

/* Throws and every backtrace in the process get through a function from gen_write_caller. */
void assert_unwinders_cross(gen_function function);

#endif
