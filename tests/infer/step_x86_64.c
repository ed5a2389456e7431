/* The library's own checker single-steps x86-64. */
#include "tests/infer/step.h"

#include <jitunwind/check.h>

#include <stdio.h>

size_t check_by_stepping(void *code, size_t size, void (*run)(void *), void *argument) {
    (void)code;
    (void)size;
    ju_check_report report;
    if (ju_check_rules(run, argument, &report) == JU_OK)
        return report.instructions;
    puts(ju_error_message());
    return 0;
}
