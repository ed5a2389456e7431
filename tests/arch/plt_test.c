/* A sample in a PLT stub, on the CPUs whose linkers write no rules for one. */
#include "arch/host.h"

#include <jitunwind/walk.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static ju_status step_from(uintptr_t pc, ju_frame *caller, ju_registers *registers) {
    ju_cursor cursor;
    registers->pc = pc;
    ju_cursor_init_registers(&cursor, registers, false);
    ju_status status = ju_step(&cursor);
    ju_get_frame(&cursor, caller);
    return status;
}

static void each_instruction_of_a_stub_leads_to_the_link_register(void **state) {
    (void)state;
    const ju_cpu *cpu = &JU_HOST_CPU;
    if (ju_host_arch() != JU_ARCH_AARCH64 && ju_host_arch() != JU_ARCH_RISCV64) {
        print_message("skipped: on %s the linker describes its stubs\n", cpu->name);
        skip();
    }
    /* In a program that is not position-independent, this is the address of the stub. */
    uintptr_t stub = (uintptr_t)getenv;
    ju_registers registers = {0};
    ju_frame caller;
    registers.value[cpu->sp] = (uintptr_t)&registers;
    registers.value[cpu->return_column] = (uintptr_t)__builtin_return_address(0);
    assert_int_not_equal(cpu->plt.length, 0);
    for (size_t i = 0; i < cpu->plt.length; i++) {
        assert_int_equal(step_from(stub + 4 * i, &caller, &registers), JU_OK);
        assert_int_equal(caller.pc, (uintptr_t)__builtin_return_address(0));
        assert_int_equal(caller.sp, (uintptr_t)&registers);
    }
    static const uint32_t no_stub[16] = {1};
    assert_int_equal(step_from((uintptr_t)&no_stub[8], &caller, &registers), JU_ERR_NO_UNWIND_INFO);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_instruction_of_a_stub_leads_to_the_link_register),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
