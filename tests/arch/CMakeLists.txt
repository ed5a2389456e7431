# ThreadSanitizer does not notice ju_resume leaving a signal handler.
ju_add_test(arch_contexts SOURCES contexts_test.c LIBRARIES ju_throw_harness
    ENVIRONMENT TSAN_OPTIONS=report_signal_unsafe=0)
ju_add_test(arch_frames SOURCES frames_test.c LIBRARIES ju_throw_harness)
ju_add_test(arch_plain_c SOURCES plain_c_test.c LIBRARIES c ACCEL)
if(NOT JU_SANITIZE)
    ju_add_test(arch_plt SOURCES plt_test.c INTERNAL)
    target_compile_options(arch_plt PRIVATE -fno-pie)
    target_link_options(arch_plt PRIVATE -no-pie)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(ppc|powerpc)64le$")
    ju_add_test(arch_ppc64le SOURCES ppc64le_test.c LIBRARIES ju_throw_harness ACCEL)
endif()

ju_add_command_test(arch_no_executable_stack
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/stack_test.sh" "${CMAKE_C_COMPILER}"
        $<TARGET_FILE:jitunwind::static> $<TARGET_FILE:jitunwind::jitunwind>
        $<TARGET_FILE:jitunwind::accel> $<TARGET_FILE:arch_frames>)
ju_add_command_test(arch_isolation
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/isolation_test.sh" "${PROJECT_SOURCE_DIR}")
